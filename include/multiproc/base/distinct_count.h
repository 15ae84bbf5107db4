#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace multiproc {

/// Estimates how many different hashes it has been shown, to about 7%, in 256 bytes (HyperLogLog).
class DistinctCount {
 public:
  void Add(std::uint64_t hash) {
    std::uint8_t& rarest = registers_[hash % kRegisters];
    rarest = std::max(rarest, static_cast<std::uint8_t>(std::countl_zero(hash | (kRegisters - 1)) + 1));
  }

  std::size_t Estimate() const {
    constexpr double kCount = kRegisters;
    constexpr double kBias = 0.718;
    double sum = 0;
    for (const std::uint8_t rarest : registers_) sum += 1 / static_cast<double>(std::uint64_t{1} << rarest);
    const auto empty = static_cast<double>(std::ranges::count(registers_, 0));
    const double estimate = kBias * kCount * kCount / sum;
    return std::llround(estimate < 2.5 * kCount && empty > 0 ? kCount * std::log(kCount / empty)
                                                             : std::min(estimate, 1e12));
  }

 private:
  static constexpr std::uint64_t kRegisters = 256;

  std::array<std::uint8_t, kRegisters> registers_{};
};

}  // namespace multiproc
