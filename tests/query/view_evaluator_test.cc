#include <gmock/gmock.h>

#include "multiproc/query/named_view.h"
#include "support/memory_tree.h"
#include "support/samples.h"

namespace multiproc::query {
namespace {

using testing::Gauge;
using testing::Samples;
using LabelOrigin = LabelSource::LabelOrigin;

Expression Parsed(std::string_view text) { return *Expression::Parse(text); }

/// An error is given as the name of a sample.
Samples Served(const ViewDefinition& definition, const Labels& constants = {}, bool is_service = true) {
  testing::MemoryTree tree;
  tree.Add(std::nullopt, "gauge_sum_1.db",
           {Gauge("a", 1, 0, R"("model": "m", "x": "1")"), Gauge("a", 2, 0, R"("model": "m", "x": "2")")});
  const Table only = tree.Merge().front();
  const auto source = [&](std::string_view name) { return name == "a" ? only : Table(); };
  ViewEvaluator evaluator;
  const auto tables = evaluator.Evaluate(definition, {source, constants, is_service});
  return tables ? testing::SamplesOf(*tables) : Samples{{tables.error().message, 0}};
}

TEST(NamedView, ADefaultStandsInForNoValueAndForOneThatIsNotFinite) {
  EXPECT_EQ(Served({.metrics = {{"absent", {Parsed("b")}},
                                {"divided", {.expression = Parsed("0 / 0"), .fallback = 7}},
                                {"filled", {.expression = Parsed("b"), .fallback = 8}},
                                {"found", {.expression = Parsed("sum(a)"), .fallback = 9}}}}),
            (Samples{{"divided", 7}, {"filled", 8}, {"found", 3}}));
}

TEST(NamedView, LabelsComeFromLabelsValuesAndConstants) {
  const ViewDefinition definition{.metrics = {{"m", {Parsed("1")}}},
                                  .labels = {{"model", {LabelOrigin::kLabelOf, "none", Parsed("a")}},
                                             {"site", {LabelOrigin::kLabelOf, "none", Parsed("a")}},
                                             {"size", {LabelOrigin::kValueOf, "", Parsed("sum(a) * 1000000"), true}}}};
  EXPECT_EQ(Served(definition), (Samples{{R"(m{model="m",site="none",size="3000000"})", 1}}));
  EXPECT_EQ(Served(definition, {{"model", "given"}, {"site", "given"}}, false),
            (Samples{{R"(m{model="m",site="given"})", 1}}));
}

TEST(NamedView, ALabelWithTwoValuesIsAnErrorAndNoGuess) {
  EXPECT_THAT(Served({.metrics = {{"m", {Parsed("1")}}}, .labels = {{"x", {LabelOrigin::kLabelOf, "", Parsed("a")}}}}),
              ::testing::ElementsAre(::testing::Key(::testing::HasSubstr(R"(x could be "1" or "2")"))));
}

}  // namespace
}  // namespace multiproc::query
