#include <filesystem>

#include <fmt/core.h>

#include "support/service_fixture.h"

namespace multiproc::store {
namespace {

using testing::Counter;
using testing::Samples;

class KeepingWithinLimits : public testing::ServiceFixture {
 protected:
  /// Series of 1, numbered from `first`.
  static std::vector<testing::Entry> Series(const std::string& name, int first, int count) {
    std::vector<testing::Entry> entries;
    for (int n = first; n < first + count; ++n) entries.push_back(Counter(name, 1, fmt::format(R"("n": "{}")", n)));
    return entries;
  }
  void SetBudget(std::size_t bytes) { service().store().memory().SetLimit(bytes); }
  /// The sum of each family that is served.
  std::map<std::string, double> Totals() {
    std::map<std::string, double> totals;
    for (const auto& [series, value] : Scrape(testing::kCombined)) totals[series.substr(0, series.find('_'))] += value;
    return totals;
  }
  using Sums = std::map<std::string, double>;
};

TEST_F(KeepingWithinLimits, TheLargestGoesWhicheverWasReadFirstAndReturnsWhenItFits) {
  Configure("deleted_shards: drop");
  SetBudget(150'000);
  Leave("counter_a.db", Series("large", 0, 200));
  Leave("counter_b.db", Series("large", 200, 200));
  Leave("counter_c.db", Series("small", 0, 30));
  EXPECT_EQ(Totals(), (Sums{{"small", 30}}));
  std::filesystem::remove(PathOf("counter_b.db"));
  EXPECT_EQ(Totals(), (Sums{{"large", 200}, {"small", 30}}));
  Leave("counter_d.db", Series("middle", 0, 150));
  EXPECT_EQ(Totals(), (Sums{{"middle", 150}, {"small", 30}}));
  SetBudget(1'000'000);
  EXPECT_EQ(Totals(), (Sums{{"large", 200}, {"middle", 150}, {"small", 30}}));
}

TEST_F(KeepingWithinLimits, ManyFamiliesOfOneSizeSettleAndAreNotReadAgain) {
  for (int shard = 0; shard < 10; ++shard) {
    std::vector<testing::Entry> entries;
    for (int family = 0; family < 20; ++family)
      std::ranges::copy(Series(fmt::format("f{}", family), 20 * shard, 20), std::back_inserter(entries));
    Leave(fmt::format("counter_w{}.db", shard), entries);
  }
  for (std::size_t budget = 1'000'000; budget < 3'000'000; budget += 200'000) {
    SetBudget(budget);
    const Sums settled = Totals();
    EXPECT_GE(settled.size(), 2);
    EXPECT_THAT(settled, ::testing::Each(::testing::Pair(::testing::_, 200)));
    const std::uint64_t probes = Read().refreshed.probes;
    EXPECT_EQ(Totals(), settled);
    EXPECT_EQ(Read().refreshed.probes, probes) << budget;
  }
}

TEST_F(KeepingWithinLimits, AFamilyThatOneRankLeavesOutIsInNoTotal) {
  Configure("limits: {series_per_family: 10}");
  Write("dp0/counter_a.db", Series("wide", 0, 11));
  Write("dp1/counter_b.db", Series("wide", 0, 1));
  EXPECT_EQ(Totals(), Sums());
  EXPECT_EQ(Scrape({merge::Selector::Kind::kSingle, 1}).size(), 1);
  std::filesystem::rename(PathOf("dp0/counter_a.db"), PathOf("dp1/counter_a.db"));
  EXPECT_EQ(Totals(), Sums());
  EXPECT_TRUE(FindingCodes().contains("limit_exceeded"));
}

TEST_F(KeepingWithinLimits, SlotsThatAreNumberedAnewKeepTheirValues) {
  Configure("deleted_shards: drop");
  Leave("counter_a.db", Series("many", 0, 5000));
  Leave("counter_b.db", {Counter("dead", 2)});
  Write("counter_c.db", {Counter("live", 3)});
  EXPECT_EQ(Totals().size(), 3);
  std::filesystem::remove(PathOf("counter_a.db"));
  EXPECT_EQ(Scrape(), (Samples{{"dead_total", 2}, {"live_total", 3}}));
  Write("counter_c.db", {Counter("live", 4), Counter("new", 5)});
  EXPECT_EQ(Scrape(), (Samples{{"dead_total", 2}, {"live_total", 4}, {"new_total", 5}}));
}

TEST_F(KeepingWithinLimits, WorkThatRunsOutOfMemoryIsTriedWithFewerFamiliesAndThenGivenUp) {
  Configure("limits: {memory: 1GiB}");
  int attempts = 0;
  const auto fail_first = [&](int failures) {
    attempts = 0;
    return service().memory().Run([&] {
      if (attempts++ < failures) throw std::bad_alloc();
    });
  };
  const MemoryBudget& budget = service().store().memory();
  const std::size_t whole = budget.limit();
  EXPECT_TRUE(fail_first(1));
  EXPECT_EQ(budget.limit(), whole);
  EXPECT_EQ(fail_first(INT_MAX).error().cause, Cause::kExhausted);
  EXPECT_LT(budget.limit(), whole / 8);
  service().memory().Tidy(Clock::now() + std::chrono::minutes(6));
  EXPECT_EQ(budget.limit(), whole);
}

}  // namespace
}  // namespace multiproc::store
