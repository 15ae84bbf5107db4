#include "multiproc/health/server_settings.h"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

#include "multiproc/base/text.h"

namespace multiproc::health {

std::optional<std::string> FlagValue(std::string_view arguments, std::string_view flag) {
  const std::vector<std::string_view> words = Split(arguments, '\0');
  std::optional<std::string> value;
  for (std::size_t i = 0; i < words.size() && !flag.empty(); ++i) {
    const std::size_t equals = words[i].find('=');
    // The servers' parsers take `_` for `-`.
    const auto is_alike = [](char typed, char known) { return typed == known || (typed == '_' && known == '-'); };
    if (!std::ranges::equal(words[i].substr(0, equals), flag, is_alike)) continue;
    if (equals != std::string_view::npos) {
      value = words[i].substr(equals + 1);
    } else {
      value = i + 1 < words.size() ? words[i + 1] : "";
    }
  }
  return value;
}

std::string WithRank(std::string pattern, std::string_view rank) {
  boost::replace_all(pattern, "{rank}", rank);
  return pattern;
}

}  // namespace multiproc::health
