#pragma once

#include <array>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace multiproc {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

/// Removes one character from non-empty `text`. A byte that is not valid UTF-8 gives U+FFFD.
char32_t TakeCodePoint(std::string_view& text);
/// Surrogates become U+FFFD.
void AppendUtf8(std::string& out, char32_t c);
std::string ValidUtf8(std::string_view text);

/// Safe on a terminal and in one line: control and direction characters become `\u` escapes.
std::string Printable(std::string_view text);
/// `Printable`, in double quotes, with quotes and backslashes escaped. Also a valid JSON string.
std::string Quoted(std::string_view text);

std::string_view Trim(std::string_view text);
std::string_view WithoutByteOrderMark(std::string_view text);
std::string Lowercase(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);
bool GlobMatches(const std::string& pattern, const std::string& text);

/// A command line with `***` for whatever may be a secret: the values of flags and variables that are named like one,
/// and a URL's user and password.
std::string WithoutSecrets(std::string_view command_line);

/// "1 shard", "2 shards".
std::string Counted(std::size_t count, std::string_view noun);
/// "512 B", "1.5 MiB".
std::string HumanBytes(std::uint64_t bytes);
/// "0.5s", "45s", "2m5s", "3h20m".
std::string HumanDuration(std::chrono::duration<double> duration);

/// The number that makes up all of `text`.
template <typename T>
std::optional<T> ParseNumber(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

/// A non-negative integer in its only usual spelling: no sign and no leading zero.
std::optional<int> ParseIndex(std::string_view text);

/// The Levenshtein distance, ignoring case, from a word to a text that grows at its front. Each letter of the text
/// takes a few instructions (Myers's bit-vector method), so one pass gives the distance to every suffix.
class SuffixDistance {
 public:
  static constexpr std::size_t kLongestWord = 64;

  /// Only the end of a longer word counts.
  explicit SuffixDistance(std::string_view word);

  /// Goes back to an empty text.
  void Clear();
  /// Returns the distance to the longer text.
  std::size_t Prepend(char letter);

 private:
  std::array<std::uint64_t, 256> places_{};  ///< Of each letter in the word, from its end.
  std::size_t length_;
  // Where the distance rises or falls as one more letter of the word is taken.
  std::uint64_t rises_ = 0;
  std::uint64_t falls_ = 0;
  std::size_t distance_ = 0;
};

std::size_t EditDistance(std::string_view word, std::string_view text);

}  // namespace multiproc
