#include "multiproc/health/application.h"

#include <gtest/gtest.h>

namespace multiproc::health {
namespace {

TEST(Application, IsToldFromOtherPythonProcesses) {
  constexpr FileId kOurs{.inode = 1};
  const host::Identity old{.pid = 5, .start_ticks = 0, .command = 9};
  const host::Identity young{.pid = 5, .start_ticks = std::uint64_t{1} << 36, .command = 9};
  const host::Identity stranger{.pid = 5, .start_ticks = young.start_ticks, .command = 8};
  struct Case {
    const char* story;
    host::Interpreter python;
    std::string_view outcome;
  };
  const std::vector<Case> cases = {
      {"a new worker", {young, 0, true, kOurs}, "found"},
      {"an old worker that has had no request", {old, 0, true, kOurs, false, true}, "found"},
      {"a supervisor", {old, 0, true, kOurs}, "doubt"},
      {"another service of the same program", {young, 0, true, FileId{.inode = 2}, false, true}, "none"},
      {"a worker that sets the variable itself", {.process = young, .has_client = true}, "found"},
      {"or a program that has never been seen to write", {.process = stranger, .has_client = true}, "doubt"},
      {"one that writes elsewhere", {.process = stranger, .has_client = true, .has_shards = true}, "none"},
      {"one with no use for metrics", {.process = stranger}, "none"},
      {"another user's", {.process = young, .owner = 1, .has_client = true}, "none"},
      {"one with a title", {.process = stranger, .environment_erased = true}, "doubt"},
  };
  for (const auto& [story, python, outcome] : cases) {
    const Sighting sighting = FindApplication({.interpreters = {python}}, {kOurs, 0, WallNanoseconds(), {9}});
    const char* without = sighting.doubt.empty() ? "none" : "doubt";
    EXPECT_EQ(sighting.process ? "found" : without, outcome) << story;
  }
}

TEST(Application, MayBeAmongTheProcessesThatAreHidden) {
  EXPECT_EQ(FindApplication({.hidden_owners = {4}}, {.owner = 3}).doubt, "");
  EXPECT_NE(FindApplication({.hidden_owners = {3}}, {.owner = 3}).doubt, "");
  EXPECT_NE(FindApplication({.alone = true}, {}).doubt, "");
  EXPECT_NE(FindApplication({}, {.writers_hidden = true}).doubt, "");
}

}  // namespace
}  // namespace multiproc::health
