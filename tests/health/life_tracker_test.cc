#include "multiproc/health/life_tracker.h"

#include <gmock/gmock.h>

namespace multiproc::health {
namespace {

using namespace std::chrono_literals;
using Word = Testimony::Word;

/// Rank 1, with a live engine.
struct Living {
  roster::Roster roster{.place = {.rank = 1}, .state = roster::RankState::kUp, .engines = {.marked = true}};
  Signals signals = {{"running", {0}}, {"progress", {0}}};
  Sighting sighting;
  Testimony server;
  std::set<pid_t> ended;
  Clock::time_point now;
  LifeTracker tracker;

  /// Nothing is said as "running".
  std::string_view LookAfter(Clock::duration time) {
    now += time;
    server.asked = now;
    const auto verdict =
        tracker.Observe({.time = now,
                         .stall_after = 2min,
                         .roster = roster,
                         .signals = signals,
                         .sighting = sighting,
                         .server = server,
                         .service = tracker.past(),
                         .has_ended = [this](const host::Identity& one) { return ended.contains(one.pid); }});
    if (!verdict) return "running";
    return verdict->nuance == Nuance::kNone ? ToString(verdict->health) : ToString(verdict->nuance);
  }
};

TEST(LifeTracker, ItStartsOnceAndOnlyOnce) {
  Living rank{.sighting = {.listens = false}};
  EXPECT_EQ(rank.LookAfter(0s), "starting");
  EXPECT_EQ(rank.LookAfter(1h), "starting");
  rank.sighting.listens = true;
  rank.server = {.word = Word::kReady, .since = rank.now};
  EXPECT_EQ(rank.LookAfter(1s), "starting");
  EXPECT_EQ(rank.LookAfter(1s), "running");
  rank.sighting.listens = false;
  rank.server = {.word = Word::kClosed};
  EXPECT_EQ(rank.LookAfter(1s), "running");
}

TEST(LifeTracker, CountsShowThatItHasServedUnlessTheyMayBeAnEarlierRuns) {
  for (const std::size_t dead : {0, 1}) {
    Living rank{.signals = {{"running", {0}}, {"progress", {9}}}, .sighting = {.listens = false}};
    rank.roster.shards[Liveness::kDead] = dead;
    EXPECT_EQ(rank.LookAfter(0s), dead > 0 ? "starting" : "running");
    rank.signals["progress"].value = 10;
    EXPECT_EQ(rank.LookAfter(1s), "running");
  }
}

TEST(LifeTracker, ACommandThatOutlivesItsRankIsNotLoading) {
  Living rank{.roster = roster::Absent({"gone", Cause::kNotFound})};
  EXPECT_EQ(rank.LookAfter(0s), "never_ran");
  rank.sighting.command = host::Identity{.pid = 5, .start_ticks = 100};
  EXPECT_EQ(rank.LookAfter(1s), "starting");
  rank.roster.phase = roster::Phase::kRunning;
  rank.signals["progress"].value = 1;
  EXPECT_EQ(rank.LookAfter(1s), "running");
  rank.roster.phase = roster::Phase::kDown;
  EXPECT_EQ(rank.LookAfter(1s), "down");
  rank.sighting.command->start_ticks = 200;
  EXPECT_EQ(rank.LookAfter(1s), "starting");
  EXPECT_EQ(rank.LookAfter(31min), "down");
  rank.sighting.listens = false;
  EXPECT_EQ(rank.LookAfter(1s), "starting");
}

TEST(LifeTracker, TheNextCommandMayStartBeforeTheLastRunHasEnded) {
  Living rank{.signals = {{"running", {0}}, {"progress", {9}}}};
  rank.roster.writer_processes = {{.pid = 5, .start_ticks = 100}};
  rank.sighting.command = host::Identity{.pid = 6, .start_ticks = 200};
  EXPECT_EQ(rank.LookAfter(0s), "running");
  rank.roster = roster::Absent({"gone", Cause::kNotFound});
  EXPECT_EQ(rank.LookAfter(1s), "starting");
}

TEST(LifeTracker, TheServerSaysWhetherALostEngineWasRemoved) {
  for (const auto& [word, outcome] :
       {std::pair(Word::kReady, "removed"), {Word::kFailing, "down"}, {Word::kUnasked, "unresponsive"}}) {
    Living rank{.signals = {{"running", {0}}, {"progress", {9}}}, .sighting = {.vital = {{{.pid = 7}, "it", true}}}};
    EXPECT_EQ(rank.LookAfter(0s), "running");
    rank.ended = {7};
    rank.sighting.vital.clear();
    EXPECT_EQ(rank.LookAfter(1s), "unresponsive");
    rank.server.word = word;
    EXPECT_EQ(rank.LookAfter(10s), outcome);
    rank.sighting.vital = {{{.pid = 8}, "its replacement", true}};
    EXPECT_EQ(rank.LookAfter(1s), "running");
  }
}

}  // namespace
}  // namespace multiproc::health
