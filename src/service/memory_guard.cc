#include "multiproc/service/memory_guard.h"

#include "multiproc/base/buffer.h"
#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"

namespace multiproc::service {

void MemoryGuard::SetLimit(std::size_t limit) {
  limit_ = limit;
  budget_.SetLimit(FullBudget());
}

Status MemoryGuard::Run(const std::function<void()>& work) {
  for (bool first = true;; first = false) {
    const std::size_t budget = budget_.limit();
    try {
      work();
      return {};
    } catch (const std::bad_alloc&) {
      DropCaches();
    }
    if (first) continue;
    // No family is given up for memory that is only lent to readers.
    if (Buffer::InUse() > limit_ / 32)
      return Error{"replies that are still being read take the memory for this one; try again", Cause::kInUse};
    if (!LowerBudget(budget))
      return Error{"there is not enough memory within limits.memory (" + HumanBytes(limit_) + ")", Cause::kExhausted};
    shrink_();
  }
}

bool MemoryGuard::LowerBudget(std::size_t tried) {
  const std::lock_guard lock(mutex_);
  if (budget_.limit() != tried) return true;  // Another thread has done it.
  if (tried < FullBudget() / 8) return false;
  budget_.SetLimit(tried / 10 * 7);
  lowered_ = Clock::now();
  return true;
}

void MemoryGuard::AddCache(std::weak_ptr<Cache> cache) {
  const std::lock_guard lock(mutex_);
  std::erase_if(caches_, [](const auto& kept) { return kept.expired(); });
  caches_.push_back(std::move(cache));
}

void MemoryGuard::DropCaches() {
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<Cache>> caches = caches_;
  lock.unlock();
  for (const std::weak_ptr<Cache>& kept : caches) {
    if (const auto cache = kept.lock()) cache->Drop();
  }
}

void MemoryGuard::Tidy(Clock::time_point now) {
  // A view that nobody asks for again would keep the series that it last had.
  constexpr std::size_t kWorthwhile = std::size_t{4} << 20;
  const std::size_t given_back = budget_.given_back();
  if (given_back - given_back_ > std::max(kWorthwhile, budget_.used() / 3)) {
    given_back_ = given_back;
    DropCaches();
  }
  heap::Trim();

  // Whatever else took the memory, such as a compaction, may have let go of it.
  const std::lock_guard lock(mutex_);
  if (lowered_ && now - *lowered_ > std::chrono::minutes(5)) {
    lowered_.reset();
    budget_.SetLimit(FullBudget());
  }
}

}  // namespace multiproc::service
