#include "multiproc/report/query.h"

#include <gtest/gtest.h>

namespace multiproc::report {
namespace {

TEST(Query, MatchesAsPromQLDoes) {
  const Labels labels = {{"a.b", "x,\"y\""}, {"path", "/v1/chat"}};
  const std::vector<std::pair<const char*, bool>> cases = {
      {"m", true},
      {" m { } ", true},
      {R"(m{path="/v1/chat",})", true},
      {"m{path=/v1/chat}", true},
      {"m{path!=it's}", true},
      {"m{path!='/v1/chat'}", false},
      {R"(m{path=~"/v1/.*"})", true},
      {R"(m{path=~"v1"})", false},
      {R"(m{path!~"v1"})", true},
      {R"(m{a_b="x,\"y\"", absent=""})", true},
      {R"(m{absent="x"})", false},
  };
  for (const auto& [text, matches] : cases) {
    const auto query = Query::Parse(text);
    ASSERT_TRUE(query) << text;
    EXPECT_EQ(query->name(), "m");
    EXPECT_EQ(query->Matches(labels), matches) << text;
  }
  const Excuse any = [](std::string_view /*label*/) { return true; };
  EXPECT_TRUE(Query::Parse("m{dp=1}")->Matches(labels, any));
  EXPECT_FALSE(Query::Parse("m{path=x}")->Matches(labels, any));
}

TEST(Query, AnyLineOfAScrapeWillDo) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"m 1.0", "m"},
      {"m\t-Inf 1700000000000\r\n", "m"},
      {R"(m{a_b="x 1"} 1e+06)", "m"},
      {R"(m{"a.b"="x 1"} NaN)", "m"},
      {"# HELP m It has {braces} and ends in 1", "m"},
      {"# TYPE m gauge", "m"},
      {R"({"a b 1"} 2.0)", "a b 1"},
      {R"({"a.b","a.b"="x 1"} 2.0)", "a.b"},
      {R"(# TYPE "a \"b" gauge)", "a \"b"},
      {"two words", "two words"},
      {R"(a-b/c{a_b="x 1",job="j",instance="i:1"})", "a-b/c"},
  };
  for (const auto& [line, name] : cases) {
    const auto query = Query::Parse(line);
    ASSERT_TRUE(query) << line;
    EXPECT_EQ(query->name(), name);
    EXPECT_TRUE(query->Matches({{"a.b", "x 1"}})) << line;
    EXPECT_EQ(query->Matches({{"a.b", "y"}}), query->matchers().empty()) << line;
  }
}

TEST(Query, AnExpressionStandsForItsFirstSelector) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"sum(m)", ""},
      {"rate(m[5m])", ""},
      {"m[5m] offset 1h", ""},
      {"m > 5", ""},
      {"100*m>5", ""},
      {"m offset 5m", ""},
      {"m unless other", ""},
      {"SUM BY (a) (1e-3-m-other)", ""},
      {R"(count_values("v", histogram_quantile($q, m)))", ""},
      {"1 - m / other", ""},
      {"-m{a='x'}", R"(a="x")"},
      {R"q(sum by (le, job) (rate(m{a="})", b=~"(x|y)"}[1m])))q", R"q(a="})",b=~"(x|y)")q"},
      {"histogram_quantile(0.99, sum without(a) (increase(m[1h])))", ""},
      {"vector(0) or on() 1e3*m", ""},
      {R"(m{a="x"} / other{b="y"})", R"(a="x")"},
      {R"({__name__="m"})", ""},
      {R"(count({a!="x", __name__="m"}))", R"(a!="x")"},
      {R"(sum({"m", a="x"}))", R"(a="x")"},
  };
  for (const auto& [text, matchers] : cases) {
    const auto query = Query::Parse(text);
    ASSERT_TRUE(query) << text;
    EXPECT_EQ(query->name(), "m") << text;
    EXPECT_EQ(query->MatchersText(), matchers) << text;
  }
}

TEST(Query, RefusesWhatItCannotRead) {
  for (const char* text : {"", "{a=b}", "m{", "m{a}", "m{=b}", "m{a=\"b}", "m{a='b' c='d'}", "m{a=~(}", "sum()",
                           "{__name__=~m.*}", "m{__name__=n}"})
    EXPECT_FALSE(Query::Parse(text)) << text;
}

TEST(Query, RefusesWhatWouldBeCostly) {
  const auto refusal = [](const std::string& matcher, int count) {
    std::string text = "m{";
    while (count-- > 0) text += matcher + ',';
    const auto query = Query::Parse(text + '}');
    return query ? "accepted" : query.error().message.substr(query.error().message.rfind(": ") + 2);
  };
  EXPECT_EQ(refusal("a=~x+", 32), "accepted");
  EXPECT_EQ(refusal("a=b", 129), "it has more than 128 matchers");
  EXPECT_EQ(refusal("a=~" + std::string(3000, 'x'), 1), "its patterns are longer than 2.0 KiB");
  EXPECT_EQ(refusal("a=~x{900}", 3), "its patterns are too complex");
  EXPECT_EQ(refusal(R"(a=~\pL{400})", 1), "pattern too large - compile failed");
}

}  // namespace
}  // namespace multiproc::report
