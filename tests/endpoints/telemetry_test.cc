#include "multiproc/endpoints/telemetry.h"

#include <gtest/gtest.h>

#include "support/memory_tree.h"
#include "support/samples.h"

namespace multiproc::endpoints {
namespace {

TEST(Telemetry, FollowsRanksAndFindingsAsTheyComeAndGo) {
  Telemetry telemetry;
  const auto record = [&](const findings::Diagnosis& diagnosis) {
    telemetry.RecordReading(diagnosis.reading, {});
    telemetry.RecordDiagnosis(diagnosis);
    return testing::SamplesOf(telemetry.AppendTo({}));
  };
  const std::string down = R"(multiproc_exporter_findings{code="rank_down"})";
  const auto in_state = [](roster::RankState state) {
    return std::make_shared<roster::Roster>(roster::Roster{.state = state});
  };
  const health::RankHealth busy{{in_state(roster::RankState::kUp)}, {{health::Health::kBusy}, 100, 105}};
  const health::RankHealth dead{{in_state(roster::RankState::kDown)}, {{health::Health::kDown}}};
  const auto config = std::make_shared<config::Config>();
  const testing::Samples before =
      record({{.config = config, .health = {{0, busy}, {1, dead}}}, {{"rank_down", "rank 1"}}});
  EXPECT_EQ(before.at(R"(multiproc_exporter_rank_health{dp="0",health="busy"})"), 1);
  EXPECT_EQ(before.at(R"(multiproc_exporter_rank_health{dp="1",health="busy"})"), 0);
  EXPECT_EQ(before.at(R"(multiproc_exporter_rank_last_progress_timestamp_seconds{dp="0"})"), 105);
  EXPECT_FALSE(before.contains(R"(multiproc_exporter_rank_last_progress_timestamp_seconds{dp="1"})"));
  EXPECT_EQ(before.at(R"(multiproc_exporter_rank_up{dp="0"})"), 1);
  EXPECT_EQ(before.at(R"(multiproc_exporter_rank_up{dp="1"})"), 0);
  EXPECT_EQ(before.at(down), 1);

  const testing::Samples after = record({{.config = config, .health = {{0, busy}}}});
  EXPECT_FALSE(after.contains(R"(multiproc_exporter_rank_up{dp="1"})"));
  EXPECT_FALSE(after.contains(R"(multiproc_exporter_rank_health{dp="1",health="down"})"));
  EXPECT_EQ(after.at(down), 0);
}

TEST(Telemetry, CountsScrapes) {
  Telemetry telemetry;
  for (const double seconds : {0.25, 0.5}) telemetry.RecordScrape(seconds);
  const testing::Samples samples = testing::SamplesOf(telemetry.AppendTo({}));
  EXPECT_EQ(samples.at(R"(multiproc_exporter_scrape_duration_seconds_bucket{le="+Inf"})"), 2);
  EXPECT_EQ(samples.at("multiproc_exporter_scrape_duration_seconds_sum"), 0.75);
}

TEST(Telemetry, TheApplicationsMetricKeepsItsName) {
  testing::MemoryTree tree;
  tree.Add(std::nullopt, "gauge_sum_a.db", {testing::Gauge("process_open_fds", -1)});
  EXPECT_EQ(testing::SamplesOf(Telemetry().AppendTo(tree.Merge())).at("process_open_fds"), -1);
}

}  // namespace
}  // namespace multiproc::endpoints
