#include "multiproc/process/usage_meter.h"

#include <gtest/gtest.h>

namespace multiproc::process {
namespace {

TEST(UsageMeter, MeasuresForTheFirstWhoWantsItAfterAPauseAndForNobodyElse) {
  using namespace std::chrono_literals;
  UsageMeter meter;
  meter.Follow({}, true);
  const auto start = Clock::now();
  const auto measures_at = [&](Clock::duration time) {
    const auto before = meter.latest();
    meter.Want(start + time);
    return meter.latest() != before;
  };
  EXPECT_TRUE(measures_at(1min));
  EXPECT_FALSE(measures_at(5min));
  EXPECT_FALSE(measures_at(9min));
  EXPECT_TRUE(measures_at(15min));
}

}  // namespace
}  // namespace multiproc::process
