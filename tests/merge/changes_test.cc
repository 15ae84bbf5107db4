#include "multiproc/merge/changes.h"

#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support/memory_tree.h"
#include "support/samples.h"

namespace multiproc::merge {
namespace {

using testing::Counter;
using testing::Gauge;
using testing::MemoryTree;
using testing::Samples;
using testing::SamplesOf;

RuleSet EndingAfter(int seconds) { return {.rules = {{{.max_age = std::chrono::seconds(seconds)}, "*"}}}; }
RuleSet LastChangeWins(bool live) {
  return {.rules = {{{.within_rank = Within{.mode = {Fold::kMostRecent, live}}}, "g"}}};
}

RC_GTEST_PROP(Changes, ASumIsServedWholeWhileAnyOfItsPartsIsFresh, (unsigned seed)) {
  constexpr int kMaxAge = 3;
  std::mt19937 random(seed);
  MemoryTree tree(EndingAfter(kMaxAge));
  std::map<std::string, std::pair<double, int>> totals;  // With the time of the last change.
  for (int now = 100, file = 0; now < 130; ++now) {
    tree.SetTime(now);
    if (now == 100 || random() % 2 == 0) {
      const std::string label = std::to_string(random() % 4);
      const auto amount = static_cast<double>(1 + (random() % 3));
      tree.Add(static_cast<int>(random() % 3), fmt::format("counter_{}.db", ++file),
               {Counter("c", amount, R"("l": ")" + label + '"')});
      auto& [total, changed] = totals[R"(c_total{l=")" + label + "\"}"];
      total += amount;
      changed = now;
    }
    Samples expected;
    for (const auto& [series, total] : totals) {
      if (now - total.second <= kMaxAge) expected[series] = total.first;
    }
    RC_ASSERT(SamplesOf(tree.Merge({Selector::Kind::kCombined})) == expected);
  }
}

TEST(Changes, AHistogramEndsAsAWholeAndAnObservationOfZeroBringsItBack) {
  MemoryTree tree(EndingAfter(10));
  tree.Add({}, "histogram_a.db",
           {{testing::KeyOf("h", "_sum"), 7}, testing::Bucket("h", "1.0", 0), testing::Bucket("h", "+Inf", 1)});
  tree.SetTime(100);
  EXPECT_EQ(SamplesOf(tree.Merge()).size(), 4);
  tree.SetTime(111);
  EXPECT_EQ(tree.Text(), "");
  tree.Set({}, "histogram_a.db", 1, 1);
  EXPECT_EQ(SamplesOf(tree.Merge()),
            (Samples{{R"(h_bucket{le="1.0"})", 1}, {R"(h_bucket{le="+Inf"})", 2}, {"h_count", 2}, {"h_sum", 7}}));
}

TEST(Changes, OneMoreInAHugeCountIsAChange) {
  MemoryTree tree(EndingAfter(10));
  tree.Add({}, "counter_a.db", {Counter("c", 1e14)});
  tree.SetTime(100);
  tree.Merge();
  tree.SetTime(200);
  tree.Set({}, "counter_a.db", 0, 1e14 + 1);
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{"c_total", 1e14 + 1}}));
}

TEST(Changes, OfThoseSeenTogetherALiveWritersWinsAndThenTheHighest) {
  MemoryTree tree(LastChangeWins(false));
  tree.SetTime(1e9);
  tree.Add({}, "gauge_all_dead.db", {Gauge("g", 9)}, Liveness::kDead);
  tree.Add({}, "gauge_all_low.db", {Gauge("g", 1)});
  tree.Add({}, "gauge_all_high.db", {Gauge("g", 2)});
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{"g", 2}}));
}

TEST(Changes, TheOrderHoldsWhenTheClockIsSetBack) {
  MemoryTree tree(LastChangeWins(true));
  tree.SetTime(1e9);
  tree.Add({}, "gauge_all_a.db", {Gauge("g", 9)});
  tree.Add({}, "gauge_all_b.db", {Gauge("g", 0)});
  tree.Merge();
  tree.SetTime(1e9 - 3600);
  tree.Set({}, "gauge_all_b.db", 0, -1);
  EXPECT_EQ(SamplesOf(tree.Merge()), (Samples{{"g", -1}}));
}

TEST(Changes, WhatIsNotLookedAtIsForgotten) {
  ChangeLog log;
  const TableLayout family{.name = "g"};
  LastChange& kept = log.Of(family, {.identity = {{"l", "kept"}}});
  LastChange& gone = log.Of(family, {.identity = {{"l", "gone"}}});
  log.StartRound(5);
  log.SeeRow(kept, 1);
  log.SeeRow(gone, 2);
  log.StartRound(6);
  log.SeeRow(kept, 1);
  log.ForgetUnseen();
  std::vector<SavedChange> saved;
  log.AppendTo(saved);
  EXPECT_THAT(saved, ::testing::ElementsAre(::testing::FieldsAre(::testing::_, 1, 5)));
}

}  // namespace
}  // namespace multiproc::merge
