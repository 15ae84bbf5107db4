#include "multiproc/health/work_tracker.h"

#include <random>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

namespace multiproc::health {
namespace {

using namespace std::chrono_literals;
using enum Health;
using Ending = Testimony::TestRequest::Ending;
using Word = Testimony::Word;

/// A rank, and a tracker that allows it 2 minutes.
struct Watched {
  Signals signals = {{"running", {0}}, {"queued", {0}}, {"progress", {0}}, {"arrivals", {0}}};
  std::vector<std::string> engines = {"7"};
  std::size_t live_shards = 4;
  std::string halted;
  std::string doubt;
  Testimony server;
  Verdict verdict;
  Clock::time_point now = Clock::time_point(1h);
  WorkTracker tracker;

  void Add(const std::string& signal, double amount) {
    signals[signal].value = signals[signal].value.value_or(0) + amount;
  }
  Health LookAfter(Clock::duration time, Clock::duration taking = {}) {
    const Clock::time_point begun = now + time;
    now = begun + taking;
    verdict = tracker.Observe({.time = begun,
                               .ended = now,
                               .stall_after = 2min,
                               .signals = signals,
                               .engines = engines,
                               .server = server,
                               .live_shards = live_shards,
                               .halted = halted,
                               .doubt = doubt});
    return verdict.health;
  }
  void Says(Word word) { server = {word, "so it says", now, now}; }
  void EndsTest(Ending ending) {
    server.test = {ending, now + 1ms};
    now += 2ms;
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

TEST(WorkTracker, AStaleGaugeIsLoadAgainOnlyOnceATestIsSlow) {
  Watched rank;
  rank.Add("departures", 0);
  rank.Watch(10s, "progress");
  rank.Add("running", 5);
  rank.Add("departures", 5);
  EXPECT_EQ(rank.Watch(30s), kIdle);
  rank.server.testing_since = rank.now;
  EXPECT_EQ(rank.LookAfter(1s), kIdle);
  EXPECT_EQ(rank.LookAfter(5s), kBusy);
}

TEST(WorkTracker, AStallBeginsWithTheLastProgressOrTheQuestionThatGotNoAnswer) {
  Watched working;
  working.Add("running", 1);
  working.Watch(1min, "progress");
  const Clock::time_point progressed = working.now;
  EXPECT_EQ(working.Watch(3min), kStalled);
  EXPECT_EQ(working.verdict.stopped->latest, progressed);

  Watched silent;
  silent.Watch(1min);
  const Clock::time_point asked = silent.now;
  silent.Watch(15s);
  silent.server = {Word::kSilent, "it gets no answer", asked, asked};
  EXPECT_EQ(silent.Watch(3min), kStalled);
  EXPECT_EQ(silent.verdict.stopped->latest, asked);
}

TEST(WorkTracker, AStallIsNotDatedFromAnOldWordOfTheServer) {
  Watched mute;
  mute.Watch(1min);
  mute.Says(Word::kMute);
  EXPECT_EQ(mute.Watch(1h), kIdle);
  mute.halted = "every worker is stopped";
  const Clock::time_point halted = mute.now;
  EXPECT_EQ(mute.Watch(3min), kStalled);
  EXPECT_EQ(mute.verdict.stopped->latest, halted);

  Watched paused;
  paused.Watch(1min);
  paused.Add("paused", 1);
  paused.Says(Word::kFailing);
  EXPECT_EQ(paused.Watch(1h), kPaused);
  paused.Add("paused", -1);
  const Clock::time_point resumed = paused.now;
  paused.LookAfter(1s);
  EXPECT_EQ(paused.Watch(3min), kStalled);
  EXPECT_EQ(paused.verdict.stopped->latest, resumed);
}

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

TEST(WorkTracker, ArrivalsAloneAreNoStall) {
  Watched rank;
  EXPECT_EQ(rank.Watch(10min), kIdle);
  EXPECT_FALSE(rank.tracker.wants_test());
  EXPECT_EQ(rank.Watch(3min, "arrivals"), kUnknown);
  EXPECT_TRUE(rank.tracker.wants_test());
  EXPECT_EQ(rank.Watch(2min), kIdle);
  EXPECT_FALSE(rank.tracker.wants_test());
}

TEST(WorkTracker, OneRequestIsNotForgottenWhileWeAreSuspended) {
  Watched rank;
  rank.Watch(1min);
  rank.Add("arrivals", 1);
  rank.Watch(5s);
  rank.LookAfter(1h);
  rank.Watch(20s);
  EXPECT_TRUE(rank.tracker.wants_test());
}

TEST(WorkTracker, OneRequestIsNotForgottenBeforeItsTest) {
  for (const auto& [ending, health] : {std::pair(Ending::kUnanswered, kStalled), {Ending::kRefused, kIdle}}) {
    Watched rank;
    rank.Says(Word::kReady);
    rank.EndsTest(Ending::kUnanswered);
    rank.Watch(1min);
    rank.Add("arrivals", 1);
    EXPECT_EQ(rank.Watch(10min), kUnknown);
    EXPECT_TRUE(rank.tracker.wants_test());
    rank.EndsTest(ending);
    EXPECT_EQ(rank.Watch(5s), health);
  }
}

TEST(WorkTracker, AHaltedProcessIsUnreadyAndThenStalled) {
  Watched rank{.halted = "stopped"};
  EXPECT_EQ(rank.Watch(10s), kIdle);
  EXPECT_EQ(rank.Watch(105s), kUnknown);
  EXPECT_FALSE(rank.verdict.is_ready() || rank.verdict.needs_restart());
  EXPECT_EQ(rank.Watch(5s), kStalled);
  rank.halted.clear();
  EXPECT_EQ(rank.Watch(0s), kIdle);
}

TEST(WorkTracker, ATestRequestSettlesADoubt) {
  const std::map<std::pair<std::string, Ending>, Health> endings = {
      {{"running", Ending::kNone}, kUnknown},        {{"running", Ending::kUnanswered}, kStalled},
      {{"running", Ending::kAnswered}, kUnknown},    {{"running", Ending::kRefused}, kStalled},
      {{"arrivals", Ending::kUnanswered}, kStalled}, {{"arrivals", Ending::kRefused}, kIdle}};
  for (const auto& [story, health] : endings) {
    Watched rank;
    rank.Says(Word::kReady);
    rank.Watch(1min);
    rank.Add(story.first, 1);
    rank.Watch(35s);
    EXPECT_FALSE(rank.tracker.wants_test());
    rank.Watch(5s);
    EXPECT_TRUE(rank.tracker.wants_test());
    rank.EndsTest(story.second);
    EXPECT_NE(rank.Watch(70s), kStalled);
    EXPECT_EQ(rank.Watch(1h), health) << story.first << static_cast<int>(story.second);
  }
}

TEST(WorkTracker, GaugesThatOutlastAPassedTestAreStaleUntilTheyRise) {
  Watched rank;
  rank.Says(Word::kReady);
  rank.Add("running", 4);
  rank.Watch(40s);
  rank.EndsTest(Ending::kAnswered);
  rank.Add("progress", 1);
  EXPECT_EQ(rank.Watch(1h), kIdle);
  EXPECT_TRUE(rank.verdict.has_stale_load && !rank.tracker.wants_test());
  rank.Add("running", 1);
  EXPECT_EQ(rank.Watch(40s), kBusy);
  EXPECT_TRUE(rank.tracker.wants_test());
}

TEST(WorkTracker, ClientsThatLeaveExcuseOnlyTheWaitThatTheyFallIn) {
  for (const auto& [leave_after, health] : std::map<Clock::duration, Health>{{0s, kUnknown}, {3min, kStalled}}) {
    Watched rank;
    rank.Add("running", 4);
    rank.Watch(1min, "progress");
    rank.Watch(leave_after);
    rank.Add("departures", 4);
    EXPECT_EQ(rank.Watch(10min), health);
    EXPECT_EQ(rank.verdict.has_stale_load, health == kUnknown);
  }
}

TEST(WorkTracker, CallsThatPauseNeedNotComeInPairs) {
  Watched rank;
  rank.Add("running", 1);
  rank.Watch(1min);
  for (const auto& [calls, health] : {std::pair(2, kPaused), {-1, kUnknown}, {-2, kStalled}, {1, kPaused}}) {
    rank.Add("paused", calls);
    EXPECT_EQ(rank.Watch(1h), health) << calls;
    EXPECT_EQ(rank.tracker.wants_test(), health == kStalled);
  }
  EXPECT_EQ(rank.Watch(5s, "progress"), kBusy);
  EXPECT_EQ(rank.Watch(2min), kStalled);
}

TEST(WorkTracker, OnlyAPauseThatWasSeenToBeginMayDrain) {
  for (const bool was_seen : {false, true}) {
    Watched rank;
    rank.Add("running", 1);
    if (was_seen) rank.Watch(0s);
    rank.Add("paused", 1);
    EXPECT_EQ(rank.Watch(0s), kPaused);
    EXPECT_EQ(rank.Watch(10s, "progress"), was_seen ? kPaused : kBusy);
  }
}

TEST(WorkTracker, APausedRankIsNeverStalled) {
  Watched rank{.halted = "stopped"};
  rank.Add("running", 1);
  rank.Says(Word::kPaused);
  EXPECT_EQ(rank.Watch(1h), kPaused);
}

TEST(WorkTracker, ATestMayWaitBehindRequestsThatWaitForAPeer) {
  Watched rank;
  rank.Says(Word::kReady);
  rank.Add("queued", 9);
  rank.Add("deferred", 5);
  rank.Watch(40s);
  rank.EndsTest(Ending::kUnanswered);
  EXPECT_EQ(rank.Watch(5min), kUnknown);
  EXPECT_EQ(rank.Watch(20s), kStalled);
}

TEST(WorkTracker, AnotherRanksTestExplainsAnArrivalButNoClientThatGaveUp) {
  for (const std::string signal : {"arrivals", "departures"}) {
    Watched rank;
    rank.Add(signal, 0);
    rank.Watch(1min);
    rank.server.last_testing = rank.now;
    rank.Add(signal, 1);
    rank.Watch(1min);
    EXPECT_EQ(rank.tracker.wants_test(), signal == "departures");
  }
}

TEST(WorkTracker, ABriefHaltDoesNotSettleAnOldDoubt) {
  Watched rank{.doubt = "why"};
  rank.Add("running", 1);
  rank.Watch(1h);
  rank.halted = "in the kernel";
  EXPECT_EQ(rank.Watch(1min), kUnknown);
}

TEST(WorkTracker, SilenceOnPausesAloneIsNoStall) {
  for (const auto& [word, health] :
       {std::pair(Word::kMute, kIdle), {Word::kSilent, kStalled}, {Word::kFailing, kStalled}}) {
    Watched rank;
    rank.Says(word);
    EXPECT_EQ(rank.Watch(3min), health);
    rank.Add("running", 1);
    EXPECT_EQ(rank.Watch(3min, "progress"), kBusy);
    EXPECT_EQ(rank.Watch(3min), kStalled);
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
