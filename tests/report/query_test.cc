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
  EXPECT_TRUE(Query::Parse("m{dp=1}")->Matches(labels, "dp"));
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
  };
  for (const auto& [line, name] : cases) {
    const auto query = Query::Parse(line);
    ASSERT_TRUE(query) << line;
    EXPECT_EQ(query->name(), name);
    EXPECT_TRUE(query->Matches({{"a.b", "x 1"}})) << line;
    EXPECT_EQ(query->Matches({{"a.b", "y"}}), query->matchers().empty()) << line;
  }
}

TEST(Query, RefusesWhatItCannotRead) {
  for (const char* text : {"", "{a=b}", "m{", "m{a}", "m{=b}", "m{a=\"b}", "m{a='b' c='d'}", "m{a=~(}"})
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
  EXPECT_EQ(refusal("a=b", 33), "it has more than 32 matchers");
  EXPECT_EQ(refusal("a=~" + std::string(3000, 'x'), 1), "its patterns are longer than 2.0 KiB");
  EXPECT_EQ(refusal("a=~x{900}", 3), "its patterns are too complex");
  EXPECT_EQ(refusal(R"(a=~\pL{400})", 1), "pattern too large - compile failed");
}

}  // namespace
}  // namespace multiproc::report
