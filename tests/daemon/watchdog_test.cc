#include "multiproc/daemon/watchdog.h"

#include <gtest/gtest.h>

namespace multiproc::daemon {
namespace {

TEST(Watchdog, WorkIsStuckFromWhenAPingIsOverdueUntilItComesBack) {
  boost::asio::io_context io;
  std::vector<std::function<void()>> pings;
  int answers = 0;
  Watchdog watchdog(io, [&](std::function<void()> done) { pings.push_back(std::move(done)); }, [&] { ++answers; });
  watchdog.Start(std::chrono::milliseconds(8));
  int ticks = 0;
  for (; !watchdog.stuck(); ++ticks) io.run_one();
  EXPECT_EQ(ticks, 8);
  ASSERT_EQ(pings.size(), 1);
  pings.front()();
  while (answers == 0) io.run_one();
  EXPECT_FALSE(watchdog.stuck());
}

}  // namespace
}  // namespace multiproc::daemon
