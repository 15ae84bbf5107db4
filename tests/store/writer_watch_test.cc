#include "multiproc/store/writer_watch.h"

#include <gmock/gmock.h>

namespace multiproc::store {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Two shards that a lease shows to be held, though not by processes that we see under their ids.
class WatchingWriters : public ::testing::Test {
 protected:
  WatchingWriters() {
    for (std::size_t i = 0; i < shards_.size(); ++i) {
      shards_[i].file.id.inode = i;
      shards_[i].name.id = std::to_string(i + 1);
      Apply({{&shards_[i], roster::Probed{roster::Lease::kHeld, true}}});
    }
    Apply(watch_.RequestScan(2));
  }

  void Apply(const WriterWatch::Observations& observations) {
    for (const auto& [shard, event] : observations) {
      shard->writer = roster::Next(shard->writer, event);
      watch_.Note(*shard);
    }
  }
  /// A scan in which one process, whose pid in its own namespace is `pid`, holds both.
  void Scan(std::uint64_t number, pid_t pid) {
    host::ProcessTable scan({{.shards = {{shards_[0].file.id}, {shards_[1].file.id}}, .pids = {pid}}});
    scan.complete = true;
    scan.as_of = number;
    Apply(watch_.ReadScan(scan, false, start_));
  }
  std::vector<TrackedShard*> DoubtsAfter(std::chrono::seconds time) {
    return watch_.FindDue(std::array{&second()}, true, start_ + time).to_doubt;
  }

  TrackedShard& second() { return shards_[1]; }
  bool needs_scan() const { return watch_.needs_scan(); }

 private:
  std::array<TrackedShard, 2> shards_;
  roster::ProcessWatch processes_;
  WriterWatch watch_{processes_};
  Clock::time_point start_ = Clock::now();
};

TEST_F(WatchingWriters, OnlyTheScanThatWasAskedForOrALaterOneCounts) {
  Scan(1, 1);
  EXPECT_TRUE(needs_scan());
  Scan(3, 1);
  EXPECT_FALSE(needs_scan());
}

TEST_F(WatchingWriters, NobodyIsPresumedDeadUntilIdsAreSeenToBePids) {
  Scan(2, 99);
  EXPECT_EQ(second().writer.liveness(), Liveness::kAlive);
}

TEST_F(WatchingWriters, APresumedDeathIsDoubtedOnlyAfterAnOpenAndAWait) {
  Scan(2, 1);
  EXPECT_EQ(second().writer.evidence, Evidence::kOnlyChildrenHold);
  Apply({{&second(), roster::Opened{}}});
  EXPECT_THAT(DoubtsAfter(std::chrono::seconds(9)), IsEmpty());
  EXPECT_THAT(DoubtsAfter(std::chrono::seconds(10)), ElementsAre(&second()));
}

}  // namespace
}  // namespace multiproc::store
