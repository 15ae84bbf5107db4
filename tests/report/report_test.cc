#include <boost/json/parse.hpp>

#include "multiproc/report/comparison.h"
#include "multiproc/report/explain.h"
#include "multiproc/report/render.h"
#include "multiproc/report/status.h"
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
              AllOf(ContainsRegex("4 shards .* 4.0 +yes"), HasSubstr("and 1 more series")));
  EXPECT_EQ(Explain("c_total{l=y}").at_pointer("/families/0/views/ranks/series/0/value"), "8.0");
}

TEST_F(Reporting, AMisspeltNameGetsASuggestion) {
  Write("counter_a.db", {Counter("app:requests", 1), Counter("other", 1)});
  const json::value report = Explain("reqests");
  EXPECT_EQ(report.at("found"), false);
  EXPECT_EQ(report.at("suggestions"), json::parse(R"(["app:requests_total"])"));
}

TEST_F(Reporting, TheStatusCountsWhatItDoesNotList) {
  Configure("layout: {ranks: 4}");
  Write("dp0/counter_a.db", {Counter("c", 1), Counter("d", 1)});
  Leave("dp0/counter_b.db", {Counter("c", 1)});
  const service::Reading reading = Read();
  const json::value status = StatusReport(reading, views().Diagnose(reading), views(), 1);
  EXPECT_EQ(status.at_pointer("/finding_counts/rank_missing"), 3);
  EXPECT_THAT(Rendered(RenderStatus, status),
              AllOf(HasSubstr("2 series in 2 shards"), ContainsRegex("0 +up +alive +1 alive, 1 dead"),
                    HasSubstr("2 are like those above")));
}

TEST_F(Reporting, AComparisonGroupsDifferencesByCause) {
  Write("counter_a.db", {Counter("c", 1)});
  Write("gauge_livesum_a.db", {Gauge("g", 1)});
  Leave("gauge_livesum_b.db", {Gauge("g", 2)});
  const compare::Source scrape(Save("../scrape", "c_total 1\ng 3\nin_memory 7\n"), std::chrono::seconds(30));
  const json::value report = ComparisonReport(*compare::Compare(scrape, ConfigOf(), std::nullopt));
  EXPECT_EQ(report.at_pointer("/differences/dead_writer/0/series"), "g");
  EXPECT_EQ(report.at_pointer("/differences/only_in_memory/0/series"), "in_memory");
  EXPECT_THAT(Rendered(RenderComparison, report),
              HasSubstr("1 equal, 0 moving, 2 different for a known cause. Nothing is unexplained."));
}

}  // namespace
}  // namespace multiproc::report
