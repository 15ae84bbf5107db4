// The part of `Service` that keeps it within `limits.memory`.

#include "multiproc/base/buffer.h"
#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"
#include "multiproc/service/service.h"

namespace multiproc::service {

Status Service::WithinMemory(const std::function<void()>& work) {
  for (bool first = true;; first = false) {
    const std::size_t budget = store_.memory().limit();
    try {
      work();
      return {};
    } catch (const std::bad_alloc&) {
      DropCaches();
    }
    if (first) continue;
    // No family is given up for memory that is only lent to readers.
    if (Buffer::InUse() > config()->limits.memory / 32)
      return Error{"replies that are still being read take the memory for this one; try again", Cause::kInUse};
    if (!LowerBudget(budget))
      return Error{"there is not enough memory within limits.memory (" + HumanBytes(config()->limits.memory) + ")",
                   Cause::kExhausted};
    // Every directory gives up what is over its share, and its merge with it.
    store_.Refresh({.depth = store::Depth::kGauges},
                   [](const auto& /*directory*/, const auto& /*snapshot*/, std::any& memo) { memo.reset(); });
  }
}

bool Service::LowerBudget(std::size_t tried) {
  const std::lock_guard lock(mutex_);
  if (store_.memory().limit() != tried) return true;  // Another thread has done it.
  if (tried < FullBudget() / 8) return false;
  store_.memory().SetLimit(tried / 10 * 7);
  budget_lowered_ = Clock::now();
  return true;
}

void Service::AddCache(std::weak_ptr<Cache> cache) {
  const std::lock_guard lock(mutex_);
  std::erase_if(caches_, [](const auto& kept) { return kept.expired(); });
  caches_.push_back(std::move(cache));
}

void Service::DropCaches() {
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<Cache>> caches = caches_;
  lock.unlock();
  for (const std::weak_ptr<Cache>& kept : caches) {
    if (const auto cache = kept.lock()) cache->Drop();
  }
}

void Service::Tidy(Clock::time_point now) {
  // A view that nobody asks for again would keep the series that it last had.
  constexpr std::size_t kWorthwhile = std::size_t{4} << 20;
  const std::size_t used = store_.memory().used();
  most_memory_used_ = std::max(most_memory_used_, used);
  if (most_memory_used_ - used > std::max(kWorthwhile, used / 3)) {
    most_memory_used_ = used;
    DropCaches();
  }
  heap::Trim();

  // Whatever else took the memory, such as a compaction, may have let go of it.
  const std::lock_guard lock(mutex_);
  if (budget_lowered_ && now - *budget_lowered_ > std::chrono::minutes(5)) {
    budget_lowered_.reset();
    store_.memory().SetLimit(FullBudget());
  }
}

}  // namespace multiproc::service
