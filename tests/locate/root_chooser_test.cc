#include "multiproc/locate/root_chooser.h"

#include <gmock/gmock.h>

#include "support/metrics_root.h"

namespace multiproc::locate {
namespace {

/// Runs are made in the order of their names, which decides between equal birth times.
class ChoosingARun : public ::testing::Test, protected testing::MetricsRoot {
 protected:
  ChoosingARun() { chooser_.Configure({.roots = {PathOf("run*")}}, roster::Marker({"marker"}), true); }

  void Start(const std::string& run, bool engine) {
    Write(run + "/gauge_all_a.db", {testing::Gauge("marker", engine ? 1 : 0)});
  }
  void Stop(const std::string& run) { Close(run + "/gauge_all_a.db"); }
  const RootChoice& Choose(const roster::Activity& served = {}) {
    return chooser_.Choose(served, now_ += std::chrono::minutes(1));
  }

  const roster::Activity serving_{.writer = Liveness::kAlive, .engine = Liveness::kAlive};

 private:
  RootChooser chooser_;
  Clock::time_point now_ = Clock::now();
};

TEST_F(ChoosingARun, NothingMatches) { EXPECT_EQ(Choose().path, ""); }

TEST_F(ChoosingARun, AnEngineBeatsANewerRunWithoutOne) {
  Start("run1", true);
  Start("run2", false);
  EXPECT_EQ(Choose(), (RootChoice{.path = PathOf("run1"), .also_live = {PathOf("run2")}}));
}

TEST_F(ChoosingARun, ARunIsKeptWhileItsEngineLives) {
  Start("run1", true);
  Choose();
  Start("run2", true);
  EXPECT_EQ(Choose(serving_).path, PathOf("run1"));
  Stop("run1");
  EXPECT_EQ(Choose(), (RootChoice{.path = PathOf("run2"), .stale = {PathOf("run1")}}));
}

TEST_F(ChoosingARun, OnlyARunThatStartsAfterTheEnginesDeathIsItsRestart) {
  Start("run1", true);
  Start("run2", false);
  Choose();
  Choose(serving_);
  Stop("run1");
  EXPECT_EQ(Choose().path, PathOf("run1"));
  Start("run3", false);
  EXPECT_EQ(Choose().restart_of, PathOf("run1"));
}

TEST_F(ChoosingARun, RanksBesideARunAreItsOwn) {
  Start("run1", false);
  Start("run1_dp0", true);
  Start("run2", false);
  EXPECT_EQ(Choose(), (RootChoice{.path = PathOf("run1"), .also_live = {PathOf("run2")}}));
}

}  // namespace
}  // namespace multiproc::locate
