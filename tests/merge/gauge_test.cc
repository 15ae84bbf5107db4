#include <cmath>
#include <random>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "support/memory_tree.h"
#include "support/random_shards.h"
#include "support/samples.h"

namespace multiproc::merge {
namespace {

using testing::Counter;
using testing::Gauge;
using testing::MemoryTree;
using testing::Samples;
using testing::SamplesOf;
using Method = merge::Across::Method;
using Roles = std::map<std::string, Role>;

constexpr RankId kRoot;
constexpr Selector kAllMerged{Selector::Kind::kCombined};

/// By writer, for the only series of `g`.
Roles RolesOf(MemoryTree& tree) {
  Roles roles;
  const Trace trace = tree.Explain(kRoot, "g");
  for (const TracedInput& input : trace.series.at(0).inputs) roles[input.shard->name.id] = input.role;
  return roles;
}

MemoryTree WithEngines(const Across& across = {}) {
  return MemoryTree({.rules = {{{.within_rank = Within{.engine = true}, .across_ranks = across}, "g*"}}}, {}, "marker");
}

TEST(Gauge, WithoutAModeADeadWriterCountsOnlyUntilALiveOneHasSetIt) {
  for (const double live : {0, 7}) {
    MemoryTree tree({.keeps_dead_writers = false});
    tree.Add(kRoot, "gauge_all_dead.db", {Gauge("g", 5)}, Liveness::kDead);
    tree.Add(kRoot, "gauge_all_fork.db", {Gauge("g", 0)}, Liveness::kDead);
    tree.Add(kRoot, "gauge_all_live.db", {Gauge("g", live)});
    Samples expected = {{R"(g{pid="live"})", live}};
    if (live == 0) expected[R"(g{pid="dead"})"] = 5;
    EXPECT_EQ(SamplesOf(tree.Merge()), expected);
  }
}

TEST(Gauge, EachMode) {
  const std::map<std::string, Samples> modes = {
      {"sum", {{"g", 15}}},
      {"livesum", {{"g", 5}}},
      {"min", {{"g", 2}}},
      {"max", {{"g", 10}}},
      {"livemax", {{"g", 3}}},
      {"mostrecent", {{"g", 10}}},
      {"livemostrecent", {{"g", 2}}},
      {"liveall", {{R"(g{pid="alive"})", 2}, {R"(g{pid="unknown"})", 3}}},
      {"all", {{R"(g{pid="alive"})", 2}, {R"(g{pid="unknown"})", 3}, {R"(g{pid="dead"})", 10}}},
  };
  for (const auto& [mode, expected] : modes) {
    MemoryTree tree;
    tree.Add(kRoot, "gauge_" + mode + "_alive.db", {Gauge("g", 2, 20)});
    tree.Add(kRoot, "gauge_" + mode + "_unknown.db", {Gauge("g", 3, 10)}, Liveness::kUnknown);
    tree.Add(kRoot, "gauge_" + mode + "_dead.db", {Gauge("g", 10, 30)}, Liveness::kDead);
    EXPECT_EQ(SamplesOf(tree.Merge()), expected) << mode;
  }
}

TEST(Gauge, OnlyTheEngineSpeaks) {
  MemoryTree tree = WithEngines();
  tree.Add(kRoot, "gauge_max_old.db", {Gauge("marker", 1), Gauge("g", 50)}, Liveness::kDead);
  tree.Add(kRoot, "gauge_max_worker.db", {Gauge("marker", 0), Gauge("g", 9)});
  EXPECT_FALSE(SamplesOf(tree.Merge()).contains("g"));
  EXPECT_EQ(RolesOf(tree), (Roles{{"old", Role::kDeadWriter}, {"worker", Role::kRankDown}}));

  tree.Add(kRoot, "gauge_max_new.db", {Gauge("marker", 1), Gauge("g", 4)});
  EXPECT_EQ(SamplesOf(tree.Merge()).at("g"), 4);
  EXPECT_EQ(RolesOf(tree),
            (Roles{{"old", Role::kDeadWriter}, {"worker", Role::kNotTheEngine}, {"new", Role::kCounted}}));
}

TEST(Gauge, TwoEnginesCombineAsRanksDo) {
  const auto merge = [](const Across& across) {
    MemoryTree tree = WithEngines(across);
    tree.Add(kRoot, "gauge_max_old.db", {Gauge("marker", 1), Gauge("g", 0.75)});
    tree.Add(kRoot, "counter_old.db", {Counter("c", 8)});
    tree.Add(kRoot, "gauge_max_new.db", {Gauge("marker", 1), Gauge("g", 0.25)});
    return std::tuple(SamplesOf(tree.Merge()).at("g"), RolesOf(tree).at("old"), RolesOf(tree).at("new"));
  };
  EXPECT_EQ(merge({Method::kSum}), std::tuple(1, Role::kCounted, Role::kCounted));
  EXPECT_EQ(merge({Method::kPerRank}), std::tuple(0.25, Role::kOlderEngine, Role::kCounted));
  EXPECT_EQ(merge({Method::kWeighted, {"c_total"}}), std::tuple(0.75, Role::kCounted, Role::kNoWeight));
}

TEST(Gauge, TheMostRecentWinsUntilItIsTooOld) {
  MemoryTree tree({.rules = {{{.max_age = std::chrono::seconds(60)}, "g"}}});
  tree.Add(kRoot, "gauge_mostrecent_unset.db", {Gauge("g", 0)});
  EXPECT_THAT(SamplesOf(tree.Merge()), ::testing::IsEmpty());
  tree.Add(kRoot, "gauge_mostrecent_early.db", {Gauge("g", 9, 990)});
  tree.Add(kRoot, "gauge_mostrecent_low.db", {Gauge("g", 1, 1000)});
  tree.Add(kRoot, "gauge_mostrecent_high.db", {Gauge("g", 2, 1000)});
  tree.SetTime(1060);
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{"g", 2}}));
  EXPECT_EQ(
      RolesOf(tree),
      (Roles{{"unset", Role::kNeverSet}, {"early", Role::kOvertaken}, {"low", Role::kTied}, {"high", Role::kCounted}}));
  tree.SetTime(1061);
  EXPECT_THAT(SamplesOf(tree.Merge()), ::testing::IsEmpty());
  EXPECT_EQ(RolesOf(tree).at("high"), Role::kTooOld);
}

TEST(Gauge, ANumberBeatsNaN) {
  MemoryTree tree;
  tree.Add(kRoot, "gauge_min_a.db", {Gauge("g", NAN)});
  tree.Add(kRoot, "gauge_min_b.db", {Gauge("g", 3)});
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{"g", 3}}));
  EXPECT_EQ(RolesOf(tree).at("a"), Role::kNotANumber);
}

TEST(Gauge, AcrossRanks) {
  const auto combine = [](const Across& across) {
    MemoryTree tree({.rules = {{{.across_ranks = across}, "g_1"}}});
    tree.Add(0, "gauge_max_a.db", {Gauge("g_0", 1), Gauge("g_1", 2), Gauge("w", 3), Gauge("partial", 1)});
    tree.Add(1, "gauge_max_b.db", {Gauge("g_0", 0.5), Gauge("g_1", 9), Gauge("w", 1), Gauge("partial", 0)});
    return SamplesOf(tree.Merge(kAllMerged)).at(across.method == Method::kPerRank ? R"(g_1{dp="1"})" : "g_1");
  };
  EXPECT_EQ(combine({Method::kSum}), 11);
  EXPECT_EQ(combine({Method::kMin}), 2);
  EXPECT_EQ(combine({Method::kMax}), 9);
  EXPECT_EQ(combine({Method::kMean}), 5.5);
  EXPECT_EQ(combine({Method::kPerRank}), 9);
  EXPECT_EQ(combine({Method::kWeighted, {"absent", "w"}}), (6 + 9) / 4.0);
  EXPECT_EQ(combine({Method::kWeighted, {"absent"}}), 5.5);
  EXPECT_EQ(combine({Method::kWeighted, {"partial", "w"}}), 2);
  EXPECT_EQ(combine({.method = Method::kWeighted, .weighted_by = {"partial", "w"}, .prefer_complete = true}), 3.75);
  EXPECT_EQ(combine({.method = Method::kWeighted, .weighted_by = {"w"}, .chained = true}), (6 + 4.5) / 3.5);
}

RC_GTEST_PROP(Gauge, WhatIsExplainedAsCountedGivesWhatIsServed, (unsigned seed)) {
  std::mt19937 random(seed);
  const std::string fold = testing::AnyOf(random, {"sum", "min", "max", "mostrecent"});
  const std::string mode = testing::AnyOf(random, {"", "live"}) + fold;
  MemoryTree tree({.rules = {{{.max_age = std::chrono::seconds(1), .drop_labels = {{"l"}}}, "g"}}});
  tree.SetTime(static_cast<double>(random() % 5));
  for (auto id = 1 + (random() % 5); id > 0; --id) {
    std::vector<testing::Entry> entries(1 + (random() % 3));
    for (testing::Entry& entry : entries) {
      entry = Gauge("g", static_cast<double>(random() % 5), static_cast<double>(random() % 3),
                    testing::AnyOf(random, {R"("l": "x")", R"("l": "y")"}));
    }
    tree.Add(kRoot, fmt::format("gauge_{}_{}.db", mode, id), entries, static_cast<Liveness>(random() % 3));
  }
  Samples expected;
  const Trace trace = tree.Explain(kRoot, "g");
  for (const TracedInput& input : trace.series.at(0).inputs) {
    if (input.role != Role::kCounted) continue;
    const auto [sample, is_first] = expected.try_emplace("g", input.value);
    if (is_first) continue;
    if (fold == "sum") sample->second += input.value;
    if (fold == "min") sample->second = std::min(sample->second, input.value);
    if (fold == "max") sample->second = std::max(sample->second, input.value);
    if (fold == "mostrecent") RC_ASSERT(sample->second == input.value);
  }
  RC_ASSERT(SamplesOf(tree.Merge()) == expected);
}

}  // namespace
}  // namespace multiproc::merge
