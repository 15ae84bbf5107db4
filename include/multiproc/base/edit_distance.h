#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace multiproc {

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
