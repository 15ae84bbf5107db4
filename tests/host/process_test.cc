#include "multiproc/host/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>

#include <gtest/gtest.h>

#include "multiproc/host/mapping_scan.h"
#include "multiproc/host/resources.h"
#include "multiproc/host/scanner.h"
#include "support/metrics_root.h"

namespace multiproc::host {
namespace {

TEST(Process, TheLowestLimitOnTheWayUpItsCgroupsCounts) {
  const testing::MetricsRoot mounts;
  mounts.Save("a/b/memory.max", "max\n");
  mounts.Save("a/memory.max", "3000\n");
  mounts.Save("other/memory.max", "1\n");
  mounts.Save("memory/memory.limit_in_bytes", "2000\n");
  const auto limit = [&](const char* groups) { return ResidentLimit(mounts.Save("groups", groups), mounts.path()); };
  EXPECT_EQ(limit("3:cpu:/other\n0::/a/b\n"), 3000);
  EXPECT_EQ(limit("4:memory:/docker/unseen\n0::/\n"), 2000);
  EXPECT_EQ(limit("0::/\n"), ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

TEST(Process, AMappingShowsWithoutItsDescriptor) {
  testing::MetricsRoot root;
  root.Write("counter_mapped.db", {});
  FileStatus file = *Stat(root.PathOf("counter_mapped.db"));
  EXPECT_TRUE(Maps(::getpid(), file.id.inode));
  EXPECT_TRUE(MappingScan().MayBeMapped(file, "renamed.db", ::getpid()));
  root.Close("counter_mapped.db");
  EXPECT_FALSE(Maps(::getpid(), file.id.inode));
}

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
  EXPECT_TRUE(ScanHost().HoldersOf(file).empty());

  const UniqueFd writer(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  EXPECT_EQ(Holds(::getpid(), file), true);
  const HostScan scan = ScanHost();
  ASSERT_EQ(scan.HoldersOf(file).size(), 1);
  EXPECT_EQ(scan.HoldersOf(file).front().process, Find(::getpid()));
}

TEST(Scanner, ScansAreSpacedOut) {
  Scanner scanner([] { return HostScan(); });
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
    return HostScan();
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
}  // namespace multiproc::host
