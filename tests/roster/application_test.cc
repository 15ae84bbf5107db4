#include "multiproc/roster/application.h"

#include <gmock/gmock.h>

namespace multiproc::roster {
namespace {

using host::Process;
using host::Python;
using enum Process::Origin;

constexpr FileId kOurs{.inode = 1};
constexpr FileId kTheirs{.inode = 2};
const host::HeldShard kOwnShard{.is_own = true, .writes = true};

TEST(Application, IsToldFromOtherPythonProcesses) {
  const host::Identity old{.pid = 5, .start_ticks = 0, .command = 9};
  const host::Identity young{.pid = 5, .start_ticks = std::uint64_t{1} << 36, .command = 9};
  const host::Identity stranger{.pid = 5, .start_ticks = young.start_ticks, .command = 8};
  const Python with_client{.has_client = true};
  const std::vector<std::tuple<const char*, Process, std::string_view>> cases = {
      {"a new worker", {young, kProgram, 0, Python{"ours", kOurs}}, "found"},
      {"an old worker that has had no request", {old, kProgram, 0, Python{"ours", kOurs, false, true}}, "found"},
      {"a supervisor", {old, kProgram, 0, Python{"ours", kOurs}}, "doubt"},
      {"another service of the same program", {young, kProgram, 0, Python{"theirs", kTheirs, false, true}}, "none"},
      {"a worker that sets the variable itself", {young, kProgram, 0, with_client}, "found"},
      {"or a program that has never been seen to write", {stranger, kProgram, 0, with_client}, "doubt"},
      {"one that writes elsewhere", {stranger, kProgram, 0, with_client, {kOwnShard}}, "none"},
      {"one with no use for metrics", {stranger, kProgram, 0, Python()}, "none"},
      {"another user's", {young, kProgram, 1, with_client}, "none"},
      {"one with a title", {stranger, kRetitled, 0, Python{.environment_erased = true}}, "doubt"},
  };
  for (const auto& [story, process, outcome] : cases) {
    const SearchResult found = FindApplication(host::ProcessTable({process}), {kOurs, 0, WallNanoseconds(), {9}});
    const char* without = found.doubt.empty() ? "none" : "doubt";
    EXPECT_EQ(found.process ? "found" : without, outcome) << story;
  }
}

TEST(Application, MayBeAmongTheProcessesThatAreHidden) {
  host::ProcessTable table({{.identity = {5}, .owner = 3, .is_hidden = true}});
  EXPECT_EQ(FindApplication(table, {.owner = 4}).doubt, "");
  EXPECT_NE(FindApplication(table, {.owner = 3}).doubt, "");
  EXPECT_NE(FindApplication(table, {.writers_hidden = true}).doubt, "");
  table.alone = true;
  EXPECT_NE(FindApplication(table, {}).doubt, "");
}

/// A shell (1) runs a launcher (2), which has a writer (3), an engine (4) with a GPU worker (5), another rank's writer
/// (6) with a helper (7), and the exporter (8).
std::set<pid_t> RelativesOfTheWriter(Process::Origin writer, std::optional<Python> launcher, pid_t command = 0) {
  const auto child = [](pid_t pid, pid_t parent) { return host::Identity{.pid = pid, .parent = parent}; };
  const host::ProcessTable table({{child(1, 0)},
                                  {.identity = child(2, 1), .python = std::move(launcher)},
                                  {.identity = child(3, 2), .origin = writer, .shards = {kOwnShard}},
                                  {child(4, 2)},
                                  {child(5, 4)},
                                  {.identity = child(6, 2), .shards = {kOwnShard}},
                                  {child(7, 6)},
                                  {.identity = child(8, 2), .is_exporter = true}});
  std::set<pid_t> pids;
  for (const host::Identity& one : WithRelatives({{3}}, table, std::array{kOurs}, command)) pids.insert(one.pid);
  return pids;
}

TEST(Application, HasItsMasterAndWhatThatStartsButForOtherWriters) {
  const std::set<pid_t> all = {2, 3, 4, 5};
  EXPECT_EQ(RelativesOfTheWriter(kFork, Python()), all);
  EXPECT_EQ(RelativesOfTheWriter(kMultiprocessing, Python()), all);
  EXPECT_EQ(RelativesOfTheWriter(kRetitled, Python{.has_client = true}), all);
  EXPECT_EQ(RelativesOfTheWriter(kProgram, Python{"ours", kOurs, false, true}), all);
  EXPECT_EQ(RelativesOfTheWriter(kProgram, std::nullopt, 2), all);
  EXPECT_EQ(RelativesOfTheWriter(kProgram, std::nullopt, 1), (std::set{1, 2, 3, 4, 5}));
}

TEST(Application, DoesNotHaveAShellASupervisorOrAnotherServicesMaster) {
  const std::set<pid_t> alone = {3};
  EXPECT_EQ(RelativesOfTheWriter(kRetitled, std::nullopt), alone);
  EXPECT_EQ(RelativesOfTheWriter(kRetitled, Python{"ours", kOurs}), alone);
  EXPECT_EQ(RelativesOfTheWriter(kProgram, Python{.has_client = true}), alone);
  EXPECT_EQ(RelativesOfTheWriter(kFork, Python{"theirs", kTheirs, false, true}), alone);
}

}  // namespace
}  // namespace multiproc::roster
