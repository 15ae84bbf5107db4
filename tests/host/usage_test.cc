#include "multiproc/host/usage.h"

#include <ranges>

#include <gtest/gtest.h>

namespace multiproc::host {
namespace {

class Accounting : public ::testing::Test {
 protected:
  void Put(pid_t pid, pid_t parent, double own, double reaped = 0, std::uint64_t start = 0) {
    tasks_[pid] = {.identity = {.pid = pid, .start_ticks = start, .parent = parent},
                   .usage = {.cpu_seconds = own, .resident_bytes = 10, .virtual_bytes = 100},
                   .reaped_cpu_seconds = reaped};
  }
  UsageByRank Update() {
    const auto tasks = tasks_ | std::views::values;
    ledger_.Record(std::make_shared<const ProcessTable>(std::vector(tasks.begin(), tasks.end())));
    ledger_.Follow(writers_);
    return *ledger_.latest();
  }

  ServiceProcesses writers_{.ranks = {{{2}, {0}}}};
  std::map<pid_t, Process> tasks_;
  UsageLedger ledger_{[](pid_t /*pid*/, Usage& /*usage*/) {}};
};

TEST_F(Accounting, EachProcessBelongsToTheNearestWriterAboveIt) {
  writers_.ranks = {{{2}, {std::nullopt}}, {{3}, {std::nullopt, 0}}, {{5}, {0, 1}}};
  Put(1, 0, 1);
  Put(2, 1, 2);
  Put(3, 2, 4);
  Put(4, 3, 8);
  Put(5, 1, 16);
  const UsageByRank usage = Update();
  EXPECT_EQ(usage.size(), 2);
  EXPECT_EQ(usage.at(0).sum.cpu_seconds, 4 + 8);
  EXPECT_EQ(usage.at(std::nullopt).sum.cpu_seconds, 2 + 16);
}

TEST_F(Accounting, ChildrenCountOnceWhetherOrNotTheyWereSeen) {
  Put(2, 1, 1);
  Put(3, 2, 2);
  Put(4, 3, 4);
  EXPECT_EQ(Update().at(0).sum.cpu_seconds, 7);
  tasks_.clear();
  Put(2, 1, 1);
  EXPECT_EQ(Update().at(0).sum.cpu_seconds, 7);
  Put(2, 1, 1, 2 + 4 + 8);
  EXPECT_EQ(Update().at(0).sum.cpu_seconds, 15);
}

TEST_F(Accounting, AMasterThatStartsToWriteDoesNotBringItsWorkersTimeAgain) {
  Put(1, 0, 1);
  Put(2, 1, 2);
  Update();
  tasks_.clear();
  Put(1, 0, 1, 2);
  Update();
  writers_.ranks = {{{1}, {0}}};
  EXPECT_EQ(Update().at(0).sum.cpu_seconds, 3);
}

TEST_F(Accounting, AnOrphanStaysAndAStrangerWithAnOldPidDoesNotCome) {
  Put(2, 1, 1);
  Put(3, 2, 2);
  Update();
  Put(2, 1, 100, 0, 50);
  Put(3, 1, 3);
  const GroupUsage usage = Update().at(0);
  EXPECT_EQ(usage.processes, 1);
  EXPECT_EQ(usage.sum.cpu_seconds, 4);
}

}  // namespace
}  // namespace multiproc::host
