#include "multiproc/health/server_settings.h"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

#include "multiproc/base/file.h"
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

Result<std::string> ReadApiKey(const ServerSettings& settings) {
  Result<std::string> text = settings.run_api_key;
  if (!settings.api_key_file.empty()) text = ReadFileBy(Clock::now() + 1s, settings.api_key_file, 16 << 10);
  if (!text) return Error{"cannot read " + text.error().message};
  const std::string_view key = Trim(WithoutByteOrderMark(*text));
  if (std::ranges::any_of(key, [](unsigned char letter) { return letter < ' ' || letter > '~'; }))
    return Error{"the API key is not one line of ASCII"};
  return std::string(key);
}

}  // namespace multiproc::health
