#include "multiproc/health/latency.h"

#include <cmath>

#include <gtest/gtest.h>

namespace multiproc::health {
namespace {

TEST(Latency, AQuantileIsInterpolatedWithinItsBucketAndPastTheTopIsOver) {
  const Rise rise = Rise::Between({.first_token = {{0.5, 100}, {1, 100}, {HUGE_VAL, 100}}},
                                  {.first_token = {{0.5, 104}, {1, 108}, {HUGE_VAL, 110}}});
  EXPECT_DOUBLE_EQ(rise.FirstToken(0.2)->seconds, 0.25);
  EXPECT_DOUBLE_EQ(rise.FirstToken(0.5)->seconds, 0.625);
  EXPECT_FALSE(rise.FirstToken(0.8)->is_over);
  EXPECT_TRUE(rise.FirstToken(0.95)->is_over);
  EXPECT_EQ(rise.FirstToken(0.95)->seconds, 1);
}

TEST(Latency, WhatAppearsRisesFromZeroAndWhatFallsAddsNothing) {
  LatencyTotals some{.first_token = {{1, 3}, {HUGE_VAL, 3}}, .requests = 3};
  some.quotients[0] = {.of = 6, .per = 60};
  LatencyTotals none;
  none.quotients[0] = LatencyTotals::Terms();
  const Rise appeared = Rise::Between(none, some);
  EXPECT_EQ(appeared.requests, 3);
  EXPECT_EQ(appeared.Of(Quotient::kTokenTime), 0.1);
  LatencyTotals fewer{.first_token = {{1, 1}, {HUGE_VAL, 9}}, .requests = 1};
  fewer.quotients[0] = {.of = 1, .per = 90};
  for (const Rise& rise : {Rise::Between(some, fewer), Rise::Between(some, none)})
    EXPECT_FALSE(rise.requests || rise.FirstToken(0.5) || rise.Of(Quotient::kTokenTime));
}

TEST(Latency, ALookBetweenTwoWritesLosesNothing) {
  const auto at = [](double seconds, double tokens) {
    LatencyTotals totals;
    totals.quotients[0] = {seconds, tokens};
    return totals;
  };
  Rise rise = Rise::Between(at(10, 100), at(11, 99));
  rise += Rise::Between(at(11, 99), at(11, 110));
  EXPECT_EQ(rise.Of(Quotient::kTokenTime), 0.1);
}

TEST(Latency, AGaugeIsWeightedByTheRiseOfItsCount) {
  const auto at = [](double level, double tokens) {
    LatencyTotals totals;
    totals.quotients[1] = {level, tokens, true};
    return totals;
  };
  Rise rise = Rise::Between(at(0.9, 0), at(1, 10));
  rise += Rise::Between(at(1, 10), at(0.5, 40));
  EXPECT_EQ(rise.Of(Quotient::kAcceptance), 0.625);
  EXPECT_FALSE(Rise::Between(at(0.5, 40), at(0.5, 40)).Of(Quotient::kAcceptance));
}

TEST(Latency, RanksWithOtherBucketsAddUp) {
  Rise rise{.first_token = {{1, 2}, {HUGE_VAL, 2}}};
  rise += {.first_token = {{2, 2}, {HUGE_VAL, 2}}};
  EXPECT_EQ(rise.first_token, (BucketCounts{{1, 2}, {2, 4}, {HUGE_VAL, 4}}));
}

}  // namespace
}  // namespace multiproc::health
