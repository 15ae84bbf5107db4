#include "multiproc/roster/probe.h"

#include <unistd.h>

#include <gtest/gtest.h>

#include "support/metrics_root.h"

namespace multiproc::roster {
namespace {

TEST(Probe, FindsTheProcessThatTheIdNamesOnlyWhileItHoldsTheFile) {
  const testing::MetricsRoot root;
  const std::string path = root.Save("counter_1.db", "");
  UniqueFd writer(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  const auto file = OpenEntry(AT_FDCWD, path);
  const auto probe = [&](const std::string& id) { return Probe(*file, *Stat(*file), id, std::nullopt); };

  const Probed own = probe(std::to_string(::getpid()));
  EXPECT_EQ(own.lease, Lease::kHeld);
  EXPECT_EQ(own.holder.value_or(NamedHolder()).process.pid, ::getpid());
  EXPECT_FALSE(probe(std::to_string(::getppid())).holder);
  EXPECT_FALSE(probe("web").id_is_number);
  writer = {};
  EXPECT_EQ(probe(std::to_string(::getpid())).lease, Lease::kFree);
}

TEST(Probe, AScanMatchesAnIdInAnyNamespace) {
  const FileStatus file{.id = {.inode = 1}};
  const host::ProcessTable scan({{.identity = {4000}, .shards = {{file.id}}, .pids = {4000, 7}}});

  EXPECT_EQ(ReadScan(scan, file, "7", {}).holder.value_or(NamedHolder()).process.pid, 4000);
  const Scanned other = ReadScan(scan, file, "8", {.ids_are_pids = true});
  EXPECT_TRUE(other.held && other.id_is_pid && !other.holder);
  EXPECT_FALSE(ReadScan(scan, file, "web", {.ids_are_pids = true}).id_is_pid);
  EXPECT_FALSE(ReadScan(scan, {.id = {.inode = 2}}, "7", {.ids_are_pids = true}).held);
}

TEST(ProcessWatch, AsksAboutAProcessOnceInARound) {
  int asked = 0;
  ProcessWatch watch([&](const host::Identity& /*process*/) { return ++asked > 1; });
  const Clock::time_point start = Clock::now();
  const auto runs_at = [&](Clock::duration time) {
    watch.Advance(start + time);
    return watch.Runs({7});
  };
  EXPECT_TRUE(runs_at({}));
  EXPECT_TRUE(runs_at(ProcessWatch::kRound / 2));
  EXPECT_FALSE(runs_at(ProcessWatch::kRound));
}

}  // namespace
}  // namespace multiproc::roster
