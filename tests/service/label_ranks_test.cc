#include <filesystem>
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

TEST_F(LabelRanks, OneRanksReadingMergesNoOtherAndMissesNoneOfItsOwnNewSeries) {
  Configure("layout: {ranks_from_label: e}");
  Write("counter_a.db", {Counter("c", 1, R"("e": "0")")});
  Write("counter_b.db", {Counter("c", 2, R"("e": "1")")});
  Read();
  Write("counter_b.db", {Counter("c", 2, R"("e": "1")"), Counter("c", 4, R"("e": "0")")});
  const Reading reading = service().Read({.only = store::Only(0)});
  EXPECT_EQ(reading.ranks.size(), 1);
  EXPECT_EQ(testing::SamplesOf(views().Merge(reading, {merge::Selector::Kind::kSingle, 0})), (Samples{{"c_total", 5}}));
}

TEST_F(LabelRanks, ARulesMatchersSeeTheLabel) {
  Configure(R"({layout: {ranks_from_label: e}, rules: [{match: 'c_total{e="1"}', drop: true}]})");
  Write("counter_a.db", {Counter("c", 1, R"("e": "0")"), Counter("c", 2, R"("e": "1")")});
  EXPECT_EQ(Scrape(), (Samples{{R"(c_total{e="0"})", 1}}));
}

TEST_F(LabelRanks, EachHasALimitOnFamiliesOfItsOwn) {
  Configure("{layout: {ranks_from_label: e}, limits: {families_per_shard: 1}}");
  Write("counter_a.db",
        {Counter("c", 1, R"("e": "0")"), Counter("c", 2, R"("e": "1")"), Counter("c", 4, R"("e": "2")")});
  EXPECT_EQ(Scrape(kCombined), (Samples{{"c_total", 7}}));
}

class SchedulerRanks : public testing::ServiceFixture {
 protected:
  static testing::Entry Marker(int rank, int part) {
    return Gauge("sglang:max_total_num_tokens", 1, 1, fmt::format(R"("dp_rank": "{}", "tp_rank": "{}")", rank, part));
  }
  double Evicted() { return Scrape(kCombined).at("sglang:evicted_total"); }
};

TEST_F(SchedulerRanks, ACountWithNoRankIsItsWritersAndStaysSoWhenItsShardsGo) {
  for (int part = 0; part < 4; ++part)
    Write(fmt::format("counter_s{}.db", part), {Counter("sglang:evicted", part < 2 ? 700 : 911)});
  Write("counter_tokenizer.db", {Counter("sglang:requests", 5)});
  Read();
  for (int part = 0; part < 4; ++part) Write(fmt::format("gauge_mostrecent_s{}.db", part), {Marker(part / 2, part)});
  EXPECT_EQ(Evicted(), 700 + 911);
  EXPECT_EQ(Scrape({merge::Selector::Kind::kSingle, std::nullopt}), (Samples{{"sglang:requests_total", 5}}));
  for (const char* name : {"gauge_mostrecent_s2.db", "gauge_mostrecent_s3.db", "counter_s2.db"}) {
    Close(name);
    std::filesystem::remove(PathOf(name));
    EXPECT_EQ(Evicted(), 700 + 911) << name;
  }
}

TEST_F(SchedulerRanks, AnIdThatHasBeenTwoSchedulersIsNeither) {
  Write("counter_s.db", {Counter("sglang:evicted", 7)});
  Write("gauge_mostrecent_s.db", {Marker(0, 0)});
  EXPECT_EQ(Scrape().at(R"(sglang:evicted_total{dp_rank="0",tp_rank="0"})"), 7);
  Write("gauge_mostrecent_s.db", {Marker(0, 0), Marker(1, 1)});
  EXPECT_EQ(Scrape().at("sglang:evicted_total"), 7);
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
