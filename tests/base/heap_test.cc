#include "multiproc/base/heap.h"

#include <future>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "multiproc/base/containers.h"

namespace multiproc {
namespace {

TEST(Heap, ACeilingCountsWhatIsHeldAndBindsOnlyItsOwnThread) {
  constexpr std::size_t kMebibyte = 1 << 20;
  const auto take = [] { return std::vector<char>(3 * kMebibyte); };
  const heap::Ceiling ceiling(heap::InUse() + (4 * kMebibyte));
  std::vector<char> held = take();
  EXPECT_THROW(take(), std::bad_alloc);
  EXPECT_EQ(std::async(std::launch::async, take).get().size(), 3 * kMebibyte);
  held = std::vector<char>();
  EXPECT_NO_THROW(take());
}

TEST(Heap, WhatEndedThreadsHaveTakenIsCounted) {
  constexpr std::size_t kBlock = 32 << 10;
  std::vector<std::vector<char>> held(100);
  const std::size_t before = heap::InUse();
  for (std::vector<char>& block : held) std::thread([&] { block.resize(kBlock); }).join();
  EXPECT_NEAR(static_cast<double>(heap::InUse() - before), 100.0 * kBlock, 8.0 * kBlock);
}

TEST(DistinctCount, IsNearTheTruthHoweverOftenEachIsSeen) {
  EXPECT_EQ(DistinctCount().Estimate(), 0);
  for (const int truth : {1, 100, 1'000, 50'000}) {
    DistinctCount count;
    for (int i = 0; i < 2 * truth; ++i) count.Add(std::hash<std::string>()(std::to_string(i % truth)));
    EXPECT_NEAR(static_cast<double>(count.Estimate()), truth, 0.2 * truth);
  }
}

}  // namespace
}  // namespace multiproc
