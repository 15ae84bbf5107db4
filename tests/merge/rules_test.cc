#include "multiproc/merge/rules.h"

#include <gtest/gtest.h>

namespace multiproc::merge {
namespace {

TEST(Rules, KeyByKeyTheFirstMatchWins) {
  const RuleSet rules{
      .rules = {{{.across_ranks = Across{Across::Method::kMax}, .drop = false}, "queue_*"},
                {{.within_rank = Within{.engine = true}, .across_ranks = Across(), .drop = true}, "*"}}};
  const Policy queue = rules.For("queue_depth", Type::kGauge, {});
  EXPECT_EQ(queue.across_ranks->method, Across::Method::kMax);
  EXPECT_EQ(queue.within_rank.rule, &rules.rules[1]);
  EXPECT_FALSE(queue.dropped());
  EXPECT_TRUE(rules.For("other", Type::kGauge, {}).dropped());
  EXPECT_FALSE(rules.For("queue_total", Type::kCounter, {}).by_engine());
}

TEST(Rules, ARuleWithMatchersTakesItsPlaceForThoseSeriesAlone) {
  const auto totals = query::Matchers::Parse(R"(priority="")", query::Matchers::Quoting::kAsTyped);
  const RuleSet rules{.rules = {{{.drop = false}, "g", *totals}, {{.drop = true}, "*"}}};
  const Policy family = rules.For("g", Type::kGauge, {});
  EXPECT_FALSE(family.dropped());
  EXPECT_FALSE(*family.For({}).drop);
  EXPECT_TRUE(*family.For({{"priority", "1"}}).drop);
}

TEST(Rules, AFamilysInputsIncludeThoseOfItsInputs) {
  const RuleSet rules{.rules = {{{.across_ranks = Across{Across::Method::kWeighted, {"n"}, true}}, "rate_*"},
                                {{.times_from = "clock"}, "n"},
                                {{.times_from = "unread"}, "other"}}};
  EXPECT_EQ(rules.WithInputs({"rate_1"}), (std::set<std::string>{"clock", "n", "rate_0", "rate_1"}));
}

TEST(Rules, OnlyModesWithANaturalTotalCombineByDefault) {
  for (const auto& [mode, across] : {std::pair{"livesum", "sum"},
                                     {"min", "min"},
                                     {"livemax", "max"},
                                     {"all", "per_rank"},
                                     {"mostrecent", "per_rank"}})
    EXPECT_EQ(ToString(DefaultAcross(ParseMode(mode).value_or(Mode()))), across) << mode;
}

}  // namespace
}  // namespace multiproc::merge
