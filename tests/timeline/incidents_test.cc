#include "multiproc/timeline/incidents.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "multiproc/timeline/evidence.h"

namespace multiproc::timeline {
namespace {

using enum health::Health;
using ::testing::ElementsAre;

class Recording : public ::testing::Test {
 protected:
  /// Its engine has that pid, if that is not 0.
  Standing Is(health::Health health, pid_t pid = 0) const {
    Standing standing{{.verdict = {health}, .since = now_}};
    if (pid != 0) standing.processes = {{pid}};
    return standing;
  }
  /// The next look is 20 s later.
  void Look(const std::map<RankId, Standing>& ranks) {
    const auto has_ended = [&](const host::Identity& process) {
      return std::ranges::none_of(ranks, [&](const auto& rank) { return rank.second.processes.contains(process); });
    };
    log_.Observe({ranks, now_, 120, has_ended});
    now_ += 20;
  }
  void RestartDaemon() {
    const std::string file = log_.Encode();
    log_ = {};
    log_.Resume(*IncidentLog::Decode(file));
  }
  std::vector<std::string> Story() const {
    std::vector<std::string> story;
    for (const Incident& one : log_.all())
      story.push_back(
          fmt::format("{} {}-{}", one.Summary(), one.began, one.ended ? fmt::format("{}", *one.ended) : ""));
    return story;
  }

  IncidentLog log_;
  double now_ = 0;
};

TEST_F(Recording, RanksThatFailTogetherShareAnIncidentWhichEndsWithTheLast) {
  Look({{0, Is(kBusy)}, {1, Is(kBusy)}, {2, Is(kBusy)}});
  Look({{0, Is(kStalled)}, {1, Is(kBusy)}, {2, Is(kBusy)}});
  Look({{0, Is(kStalled)}, {1, Is(kStalled)}, {2, Is(kBusy)}});
  Look({{0, Is(kIdle)}, {1, Is(kStalled)}, {2, Is(kStalled)}});
  Look({{0, Is(kIdle)}, {1, Is(kIdle)}, {2, Is(kStalled)}});
  EXPECT_THAT(Story(), ElementsAre("ranks 0, 1 stalled 20-80", "rank 2 stalled 60-"));
}

TEST_F(Recording, AnEmptyRootStandsForTheRanksThatItHad) {
  Look({{0, Is(kIdle, 1)}, {1, Is(kIdle, 2)}});
  Look({{std::nullopt, Is(kDown)}});
  Look({{std::nullopt, Is(kStarting)}});
  Look({{0, Is(kStarting)}});
  Look({{0, Is(kIdle, 3)}});
  Look({{0, Is(kIdle, 3)}});
  EXPECT_THAT(Story(), ElementsAre("ranks 0, 1 died 20-40", "ranks 0, 1 restarted 40-80"));
}

TEST_F(Recording, ADeathWhileLoadingIsOneAndLeftoversAreNone) {
  for (const health::Health health : {kDown, kUnknown, kDown, kStarting, kDown}) Look({{std::nullopt, Is(health)}});
  EXPECT_THAT(Story(), ElementsAre("the service died while starting 80-"));
}

TEST_F(Recording, ADoubtNeitherEndsAnIncidentNorBeginsOne) {
  for (const health::Health health :
       {kIdle, kUnknown, kIdle, kStalled, kUnknown, kUnknown, kStalled, kDown, kUnknown, kDown})
    Look({{0, Is(health)}});
  EXPECT_THAT(Story(), ElementsAre("rank 0 stalled 60-140", "rank 0 died 140-"));
}

TEST_F(Recording, NewProcessesAreARestartAndTheGapIsNotCountedAsAStall) {
  Look({{0, Is(kStalled, 1)}});
  Look({{0, Is(kStalled, 1)}});
  RestartDaemon();
  now_ = 1000;
  Standing replaced = Is(kIdle, 2);
  replaced.starts = {5, 900, 950};
  Look({{0, replaced}});
  EXPECT_THAT(Story(), ElementsAre("rank 0 stalled 0-20", "rank 0 restarted 900-1000"));
  EXPECT_EQ(log_.all().front().outcome, "");
}

TEST_F(Recording, ARankThatIsRemovedTakesNoOthersHealth) {
  Look({{0, Is(kBusy, 1)}, {1, Is(kBusy, 2)}});
  for (int i = 0; i < 3; ++i) Look({{0, Is(kBusy, 1)}});
  EXPECT_THAT(Story(), ElementsAre("rank 1 died 20-"));
  Look({{0, Is(kBusy, 1)}, {1, Is(kIdle, 3)}});
  EXPECT_THAT(Story(), ElementsAre("rank 1 died 20-80", "rank 1 restarted 80-80"));
  for (int i = 0; i < 100; ++i) Look({{0, Is(kBusy, 1)}});
  EXPECT_EQ(Story().back(), "rank 1 died 100-100");
}

TEST_F(Recording, RanksTakeUpWhatBefellTheServerBeforeItHadAny) {
  for (const health::Health health : {kStarting, kDown, kStarting}) Look({{std::nullopt, Is(health)}});
  Look({{0, Is(kStarting)}, {1, Is(kStarting)}});
  Look({{0, Is(kDown)}, {1, Is(kDown)}});
  EXPECT_THAT(Story(), ElementsAre("the service died while starting 20-40", "the service restarted 40-80",
                                   "ranks 0, 1 died while starting 80-"));
}

TEST_F(Recording, ANewDaemonEndsAnOutageOnlyForProgressOrAfterWatching) {
  for (const health::Health outage : {kStalled, kDown}) {
    std::tie(log_, now_) = std::pair(IncidentLog(), 0);
    Look({{0, Is(kIdle, 1)}});
    Look({{0, Is(outage, 1)}});
    RestartDaemon();
    for (int i = 0; i < 12; ++i) Look({{0, Is(kIdle, 1)}});
    EXPECT_THAT(Story(), ElementsAre(::testing::EndsWith(" 20-")));
    Look({{0, Is(kIdle, 1)}});
    EXPECT_THAT(Story(), ElementsAre(::testing::EndsWith(" 20-280")));
  }
}

TEST_F(Recording, WhatHappenedWhileNoDaemonRanIsSaidToBeUnseen) {
  Look({{0, Is(kStalled, 1)}});
  Look({{0, Is(kStalled, 1)}});
  RestartDaemon();
  now_ = 3620;
  Look({{0, Is(kDown)}});
  EXPECT_THAT(Story(), ElementsAre("rank 0 stalled 0-20", "rank 0 died 3620-"));
  EXPECT_THAT(log_.all().back().reason, ::testing::EndsWith("no daemon had looked for 1h"));
}

TEST_F(Recording, ACrashLoopDoesNotPushOutTheDeathThatBeganIt) {
  Look({{0, Is(kIdle, 1)}});
  Look({{0, Is(kDown)}});
  log_.Explain(log_.all().front().id, "", true);
  for (int i = 0; i < 500; ++i) Look({{0, Is(i % 2 == 0 ? kStarting : kDown)}});
  EXPECT_EQ(Story().front(), "rank 0 died 20-40");
  EXPECT_TRUE(log_.all().front().has_evidence);
}

TEST(Evidence, NoKeyIsKeptHoweverACommandPrintsIt) {
  using namespace std::string_literals;
  for (const std::string& text : {"vllm\0--api-key\0hunter2\0"s, "['--api-key', 'hunter2']"s, "--hf-token\thunter2"s,
                                  "a\nVLLM_API_KEY=hunter2\nb"s, "Authorization: Bearer hunter2"s, "it is known"s}) {
    EXPECT_THAT(Conceal(text, {.run_api_key = "known"}), ::testing::ContainsRegex(R"(^[^2]*\*\*\*[^2]*$)"));
  }
}

TEST_F(Recording, RoutinePausesPushOutNoStall) {
  Look({{0, Is(kStalled)}});
  for (int i = 0; i < 500; ++i) Look({{0, Is(i % 2 == 0 ? kPaused : kIdle)}});
  EXPECT_EQ(log_.all().size(), 1 + IncidentLog::kKeptOfEachKind);
  EXPECT_EQ(log_.all().front().kind, IncidentKind::kStall);
}

TEST_F(Recording, AFileNamesNoPathAndIsOfOurVersion) {
  Look({{0, Is(kStalled)}});
  for (const auto& [old, fresh, error] : {std::tuple("19700101", "../", "it is damaged"),
                                          {R"("version":1)", R"("version":2)", "it is of a later version"}}) {
    std::string file = log_.Encode();
    file.replace(file.find(old), std::string_view(old).size(), fresh);
    EXPECT_EQ(IncidentLog::Decode(file).error().message, error);
  }
}

TEST(Evidence, ARankStoppedFirstOnlyIfTheLooksCanTell) {
  const auto between = [](int earliest, int latest) {
    return health::Onset{Clock::time_point(std::chrono::seconds(earliest)),
                         Clock::time_point(std::chrono::seconds(latest))};
  };
  EXPECT_EQ(TellWhoStoppedFirst({{0, between(5, 10)}, {1, between(0, 5)}}, 2),
            "Rank 1 stopped first, about 5s before rank 0.");
  EXPECT_EQ(TellWhoStoppedFirst({{0, between(0, 5)}, {1, between(1, 2)}}, 2),
            "Ranks 0, 1 stopped too close together to tell which was first.");
  EXPECT_EQ(TellWhoStoppedFirst({{1, between(0, 5)}}, 2), "No other rank was stuck.");
  EXPECT_EQ(TellWhoStoppedFirst({{0, between(0, 5)}}, 1), "");
}

}  // namespace
}  // namespace multiproc::timeline
