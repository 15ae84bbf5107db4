#include "multiproc/base/labels.h"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc {
namespace {

/// NUL sorts a text before its extensions, and 0xFF, which is never in UTF-8, makes the end plain.
constexpr std::string_view kEndMark("\0\xFF", 2);

std::string_view UpToMark(std::string_view text) { return text.substr(0, text.find(kEndMark.back()) - 1); }

}  // namespace

Labels::Iterator::Iterator(std::string_view rest) : rest_(rest) {
  if (rest.empty()) return;
  label_.name = UpToMark(rest);
  label_.value = UpToMark(rest.substr(label_.name.size() + kEndMark.size()));
}

Labels::Iterator& Labels::Iterator::operator++() {
  return *this = Iterator(rest_.substr(label_.name.size() + label_.value.size() + (2 * kEndMark.size())));
}

Labels::Labels(const List& labels) {
  List sorted = labels;
  std::ranges::sort(sorted);
  boost::container::small_vector<char, 256> text;
  for (const Label& label : sorted) {
    for (const std::string_view part : {label.name, label.value}) {
      const auto added = text.insert(text.end(), part.begin(), part.end());
      std::replace(added, text.end(), kEndMark.back(), '?');
      text.insert(text.end(), kEndMark.begin(), kEndMark.end());
    }
  }
  text_ = SharedArray<char>({text.data(), text.size()});
}

std::optional<std::string_view> Labels::Find(std::string_view name) const {
  for (const Label label : *this) {
    if (label.name == name) return label.value;
  }
  return std::nullopt;
}

bool Labels::RepeatsName() const {
  return std::ranges::adjacent_find(*this, [](Label a, Label b) { return a.name == b.name; }) != end();
}

Labels Labels::With(const Labels& more) const {
  if (empty() || more.empty()) return empty() ? more : *this;
  List all;
  std::ranges::set_union(*this, more, std::back_inserter(all), [](Label a, Label b) { return a.name < b.name; });
  return Labels(all);
}

bool IsLegacyName(std::string_view name, NameKind kind) {
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (!IsLegacyCharacter(static_cast<unsigned char>(name[i]), i == 0, kind)) return false;
  }
  return !name.empty();
}

std::string Underscored(std::string_view name, NameKind kind) {
  if (IsLegacyName(name, kind)) return std::string(name);
  std::string out;
  while (!name.empty()) {
    const char32_t c = TakeCodePoint(name);
    out += IsLegacyCharacter(c, out.empty(), kind) ? static_cast<char>(c) : '_';
  }
  return out;
}

Labels IdentityOf(const Labels& labels) {
  const auto is_as_stored = [](Label label) {
    return !label.value.empty() && IsLegacyName(label.name, NameKind::kLabel);
  };
  if (std::ranges::all_of(labels, is_as_stored)) return labels;
  std::deque<std::string> names;
  Labels::List stored;
  for (const Label label : labels) {
    if (!label.value.empty())
      stored.push_back({names.emplace_back(Underscored(label.name, NameKind::kLabel)), label.value});
  }
  return Labels(stored);
}

std::string_view RankLabel::ValueIn(const Labels& labels) const {
  return name.empty() ? std::string_view() : labels.Find(name).value_or("");
}

RankId RankLabel::RankOf(const Labels& labels) const {
  const RankId rank = ParseIndex(ValueIn(labels));
  return rank && std::cmp_less(*rank, limit) ? rank : std::nullopt;
}

LabelRenamer::LabelRenamer(std::span<const std::string> reserved, const std::function<void(const Visit&)>& for_each) {
  const auto is_ours = [&](std::string_view name) {
    return name.empty() || name == "__name__" || std::ranges::find(reserved, name) != reserved.end();
  };
  std::set<std::string, std::less<>> doubtful;
  for_each([&](const Labels& labels) {
    for (const Label& label : labels) {
      if (is_ours(label.name) || !IsLegacyName(label.name, NameKind::kLabel)) doubtful.emplace(label.name);
    }
  });
  is_plain_ = doubtful.empty();
  if (is_plain_) return;

  std::set<std::string> taken;
  for_each([&](const Labels& labels) {
    for (const Label& label : labels) {
      if (!doubtful.contains(label.name)) taken.emplace(label.name);
    }
  });
  // Past a few prefixes a number takes their place, or n names that collide would grow to a length of n.
  constexpr int kMostPrefixes = 4;
  std::size_t number = 0;
  for (const std::string& old_name : doubtful) {
    std::string name = old_name;
    for (int prefixes = 0;; ++prefixes) {
      std::string exposed = Underscored(name, NameKind::kLabel);
      if (!is_ours(exposed) && taken.insert(std::move(exposed)).second) break;
      name = prefixes < kMostPrefixes ? fmt::format("exported_{}", name)
                                      : fmt::format("exported_{}_{}", ++number, old_name);
    }
    if (name != old_name) new_names_.emplace(old_name, std::move(name));
  }
}

Labels LabelRenamer::Apply(Labels labels) const {
  if (new_names_.empty()) return labels;
  Labels::List renamed(labels.begin(), labels.end());
  for (Label& label : renamed) {
    if (const auto found = new_names_.find(label.name); found != new_names_.end()) label.name = found->second;
  }
  return Labels(renamed);
}

}  // namespace multiproc
