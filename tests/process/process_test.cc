#include "multiproc/process/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>

#include <gtest/gtest.h>

#include "multiproc/process/scanner.h"
#include "support/metrics_root.h"

namespace multiproc::process {
namespace {

TEST(Process, AZombieHasEndedAndSoHasAnEarlierOwnerOfAPid) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::pause();
    ::_exit(0);
  }
  ASSERT_GT(child, 0);
  const Identity identity = Find(child).value_or(Identity());
  EXPECT_FALSE(HasEnded(identity));
  EXPECT_TRUE(HasEnded({child, identity.start_ticks - 1}));
  ::kill(child, SIGKILL);
  siginfo_t info{};
  ::waitid(P_PID, child, &info, WEXITED | WNOWAIT);
  EXPECT_TRUE(HasEnded(identity));
  EXPECT_FALSE(Find(child));
  ::waitpid(child, nullptr, 0);
}

TEST(Process, OnlyAnOpeningForWritingHoldsAShard) {
  const testing::MetricsRoot root;
  const std::string path = root.Save("counter_1.db", "");
  const FileId file = Stat(path)->id;
  const UniqueFd reader(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  EXPECT_EQ(Holds(::getpid(), file), false);
  EXPECT_TRUE(ScanDescriptors().HoldersOf(file).empty());

  const UniqueFd writer(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  EXPECT_EQ(Holds(::getpid(), file), true);
  const FdScan scan = ScanDescriptors();
  ASSERT_EQ(scan.HoldersOf(file).size(), 1);
  EXPECT_EQ(scan.HoldersOf(file).front().process, Find(::getpid()));
}

TEST(Scanner, ScansAreSpacedOut) {
  Scanner scanner([] { return FdScan(); });
  const auto start = Clock::now();
  EXPECT_EQ(scanner.latest(), nullptr);
  EXPECT_TRUE(scanner.ScanIfDue(start));
  EXPECT_FALSE(scanner.ScanIfDue(start + std::chrono::milliseconds(249)));
  EXPECT_TRUE(scanner.ScanIfDue(start + std::chrono::hours(1)));
  EXPECT_EQ(scanner.latest()->number, 2);
}

TEST(Scanner, NobodyWaitsForAScanInTheBackgroundNorTrustsItForWhatCameLater) {
  std::latch started(1);
  std::latch may_end(1);
  Scanner scanner([&] {
    started.count_down();
    may_end.wait();
    return FdScan();
  });
  const std::uint64_t under_way = scanner.next_number();
  scanner.ScanInBackground();
  started.wait();
  EXPECT_EQ(scanner.latest(), nullptr);
  EXPECT_GT(scanner.next_number(), under_way);
  may_end.count_down();
  while (!scanner.latest()) std::this_thread::yield();
  EXPECT_EQ(scanner.latest()->number, under_way);
}

}  // namespace
}  // namespace multiproc::process
