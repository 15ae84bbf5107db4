#include <filesystem>

#include "support/service_fixture.h"

namespace multiproc::findings {
namespace {

using testing::Bucket;
using ::testing::Contains;
using testing::Counter;
using ::testing::ElementsAre;
using ::testing::Field;
using testing::Gauge;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Diagnosing : public testing::ServiceFixture {
 protected:
  Diagnosing() { Configure(""); }

  /// Under a profile with a marker and an expectation.
  void Configure(const std::string& yaml) {
    Save("../profile.yaml", "{engine_marker: marker, expect: [{metric: tokens_total, when: requests_total}]}");
    ServiceFixture::Configure(yaml + "\nprofile: profile.yaml");
  }
};

auto Saying(const std::string& words) { return Contains(Field(&Finding::seen, HasSubstr(words))); }

TEST(Finding, EveryCodeHasItsOwnNameAndARemedy) {
  std::set<std::string_view> names;
  for (const FindingKind& kind : kKinds) {
    EXPECT_TRUE(names.insert(kind.name).second) << kind.name;
    EXPECT_FALSE(kind.effect.empty() || kind.remedy.empty()) << kind.name;
  }
}

TEST_F(Diagnosing, AHealthyServiceHasNoFinding) {
  Write("gauge_max_launcher.db", {Gauge("marker", 0)});
  Write("dp0/gauge_max_a.db", {Gauge("marker", 1)});
  Leave("dp0/counter_b.db", {Counter("c", 1)});
  EXPECT_THAT(FindingCodes(), IsEmpty());
}

TEST_F(Diagnosing, AnEmptyRootAndAMissingOne) {
  EXPECT_THAT(FindingCodes(), ElementsAre("no_shards"));
  std::filesystem::remove(path());
  EXPECT_THAT(FindingCodes(), ElementsAre("root_missing"));
}

TEST_F(Diagnosing, RanksThatAreDownMissingOrUnexpected) {
  Configure("layout: {ranks: 2}");
  Leave("dp0/gauge_max_engine.db", {Gauge("marker", 1)});
  Write("dp0/gauge_max_worker.db", {Gauge("marker", 0)});
  Write("dp2/gauge_max_engine.db", {Gauge("marker", 1)});
  EXPECT_THAT(FindingCodes(), ElementsAre("rank_down", "rank_missing", "rank_unexpected"));
  const service::Reading reading = Read();
  std::vector<std::string_view> states;
  for (const auto& [rank, health] : reading.health) states.push_back(ToString(health.roster->state));
  EXPECT_THAT(states, ElementsAre("down", "missing", "up"));
}

TEST_F(Diagnosing, ARootBesideRanksMattersOnceItCountsSomething) {
  Write("dp0/counter_a.db", {Counter("c", 1)});
  Write("counter_b.db", {Counter("c", 0)});
  EXPECT_THAT(FindingCodes(), IsEmpty());
  Write("counter_b.db", {Counter("c", 1)});
  EXPECT_THAT(FindingCodes(), ElementsAre("unranked_shards"));
}

TEST_F(Diagnosing, AFindingKnowsItsRankUnlessSeveralHaveIt) {
  const auto rank_of = [this](Code code) {
    const findings::Findings all = Findings();
    EXPECT_EQ(std::ranges::count(all, code, &Finding::code), 1);
    return std::ranges::find(all, code, &Finding::code)->rank;
  };
  for (const char* rank : {"dp1", "dp0"}) {
    Leave(rank + std::string("/gauge_max_a.db"), {Gauge("pinned", 9)});
    Write(rank + std::string("/gauge_max_b.db"), {Gauge("pinned", 1)});
    EXPECT_EQ(rank_of("gauge_mode_suspect"), rank[2] == '1' ? RankId(1) : std::nullopt);
  }
  Write("dp1/counter_c.db", {Counter("requests", 1)});
  Save("dp0/counter_d.db", "not a shard");
  EXPECT_EQ(rank_of("metric_missing"), 1);
  EXPECT_EQ(rank_of("shard_damaged"), 0);
}

TEST_F(Diagnosing, TwoEnginesInOneDirectory) {
  for (const char* name : {"gauge_max_a.db", "gauge_max_b.db"}) Write(name, {Gauge("marker", 1)});
  EXPECT_THAT(FindingCodes(), ElementsAre("several_engines"));
}

TEST_F(Diagnosing, AMetricIsMissedOnlyOnceItsConditionHolds) {
  Write("counter_a.db", {Counter("requests", 0)});
  EXPECT_THAT(FindingCodes(), IsEmpty());
  Write("counter_a.db", {Counter("requests", 1)});
  EXPECT_THAT(FindingCodes(), ElementsAre("metric_missing"));
  Write("counter_a.db", {Counter("requests", 1), Counter("tokens", 0)});
  EXPECT_THAT(FindingCodes(), IsEmpty());
}

TEST_F(Diagnosing, WritersThatDisagree) {
  Write("gauge_min_a.db", {Gauge("mode", 1), Gauge("type", 1), Gauge("a.b", 1), Gauge("a_b", 1)});
  Write("gauge_max_b.db", {Gauge("mode", 1)});
  Write("counter_b.db", {Counter("type", 1)});
  Write("histogram_a.db", {Bucket("h", "1.0", 0), Bucket("h", "+Inf", 0)});
  Write("histogram_b.db", {Bucket("h", "2.0", 0), Bucket("h", "+Inf", 0)});
  EXPECT_THAT(FindingCodes(), ElementsAre("bucket_mismatch", "mode_conflict", "name_collision", "type_conflict"));
}

TEST_F(Diagnosing, ALimitNamesTheLabelThatGrows) {
  std::vector<testing::Entry> entries(10);
  for (std::size_t i = 0; i < entries.size(); ++i)
    entries[i] = Counter("c", 1, R"("method": "GET", "user": ")" + std::to_string(i) + '"');
  Write("counter_a.db", entries);
  for (const std::string limit : {"series_per_family", "series"}) {
    Configure("limits: {" + limit + ": 10}");
    EXPECT_THAT(FindingCodes(), ElementsAre("limit_near")) << limit;
    Configure("limits: {" + limit + ": 5}");
    EXPECT_THAT(FindingCodes(), ElementsAre("limit_exceeded")) << limit;
    EXPECT_THAT(Findings(), Saying(R"(the label "user")")) << limit;
  }
}

TEST_F(Diagnosing, TooManyShardsFailEveryScrape) {
  Configure("limits: {shards: 1}");
  for (const char* name : {"counter_a.db", "counter_b.db"}) Leave(name, {Counter("c", 1)});
  EXPECT_FALSE(Read().status());
  EXPECT_THAT(FindingCodes(), ElementsAre("limit_exceeded"));
}

TEST_F(Diagnosing, RanksInTheLayoutThatWasNotConfigured) {
  Configure("layout: {rank_dir: '{root}/dp{rank}'}");
  Write("../metrics_dp0/counter_a.db", {Counter("c", 1)});
  EXPECT_THAT(Findings(), Saying("it is named like rank 0, but layout.rank_dir is"));
}

TEST_F(Diagnosing, OtherRunsThatAGlobMatches) {
  Configure("root: metrics/run*");
  EXPECT_THAT(FindingCodes(), ElementsAre("root_missing"));
  Leave("run1/gauge_max_a.db", {Gauge("marker", 1)});
  Write("run2/gauge_max_a.db", {Gauge("marker", 1)});
  Write("run3/gauge_max_a.db", {Gauge("marker", 0)});
  Advance(std::chrono::minutes(1));
  EXPECT_THAT(FindingCodes(), ElementsAre("root_ambiguous", "stale_runs"));
  EXPECT_THAT(Findings(), Saying("serving " + PathOf("run2")));
}

}  // namespace
}  // namespace multiproc::findings
