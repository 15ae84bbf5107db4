#include "multiproc/timeline/history.h"

#include <boost/json/parse.hpp>
#include <gtest/gtest.h>

namespace multiproc::timeline {
namespace {

class Charting : public ::testing::Test {
 protected:
  static Clock::time_point At(double seconds) {
    return Clock::time_point() + std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds));
  }
  void CountTokens(double time, double tokens) { history_.Record({{0, {.tokens = {{tokens, At(time)}}}}}, At(time)); }
  json::value Column(const std::string& name) const { return history_.Report().at_pointer("/ranks/0/" + name); }

  History history_;
};

TEST_F(Charting, ARateIsNotTakenAcrossAResetOrAGap) {
  CountTokens(0, 1000);
  CountTokens(5, 1050);
  CountTokens(10, 20);
  CountTokens(15, 120);
  history_.Record({{0, {}}}, At(20));
  CountTokens(25, 9000);
  EXPECT_EQ(Column("tokens_per_second"), json::parse("[null, 10.0, null, 20.0, null, null]"));
}

TEST_F(Charting, FrequentLooksTakeNoMoreRoomAndTheNewestIsKept) {
  for (int tenths = 0; tenths <= 10'005; ++tenths) CountTokens(tenths / 10.0, 3.0 * tenths);
  const json::array ages = Column("age").as_array();
  EXPECT_EQ(ages.size(), (600 / 4) + 1);
  EXPECT_EQ(ages.front(), 596.5);
  EXPECT_EQ(ages.back(), 0.0);
  EXPECT_EQ(Column("tokens_per_second"), json::array(ages.size(), 30.0));
}

TEST_F(Charting, CpuGoesByWhenItWasMeasured) {
  for (int time = 0; time <= 45; time += 5) {
    const int measured = time / 40 * 40;
    history_.Record({{0, {.cpu_seconds = {{measured / 2.0, At(measured)}}}}}, At(time));
  }
  EXPECT_EQ(Column("cpu_cores"), json::parse("[null, null, null, null, null, null, null, null, 0.5, 0.5]"));
}

TEST_F(Charting, ARankThatHasGoneIsNotListedUntilItReturns) {
  CountTokens(0, 1);
  history_.Record({{1, {.running = 2}}}, At(5));
  EXPECT_EQ(Column("rank"), 1);
  EXPECT_EQ(Column("running"), json::parse("[2.0]"));
  history_.Record({{0, {.running = 3}}}, At(10));
  EXPECT_EQ(Column("running"), json::parse("[null, null, 3.0]"));
  history_.Record({}, At(700));
  history_.Record({}, At(1400));
  EXPECT_TRUE(history_.ranks().empty());
}

TEST_F(Charting, LatencyIsOfTheLastMinuteHoweverOftenItIsLookedAt) {
  for (const double step : {0.25, 5.0, 15.0}) {
    history_ = {};
    // For 100 s two requests end each second, and all drafts are accepted. Then one does, and a quarter are.
    for (double time = 0; time <= 165; time += step) {
      const double late = std::max(0.0, time - 100);
      health::LatencyTotals totals{.requests = (2 * time) - late};
      totals.quotients[1] = {.of = (4 * time) - (3 * late), .per = 4 * time};
      history_.Record({{0, {.latency = totals}}}, At(time));
    }
    EXPECT_EQ(Column("acceptance").as_array().back(), 0.25) << step;
    EXPECT_EQ(Column("requests_per_second").as_array().back(), 1.0) << step;
  }
}

TEST_F(Charting, TheServiceHasWhatTheRanksAndTheRootCount) {
  for (const double time : {0, 10}) {
    const auto finished = [&](double rate) { return health::LatencyTotals{.requests = rate * time}; };
    history_.Record({{std::nullopt, {.latency = finished(4), .is_rank = false}},
                     {0, {.running = 1, .cache_usage = 0.5, .latency = finished(1)}},
                     {1, {.running = 2, .cache_usage = 0.25, .latency = finished(2)}}},
                    At(time));
  }
  const json::value report = history_.Report();
  EXPECT_EQ(report.at("ranks").as_array().size(), 2);
  EXPECT_EQ(report.at_pointer("/service/requests_per_second/1"), 7.0);
  EXPECT_EQ(report.at_pointer("/service/running/1"), 3.0);
  EXPECT_EQ(report.at_pointer("/service/cache_usage/1"), 0.375);
}

TEST_F(Charting, ARankThatIsAlwaysFullIsTheBusiestThoughOthersPassItNowAndThen) {
  for (int look = 0; look < 90; ++look) {
    const auto swinging = [look](int phase) { return History::Load{.running = (look + phase) % 3 == 0 ? 9 : 4}; };
    history_.Record({{0, swinging(0)}, {1, {.running = 8}}, {2, swinging(1)}, {3, swinging(2)}}, At(2 * look));
    json::object status{{"ranks", json::array()}};
    history_.AddRecent(status);
    if (look < 10) continue;
    EXPECT_EQ(status.at("standouts").at("busiest").at("ranks"), json::array{1}) << look;
  }
}

TEST_F(Charting, ItGoesOnFromAReportWithAGap) {
  const Clock::time_point now = Clock::now();
  history_.Record({{0, {.running = 7}}}, now - std::chrono::seconds(30));
  const json::value report = json::parse(report::Serialize(history_.Report()));
  history_ = {};
  history_.Restore(report);
  history_.Record({{0, {.running = 1}}}, now);
  EXPECT_EQ(Column("running").as_array().front(), 7.0);
  EXPECT_NEAR(Column("age").at(0).as_double(), 30, 0.5);
  EXPECT_EQ(Column("running"), json::parse("[7.0, null, 1.0]"));
}

}  // namespace
}  // namespace multiproc::timeline
