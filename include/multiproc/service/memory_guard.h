#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"
#include "multiproc/store/memory_budget.h"

namespace multiproc::service {

/// Plans and text that are kept only to save time.
class Cache {
 public:
  virtual ~Cache() = default;
  /// Frees them now, or as soon as they are not in use. Safe from any thread.
  virtual void Drop() = 0;
};

/// Keeps a service within `limits.memory` when the store's reckoning proves too low. Safe from any thread.
class MemoryGuard {
 public:
  /// The store may plan for `share` at most. `shrink` has it give up what is over its budget, and the merges with that.
  MemoryGuard(store::MemoryBudget& budget, std::size_t share, std::function<void()> shrink)
      : budget_(budget), share_(share), shrink_(std::move(shrink)) {}

  void SetLimit(std::size_t limit);
  /// Runs `work`. Whenever that runs out of memory, it drops the caches, leaves out more of the largest families and
  /// runs it again. It fails with `kExhausted` if even the smallest families are too much.
  Status Run(const std::function<void()>& work);
  void AddCache(std::weak_ptr<Cache> cache);
  /// Gives back the memory of series that have gone. Call it now and then, from one thread.
  void Tidy(Clock::time_point now);

 private:
  void DropCaches();
  /// `tried` is the budget that proved too high. False if it can go no lower.
  bool LowerBudget(std::size_t tried);
  std::size_t FullBudget() const { return std::min<std::size_t>(share_, limit_); }

  store::MemoryBudget& budget_;
  std::size_t share_;
  std::function<void()> shrink_;
  std::atomic<std::size_t> limit_ = SIZE_MAX;
  std::size_t given_back_ = 0;  ///< The budget's, when `Tidy` last dropped the caches.
  std::mutex mutex_;
  std::vector<std::weak_ptr<Cache>> caches_;
  std::optional<Clock::time_point> lowered_;
};

}  // namespace multiproc::service
