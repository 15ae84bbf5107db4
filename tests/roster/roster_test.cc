#include "multiproc/roster/roster.h"

#include <unistd.h>

#include <gmock/gmock.h>

#include "multiproc/health/monitor.h"
#include "support/memory_tree.h"

namespace multiproc::roster {
namespace {

using ::testing::ElementsAre;
using testing::Gauge;
using ::testing::HasSubstr;

/// One rank, with no file and no process. A writer's id is its pid.
class Rostering : public ::testing::Test {
 protected:
  static std::string Name(pid_t pid) { return "gauge_max_" + std::to_string(pid) + ".db"; }
  static host::Identity Started(pid_t pid, std::uint64_t second = 0) { return {pid, second * ::sysconf(_SC_CLK_TCK)}; }

  void Start(pid_t pid, double marker, std::uint64_t second = 0) {
    tree_.Add(0, Name(pid), {Gauge("marker", marker)});
    tree_.SetProcess(0, Name(pid), Started(pid, second));
  }
  void Kill(pid_t pid) { tree_.Close(0, Name(pid)); }
  void Delete(pid_t pid) { tree_.Delete(0, Name(pid)); }
  Roster Look(const std::function<void(Facts&)>& change = {}) { return *tree_.RosterOf(0, change); }

  testing::MemoryTree tree_{{.rules = {{{.within_rank = merge::Within{.engine = true}}, "load"}}}, {}, "marker"};
};

TEST_F(Rostering, ARankStartsRunsGoesDownAndStartsAgain) {
  Start(1, 0);
  EXPECT_EQ(Look().phase, Phase::kStarting);
  Start(2, 1);
  const Roster running = Look();
  EXPECT_EQ(running.phase, Phase::kRunning);
  EXPECT_THAT(running.engines.ids, ElementsAre("2"));
  EXPECT_TRUE(running.activity.has_live_engine());
  Kill(2);
  Delete(2);
  const Roster down = Look();
  EXPECT_EQ(std::tuple(down.phase, down.state, down.engines.down), std::tuple(Phase::kDown, RankState::kDown, true));
  Kill(1);
  Start(3, 0);
  EXPECT_EQ(Look().reason, "it has new writers, and no engine yet");
}

TEST_F(Rostering, LookingAgainChangesNothing) {
  for (const pid_t pid : {1, 2}) Start(pid, 1);
  Look();
  Kill(1);
  for (int look = 0; look < 3; ++look) EXPECT_EQ(Look().missing_engines, "it has 1 of 2 engines; dead: 1");
}

TEST_F(Rostering, AnEngineIsMissedOnlyByThoseThatStartedWithIt) {
  Start(1, 1);
  Start(2, 1, 3600);
  Look();
  Kill(1);
  const Roster roster = Look();
  EXPECT_EQ(roster.phase, Phase::kRunning);
  EXPECT_THAT(roster.ended_engines, ElementsAre("1"));
}

TEST_F(Rostering, EveryReplicaIsNeededWhateverNumberIsStated) {
  tree_.criteria.engines = 1;
  for (const pid_t pid : {1, 2}) Start(pid, 1);
  Look();
  Kill(1);
  EXPECT_EQ(Look().phase, Phase::kRunning);
  tree_.criteria.marker = Marker({"marker"}, {"part"});
  EXPECT_EQ(Look().phase, Phase::kDown);
}

TEST_F(Rostering, OnlyTheEngineThatRunsOnExcusesItsDeletedShard) {
  Start(1, 0);
  Start(2, 1);
  Look();
  Delete(2);
  tree_.running_on = {Started(2)};
  EXPECT_THAT(Look().reason, HasSubstr("its process 2 runs on"));
  tree_.running_on = {Started(1)};
  EXPECT_EQ(Look().phase, Phase::kDown);
}

TEST_F(Rostering, AWriterOfAnEngineGaugeStandsInUntilTheMarkerIsSet) {
  tree_.Add(0, "gauge_sum_1.db", {Gauge("load", 3)});
  const Roster unmarked = Look();
  EXPECT_THAT(unmarked.engines.ids, ElementsAre("1"));
  EXPECT_TRUE(NeedsAllValues(unmarked, tree_.SnapshotOf(0), tree_.criteria));
  Start(2, 1);
  const Roster marked = Look();
  EXPECT_THAT(marked.engines.ids, ElementsAre("2"));
  EXPECT_FALSE(NeedsAllValues(marked, tree_.SnapshotOf(0), tree_.criteria));
}

TEST_F(Rostering, AnApplicationIsNotCalledDownByATableFromBeforeItsLastWriterEnded) {
  const auto as_of_now = [](std::vector<host::Process> processes) {
    host::ProcessTable table(std::move(processes));
    table.as_of = NextSerial();
    return table;
  };
  const auto look = [this](const host::ProcessTable& table) {
    return Look([&](Facts& facts) {
      facts.table = &table;
      facts.place.status = FileStatus();
    });
  };
  const host::ProcessTable early = as_of_now({});
  tree_.Add(0, "counter_1.db", {testing::Counter("c", 1)}, Liveness::kDead);
  const Roster waiting = look(early);
  EXPECT_EQ(waiting.phase, Phase::kUnknown);
  EXPECT_GT(waiting.awaited_table, early.as_of);
  EXPECT_EQ(look(as_of_now({{.identity = {7}, .python = host::Python{"ours", FileId(), false, true}}})).phase,
            Phase::kYetToWrite);
  EXPECT_EQ(look(as_of_now({})).phase, Phase::kDown);
}

TEST_F(Rostering, ALabelRankThatARestartHasLeftBehindIsNotDown) {
  tree_.Add(0, Name(1), {Gauge("marker", 1)}, Liveness::kDead);
  tree_.Add(1, Name(2), {Gauge("marker", 1)});
  tree_.SetProcess(1, Name(2), Started(2, 1'000'000'000));
  const snapshot::Snapshot own = tree_.SnapshotOf(0);
  const snapshot::Snapshot restarted = tree_.SnapshotOf(1);
  const auto phase = [&](const snapshot::Snapshot& directory, Place place) {
    place.has_label_ranks = true;
    return NextRoster({}, {own, directory, tree_.running_on, nullptr, std::make_shared<Criteria>(), place}).phase;
  };
  EXPECT_EQ(phase(own, {}), Phase::kDown);
  EXPECT_EQ(phase(restarted, {}), Phase::kStarting);
  EXPECT_EQ(phase(restarted, {.other_ranks_run = true}), Phase::kUnknown);
  EXPECT_EQ(phase(restarted, {.is_expected = true, .other_ranks_run = true}), Phase::kStarting);
}

TEST_F(Rostering, HealthIsNotSetBackByAReadingThatEndsLate) {
  health::Monitor monitor;
  const auto judge = [&](const health::RankFacts& facts) {
    return monitor.Judge(0, facts, {health::Sightings()}).verdict.health;
  };
  Start(1, 1);
  const health::RankFacts earlier{tree_.RosterOf(0)};
  Kill(1);
  EXPECT_EQ(judge({tree_.RosterOf(0)}), health::Health::kDown);
  EXPECT_EQ(judge(earlier), health::Health::kDown);
}

}  // namespace
}  // namespace multiproc::roster
