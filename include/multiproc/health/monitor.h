#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "multiproc/health/life_tracker.h"
#include "multiproc/health/work_tracker.h"
#include "multiproc/roster/roster.h"

namespace multiproc::health {

/// What one reading found of a rank.
struct RankFacts {
  std::shared_ptr<const roster::Roster> roster;
  std::shared_ptr<const Workload> workload = std::make_shared<Workload>();
  std::uint64_t serial = NextSerial();  ///< In the order in which they were found.
};

/// A verdict, with its times in Unix seconds.
struct Judgement {
  Verdict verdict;
  double since = WallSeconds();  ///< When its health really began, which for a stall is long before it was known.
  std::optional<double> last_progress;
};

/// One rank at one reading. Its signals include the shared ones.
struct RankHealth : RankFacts, Judgement {
  bool wants_test = false;
  bool awaits_testimony = false;  ///< The server's first answer may yet change the verdict.

  const Signals& signals() const { return workload->signals; }
  bool is_up() const { return roster->state == roster::RankState::kUp; }
  /// It shows no engine, living or dead, and yet has made progress.
  bool may_have_lost_engine() const { return roster->awaits_first_engine && ValueOf(signals(), kProgress) > 0; }
};

using HealthByRank = std::map<RankId, RankHealth>;

/// The health of every rank of one service, over time. Safe from any thread, and no rank waits for another.
class Monitor {
 public:
  /// The values were read between `began` and `ended`.
  struct Occasion {
    const Sightings& sightings;
    Clock::duration stall_after{};
    Clock::time_point began;
    Clock::time_point ended;
  };

  /// Is told of each change of health, on the thread that finds it, and before any other can learn of it. A rank's
  /// first health has none `before` it.
  using ChangeListener = std::function<void(RankId, const Verdict* before, const Verdict& now)>;

  /// Call before the first verdict.
  void OnChange(ChangeListener listener) { listener_ = std::move(listener); }
  RankHealth Judge(RankId rank, RankFacts facts, const Occasion& occasion);
  /// For ranks from a label, after a reading of them all. They keep these signals until the next.
  void Share(const RankFacts& root, const std::map<RankId, RankFacts>& ranks);
  void Hear(RankId rank, Testimony testimony);
  Testimony TestimonyOf(RankId rank);
  /// From now on, this stands in place of its own.
  void Adopt(RankId rank, Judgement judgement);
  /// Forgets every other rank.
  void KeepOnly(const HealthByRank& ranks);

 private:
  struct RankRecord {
    std::mutex mutex;
    std::uint64_t serial = 0;  ///< Of the newest facts, which the next two are of.
    std::shared_ptr<const Workload> workload;
    Clock::time_point time;
    LifeTracker life;
    WorkTracker work;
    Testimony testimony;
    Judgement judgement;
    bool is_adopted = false;
    Clock::time_point processes_checked;
    std::string halted;
    /// Its own workload, the shared signals, and the two together.
    std::tuple<std::shared_ptr<const Workload>, std::shared_ptr<const Signals>, std::shared_ptr<const Workload>> joined;
  };

  /// What the ranks have in common.
  struct Commons {
    std::shared_ptr<const Signals> signals;
    LifeTracker::Past past;
    std::optional<Clock::time_point> last_progress;
  };

  std::shared_ptr<RankRecord> RecordOf(RankId rank);
  void Pronounce(RankId rank, RankRecord& record, Verdict verdict, Clock::time_point time) const;
  static Verdict Decide(RankRecord& record, const RankFacts& facts, const Sighting& sighting, const Commons& commons,
                        const Occasion& occasion);

  ChangeListener listener_;
  std::mutex mutex_;
  std::map<RankId, std::shared_ptr<RankRecord>> ranks_;
  Commons commons_;
  std::uint64_t shared_serial_ = 0;
};

}  // namespace multiproc::health
