#include "multiproc/health/work_tracker.h"

#include <random>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

namespace multiproc::health {
namespace {

using namespace std::chrono_literals;
using enum Health;

/// A rank, and a tracker that allows it 2 minutes.
struct Watched {
  Signals signals = {{"running", {0}}, {"queued", {0}}, {"progress", {0}}, {"arrivals", {0}}};
  std::vector<std::string> engines = {"7"};
  std::size_t live_shards = 4;
  std::optional<bool> halted = false;
  std::string doubt;
  Clock::time_point now;
  WorkTracker tracker;

  void Add(const std::string& signal, double amount) {
    signals[signal].value = signals[signal].value.value_or(0) + amount;
  }
  Health LookAfter(Clock::duration time, Clock::duration taking = {}) {
    const Clock::time_point begun = now + time;
    now = begun + taking;
    const WorkTracker::Look look{begun, now, signals, engines, live_shards, true, false, [this] { return halted; },
                                 doubt};
    return tracker.Observe(look, 2min).health;
  }
  /// Looks now, and then every 5 s. `rising` goes up each time.
  Health Watch(Clock::duration time, const std::string& rising = "") {
    Health health = LookAfter(0s);
    for (const auto end = now + time; now < end; health = LookAfter(5s)) {
      if (!rising.empty()) Add(rising, 1);
    }
    return health;
  }
};

TEST(WorkTracker, WorkAfterAnHourOfRestHasTheWholeAllowance) {
  Watched rank;
  EXPECT_EQ(rank.Watch(1h), kIdle);
  rank.Add("queued", 1);
  EXPECT_EQ(rank.Watch(115s), kBusy);
  EXPECT_EQ(rank.Watch(5s), kStalled);
  rank.Add("progress", 1);
  EXPECT_EQ(rank.Watch(0s), kBusy);
  EXPECT_EQ(rank.tracker.last_progress(), rank.now);
}

TEST(WorkTracker, TheWaitStartsAgain) {
  const std::map<std::string, std::function<void(Watched&)>> changes = {
      {"a counter is reset", [](Watched& rank) { rank.Add("progress", -5); }},
      {"another engine", [](Watched& rank) { rank.engines = {"8"}; }},
      {"the rank was down", [](Watched& rank) { rank.tracker.Interrupt(); }}};
  for (const auto& [story, change] : changes) {
    Watched rank;
    rank.Add("running", 1);
    EXPECT_EQ(rank.Watch(115s), kBusy);
    change(rank);
    EXPECT_EQ(rank.Watch(115s), kBusy) << story;
    EXPECT_EQ(rank.Watch(5s), kStalled) << story;
    EXPECT_FALSE(rank.tracker.last_progress()) << story;
  }
}

TEST(WorkTracker, ASlowLookAddsNothingToTheWait) {
  for (const std::string changed : {"queued", "progress"}) {
    Watched rank;
    rank.Add("running", changed == "progress" ? 1 : 0);
    rank.LookAfter(0s);
    rank.Add(changed, 1);
    rank.LookAfter(0s, 10s);
    EXPECT_EQ(rank.Watch(115s), kBusy) << changed;
    EXPECT_EQ(rank.LookAfter(0s, 10s), kBusy) << changed;
    EXPECT_EQ(rank.LookAfter(0s), kStalled) << changed;
  }
}

TEST(WorkTracker, ASuspensionCountsAsAFifthOfTheAllowance) {
  Watched rank;
  rank.Add("running", 1);
  EXPECT_EQ(rank.Watch(5s), kBusy);
  EXPECT_EQ(rank.LookAfter(24h), kBusy);
  EXPECT_EQ(rank.Watch(90s), kBusy);
  EXPECT_EQ(rank.Watch(5s), kStalled);
}

TEST(WorkTracker, ArrivalsAreWorkOnlyForAHaltedEngine) {
  for (const auto& [halted, health] :
       std::map<std::optional<bool>, Health>{{false, kIdle}, {true, kStalled}, {std::nullopt, kUnknown}}) {
    Watched rank{.halted = halted};
    EXPECT_EQ(rank.Watch(10min), kIdle);
    EXPECT_EQ(rank.Watch(3min, "arrivals"), health);
    rank.halted = false;
    EXPECT_EQ(rank.Watch(0s), kIdle);
  }
}

TEST(WorkTracker, ADoubtTurnsAStallIntoUnknown) {
  const std::vector<std::function<void(Watched&)>> doubts = {
      [](Watched& rank) { rank.doubt = "why"; }, [](Watched& rank) { rank.signals.erase("progress"); },
      [](Watched& rank) { rank.signals["occupied"].fault = "why"; },
      [](Watched& rank) {
        rank.Add("progress", -1);
        --rank.live_shards;
      }};
  for (const auto& doubt : doubts) {
    Watched rank;
    rank.Add("running", 1);
    EXPECT_EQ(rank.Watch(5min), kStalled);
    doubt(rank);
    EXPECT_EQ(rank.Watch(5min), kUnknown);
  }
}

TEST(WorkTracker, EitherKindOfProgressWillDo) {
  Watched rank;
  rank.Add("running", 1);
  EXPECT_EQ(rank.Watch(5min, "other_progress"), kBusy);
  EXPECT_EQ(rank.Watch(2min), kStalled);
}

TEST(WorkTracker, FreeSlotsOverruleRunningButNotQueued) {
  Watched rank;
  rank.Add("running", 8);
  rank.Add("occupied", 0);
  EXPECT_EQ(rank.Watch(5min), kIdle);
  rank.Add("queued", 1);
  EXPECT_EQ(rank.Watch(5min), kStalled);
}

RC_GTEST_PROP(WorkTracker, AStallMeansWorkAndNoProgressForTheWholeAllowance, (unsigned seed)) {
  std::mt19937 random(seed);
  Watched rank;
  std::optional<Clock::time_point> stuck_since;
  for (int look = 0; look < 200; ++look) {
    const bool has_work = random() % 20 != 0;
    const int step = random() % 20 == 0 ? static_cast<int>(random() % 5) - 2 : 0;
    const std::chrono::seconds gap(random() % 25);
    rank.signals["running"].value = has_work ? 2 : 0;
    rank.Add("progress", step);
    rank.Add("arrivals", static_cast<double>(random() % 2));
    const Health health = rank.LookAfter(gap);
    if (!has_work) stuck_since.reset();
    if (has_work && (step != 0 || !stuck_since)) stuck_since = rank.now;
    RC_ASSERT((health == kStalled) == (stuck_since && rank.now - *stuck_since >= 2min));
  }
}

}  // namespace
}  // namespace multiproc::health
