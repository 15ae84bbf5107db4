#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/memory_tree.h"
#include "support/samples.h"

namespace multiproc::merge {
namespace {

using testing::Counter;
using testing::Gauge;
using testing::MemoryTree;
using testing::Samples;
using testing::SamplesOf;

RuleSet AlongPart() { return {.rules = {{{.replicas = LabelNames{"part"}}, "*"}}}; }

testing::Entry BucketOfPart(int part, std::string_view le, double count) {
  return {testing::KeyOf("h", "_bucket", fmt::format(R"("le": "{}", "part": "{}")", le, part)), count};
}

TEST(Replicas, AGaugeIsItsFirstLiveReplicasInOrderOfNumber) {
  MemoryTree tree(AlongPart());
  tree.Add(std::nullopt, "gauge_max_a.db", {Gauge("g", 1, 0, R"("part": "1")")}, Liveness::kDead);
  tree.Add(std::nullopt, "gauge_max_b.db", {Gauge("g", 10, 0, R"("part": "10")"), Gauge("g", 2, 0, R"("part": "2")")});
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{R"(g{part="2"})", 2}}));
}

TEST(Replicas, ATotalIsTheHighestAndKeepsItsFirstReplicasLabels) {
  MemoryTree tree(AlongPart());
  tree.Add(0, "counter_a.db", {Counter("c", 3, R"("part": "0")")}, Liveness::kDead);
  tree.Add(0, "counter_b.db", {Counter("c", 4, R"("part": "1")")});
  tree.Add(0, "counter_c.db", {Counter("c", 1, R"("part": "1")")});
  tree.Add(1, "counter_d.db", {Counter("c", 10, R"("part": "2")")});
  EXPECT_EQ(SamplesOf(tree.Merge()),
            (Samples{{R"(c_total{dp="0",part="0"})", 5}, {R"(c_total{dp="1",part="2"})", 10}}));
  EXPECT_EQ(SamplesOf(tree.Merge({Selector::Kind::kCombined})), (Samples{{"c_total", 15}}));
}

TEST(Replicas, OneEventInTwoBucketsCountsOnce) {
  MemoryTree tree(AlongPart());
  tree.Add(0, "histogram_a.db", {BucketOfPart(0, "1.0", 0), BucketOfPart(0, "+Inf", 1)});
  tree.Add(0, "histogram_b.db", {BucketOfPart(1, "1.0", 1), BucketOfPart(1, "+Inf", 0)});
  EXPECT_EQ(SamplesOf(tree.Merge({Selector::Kind::kCombined})),
            (Samples{{R"(h_bucket{le="1.0"})", 1}, {R"(h_bucket{le="+Inf"})", 1}, {"h_count", 1}, {"h_sum", 0}}));
}

TEST(Replicas, AnEarlierRuleWithNoLabelsOptsOut) {
  RuleSet rules = AlongPart();
  rules.rules.insert(rules.rules.begin(), {{.replicas = LabelNames()}, "c_total"});
  MemoryTree tree(rules);
  tree.Add(std::nullopt, "counter_a.db", {Counter("c", 3, R"("part": "0")"), Counter("c", 4, R"("part": "1")")});
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{R"(c_total{part="0"})", 3}, {R"(c_total{part="1"})", 4}}));
}

}  // namespace
}  // namespace multiproc::merge
