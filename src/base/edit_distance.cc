#include "multiproc/base/edit_distance.h"

#include <algorithm>
#include <cctype>
#include <ranges>

namespace multiproc {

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
