#include "multiproc/base/text.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include <boost/nowide/utf/utf.hpp>
#include <fmt/format.h>

namespace multiproc {
namespace {

namespace utf = boost::nowide::utf;
using Utf8 = utf::utf_traits<char>;

bool IsUnprintable(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

std::string Escape(std::string_view text, bool quotes) {
  std::string out;
  while (!text.empty()) {
    const char32_t c = TakeCodePoint(text);
    if (c == '\n') {
      out += "\\n";
    } else if (IsUnprintable(c)) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned>(c));
    } else {
      if (quotes && (c == '"' || c == '\\')) out += '\\';
      AppendUtf8(out, c);
    }
  }
  return out;
}

}  // namespace

char32_t TakeCodePoint(std::string_view& text) {
  const auto* next = text.begin();
  const char32_t c = Utf8::decode(next, text.end());
  const bool valid = utf::is_valid_codepoint(c);
  text = {valid ? next : text.begin() + 1, text.end()};
  return valid ? c : kReplacementCharacter;
}

void AppendUtf8(std::string& out, char32_t c) {
  Utf8::encode(utf::is_valid_codepoint(c) ? c : kReplacementCharacter, std::back_inserter(out));
}

std::string ValidUtf8(std::string_view text) {
  std::string out;
  while (!text.empty()) AppendUtf8(out, TakeCodePoint(text));
  return out;
}

std::string Printable(std::string_view text) { return Escape(text, false); }

std::string Quoted(std::string_view text) { return '"' + Escape(text, true) + '"'; }

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string Lowercase(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return out;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  parts.reserve(std::ranges::count(text, separator) + 1);
  for (;;) {
    const std::size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

bool GlobMatches(const std::string& pattern, const std::string& text) {
  return ::fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::string WithoutSecrets(std::string_view command_line) {
  const auto names_secret = [](std::string_view name) {
    std::string plain = Lowercase(name);
    std::erase_if(plain, [](char c) { return c == '"' || c == '\'' || c == ','; });
    // `--max-tokens` and `--tokenizer` are no secrets.
    return plain.ends_with("token") ||
           std::ranges::any_of(std::array{"key", "secret", "pass", "auth", "credential"},
                               [&](const char* word) { return plain.find(word) != std::string::npos; });
  };
  std::vector<std::string> words;
  bool in_secret = false;  // A flag may take several values, and a value may have spaces.
  for (const std::string_view word : Split(command_line, ' ')) {
    if (in_secret && !word.starts_with("--")) {
      if (!words.back().ends_with("***")) words.emplace_back("***");
      continue;
    }
    std::string& shown = words.emplace_back(word);
    if (const std::size_t host = shown.rfind('@'), user = shown.find("://"); user < host && host != std::string::npos)
      shown.replace(user + 3, host - user - 3, "***");
    std::size_t end = shown.find_first_of("=:");
    while (end != std::string::npos && !names_secret(std::string_view(shown).substr(0, end)))
      end = shown.find_first_of("=:", end + 1);
    const bool is_flag = word.substr(std::min(word.find_first_not_of("\"'[("), word.size())).starts_with('-');
    in_secret = end != std::string::npos || (is_flag && names_secret(word));
    if (end != std::string::npos) shown.replace(end + 1, std::string::npos, "***");
  }
  return Join(words, " ");
}

std::string Counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string HumanBytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string HumanDuration(std::chrono::duration<double> duration) {
  if (duration.count() < 10) return fmt::format("{:g}s", std::floor(duration.count() * 10) / 10);
  const auto seconds = static_cast<std::int64_t>(duration.count());
  if (seconds < 60) return fmt::format("{}s", seconds);
  const bool in_hours = seconds >= 3600;
  const std::int64_t small_units = in_hours ? seconds / 60 : seconds;
  const std::string large = fmt::format("{}{}", small_units / 60, in_hours ? 'h' : 'm');
  return small_units % 60 == 0 ? large : fmt::format("{}{}{}", large, small_units % 60, in_hours ? 'm' : 's');
}

std::optional<int> ParseIndex(std::string_view text) {
  if (text.starts_with('-') || (text.size() > 1 && text.front() == '0')) return std::nullopt;
  return ParseNumber<int>(text);
}

SuffixDistance::SuffixDistance(std::string_view word) : length_(std::min(word.size(), kLongestWord)) {
  for (std::size_t i = 0; i < length_; ++i) {
    const auto letter = static_cast<unsigned char>(word[word.size() - 1 - i]);
    places_[std::tolower(letter)] |= std::uint64_t{1} << i;
    places_[std::toupper(letter)] |= std::uint64_t{1} << i;
  }
  Clear();
}

void SuffixDistance::Clear() {
  rises_ = ~std::uint64_t{0};
  falls_ = 0;
  distance_ = length_;
}

std::size_t SuffixDistance::Prepend(char letter) {
  if (length_ == 0) return ++distance_;
  const std::uint64_t equal = places_[static_cast<unsigned char>(letter)];
  const std::uint64_t same_as_diagonal = (((equal & rises_) + rises_) ^ rises_) | equal | falls_;
  std::uint64_t grew = falls_ | ~(same_as_diagonal | rises_);
  std::uint64_t shrank = rises_ & same_as_diagonal;
  distance_ = distance_ + ((grew >> (length_ - 1)) & 1) - ((shrank >> (length_ - 1)) & 1);
  grew = (grew << 1) | 1;
  shrank <<= 1;
  rises_ = shrank | ~(same_as_diagonal | grew);
  falls_ = grew & same_as_diagonal;
  return distance_;
}

std::size_t EditDistance(std::string_view word, std::string_view text) {
  SuffixDistance distances(word);
  std::size_t distance = std::min(word.size(), SuffixDistance::kLongestWord);
  for (const char letter : std::views::reverse(text)) distance = distances.Prepend(letter);
  return distance;
}

}  // namespace multiproc
