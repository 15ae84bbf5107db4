#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "multiproc/config/config.h"
#include "multiproc/findings/diagnosis.h"
#include "multiproc/merge/rank_merger.h"
#include "multiproc/store/store.h"

namespace multiproc::service {

/// The service at one moment, with each rank merged. It holds no lock, and no later reading changes it.
struct Reading : findings::Observation {
  std::shared_ptr<const config::Config> config;
  bool covers_all = false;  ///< Every directory was looked at, whatever was asked for.

  /// After an error nothing may be served.
  const Status& status() const { return refreshed.status; }
};

/// One directory, just after it was merged. Only `rank` and `parts` may be copied and kept.
struct Inspection {
  const config::Config& config;
  const locate::DirectoryInfo& directory;
  const snapshot::Snapshot& snapshot;
  const merge::RankMerger& merger;
  const merge::MergedRank& rank;
  std::span<const merge::MergedRank> parts;  ///< By its rank label. They are served unless ranks have directories.
};

/// Plans and text that are kept only to save time.
class Cache {
 public:
  virtual ~Cache() = default;
  /// Frees them now, or as soon as they are not in use. Safe from any thread.
  virtual void Drop() = 0;
};

/// The shards of one service, and the merge of each rank. Every command and route reads through one of these, so they
/// cannot disagree. Safe from any thread.
class Service {
 public:
  /// Called with the directory's lock held. As with a `store::Store::Visitor`, only the last
  /// call for each directory counts, and some directories may turn out not to be served.
  using Inspector = std::function<void(const Inspection&)>;
  using ReadingListener = std::function<void(const Reading&)>;

  /// `listener` is shown every reading, on the thread that took it. `budget` is the part of `limits.memory` that this
  /// service may plan for, if another has the rest.
  explicit Service(config::Config config, ReadingListener listener = {}, std::size_t budget = SIZE_MAX);

  /// Each reading is wholly under the old configuration, or wholly under the new.
  void Configure(config::Config config);

  /// At `Depth::kEvents` there are no ranks and no health, and at `kGauges` they have no values. At `kNamed` they have
  /// only the metrics of the signals and the named views, and cannot be diagnosed. Like all that is done with a
  /// reading, it throws `std::bad_alloc` at `limits.memory`.
  Reading Read(store::Store::Request request = {}, const Inspector& inspect = {});

  /// Runs `work`. Whenever that runs out of memory, it drops the caches, leaves out more of the largest families and
  /// runs it again. It fails with `kExhausted` if even the smallest families are too much.
  Status WithinMemory(const std::function<void()>& work);
  void AddCache(std::weak_ptr<Cache> cache);
  /// Gives back the memory of series that have gone. Call it now and then, from one thread.
  void Tidy(Clock::time_point now);

  /// Has the readings of the next minutes carry a `measured_usage` that is about a second old at most.
  void WantUsage() { meter_.Want(Clock::now()); }

  /// Changes what later readings carry.
  void NoteUpkeep(const std::function<void(findings::Upkeep&)>& change);

  /// Goes on from an earlier daemon's totals, if the first run that is served turns out to be the same.
  void Resume(store::SavedCounts counts, host::CpuAccounts cpu);
  /// Whether that is decided. Until then, what the earlier daemon saved is still needed.
  bool has_resumed() const { return has_resumed_; }
  host::UsageMeter& meter() { return meter_; }

  store::Store& store() { return store_; }

 private:
  std::shared_ptr<const config::Config> config() const;
  /// Nothing if a reading at `kNamed` cannot tell whether a rank has an engine.
  std::optional<Reading> ReadUnder(std::shared_ptr<const config::Config> config, const store::Store::Request& request,
                                   const Inspector& inspect, std::optional<host::Writers>& writers);
  /// For a reading whose profile is settled, since that decides which rank a process's CPU time goes to.
  void AddUsage(const store::Store::Request& request, std::optional<host::Writers> writers, Reading& reading);

  // These need `mutex_`.
  void PutInForce(std::shared_ptr<const config::Config> config);
  void PickProfile(const Reading& reading);

  std::size_t FullBudget() const { return std::min(budget_, config_->limits.memory); }
  void DropCaches();
  /// `tried` is the budget that proved too high. False if it can go no lower.
  bool LowerBudget(std::size_t tried);

  ReadingListener listener_;
  std::size_t budget_;
  std::atomic<bool> has_resumed_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<const config::Config> config_;
  std::vector<std::shared_ptr<const config::Config>> choices_;
  findings::Upkeep upkeep_;
  std::optional<host::CpuAccounts> saved_cpu_;
  std::vector<std::weak_ptr<Cache>> caches_;
  std::optional<Clock::time_point> budget_lowered_;
  std::size_t most_memory_used_ = 0;  ///< Since the caches were last dropped by `Tidy`.
  store::Store store_;
  health::Monitor monitor_;
  host::UsageMeter meter_;
};

}  // namespace multiproc::service
