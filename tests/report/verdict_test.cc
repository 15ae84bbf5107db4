#include "multiproc/report/verdict.h"

#include <gtest/gtest.h>

namespace multiproc::report {
namespace {

/// One look for each value, at a family `g` that has one series.
SeriesLog HistoryOf(std::initializer_list<double> values, Type type = Type::kGauge) {
  SeriesLog history;
  const TableLayout layout{.name = "g", .type = type, .rows = {{}}, .cells = 1};
  for (const double& value : values) {
    const Table table{&layout, {&value, 1}};
    history.Look({&table, 1});
  }
  return history;
}

Merges EngineGaugeMerges() {
  return {.ours = HistoryOf({3}),
          .with_dead_writers = HistoryOf({10}),
          .without_rules = HistoryOf({13}),
          .by_writer = HistoryOf({0}),
          .rules = {.rules = {{{.within_rank = merge::Within{.engine = true}}, "g"}}},
          .sample_names = {"g"},
          .has_dead_writers = true};
}

TEST(SeriesKey, IsTheSameWherePrometheusWouldStoreOneSeries) {
  EXPECT_EQ(SeriesKey("a.b_bucket", {{"z", "1"}, {"le", "1.5e+010"}, {"empty", ""}, {"x.y", "\""}}),
            R"(a_b_bucket{le="1.5e+10",x_y="\"",z="1"})");
  EXPECT_EQ(SeriesKey("h_bucket", {{"le", "1"}}), SeriesKey("h_bucket", {{"le", "1.0"}}));
  EXPECT_NE(SeriesKey("g", {{"le", "1"}}), SeriesKey("g", {{"le", "1.0"}}));
}

TEST(SeriesLog, AllowsWhatLiesBetweenItsLooksAndNothingElse) {
  const SeriesLog history = HistoryOf({5, 9, 7});
  for (const double value : {5.0, 6.0, 9.0, 9 + 1e-13}) EXPECT_TRUE(history.Allows("g", value)) << value;
  for (const SampleValue value :
       {SampleValue(4.999), SampleValue(9.001), SampleValue(NAN), SampleValue(INFINITY), SampleValue()})
    EXPECT_FALSE(history.Allows("g", value));
  EXPECT_EQ(history.Latest("g"), 7);
  EXPECT_FALSE(HistoryOf({1e11}).Allows("g", 1e11 + 1));
  EXPECT_TRUE(HistoryOf({NAN}).Allows("g", NAN));
  EXPECT_TRUE(HistoryOf({kAbsent, 1}).Allows("g", std::nullopt));
}

TEST(Judge, GivesTheCauseWhoseMergeHasTheServersValue) {
  const Merges merges = EngineGaugeMerges();
  EXPECT_EQ(Judge(merges, "g", 3).outcome, Agreement::kAgreed);
  EXPECT_EQ(Judge(merges, "g", 10).outcome, Agreement::kDeadWriter);
  EXPECT_EQ(Judge(merges, "g", 13).outcome, Agreement::kRule);
  EXPECT_EQ(Judge(merges, "g", 0).outcome, Agreement::kRule);
  EXPECT_EQ(Judge(merges, "g", 4).outcome, Agreement::kUnexplained);
  EXPECT_EQ(Judge(merges, "g", std::nullopt).outcome, Agreement::kUnexplained);
}

TEST(Judge, BlamesNoCauseThatIsNotThere) {
  Merges merges = EngineGaugeMerges();
  merges.rules = {};
  merges.has_dead_writers = false;
  for (const double value : {10, 13, 0}) EXPECT_EQ(Judge(merges, "g", value).outcome, Agreement::kUnexplained);
}

TEST(Judge, PutsInMemoryOnlyAMetricThatNoShardCanHave) {
  Merges merges = EngineGaugeMerges();
  EXPECT_EQ(Judge(merges, "other", 1).outcome, Agreement::kOnlyInMemory);
  EXPECT_EQ(Judge(merges, R"(g{l="v"})", 1).outcome, Agreement::kUnexplained);
  merges.read_whole = false;
  EXPECT_EQ(Judge(merges, "other", 1).outcome, Agreement::kUnexplained);
}

TEST(MayHaveMovedSince, LetsATotalOnlyGrowAndOnlyOnABusyServer) {
  const SeriesLog counter = HistoryOf({5, 5}, Type::kCounter);
  EXPECT_TRUE(MayHaveMovedSince(counter, true, "g", 4));
  EXPECT_FALSE(MayHaveMovedSince(counter, true, "g", 6));
  EXPECT_FALSE(MayHaveMovedSince(counter, false, "g", 4));
  EXPECT_FALSE(MayHaveMovedSince(HistoryOf({5, 5}), true, "g", 4));
  EXPECT_TRUE(MayHaveMovedSince(HistoryOf({5, 6}), true, "g", 40));
}

}  // namespace
}  // namespace multiproc::report
