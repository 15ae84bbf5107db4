#include <cmath>

#include <gmock/gmock.h>

#include "multiproc/exposition/format.h"

namespace multiproc::exposition {
namespace {

Result<std::vector<Sample>> SamplesOf(std::string_view text) {
  std::vector<Sample> samples;
  const Status parsed = ParseSamples(text, [&](Sample sample) {
    samples.push_back(std::move(sample));
    return Status();
  });
  if (!parsed) return parsed.error();
  return samples;
}

TEST(ParseSamples, ReadsOneSampleHoweverItIsSpelled) {
  for (const std::string_view text : {
           "a:b{l=\"v\",m=\"w\"} 1500\n",
           R"(a:b{m="w",l="v",} +1.5e3)",
           "\xEF\xBB\xBF# HELP a:b x\r\n\r\na:b{l=\"v\",m=\"w\"} 1500.0\r\n",
           "\t a:b { l = \"v\" , m = \"w\" }\t1500 1700000000000 \n",
           "{\"a:b\",\"l\"=\"v\",m=\"w\"} 1500 17.5 # {trace_id=\"1\"} 1\n# EOF\n",
       }) {
    const auto samples = SamplesOf(text);
    ASSERT_TRUE(samples && samples->size() == 1) << text;
    EXPECT_EQ(samples->front().name, "a:b");
    EXPECT_EQ(samples->front().labels, (Labels{{"l", "v"}, {"m", "w"}}));
    EXPECT_EQ(samples->front().value, 1500);
  }
}

TEST(ParseSamples, ReadsEscapesAndSpecialValues) {
  const auto samples = SamplesOf(R"(g{l="a\"b\\n\n\t} #"} -Inf)"
                                 "\ng NaN\ng +Inf");
  ASSERT_TRUE(samples && samples->size() == 3);
  EXPECT_EQ((*samples)[0].labels.Find("l"), "a\"b\\n\n\\t} #");
  EXPECT_EQ((*samples)[0].value, -INFINITY);
  EXPECT_TRUE(std::isnan((*samples)[1].value));
  EXPECT_EQ((*samples)[2].value, INFINITY);
}

TEST(ParseSamples, NamesTheLineAndTheCauseOfAnError) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"<html>", "expected a metric's name"},
      {R"({"detail":"Not Found"})", "expected a comma or }"},
      {"g", "expected a number"},
      {"g 1,5", "expected a number"},
      {"g +-1", "expected a number"},
      {"g 1 2 3", "at most a timestamp"},
      {"g{l=v} 1", "in double quotes"},
      {"g{l=\"v} 1", "in double quotes"},
      {"g{l} 1", "expected = after"},
      {R"(g{l="1",l="2"} 1)", "a label is repeated"},
      {"g{l=\"\xff\"} 1", "is not UTF-8"},
  };
  for (const auto& [line, cause] : cases) {
    const auto samples = SamplesOf("fine 1\n" + line);
    ASSERT_FALSE(samples) << line;
    EXPECT_THAT(samples.error().message,
                ::testing::AllOf(::testing::StartsWith("line 2"), ::testing::HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace multiproc::exposition
