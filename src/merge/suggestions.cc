#include "multiproc/merge/suggestions.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "multiproc/base/edit_distance.h"
#include "multiproc/base/text.h"

namespace multiproc::merge {
namespace {

constexpr std::string_view kSeparators = ":_";

/// People leave out the first words of a name.
std::size_t DistanceToLastWords(SuffixDistance& distances, std::string_view name, std::size_t longest) {
  distances.Clear();
  std::size_t least = SIZE_MAX;
  for (std::size_t start = name.size(); start > 0 && name.size() - start < longest;) {
    const std::size_t distance = distances.Prepend(name[--start]);
    if (start == 0 || name[start - 1] == ':' || name[start - 1] == '_') least = std::min(least, distance);
  }
  return least;
}

/// As many of its last words as can be compared.
std::string_view LastWords(std::string_view name) {
  if (name.size() <= SuffixDistance::kLongestWord) return name;
  name.remove_prefix(name.size() - SuffixDistance::kLongestWord);
  return name.substr(name.find_first_of(kSeparators) + 1);
}

}  // namespace

std::vector<std::string> SuggestFamilies(std::string_view wanted, std::span<const MergedRank> ranks) {
  constexpr std::size_t kMost = 5;
  const std::string needle = Lowercase(LastWords(wanted));
  const std::size_t tolerance = std::max<std::size_t>(2, needle.size() / 5);
  SuffixDistance distances(needle);
  std::set<std::pair<std::size_t, std::string_view>> near;
  for (const MergedRank& rank : ranks) {
    for (const RankFamily& family : rank.plan->families) {
      const bool contains = Lowercase(family.name()).find(needle) != std::string::npos;
      const std::size_t longest = contains ? SIZE_MAX : needle.size() + tolerance;
      std::size_t distance = DistanceToLastWords(distances, family.name(), longest);
      if (family.type() == Type::kCounter)
        distance = std::min(distance, DistanceToLastWords(distances, family.metric_name(), longest));
      const std::pair<std::size_t, std::string_view> candidate(distance, family.name());
      if ((distance > tolerance && !contains) || (near.size() == kMost && candidate >= *near.rbegin())) continue;
      near.insert(candidate);
      if (near.size() > kMost) near.erase(std::prev(near.end()));
    }
  }
  const auto names = near | std::views::values;
  return {names.begin(), names.end()};
}

}  // namespace multiproc::merge
