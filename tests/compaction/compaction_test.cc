#include <filesystem>

#include "multiproc/compaction/compactor.h"
#include "multiproc/compaction/transaction.h"
#include "support/service_fixture.h"

namespace multiproc::compaction {
namespace {

using testing::Counter;
using ::testing::ElementsAre;
using testing::Gauge;
using ::testing::Pair;
using testing::Samples;

/// Takes each batch through its phases by hand, with no wait for quiescence, since no other process has the root.
class Compacting : public testing::ServiceFixture {
 protected:
  Plan MakePlanNow() {
    Plan plan;
    const std::set<std::string> contested = ContestedNames(views().Plan(Read(), {}));
    service().Read({}, [&](const service::RankInHand& seen) {
      plan = MakePlan(seen.snapshot, *seen.rank.plan, contested, NamesIn(seen.directory), seen.config);
    });
    return plan;
  }

  /// `step` is called before each source is touched, and `between` between the phases.
  Summary Fold(const std::function<void()>& step = [] {}, const std::function<void()>& between = [] {}) {
    Summary summary;
    const auto workspace = Workspace::Lock(*Read().refreshed.served.front(), wipes_);
    for (Batch& batch : MakePlanNow().batches) {
      Transaction transaction(*workspace, std::move(batch), summary, step);
      EXPECT_TRUE(transaction.Retire());
      between();
      EXPECT_TRUE(transaction.Complete({}, nullptr));
    }
    return summary;
  }

  std::set<std::string> Files() { return NamesIn(*Read().refreshed.served.front()); }

  WipeWatch wipes_;
};

TEST_F(Compacting, NoStepChangesANumber) {
  Write("counter_alive.db", {Counter("c", 1)});
  for (const auto& [id, value] : std::map<std::string, double>{{"a", 2}, {"b", 4}}) {
    Leave("counter_" + id + ".db", {Counter("c", value)});
    Leave("gauge_min_" + id + ".db", {Gauge("least", value)});
    Leave("gauge_livesum_" + id + ".db", {Gauge("live", value)});
  }
  const auto check = [&] { EXPECT_EQ(Scrape(), (Samples{{"c_total", 7}, {"least", 2}})); };
  const Summary summary = Fold(check);
  check();
  EXPECT_EQ(summary.folded, 4);
  EXPECT_EQ(summary.removed, 2);
  EXPECT_THAT(Files(), ElementsAre("counter_alive.db", "counter_archive.db", "gauge_min_archive.db"));
}

TEST_F(Compacting, ASecondRunAddsToTheArchive) {
  for (const char* name : {"counter_a.db", "counter_b.db"}) {
    Leave(name, {Counter("c", 3)});
    Fold();
  }
  EXPECT_EQ(Scrape(), (Samples{{"c_total", 6}}));
  EXPECT_THAT(Files(), ElementsAre("counter_archive.db"));
}

TEST_F(Compacting, AShardThatIsTakenUpAfterItsRetirementGetsItsNameBack) {
  Leave("counter_a.db", {Counter("c", 1)});
  const Summary summary = Fold([] {}, [&] { Write(*Files().begin(), {Counter("c", 2)}); });
  EXPECT_EQ(summary.folded, 0);
  EXPECT_THAT(Files(), ElementsAre("counter_a.db"));
  EXPECT_EQ(Scrape(), (Samples{{"c_total", 2}}));
}

TEST_F(Compacting, TheNextRunClearsUpAfterACrashPastTheCommit) {
  Leave("counter_a.db", {Counter("c", 1)});
  const auto crash = [&] {
    if (Files().contains("counter_archive.db")) throw std::runtime_error("crash");
  };
  EXPECT_THROW(Fold(crash), std::runtime_error);
  EXPECT_EQ(Files().size(), 2);
  EXPECT_EQ(Compact(ConfigOf(), {}).removed, 1);
  EXPECT_THAT(Files(), ElementsAre("counter_archive.db"));
  EXPECT_EQ(Scrape(), (Samples{{"c_total", 1}}));
}

TEST_F(Compacting, WhatAnArchiveCouldNotStandForIsLeftAlone) {
  Leave("gauge_all_a.db", {Gauge("each", 1)});
  Leave("gauge_min_a.db", {Gauge("mode", 1)});
  Leave("gauge_max_b.db", {Gauge("mode", 1)});
  Leave("counter_archive.db", {Counter("c", 1)});
  Leave("counter_linked.db", {Counter("c", 1)});
  std::filesystem::create_hard_link(PathOf("counter_linked.db"), PathOf("../link"));
  const Plan plan = MakePlanNow();
  EXPECT_TRUE(plan.batches.empty());
  EXPECT_THAT(plan.left_alone,
              ElementsAre(Pair("another tool's archive", 1), Pair("gauges of mode all keep their pid", 1),
                          Pair("hard-linked", 1), Pair("in a conflict of modes", 2)));
}

TEST_F(Compacting, TheLastShardStaysToShowThatTheRankIsDown) {
  for (const char* name : {"gauge_livesum_a.db", "gauge_livesum_b.db"}) Leave(name, {Gauge("g", 1)});
  Fold();
  EXPECT_THAT(Files(), ElementsAre("gauge_livesum_b.db"));
}

TEST_F(Compacting, NeitherADryRunNorAStoppedOneNorASecondCompactorChangesAnything) {
  Leave("counter_a.db", {Counter("c", 1)});
  EXPECT_EQ(Compact(ConfigOf(), {.dry_run = true}).folded, 1);
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(Compact(ConfigOf(), {.stop = stop.get_token()}).folded, 0);
  const auto first = Workspace::Lock(*Read().refreshed.served.front(), wipes_);
  EXPECT_EQ(Compact(ConfigOf(), {}).errors.size(), 1);
  EXPECT_THAT(Files(), ElementsAre("counter_a.db"));
}

}  // namespace
}  // namespace multiproc::compaction
