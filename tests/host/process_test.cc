#include "multiproc/host/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>

#include <gtest/gtest.h>

#include "multiproc/base/clock.h"
#include "multiproc/host/host_watch.h"
#include "multiproc/host/openers.h"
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
  EXPECT_EQ(Holds(*Find(::getpid()), file), false);
  EXPECT_TRUE(ReadProcesses().HoldersOf(file).empty());

  const UniqueFd writer(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  EXPECT_EQ(Holds(*Find(::getpid()), file), true);
  const ProcessTable scan = ReadProcesses();
  ASSERT_EQ(scan.HoldersOf(file).size(), 1);
  EXPECT_EQ(scan.HoldersOf(file).front().process.identity, Find(::getpid()));
}

TEST(Process, ARoutineWalkSeesAShardThatWasMappedSinceTheLast) {
  testing::MetricsRoot root;
  const ProcessTable before = ReadProcesses();
  root.Write("counter_1.db", {});
  const UniqueFd writer(::open(root.PathOf("counter_1.db").c_str(), O_RDWR | O_CLOEXEC));
  const ProcessTable after = ReadProcesses(&before, false);
  EXPECT_EQ(after.HoldersOf(Stat(writer)->id).size(), 1);
  EXPECT_EQ(after.as_of, before.as_of);
}

TEST(Process, OnlyARoutineWalkPassesOverWhatWasAKernelThread) {
  ProcessTable before = ReadProcesses();
  EXPECT_TRUE(before.processes.contains(::getpid()));
  EXPECT_TRUE(!before.complete || !before.kernel_threads.empty());
  const auto own = OpenDirectory("/proc/self");
  const std::uint64_t inode = Stat(*own)->id.inode;
  before.kernel_threads = {{::getpid(), inode + 1}};
  EXPECT_TRUE(ReadProcesses(&before, false).processes.contains(::getpid()));
  before.kernel_threads = {{::getpid(), inode}};
  EXPECT_FALSE(ReadProcesses(&before, false).processes.contains(::getpid()));
  EXPECT_TRUE(ReadProcesses(&before, true).processes.contains(::getpid()));
}

ProcessTable TableAsOfNow(const ProcessTable* /*previous*/ = nullptr, bool /*thorough*/ = true) {
  ProcessTable table;
  table.as_of = NextSerial();
  return table;
}

TEST(HostWatch, AWalkThatIsUnderWayAnswersNoLaterQuestion) {
  std::latch started(1);
  std::latch may_end(1);
  int walks = 0;
  HostWatch host({}, [&](const ProcessTable* /*previous*/, bool /*thorough*/) {
    ProcessTable table = TableAsOfNow();
    if (++walks == 1) started.count_down();
    may_end.wait();
    return table;
  });
  EXPECT_FALSE(host.Ask(NextSerial(), {}));
  started.wait();
  EXPECT_EQ(host.latest(), nullptr);
  const std::uint64_t later = NextSerial();
  may_end.count_down();
  EXPECT_TRUE(host.Ask(later, std::chrono::minutes(1)));
  EXPECT_GT(host.latest()->as_of, later);
  EXPECT_EQ(walks, 2);
}

TEST(HostWatch, WalksThatNobodyAwaitsAreSpacedOut) {
  HostWatch host({}, TableAsOfNow);
  const Clock::time_point start = Clock::now();
  ASSERT_TRUE(host.Ask(NextSerial(), std::chrono::minutes(1)));
  const auto first = host.latest();
  host.Ask(NextSerial(), {});
  while (host.latest() == first) std::this_thread::yield();
  EXPECT_GE(host.latest()->read_at - start, std::chrono::milliseconds(250));
}

TEST(HostWatch, OnlyTheFirstWhoWantsAnOldTableWaitsForANewOne) {
  HostWatch host({}, TableAsOfNow);
  ASSERT_TRUE(host.Ask(NextSerial(), std::chrono::minutes(1)));
  const auto first = host.latest();
  host.KeepCurrent();
  std::this_thread::sleep_until(first->read_at + std::chrono::seconds(1));  // The table's age itself.
  EXPECT_EQ(host.latest(), first);
  EXPECT_TRUE(host.Want(std::chrono::minutes(1)));
  EXPECT_NE(host.latest(), first);
  EXPECT_FALSE(host.Want(std::chrono::minutes(1)));
}

}  // namespace
}  // namespace multiproc::host
