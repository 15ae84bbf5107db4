#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include "multiproc/report/reports.h"
#include "multiproc/report/terminal.h"
#include "support/service_fixture.h"

namespace multiproc::report {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using testing::Counter;
using testing::Gauge;
using ::testing::HasSubstr;

class Reporting : public testing::ServiceFixture {
 protected:
  json::value Explain(std::string_view selector, std::size_t limit = 10) {
    return *Explanation(service(), views(), *Query::Parse(selector), limit);
  }
};

std::string Rendered(void (*render)(const json::value&, Terminal&), const json::value& report) {
  Terminal terminal(false);
  render(report, terminal);
  return terminal.text();
}

TEST(Terminal, AlignsWideCharactersAndDisarmsEscapes) {
  Terminal terminal(true);
  terminal.Table({{"中文", "a"}, {"x", {"\x1B[2J", Style::kBold}}});
  EXPECT_EQ(terminal.text(), "中文  a\nx     \x1B[1m\\u001b[2J\x1B[0m\n");
}

TEST_F(Reporting, AnExplanationShowsEachShardTheRuleAndTheWeights) {
  Configure("rules: [{match: g, across_ranks: {weighted_by: w}}]");
  Write("dp0/gauge_livesum_a.db", {Gauge("g", 1), Gauge("w", 3)});
  Leave("dp0/gauge_livesum_b.db", {Gauge("g", 100)});
  Write("dp1/gauge_livesum_c.db", {Gauge("g", 5), Gauge("w", 1)});
  const json::value report = Explain("g");
  EXPECT_EQ(report.at_pointer("/families/0/ranks/0/series/0/value"), "1.0");
  EXPECT_EQ(report.at_pointer("/families/0/views/combined/series/0/value"), "2.0");
  EXPECT_THAT(Rendered(RenderExplanation, report),
              AllOf(HasSubstr("across_ranks: weighted by w"),
                    ContainsRegex("gauge_livesum_b.db .* 100.0 +no: its writer is dead"),
                    ContainsRegex("WEIGHT \\(w\\)\n +0 +1.0 +3.0\n +1 +5.0 +1.0\n")));
}

TEST_F(Reporting, ManyDeadWritersMakeOneRowAndSeriesPastTheLimitAreCounted) {
  for (const std::string id : {"a", "b", "c", "d"})
    Leave("counter_" + id + ".db", {Counter("c", 1, R"("l": "x")"), Counter("c", 2, R"("l": "y")")});
  EXPECT_THAT(Rendered(RenderExplanation, Explain("c", 1)),
              AllOf(ContainsRegex("4 shards .* 8.0 +yes"), HasSubstr("and 1 more series")));
  EXPECT_EQ(Explain("c_total{l=x}").at_pointer("/families/0/views/ranks/series/0/value"), "4.0");
}

TEST_F(Reporting, TheLargestSeriesOfARankAreShownWithOrWithoutReplicas) {
  const auto labels = [](int path, int replica) { return fmt::format(R"("p": "{}", "r": "{}")", path, replica); };
  for (int path = 0; path < 5; ++path) {
    for (int replica = 0; replica < 2; ++replica) {
      const double value = path == 3 ? 50 + replica : path;
      Write(fmt::format("counter_{}{}.db", path, replica), {Counter("c", value, labels(path, replica))});
      Write(fmt::format("gauge_max_{}{}.db", path, replica), {Gauge("g", -value, 0, labels(path, replica))});
    }
  }
  const auto shown = [&](std::string_view name) {
    const json::value rank = Explain(name, 2).at_pointer("/families/0/ranks/0");
    std::string text;
    for (const json::value& series : rank.at("series").as_array())
      text += fmt::format("{} of {}, ", series.at("value").as_string().c_str(), series.at("inputs").as_array().size());
    return text + json::serialize(rank.at("series_omitted"));
  };
  EXPECT_EQ(shown("c"), "50.0 of 1, 51.0 of 1, 8");
  EXPECT_EQ(shown("g"), "-50.0 of 1, -51.0 of 1, 8");
  Configure("rules: [{match: '*', replicas: [r]}]");
  EXPECT_EQ(shown("c"), "51.0 of 2, 4.0 of 2, 3");
  EXPECT_EQ(shown("g"), "-50.0 of 2, -4.0 of 2, 3");
}

TEST_F(Reporting, AMatcherThatMisleadsGetsANote) {
  Write("dp9/gauge_max_a.db", {Gauge("g", 1, 0, R"("dp": "own", "path": "/a")")});
  Write("dp10/gauge_max_b.db", {Gauge("g", 2, 0, R"("dp": "own", "path": "/b")")});
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"g", ""},
      {"g{path=/a, exported_dp=own}", ""},
      {"g{path=/c}", R"(path="/c" matches nothing: the values of path are "/a", "/b".)"},
      {"g{url=~.+}", R"(url=~".+" matches nothing: no series has the label url.)"},
      {"g{url!=x}", R"(url!="x" matches everything: no series has the label url.)"},
      {"g{dp=2}", R"(dp="2" matches nothing: the values of dp are "9", "10".)"},
      {"g{dp=10}", R"(dp="10" does not apply to the combined value, which covers all ranks.)"},
      {"g{job=j}", R"(job="j" is passed over, as Prometheus adds that label.)"},
      {"g{dp=10, path=/a}", "No series fits the name and all the matchers at once."},
  };
  for (const auto& [selector, note] : cases) {
    const json::value report = Explain(selector);
    EXPECT_EQ(report.at_pointer("/families/0/notes"), *note != 0 ? json::array({note}) : json::array()) << selector;
    EXPECT_THAT(Rendered(RenderExplanation, report),
                AllOf(HasSubstr(note), HasSubstr("labels: dp, exported_dp, path")));
  }
  EXPECT_EQ(Explain("g{dp=2}").at_pointer("/families/0/views/combined/series"), json::array());
}

TEST_F(Reporting, TheFamiliesIncludeThoseThatAreNotServed) {
  Configure("rules: [{match: g, drop: true}]");
  Write("dp0/counter_a.db", {Counter("c", 1)});
  Write("dp1/counter_b.db", {Counter("c", 1)});
  Write("dp1/gauge_max_b.db", {Gauge("g", 1)});
  const json::value list = FamilyList(service(), Read(), views());
  EXPECT_EQ(list.at_pointer("/families/0/name"), "c_total");
  EXPECT_EQ(list.at_pointer("/families/0/series"), 2);
  EXPECT_EQ(list.at_pointer("/families/1/series"), nullptr);
}

TEST_F(Reporting, CountsOfSeriesAreThoseThatAreServed) {
  Write("gauge_mostrecent_a.db",
        {Gauge("g", 1, 5, R"("l": "set")"), Gauge("g", 0, 0, R"("l": "never")"), Gauge("g", 0, 0, R"("l": "nor")")});
  Write("counter_a.db", {Counter("c", 1, R"("l": "x")"), Counter("c", 2, R"("l": "y")")});
  const json::value status = StatusReport(findings::Diagnose(service(), views()), views(), 1);
  EXPECT_EQ(status.at("series"), 3);
  EXPECT_EQ(status.at_pointer("/ranks/0/series"), 3);
  EXPECT_EQ(status.at_pointer("/largest_families/1/name"), "g");
  EXPECT_EQ(status.at_pointer("/largest_families/1/series"), 1);
  EXPECT_EQ(FamilyList(service(), Read(), views()).at_pointer("/families/1/series"), 1);
}

TEST_F(Reporting, OnlyTheRulesForTheSelectedSeriesAreListedAndWhatIsOmittedIsMarked) {
  Configure(R"(rules: [{match: 'g{part!=""}', across_ranks: omit}, {match: "*", replicas: [tp]}])");
  for (const std::string rank : {"dp0", "dp1"})
    Write(rank + "/gauge_sum_a.db", {Gauge("g", 3, 0, R"("part": "")"), Gauge("g", 3, 0, R"("part": "x")")});
  EXPECT_EQ(Explain(R"(g{part=""})").at_pointer("/families/0/rules"), json::array());
  EXPECT_EQ(Explain(R"(g{part=""})").at_pointer("/families/0/idle_rules").as_array().size(), 1);
  EXPECT_EQ(Explain("g{part=x}").at_pointer("/families/0/notes"), json::array());
  EXPECT_EQ(Explain("g").at_pointer("/families/0/rules").as_array().size(), 1);
  EXPECT_THAT(Rendered(RenderExplanation, Explain("g")),
              AllOf(HasSubstr("g{part=\"\"} 3.0\n"), HasSubstr("g{part=\"x\"} 3.0  not in the combined value"),
                    HasSubstr("g{dp=\"1\",part=\"x\"} 3.0  not in the combined value"), HasSubstr(" 6.0\n")));
}

TEST_F(Reporting, AServiceWithoutRanksHasOneViewUnlessTheTwoDiffer) {
  Configure("rules: [{match: each, across_ranks: sum}]");
  Write("gauge_all_a.db", {Gauge("g", 1), Gauge("each", 1)});
  Write("gauge_all_b.db", {Gauge("each", 2)});
  const auto is_plain = ::testing::Not(ContainsRegex("[Rr]ank|RANK|ngine|ENGINE|view"));
  EXPECT_THAT(Rendered(RenderExplanation, Explain("g")), AllOf(HasSubstr("served\n  g{pid=\"a\"} 1.0"), is_plain));
  EXPECT_THAT(Rendered(RenderExplanation, Explain("each")), HasSubstr("combined view  sum\n  each 3.0"));
  EXPECT_THAT(Rendered(RenderStatus, StatusReport(findings::Diagnose(service(), views()), views(), 1)), is_plain);
}

TEST_F(Reporting, AMisspeltNameGetsASuggestion) {
  Write("counter_a.db", {Counter("app:requests", 1), Counter("other", 1)});
  Write("histogram_a.db", {testing::Bucket("latency", "+Inf", 1)});
  EXPECT_EQ(Explain("latncy_count").at("suggestions"), json::array({"latency_count"}));
  const json::value report = Explain("reqests");
  EXPECT_EQ(report.at("found"), false);
  EXPECT_EQ(report.at("suggestions"), json::parse(R"(["app:requests_total"])"));
  EXPECT_THAT(Rendered(RenderExplanation, Explain("sum(othr{a=b})")), HasSubstr(R"(Did you mean other_total{a="b"}?)"));
}

TEST_F(Reporting, TheStatusCountsWhatItDoesNotList) {
  Configure("layout: {ranks: 4}");
  Write("dp0/counter_a.db", {Counter("c", 1), Counter("d", 1)});
  Leave("dp0/counter_b.db", {Counter("c", 1)});
  const json::value status = StatusReport(findings::Diagnose(service(), views()), views(), 1);
  EXPECT_EQ(status.at_pointer("/finding_counts/rank_missing"), 3);
  EXPECT_THAT(Rendered(RenderStatus, status),
              AllOf(HasSubstr("2 series in 2 shards"), ContainsRegex("0 +up +alive +1 alive, 1 dead"),
                    HasSubstr("2 are like those above")));
}

TEST_F(Reporting, AComparisonGroupsDifferencesByCause) {
  Write("counter_a.db", {Counter("c", 1)});
  Write("gauge_livesum_a.db", {Gauge("g", 1)});
  Leave("gauge_livesum_b.db", {Gauge("g", 2)});
  const ScrapeSource scrape(Save("../scrape", "c_total 1\ng 3\nin_memory 7\n"), std::chrono::seconds(30));
  const json::value report = ComparisonReport(*Compare(scrape, ConfigOf(), std::nullopt));
  EXPECT_EQ(report.at_pointer("/differences/dead_writer/0/series"), "g");
  EXPECT_EQ(report.at_pointer("/differences/only_in_memory/0/series"), "in_memory");
  EXPECT_THAT(Rendered(RenderComparison, report),
              HasSubstr("1 equal, 0 moving, 2 different for a known cause. Nothing is unexplained."));
}

}  // namespace
}  // namespace multiproc::report
