#include <gmock/gmock.h>

#include "support/memory_tree.h"
#include "support/samples.h"

namespace multiproc::merge {
namespace {

using testing::Bucket;
using testing::Counter;
using testing::Gauge;
using testing::MemoryTree;
using testing::Samples;
using testing::SamplesOf;

TEST(View, RanksSideBySideMergedAndAlone) {
  MemoryTree tree({}, {.constants = {{"site", "a"}}});
  tree.Add(0, "counter_a.db", {Counter("c", 1)});
  tree.Add(0, "counter_b.db", {Counter("c", 2)}, Liveness::kDead);
  tree.Add(1, "counter_c.db", {Counter("c", 4)});
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{R"(c_total{dp="0",site="a"})", 3}, {R"(c_total{dp="1",site="a"})", 4}}));
  EXPECT_EQ(SamplesOf(tree.Merge({Selector::Kind::kCombined})), (Samples{{R"(c_total{site="a"})", 7}}));
  EXPECT_EQ(SamplesOf(tree.Merge({Selector::Kind::kSingle, 1})), (Samples{{"c_total", 4}}));
}

TEST(View, HistogramsCombineOnTheUnionOfTheirBuckets) {
  MemoryTree tree;
  tree.Add(0, "histogram_a.db", {{testing::KeyOf("h", "_sum"), 5}, Bucket("h", "1.0", 1), Bucket("h", "+Inf", 2)});
  tree.Add(1, "histogram_b.db", {{testing::KeyOf("h", "_sum"), 6}, Bucket("h", "2.0", 4), Bucket("h", "+Inf", 0)});
  EXPECT_EQ(SamplesOf(tree.Merge({Selector::Kind::kCombined})), (Samples{{R"(h_bucket{le="1.0"})", 1},
                                                                         {R"(h_bucket{le="2.0"})", 5},
                                                                         {R"(h_bucket{le="+Inf"})", 7},
                                                                         {"h_count", 7},
                                                                         {"h_sum", 11}}));
}

TEST(View, ARootOfZerosBesideRanksAddsNoSeries) {
  MemoryTree tree;
  tree.Add(std::nullopt, "gauge_min_launcher.db", {Gauge("g", 0)});
  tree.Add(0, "gauge_min_a.db", {Gauge("g", 5)});
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{R"(g{dp="0"})", 5}}));
  EXPECT_EQ(SamplesOf(tree.Merge({Selector::Kind::kCombined})), (Samples{{"g", 5}}));
}

TEST(View, ALiveWritersTypeBeatsANewerDeadOnes) {
  MemoryTree tree;
  tree.Add(0, "gauge_sum_a.db", {Gauge("x", 1)});
  tree.Add(1, "counter_b.db", {Counter("x", 2)}, Liveness::kDead);
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{R"(x{dp="0"})", 1}}));
  EXPECT_EQ(tree.ViewOf().exclusions().at(0).reason, Exclusion::Reason::kTypeConflict);
}

TEST(View, PastTheLimitTheLargestFamilyGoesWhole) {
  MemoryTree tree({}, {.limits = {.series = 2}});
  tree.Add(0, "counter_a.db", {Counter("a", 1, R"("l": "x")"), Counter("a", 1, R"("l": "y")"), Counter("b", 2)});
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{R"(b_total{dp="0"})", 2}}));
  EXPECT_EQ(tree.ViewOf().exclusions().at(0).limit, Limit::kSeries);
}

TEST(View, ATotalIsExplainedByEveryEntryThatADroppedLabelMerges) {
  MemoryTree tree({.rules = {{{.drop_labels = {{"l"}}}, "c_total"}}});
  tree.Add(0, "counter_a.db", {Counter("c", 1, R"("l": "x")"), Counter("c", 2, R"("l": "y")")});
  tree.Add(0, "counter_b.db", {Counter("c", 4, R"("l": "x")")}, Liveness::kDead);
  const Trace trace = tree.Explain(0, "c_total");
  ASSERT_EQ(trace.series.size(), 1);
  double sum = 0;
  for (const TracedInput& input : trace.series[0].inputs) sum += input.value;
  EXPECT_EQ(sum, 7);
  EXPECT_EQ(trace.series[0].value, 7);
}

}  // namespace
}  // namespace multiproc::merge
