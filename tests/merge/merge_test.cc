#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support/memory_tree.h"
#include "support/parser.h"
#include "support/random_shards.h"

namespace multiproc::merge {
namespace {

using testing::MemoryTree;

RC_GTEST_PROP(Merge, TheOrderOfFilesDoesNotMatter, (unsigned seed)) {
  std::mt19937 random(seed);
  std::vector<MemoryTree::File> files(*rc::gen::inRange(2, 30));
  for (std::size_t id = 0; id < files.size(); ++id) {
    const std::string name = testing::RandomShardName(random, id);
    shard::Builder builder(shard::Width::kTimestamped);
    for (auto entries = random() % 8; entries > 0; --entries)
      builder.Add(testing::RandomKey(random, name), static_cast<double>(random()) / 7,
                  static_cast<double>(random() % 3));
    files[id] = {.rank = random() % 4 == 0 ? RankId() : static_cast<int>(random() % 2),
                 .name = name,
                 .bytes = builder.bytes(),
                 .liveness = static_cast<Liveness>(random() % 3),
                 .born_ns = static_cast<std::int64_t>(1 + (random() % 3))};
  }
  const auto views = [&] {
    MemoryTree tree({.rules = {{{.within_rank = Within{.engine = true}}, "b"}}}, {}, "a");
    for (const MemoryTree::File& file : files) tree.Add(file);
    return std::pair(tree.Text(), tree.Text({Selector::Kind::kCombined}));
  };
  const auto first = views();
  std::ranges::shuffle(files, random);
  RC_ASSERT(views() == first);
}

TEST(Merge, ACombinedTotalDoesNotDependOnWhichRankHasWhat) {
  std::vector values = {0.1, 0.2, 0.3};
  do {
    MemoryTree tree;
    for (int rank = 0; rank < 3; ++rank) {
      shard::Builder builder(shard::Width::kValue);
      builder.Add(testing::KeyOf("c", "_total"), values[rank]);
      tree.Add({.rank = rank, .name = "counter_1.db", .bytes = builder.bytes()});
    }
    EXPECT_EQ(testing::ParseExposition(tree.Text({Selector::Kind::kCombined})).begin()->second, 0.6);
  } while (std::ranges::next_permutation(values).found);
}

TEST(Merge, AFallOfRoundingIsHiddenButARealOneIsNot) {
  MemoryTree tree;
  const auto add = [&](const std::string& name, double value) {
    shard::Builder builder(shard::Width::kValue);
    builder.Add(testing::KeyOf("c", "_total"), value);
    tree.Add({.name = name, .bytes = builder.bytes()});
    return testing::ParseExposition(tree.Text()).begin()->second;
  };
  EXPECT_EQ(add("counter_1.db", 1e13), 1e13);
  EXPECT_EQ(add("counter_2.db", -1), 1e13);
  EXPECT_EQ(add("counter_3.db", -99), 1e13 - 100);
}

}  // namespace
}  // namespace multiproc::merge
