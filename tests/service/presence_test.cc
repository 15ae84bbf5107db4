#include "support/service_fixture.h"

namespace multiproc::service {
namespace {

using testing::Gauge;

/// Its writers' ids are no pids, so no process of theirs can be seen.
class Engines : public testing::ServiceFixture {
 protected:
  Engines() {
    Save("../profile.yaml", "engine_marker: marker");
    Configure("profile: profile.yaml");
    Write("gauge_max_api.db", {Gauge("marker", 0)});
  }

  void Start(const std::string& id) { Write("gauge_max_" + id + ".db", {Gauge("marker", 1)}); }
  void Delete(const std::string& id) {
    Close("gauge_max_" + id + ".db");
    ASSERT_EQ(::unlink(PathOf("gauge_max_" + id + ".db").c_str()), 0);
  }
  std::string Standing() {
    const health::RankHealth health = Read().health.at(std::nullopt);
    return std::string(ToString(health.roster->state)) + ' ' + std::string(ToString(health.verdict.health));
  }
};

TEST_F(Engines, ADeathOutlastsItsShardUntilAnotherEngineComes) {
  EXPECT_EQ(Standing(), "up starting");
  Start("a");
  EXPECT_EQ(Standing(), "up alive");
  Delete("a");
  EXPECT_EQ(Standing(), "down down");
  Start("b");
  EXPECT_EQ(Standing(), "up alive");
}

TEST_F(Engines, AWipeOfEveryShardProvesNoDeath) {
  Start("a");
  EXPECT_EQ(Standing(), "up alive");
  Delete("a");
  Delete("api");
  EXPECT_EQ(Standing(), "down unknown");
}

TEST_F(Engines, EachNewEngineMakesUpForOneThatWasLost) {
  for (const char* id : {"a", "b", "c"}) Start(id);
  EXPECT_EQ(Standing(), "up alive");
  for (const char* id : {"a", "b"}) Delete(id);
  EXPECT_EQ(Standing(), "up down");
  Start("d");
  EXPECT_EQ(Standing(), "up down");
  Start("e");
  EXPECT_EQ(Standing(), "up alive");
}

TEST_F(Engines, AShardThatMovesToARankIsNoDeath) {
  Start("a");
  EXPECT_EQ(Standing(), "up alive");
  Write("dp0/counter_a.db", {});
  ASSERT_EQ(::rename(PathOf("gauge_max_a.db").c_str(), PathOf("dp0/gauge_max_a.db").c_str()), 0);
  EXPECT_TRUE(Read().RosterOf(std::nullopt)->is_served());
}

}  // namespace
}  // namespace multiproc::service
