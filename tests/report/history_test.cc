#include "multiproc/report/history.h"

#include <boost/json/parse.hpp>
#include <gtest/gtest.h>

namespace multiproc::report {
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

TEST_F(Charting, ARankThatHasGoneIsForgotten) {
  CountTokens(0, 1);
  history_.Record({{1, {.running = 2}}}, At(5));
  EXPECT_EQ(Column("rank"), 1);
  EXPECT_EQ(Column("running"), json::parse("[2.0]"));
}

}  // namespace
}  // namespace multiproc::report
