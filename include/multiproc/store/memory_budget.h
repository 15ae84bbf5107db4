#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace multiproc::store {

/// Shares memory among directories, by what `cost` reckons that they hold. Safe from any thread.
class MemoryBudget {
 public:
  /// One directory's. The budget must outlive it.
  class Allotment {
   public:
    explicit Allotment(MemoryBudget& budget) : budget_(budget) { ++budget_.shares_; }
    ~Allotment() {
      SetUsed(0);
      --budget_.shares_;
    }
    Allotment(const Allotment&) = delete;
    Allotment& operator=(const Allotment&) = delete;

    /// What the others leave, but no less than an equal part: they will give that up at their next refresh.
    std::size_t Allowance() const {
      const std::size_t limit = budget_.limit_;
      return std::max(limit - std::min<std::size_t>(limit, budget_.used_ - used_), limit / budget_.shares_);
    }
    void SetUsed(std::size_t bytes) {
      budget_.given_back_ += used_ - std::min(used_, bytes);
      budget_.used_ += bytes - std::exchange(used_, bytes);
    }

   private:
    MemoryBudget& budget_;
    std::size_t used_ = 0;
  };

  void SetLimit(std::size_t bytes) { limit_ = std::min(bytes, SIZE_MAX / 4); }
  std::size_t limit() const { return limit_; }
  std::size_t used() const { return used_; }
  /// All that `used` has ever fallen by, so that no fall is missed between two looks.
  std::size_t given_back() const { return given_back_; }

 private:
  std::atomic<std::size_t> limit_ = SIZE_MAX / 4;
  std::atomic<std::size_t> used_ = 0;
  std::atomic<std::size_t> given_back_ = 0;
  std::atomic<std::size_t> shares_ = 0;
};

}  // namespace multiproc::store
