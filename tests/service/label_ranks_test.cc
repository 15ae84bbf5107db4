#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/service_fixture.h"

namespace multiproc::service {
namespace {

using testing::Counter;
using testing::Gauge;
using testing::kCombined;
using testing::Samples;

using LabelRanks = testing::ServiceFixture;

TEST_F(LabelRanks, EachHasItsOwnSeriesAsWritersAndRanksComeAndGo) {
  Configure("layout: {ranks_from_label: engine}");
  std::mt19937 random(1);
  std::map<int, Samples> expected;
  std::map<std::string, std::vector<testing::Entry>> shards;
  std::string file;
  for (int turn = 0; turn < 60; ++turn) {
    if (turn % 10 == 0) {
      Close(file);
      file = fmt::format("counter_w{}.db", turn);
    }
    const int rank = static_cast<int>(random() % (1 + (turn / 15)));
    shards[file].push_back(Counter("c", turn, fmt::format(R"("engine": "{}", "n": "{}")", rank, turn % 10)));
    expected[rank][fmt::format(R"(c_total{{n="{}"}})", turn % 10)] += turn;
    Write(file, shards[file]);
    Samples combined;
    for (const auto& [number, samples] : expected) {
      ASSERT_EQ(Scrape({merge::Selector::Kind::kSingle, number}), samples) << turn;
      for (const auto& [series, value] : samples) combined[series] += value;
    }
    ASSERT_EQ(Scrape(kCombined), combined) << turn;
  }
}

TEST_F(LabelRanks, WeightsAreEachRanksOwn) {
  Configure("layout: {ranks_from_label: e}\nrules: [{match: rate, across_ranks: {weighted_by: [n_total]}}]");
  Write("gauge_max_a.db", {Gauge("rate", 1, 0, R"("e": "0")"), Gauge("rate", 0, 0, R"("e": "1")")});
  Write("counter_a.db", {Counter("n", 1, R"("e": "0")"), Counter("n", 3, R"("e": "1")")});
  EXPECT_EQ(Scrape(kCombined), (Samples{{"rate", 0.25}, {"n_total", 4}}));
}

TEST_F(LabelRanks, AGivenLabelReplacesTheServers) {
  Configure("layout: {ranks_from_label: engine, label: dp}");
  Write("counter_a.db", {Counter("c", 1, R"("engine": "3")")});
  EXPECT_EQ(Scrape(), (Samples{{R"(c_total{dp="3"})", 1}}));
}

TEST_F(LabelRanks, AnEmptyKeyTurnsTheProfilesOff) {
  Configure("profile: vllm\nlayout: {ranks_from_label: ''}");
  Write("counter_a.db", {Counter("c", 1, R"("engine": "3")")});
  EXPECT_EQ(Scrape(kCombined), (Samples{{R"(c_total{engine="3"})", 1}}));
}

}  // namespace
}  // namespace multiproc::service
