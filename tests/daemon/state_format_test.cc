#include <cmath>

#include <boost/json/parse.hpp>
#include <gmock/gmock.h>

#include "multiproc/daemon/state_files.h"

namespace multiproc::daemon {
namespace {

const store::SavedCounts kCounts = {{.file = {1, 2, 3},
                                     .keys = {"a", std::string("b\0\xFF", 3)},
                                     .shards = {{.kind = store::SavedShard::SavedAs::kDeleted,
                                                 .name = "counter_7.db",
                                                 .file = {4, 5, 6},
                                                 .writer = host::Identity{7, 8},
                                                 .entries = {{1, 16, 0.1}, {0, 48, INFINITY}}}},
                                     .masters = {{9, 10}}}};

TEST(StateFormat, CountsComeBackAsTheyWere) {
  const auto counts = DecodeCounts(Encode(kCounts, "boot"), "boot");
  ASSERT_TRUE(counts);
  const store::SavedDirectory& directory = counts->at(0);
  EXPECT_EQ(directory.file, kCounts[0].file);
  EXPECT_EQ(directory.keys, kCounts[0].keys);
  EXPECT_EQ(directory.masters, kCounts[0].masters);
  const store::SavedShard& shard = directory.shards.at(0);
  EXPECT_EQ(shard.kind, store::SavedShard::SavedAs::kDeleted);
  EXPECT_EQ(shard.writer, (host::Identity{7, 8}));
  EXPECT_EQ(shard.entries.at(0).value, 0.1);
  EXPECT_EQ(shard.entries.at(1).value, INFINITY);
}

TEST(StateFormat, CpuTimeComesBackWithItsRanks) {
  const host::CpuAccounts cpu{.seconds = {{std::nullopt, 1.5}, {3, 2.5}}, .members = {{{7, 8}, {3, {}, 2, 0.5}}}};
  const auto decoded = DecodeCpu(Encode(cpu, "boot"), "boot");
  ASSERT_TRUE(decoded);
  EXPECT_EQ(decoded->seconds, cpu.seconds);
  EXPECT_EQ(decoded->members.at({7, 8}).rank, 3);
  EXPECT_EQ(decoded->members.at({7, 8}).reaped_seconds, 0.5);
}

TEST(StateFormat, ChangesComeBackWhole) {
  const auto decoded = DecodeChanges(Encode(std::vector<merge::SavedChange>{{UINT64_MAX, -0.1, 1.8e9}}));
  ASSERT_TRUE(decoded && decoded->size() == 1);
  EXPECT_EQ(decoded->front().key, UINT64_MAX);
  EXPECT_EQ(decoded->front().value, -0.1);
  EXPECT_EQ(decoded->front().time, 1.8e9);
}

// tests/e2e/pin_release.py has the scene.
TEST(StateFormat, WhatEachReleaseSavedIsRead) {
  const std::vector<std::string> folders = ExpandGlob("releases/*/state");
  ASSERT_FALSE(folders.empty());
  for (const std::string& folder : folders) {
    const auto read = [&](const char* name) { return *ReadFile(folder + name, kMostBytesPerFile); };
    const boost::json::value scene = boost::json::parse(read("/../scene.json"));
    const std::string boot(scene.at("boot").as_string());
    const auto changes = DecodeChanges(read("/changes"));
    const auto counts = DecodeCounts(read("/counts"), boot);
    const auto cpu = DecodeCpu(read("/cpu"), boot);
    ASSERT_TRUE(counts && cpu && changes) << folder;
    EXPECT_EQ(changes->at(0).value, 5);
    EXPECT_GT(changes->at(0).time, scene.at("started").as_double());
    EXPECT_LT(changes->at(0).time, scene.at("stopped").as_double());
    std::vector<std::pair<std::string, double>> deleted;
    for (const store::SavedDirectory& directory : *counts) {
      for (const store::SavedShard& shard : directory.shards) {
        if (shard.name != "counter_deleted.db") continue;
        for (const auto& entry : shard.entries) deleted.emplace_back(directory.keys.at(entry.key), entry.value);
      }
    }
    EXPECT_THAT(deleted, ::testing::ElementsAre(::testing::Pair(::testing::HasSubstr("c_total"), 10)));
    EXPECT_NEAR(cpu->seconds.at(0), 1, 0.5);
  }
}

TEST(StateFormat, NothingOfAnotherBootApplies) {
  const auto counts = DecodeCounts(Encode(kCounts, "earlier"), "boot");
  EXPECT_TRUE(counts && counts->empty());
}

TEST(StateFormat, EveryCutAndEveryChangedByteIsRefused) {
  const std::string whole = Encode(kCounts, "boot");
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 4;
    EXPECT_FALSE(DecodeCounts(changed, "boot")) << i;
    EXPECT_FALSE(DecodeCounts(whole.substr(0, i), "boot")) << i;
  }
}

TEST(StateFormat, AKeyThatIsNotThereIsRefused) {
  store::SavedCounts counts = kCounts;
  counts[0].keys.pop_back();
  EXPECT_FALSE(DecodeCounts(Encode(counts, "boot"), "boot"));
}

}  // namespace
}  // namespace multiproc::daemon
