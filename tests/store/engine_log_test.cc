#include "multiproc/store/engine_log.h"

#include <unistd.h>

#include <gmock/gmock.h>

#include "support/memory_tree.h"

namespace multiproc::store {
namespace {

using ::testing::ElementsAre;

/// Two engines that are both there at the first look. Then the older dies.
snapshot::EngineHistory AfterTheOlderDies(std::uint64_t seconds_apart) {
  const auto look = [&](EngineLog& log, Liveness older) {
    testing::MemoryTree tree;
    tree.Add(0, "gauge_max_old.db", {testing::Gauge("marker", 1)}, older);
    tree.Add(0, "gauge_max_new.db", {testing::Gauge("marker", 1)});
    if (older == Liveness::kAlive) tree.SetProcess(0, "gauge_max_old.db", {1, 0});
    tree.SetProcess(0, "gauge_max_new.db", {2, seconds_apart * ::sysconf(_SC_CLK_TCK)});
    return log.Update(tree.SnapshotOf(0), "marker");
  };
  EngineLog log;
  look(log, Liveness::kAlive);
  return look(log, Liveness::kDead);
}

TEST(EngineLog, AnEngineIsLostOnlyToThoseThatStartedWithIt) {
  EXPECT_THAT(AfterTheOlderDies(5).lost, ElementsAre("old"));
  EXPECT_THAT(AfterTheOlderDies(3600).lost, ElementsAre());
  EXPECT_THAT(AfterTheOlderDies(3600).outlived, ElementsAre("old"));
}

}  // namespace
}  // namespace multiproc::store
