#include "multiproc/locate/tree.h"

#include <filesystem>
#include <fstream>
#include <map>

#include <gmock/gmock.h>

#include "multiproc/base/text.h"
#include "support/temporary_directory.h"

namespace multiproc::locate {
namespace {

namespace fs = std::filesystem;
using ::testing::UnorderedElementsAre;

/// A tree whose inotify queue overflows again whenever the tree looks up the root's shard, which it does first.
class FloodedTree : public ::testing::Test {
 protected:
  void SetUp() override {
    fs::create_directory(root_ / "dp0");
    for (const char* name : {"counter_a.db", "dp0/counter_b.db", "dp0/counter_c.db", "noise0", "noise1"})
      std::ofstream(root_ / name).close();
    tree_.Aim({.roots = {root_}}, root_, {});
    ASSERT_THAT(Sync(), UnorderedElementsAre("counter_a.db", "counter_b.db", "counter_c.db"));
    Overflow();
  }

  std::vector<std::string> Sync() {
    const Status synced = tree_.Sync({}, Clock::now() + std::chrono::seconds(5));
    if (!synced) return {synced.error().message};
    for (const Move& move : tree_.TakeChanges().moves) {
      names_.erase(move.file.id.inode);
      if (move.to != kNowhere) names_[move.file.id.inode] = move.name;
    }
    std::vector<std::string> names;
    names.reserve(names_.size());
    for (const auto& [inode, name] : names_) names.push_back(name);
    return names;
  }

  const fs::path& root() const { return root_; }
  std::size_t overflows() const { return tree_.overflows(); }
  /// `action` is given each name that is looked up, which is after its directory was listed.
  void OnLookUp(std::function<void(const std::string&)> action) { on_look_up_ = std::move(action); }

 private:
  void Overflow() {
    const auto capacity = ParseNumber<int>(Trim(*ReadFile("/proc/sys/fs/inotify/max_queued_events")));
    // The kernel merges an event with the one before it if they are equal.
    for (int i = 0; i <= capacity.value_or(0); ++i) std::ifstream(root_ / (i % 2 == 0 ? "noise0" : "noise1")).close();
  }

  Result<FileStatus> LookUp(const std::string& name, int directory) {
    Result<FileStatus> status = StatLink(name, directory);
    if (!status || !names_.contains(status->id.inode) || names_.at(status->id.inode) != name) return status;
    if (name == "counter_a.db") Overflow();
    if (on_look_up_) on_look_up_(name);
    return status;
  }

  testing::TemporaryDirectory directory_;
  fs::path root_ = directory_.path();
  std::map<std::uint64_t, std::string> names_;
  std::function<void(const std::string&)> on_look_up_;
  Tree tree_{std::bind_front(&FloodedTree::LookUp, this)};
};

TEST_F(FloodedTree, SettlesAndFindsWhatIsNew) {
  std::ofstream(root() / "counter_d.db").close();
  EXPECT_THAT(Sync(), UnorderedElementsAre("counter_a.db", "counter_b.db", "counter_c.db", "counter_d.db"));
  EXPECT_GE(overflows(), 2);
}

TEST_F(FloodedTree, DropsAShardThatWasRemoved) {
  fs::remove(root() / "dp0/counter_c.db");
  EXPECT_THAT(Sync(), UnorderedElementsAre("counter_a.db", "counter_b.db"));
}

TEST_F(FloodedTree, KeepsAShardThatSlipsPastSeveralListings) {
  fs::path place = root() / "dp0/counter_c.db";
  int moves = 0;
  OnLookUp([&](const std::string& name) {
    if (name == "counter_c.db" || moves == 8) return;
    const fs::path just_listed = name == "counter_a.db" ? root() : root() / "dp0";
    const fs::path target = just_listed / ("counter_" + std::to_string(++moves) + ".db");
    fs::rename(std::exchange(place, target), target);
  });
  EXPECT_THAT(Sync(), UnorderedElementsAre("counter_a.db", "counter_b.db", "counter_8.db"));
}

}  // namespace
}  // namespace multiproc::locate
