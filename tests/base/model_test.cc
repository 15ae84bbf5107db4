#include <cmath>
#include <set>

#include <gmock/gmock.h>

#include "multiproc/base/labels.h"
#include "multiproc/base/liveness.h"
#include "multiproc/base/metric.h"
#include "multiproc/base/table.h"
#include "multiproc/base/text.h"

namespace multiproc {
namespace {

TEST(Model, ANameAsksForAFamilyOrOneOfItsSamples) {
  const auto parts = [](const std::string& family, Type type, const std::string& name) {
    return NameSet(std::array{name}).PartsOf(family, type);
  };
  EXPECT_TRUE(parts("a.b_total", Type::kCounter, "a_b").any());
  EXPECT_TRUE(parts("h", Type::kHistogram, "h").all());
  EXPECT_EQ(parts("h", Type::kHistogram, "h_sum"), Parts().set(static_cast<std::size_t>(Part::kSum)));
  EXPECT_TRUE(parts("s", Type::kSummary, "s_total").none());
  EXPECT_TRUE(parts("g", Type::kGauge, "g_total").none());
}

TEST(Model, EveryModeHasItsName) {
  for (const char* name : {"all", "liveall", "min", "livemin", "max", "livemax", "sum", "livesum", "mostrecent"})
    EXPECT_EQ(ToString(ParseMode(name).value_or(Mode())), name);
  EXPECT_FALSE(ParseMode("live"));
}

TEST(Labels, AnyTextComesBackAsItWentInAndSetsSortByNameThenValue) {
  using namespace std::string_view_literals;
  const Labels::List odd = {{"", ""}, {"a", "\0"sv}, {"b\0"sv, "é\0x"sv}, {"c", ""}};
  EXPECT_TRUE(std::ranges::equal(Labels({odd[2], odd[0], odd[3], odd[1]}), odd));
  EXPECT_EQ(Labels(odd).Find("c"), "");
  EXPECT_EQ(Labels(odd).Find("b"), std::nullopt);
  EXPECT_EQ((Labels{{"a", "\xFF"}, {"b", "1"}}).Find("b"), "1");

  const std::vector<Labels> in_order = {{}, {{"a", "1"}}, {{"a", "1"}, {"b", "1"}}, {{"a", "10"}}, {{"ab", "0"}}};
  EXPECT_EQ(std::ranges::adjacent_find(in_order, std::greater_equal()), in_order.end());
}

TEST(Labels, ItsOwnLabelsComeBeforeThoseThatAreAdded) {
  const Labels own = {{"b", "own"}};
  EXPECT_EQ(own.With({{"a", "1"}, {"b", "other"}}), (Labels{{"a", "1"}, {"b", "own"}}));
  EXPECT_EQ(own.Without([](Label label) { return label.name == "b"; }), Labels());
  EXPECT_EQ(IdentityOf({{"a.b", "1"}, {"a0", "2"}, {"c", ""}}), (Labels{{"a0", "2"}, {"a_b", "1"}}));
}

std::vector<Labels> Renamed(std::vector<Labels> family) {
  const LabelRenamer renamer(std::array<std::string, 1>{"dp"},
                             [&](const LabelRenamer::Visit& visit) { std::ranges::for_each(family, visit); });
  for (Labels& labels : family) labels = renamer.Apply(labels);
  return family;
}

TEST(LabelRenamer, ALabelThatClashesIsExportedUnderANameThatNoRowHas) {
  EXPECT_EQ(Renamed({{{"dp", "mine"}, {"x", "1"}}}).front(), (Labels{{"exported_dp", "mine"}, {"x", "1"}}));
  EXPECT_THAT(Renamed({{{"dp", "a"}}, {{"exported_dp", "a"}}}),
              ::testing::ElementsAre(Labels{{"exported_exported_dp", "a"}}, Labels{{"exported_dp", "a"}}));
}

TEST(LabelRenamer, NamesThatAllCollideStayApartAndShort) {
  Labels labels;
  for (char32_t c = 0x4E00; c < 0x4E00 + 1000; ++c) {
    std::string name;
    AppendUtf8(name, c);
    labels = labels.With({{name, ""}});
  }
  std::set<std::string> exposed;
  const std::vector<Labels> renamed = Renamed({labels});
  for (const Label& label : renamed.front()) {
    exposed.insert(Underscored(label.name, NameKind::kLabel));
    EXPECT_LT(label.name.size(), 50);
  }
  EXPECT_EQ(exposed.size(), 1000);
}

TEST(Model, UnknownIsMoreAliveThanDead) {
  EXPECT_EQ(Tally().MostAlive(), Liveness::kDead);
  EXPECT_EQ((Tally{{0, 1, 9}}).MostAlive(), Liveness::kUnknown);
  EXPECT_EQ((Tally{{1, 9, 9}}).MostAlive(), Liveness::kAlive);
}

TEST(TableBuilder, AnEmptyLabelIsNoLabelAndBucketsAreUnited) {
  TableBuilder builder;
  builder.Add({{"l", ""}}, std::vector<double>{1, INFINITY});
  builder.Add({}, std::vector<double>{2, INFINITY});
  const auto [layout, row_of] = builder.Build({.name = "h", .type = Type::kHistogram});
  EXPECT_THAT(row_of, ::testing::ElementsAre(0, 0));
  EXPECT_THAT(std::span(layout->rows.at(0).bounds), ::testing::ElementsAre(1, 2, INFINITY));

  std::vector<double> values = {1, 2, 4, 0, 9.5};
  Accumulate(layout->rows[0], values);
  EXPECT_THAT(values, ::testing::ElementsAre(1, 3, 7, 7, 9.5));
}

TEST(TableBuilder, KeepsTheLayoutOnlyIfNothingHasChanged) {
  const auto build = [](const std::string& value, const SharedLayout& previous) {
    TableBuilder builder;
    builder.Add({{"l", value}});
    return builder.Build({.name = "g"}, previous).layout;
  };
  const SharedLayout first = build("x", nullptr);
  EXPECT_EQ(build("x", first), first);
  EXPECT_NE(build("y", first)->serial, first->serial);
  EXPECT_NE(WithHelp(first, "New")->serial, first->serial);
}

}  // namespace
}  // namespace multiproc
