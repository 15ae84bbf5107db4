#include <cmath>
#include <filesystem>
#include <future>

#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"
#include "multiproc/store/directory_refresher.h"
#include "support/service_fixture.h"

namespace multiproc::store {
namespace {

using testing::Counter;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using testing::Samples;

class Refreshing : public testing::ServiceFixture {
 protected:
  ShardState StateOf(const std::string& file_name) {
    std::optional<ShardState> state;
    service().Read({}, [&](const service::RankInHand& seen) {
      for (const snapshot::Shard* shard : seen.snapshot.shards) {
        if (shard->file_name == file_name) state = shard->state;
      }
    });
    return state.value();
  }
  double Total() { return Scrape(testing::kCombined).at("c_total"); }
};

TEST_F(Refreshing, AShardFreezesWithItsLastValueAndThawsForANewWriter) {
  Write("counter_a.db", {Counter("c", 1)});
  EXPECT_EQ(StateOf("counter_a.db"), ShardState::kActive);
  Write("counter_a.db", {Counter("c", 2)});
  Close("counter_a.db");
  EXPECT_EQ(StateOf("counter_a.db"), ShardState::kFrozen);
  EXPECT_EQ(Total(), 2);
  Write("counter_a.db", {Counter("c", 3)});
  EXPECT_EQ(Total(), 3);
  Write("counter_a.db", {Counter("c", 4), Counter("d", 5)});
  EXPECT_EQ(Scrape(), (Samples{{"c_total", 4}, {"d_total", 5}}));
}

TEST_F(Refreshing, AFrozenShardIsProbedOnceHoweverOftenItIsOpened) {
  Configure("deleted_shards: drop");
  Leave("counter_a.db", {Counter("c", 1)});
  const std::uint64_t before = Read().refreshed.probes;
  Advance(std::chrono::hours(1));
  EXPECT_EQ(Read().refreshed.probes, before);
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(ReadFile(PathOf("counter_a.db")));
    service().TakeEvents();
  }
  EXPECT_EQ(Read().refreshed.probes, before + 1);
}

TEST_F(Refreshing, AWriterWithNoProcessIsProbedAgainOnlyAfterAWhile) {
  Write("counter_a.db", {Counter("c", 1)});
  const std::uint64_t before = Read().refreshed.probes;
  Advance(std::chrono::milliseconds(100));
  EXPECT_EQ(Read().refreshed.probes, before);
  Advance(std::chrono::seconds(1));
  EXPECT_EQ(Read().refreshed.probes, before + 1);
}

TEST_F(Refreshing, AShardWithTwoNamesIsCountedOnceAndNeverFrozen) {
  Leave("counter_a.db", {Counter("c", 1)});
  std::filesystem::create_hard_link(PathOf("counter_a.db"), PathOf("../elsewhere"));
  EXPECT_EQ(StateOf("counter_a.db"), ShardState::kActive);
  std::filesystem::create_hard_link(PathOf("counter_a.db"), PathOf("counter_b.db"));
  EXPECT_EQ(Total(), 1);
}

TEST_F(Refreshing, DamageKeepsTheLastValuesButANewFileDoesNot) {
  Leave("counter_a.db", {Counter("c", 1), Counter("d", 2)});
  Read();
  std::filesystem::resize_file(PathOf("counter_a.db"), testing::ShardOf({Counter("c", 1)}).size());
  EXPECT_EQ(Scrape(), (Samples{{"c_total", 1}, {"d_total", 2}}));
  EXPECT_TRUE(FindingCodes().contains("shard_damaged"));
  std::filesystem::remove(PathOf("counter_a.db"));
  Leave("counter_a.db", {Counter("c", 7)});
  EXPECT_EQ(Scrape(), (Samples{{"c_total", 7}}));
}

TEST_F(Refreshing, ARetiredShardCountsOnlyWhileNoArchiveHasItsSeal) {
  Configure("deleted_shards: drop");
  const std::string batch(shard::kBatchLength, 'a');
  const std::string retired = "counter_" + shard::RetiredId({batch, "a"}) + ".db";
  Leave(retired, {Counter("c", 5)});
  EXPECT_EQ(Total(), 5);
  Save("counter_archive.db", testing::ShardOf({Counter("c", 6)}) + shard::Seal(batch));
  EXPECT_EQ(Total(), 6);
  EXPECT_EQ(StateOf(retired), ShardState::kSuperseded);
  std::filesystem::remove(PathOf("counter_archive.db"));
  EXPECT_EQ(Total(), 5);
}

TEST_F(Refreshing, AnArchiveThatGrowsDuringTheReadingAddsNothingTwice) {
  Leave("dp0/counter_a.db", {});
  const std::string retired = "dp1/counter_" + shard::RetiredId({std::string(shard::kBatchLength, 'a'), "b"}) + ".db";
  // The next shard's entries have overwritten the seal, and are not yet committed.
  const std::string grown = testing::ShardOf({Counter("c", 1), Counter("c", 10)}) + "no seal";
  const std::string first = testing::ShardOf({Counter("c", 1)}) + shard::Seal(std::string(shard::kBatchLength, 'b'));
  Leave(retired, {Counter("c", 10)});
  Save("dp1/counter_archive.db", first);
  EXPECT_EQ(Total(), 11);
  Save("dp1/counter_archive.db", first);
  const service::Reading reading = service().Read({}, [&](const service::RankInHand& seen) {
    if (seen.id == 0 && std::filesystem::remove(PathOf(retired))) Save("dp1/counter_archive.db", grown);
  });
  EXPECT_EQ(testing::SamplesOf(views().Merge(reading, testing::kCombined)), (Samples{{"c_total", 11}}));
}

TEST_F(Refreshing, NothingIsServedOfAShardThatBecameTheArchiveOnceItWasOpen) {
  Leave("counter_a.db", {Counter("c", 1)});
  const std::shared_ptr<const Overview> overview = Read().refreshed.overview;
  const locate::DirectoryInfo& root = overview->directories.front();
  MemoryBudget memory;
  DirectoryRefresher refresher(memory);
  refresher.Configure(overview->options);
  DirectoryRefresher::Apply({.file = *Stat(PathOf("counter_a.db")), .to = root.id, .name = "counter_a.db"}, nullptr,
                            &refresher);
  const auto rename_after_opening = [&](const FileId& /*file*/) {
    std::filesystem::rename(PathOf("counter_a.db"), PathOf("counter_archive.db"));
    return false;
  };
  EXPECT_THAT(refresher.Refresh({root, *overview, {}, {}, nullptr, rename_after_opening}).misplaced,
              ElementsAre("counter_a.db"));
}

TEST_F(Refreshing, RoundingWhatIsKeptLowersNoTotal) {
  Write("counter_live.db", {Counter("c", 0)});
  const double half_a_bit = std::ldexp(1, -53);
  Leave("counter_large.db", {Counter("c", 1)});
  for (const std::string id : {"a", "b", "c", "d"}) Leave("counter_" + id + ".db", {Counter("c", half_a_bit)});
  for (const std::string id : {"large", "a", "b", "c", "d"}) {
    Read();
    std::filesystem::remove(PathOf("counter_" + id + ".db"));
  }
  EXPECT_GE(Total(), 1 + (4 * half_a_bit));
}

TEST_F(Refreshing, ARenamedDirectoryTakesItsShardsToItsNewRank) {
  Configure("deleted_shards: drop");
  Write("dp0/counter_a.db", {Counter("c", 1)});
  Read();
  std::filesystem::rename(PathOf("dp0"), PathOf("dp3"));
  EXPECT_EQ(Scrape(), (Samples{{R"(c_total{dp="3"})", 1}}));
  std::filesystem::remove_all(PathOf("dp3"));
  EXPECT_THAT(Scrape(), IsEmpty());
}

TEST_F(Refreshing, OfARanksTwoDirectoriesTheOneInUseIsServed) {
  Write("../metrics_dp0/counter_a.db", {Counter("c", 1)});
  Leave("dp0/counter_b.db", {Counter("c", 10)});
  EXPECT_EQ(Total(), 1);
  EXPECT_THAT(FindingCodes(), ElementsAre("directory_ignored"));
  Close("../metrics_dp0/counter_a.db");
  Write("dp0/counter_b.db", {Counter("c", 10)});
  EXPECT_EQ(Total(), 10);
}

TEST_F(Refreshing, ARaisedLimitBringsBackWhatWasClipped) {
  Configure("limits: {series_per_family: 1}");
  Leave("counter_a.db", {Counter("c", 1, R"("l": "x")"), Counter("c", 2, R"("l": "y")")});
  EXPECT_THAT(Scrape(), IsEmpty());
  Configure("limits: {series_per_family: 10}");
  EXPECT_EQ(Scrape(), (Samples{{R"(c_total{l="x"})", 1}, {R"(c_total{l="y"})", 2}}));
}

TEST_F(Refreshing, AReadingIsNotChangedByLaterOnes) {
  Write("counter_a.db", {Counter("c", 1)});
  const service::Reading earlier = Read();
  Write("counter_a.db", {Counter("c", 2), Counter("d", 3)});
  Read();
  std::filesystem::remove(PathOf("counter_a.db"));
  Read();
  EXPECT_EQ(testing::SamplesOf(service::Views().Merge(earlier, {})), (Samples{{"c_total", 1}}));
}

TEST_F(Refreshing, OneRankIsReadFreshWhileAnotherIsHeld) {
  Write("dp0/counter_a.db", {Counter("c", 1)});
  Write("dp1/counter_b.db", {Counter("c", 2)});
  Read();
  std::future<service::Reading> other;
  service().Read({.only = Only(0)}, [&](const service::RankInHand& /*seen*/) {
    Write("dp1/counter_new.db", {Counter("c", 40)});
    other = std::async(std::launch::async, [&] { return service().Read({.only = Only(1)}); });
    EXPECT_EQ(other.wait_for(std::chrono::seconds(30)), std::future_status::ready);
  });
  EXPECT_EQ(testing::SamplesOf(views().Merge(other.get(), {merge::Selector::Kind::kSingle, 1})),
            (Samples{{"c_total", 42}}));
}

TEST_F(Refreshing, AWriterThatReopensAShardAndLeavesDuringTheReadingIsInIt) {
  Configure("profile: fastdeploy");  // Under auto, a rank that has no directory is looked for in the root.
  Leave("dp0/counter_a.db", {});
  Write("dp1/counter_b.db", {Counter("c", 1)});
  Close("dp1/counter_b.db");
  for (const bool another_reading_between : {false, true}) {
    const double written = Total() + 1;
    Write("dp1/counter_b.db", {Counter("c", written)});
    const service::Reading reading = service().Read({}, [&](const service::RankInHand& seen) {
      if (seen.rank.id != 0) return;
      Close("dp1/counter_b.db");
      if (another_reading_between) std::async(std::launch::async, [&] { service().Read({.only = Only(2)}); }).get();
    });
    EXPECT_EQ(testing::SamplesOf(views().Merge(reading, testing::kCombined)), (Samples{{"c_total", written}}));
  }
}

TEST_F(Refreshing, AShardThatMovesByWayOfAnotherPlaceIsCountedOnce) {
  Leave("dp0/counter_a.db", {Counter("c", 1)});
  Leave("dp1/counter_b.db", {Counter("c", 10)});
  const auto read_rank = [&] { return std::async(std::launch::async, [&] { service().Read({.only = Only(1)}); }); };
  std::future<void> arrival;
  const service::Reading reading = service().Read({}, [&](const service::RankInHand& seen) {
    if (seen.rank.id != 0 || arrival.valid()) return;
    std::filesystem::rename(PathOf("dp0/counter_a.db"), PathOf("../staged"));
    read_rank().get();
    std::filesystem::rename(PathOf("../staged"), PathOf("dp1/counter_a.db"));
    arrival = read_rank();
    EXPECT_EQ(arrival.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  });
  EXPECT_EQ(testing::SamplesOf(views().Merge(reading, testing::kCombined)), (Samples{{"c_total", 11}}));
  arrival.get();
  EXPECT_EQ(Scrape(), (Samples{{R"(c_total{dp="1"})", 11}}));
}

TEST_F(Refreshing, ACutAtAnyByteOfAValueIsNotTakenForAFallBeforeItsEventIsRead) {
  const double value = 1.0 / 3;
  Write("dp0/counter_a.db", {Counter("other", 1)});
  for (std::size_t kept = 0; kept < sizeof value; ++kept) {
    const std::string name = "c" + std::to_string(kept);
    const std::string file = "dp1/counter_" + name + ".db";
    Write(file, {Counter(name, value)});
    Read();
    const std::size_t value_at = testing::ShardOf({Counter(name, value)}).size() - (2 * sizeof value);
    const service::Reading reading = service().Read({}, [&](const service::RankInHand& seen) {
      if (seen.id == 0) std::filesystem::resize_file(PathOf(file), value_at + kept);
    });
    EXPECT_EQ(testing::SamplesOf(views().Merge(reading, testing::kCombined)).at(name + "_total"), value) << kept;
  }
}

TEST_F(Refreshing, KeysThatShareTheirTextUpToAValueStayApart) {
  const std::vector<std::string> labels = {
      R"("a": "")", R"("a": "x")", R"("a": "\": \"")", R"("a": "}", "b": "{")", R"("a":"y")", R"("b\": \"": "x")"};
  std::vector<testing::Entry> entries;
  entries.reserve(labels.size());
  for (const std::string& own : labels)
    entries.push_back(Counter("c", std::ldexp(1, static_cast<int>(entries.size())), own));
  Leave("counter_a.db", entries);
  std::ranges::reverse(entries);
  Leave("counter_b.db", entries);
  std::vector<double> values;
  for (const auto& [series, value] : Scrape()) values.push_back(value);
  EXPECT_THAT(values, ::testing::UnorderedElementsAre(2, 4, 8, 16, 32, 64));
}

TEST_F(Refreshing, AReadingWithoutHealthHasTheRostersAndLeavesTheNextItsOwnSignals) {
  Configure("profile: fastdeploy\nlayout: {ranks: 2}");
  const auto set_running = [this](double running) {
    Write("dp0/gauge_livesum_a.db",
          {testing::Gauge("fastdeploy:max_batch_size", 8), testing::Gauge("fastdeploy:num_requests_running", running)});
  };
  set_running(1);
  Read();
  set_running(3);
  const service::Reading plain = service().Read({.with_health = false});
  EXPECT_THAT(plain.health, IsEmpty());
  EXPECT_EQ(plain.RosterOf(0)->state, roster::RankState::kUp);
  EXPECT_EQ(plain.RosterOf(1)->state, roster::RankState::kMissing);
  EXPECT_EQ(health::ValueOf(Read().health.at(0).signals(), health::kRunning), 3);
}

TEST_F(Refreshing, OfARanksTwoDirectoriesAnEngineThenAWriterThenTheNewestIsServed) {
  Configure("profile: fastdeploy");
  const auto served = [this] { return Read().ranks.back().origin.ends_with("_dp0") ? "beside" : "within"; };
  Leave("../metrics_dp0/counter_a.db", {Counter("c", 1)});
  while (WallNanoseconds() < Stat(PathOf("../metrics_dp0/counter_a.db"))->born_ns() + 20'000'000)
    std::this_thread::yield();
  Leave("dp0/counter_b.db", {Counter("c", 1)});
  EXPECT_STREQ(served(), "within");
  Write("../metrics_dp0/counter_c.db", {Counter("c", 1)});
  EXPECT_STREQ(served(), "beside");
  Write("dp0/counter_d.db", {Counter("c", 1)});
  EXPECT_STREQ(served(), "beside");
  Write("dp0/gauge_max_d.db", {testing::Gauge("fastdeploy:max_batch_size", 1)});
  EXPECT_STREQ(served(), "within");
}

}  // namespace
}  // namespace multiproc::store
