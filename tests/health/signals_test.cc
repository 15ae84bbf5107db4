#include "multiproc/health/signals.h"

#include <gmock/gmock.h>

#include "support/memory_tree.h"

namespace multiproc::health {
namespace {

using ::testing::HasSubstr;

Signals SignalsOf(const std::map<std::string, std::string>& texts) {
  testing::MemoryTree tree({.rules = {{{.drop = true}, "gone_total"}}});
  tree.Add(0, "gauge_sum_1.db", {testing::Gauge("g", 1, 0, R"("x": "1")"), testing::Gauge("g", 2, 0, R"("x": "2")")});
  tree.Add(0, "counter_1.db", {testing::Counter("gone", 5)});
  tree.Add(0, "histogram_1.db", {testing::Bucket("h", "1.0", 2), testing::Bucket("h", "+Inf", 3)});
  Settings settings;
  for (const auto& [name, text] : texts) {
    settings.signals.emplace(name, *query::Expression::Parse(text));
    settings.own_signals.insert(name);
  }
  return MeasureWork(settings, tree.MergeRank(0), tree.SnapshotOf(0)).signals;
}

TEST(Signals, OnlyAnAmountMayHaveSeveralSeries) {
  const Signals signals =
      SignalsOf({{"running", "g"}, {"cache_usage", "g"}, {"progress", "h_count"}, {"queued", "none"}});
  EXPECT_EQ(ValueOf(signals, "running"), 3);
  EXPECT_EQ(ValueOf(signals, "progress"), 5);
  EXPECT_THAT(signals.at("cache_usage").fault, HasSubstr("2 series"));
  EXPECT_FALSE(ValueOf(signals, "cache_usage") || ValueOf(signals, "queued"));
}

TEST(Signals, AFallbackDoesNotHideAMetricThatIsDropped) {
  const Signal progress = SignalsOf({{"progress", "gone_total or 0"}}).at("progress");
  EXPECT_FALSE(progress.value);
  EXPECT_THAT(progress.fault, HasSubstr("a rule drops"));
}

TEST(Signals, AMisspeltMetricShowsOnceTheOtherSideMoves) {
  EXPECT_EQ(SignalsOf({{"running", "0 * g"}, {"progress", "typo or 0"}}).at("progress").value, 0);
  EXPECT_NE(SignalsOf({{"running", "g"}, {"progress", "typo or 0"}}).at("progress").fault, "");
  EXPECT_NE(SignalsOf({{"running", "g"}, {"progres", "h_count"}}).at("progress").fault, "");
  EXPECT_NE(SignalsOf({{"running", "typo or 0"}, {"progress", "h_count"}}).at("running").fault, "");
}

TEST(Signals, ARankWithNoneOfTheirMetricsHasNone) { EXPECT_TRUE(SignalsOf({{"queued", "none or 0"}}).empty()); }

}  // namespace
}  // namespace multiproc::health
