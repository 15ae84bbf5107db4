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

TEST(Query, RefusesWhatItCannotRead) {
  for (const char* text : {"", "{a=b}", "m{", "m{a}", "m{=b}", "m{a=\"b}", "m{a='b' c='d'}", "m{a=~(}"})
    EXPECT_FALSE(Query::Parse(text)) << text;
}

}  // namespace
}  // namespace multiproc::report
