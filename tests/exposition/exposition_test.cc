#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "multiproc/base/text.h"
#include "multiproc/exposition/format.h"
#include "support/memory_tree.h"
#include "support/parser.h"

namespace multiproc::exposition {
namespace {

TEST(Number, IsSpelledAsPythonsRepr) {
  const std::map<double, std::string> spellings = {
      {0, "0.0"},         {2, "2.0"},          {-1234567, "-1234567.0"},     {0.1 + 0.2, "0.30000000000000004"},
      {1e-4, "0.0001"},   {1.5e-5, "1.5e-05"}, {1e15, "1000000000000000.0"}, {1e16, "1e+16"},
      {5e-324, "5e-324"}, {INFINITY, "+Inf"},  {-INFINITY, "-Inf"}};
  for (const auto& [value, text] : spellings) EXPECT_EQ(FormatValue(value), text);
  EXPECT_EQ(FormatValue(-0.0), "-0.0");
  EXPECT_EQ(FormatValue(NAN), "NaN");
}

TEST(Negotiate, FollowsQualityThenOrder) {
  const std::map<std::string, Format> answers = {
      {"", {}},
      {"text/html, */*;q=0.8", {}},
      {"application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;q=0.75,"
       "text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
       {Syntax::kOpenMetrics}},
      {"application/openmetrics-text;q=0.4, text/plain;q=0.5", {}},
      {"application/openmetrics-text;q=0", {}},
      {"application/openmetrics-text;version=2.0.0", {}},
      {"*/*, Text/Plain; Version=\"1.0.0\"; escaping=dots", {Syntax::kText100, Escaping::kDots}},
      {"text/plain;version=0.0.4;escaping=allow-utf-8", {}}};
  for (const auto& [accept, format] : answers) EXPECT_EQ(Negotiate(accept).best, format) << accept;
}

RC_GTEST_PROP(Encoding, NumbersRoundTrip, (std::uint64_t bits, int whole)) {
  for (const double value : {std::bit_cast<double>(bits * 0x9E3779B97F4A7C15), whole * 1.0, whole / 1000.0}) {
    RC_PRE(!std::isnan(value));
    RC_ASSERT(std::strtod(FormatValue(value).c_str(), nullptr) == value);
    RC_ASSERT(std::strtod(FormatBound(value).c_str(), nullptr) == value);
  }
}

RC_GTEST_PROP(Encoding, SeriesRoundTrip, (const std::string& name, const std::string& label)) {
  const auto values = *rc::gen::arbitrary<std::map<std::string, double>>();
  shard::Builder builder(shard::Width::kValue);
  std::map<testing::Series, double> expected;
  const std::string quoted_name = Quoted("m" + name);
  for (const auto& [text, value] : values) {
    const testing::Series series = {{"__name__", ValidUtf8("m" + name)},
                                    {ValidUtf8("l" + label), ValidUtf8("v" + text)}};
    if (!expected.emplace(series, value).second) continue;
    builder.Add(
        '[' +
            Join({quoted_name, quoted_name, '{' + Quoted("l" + label) + ':' + Quoted("v" + text) + '}', Quoted(text)},
                 ",") +
            ']',
        value);
  }
  testing::MemoryTree tree;
  tree.Add({.name = "gauge_max_1.db", .bytes = builder.bytes()});
  for (const Syntax syntax : {Syntax::kText100, Syntax::kOpenMetrics})
    RC_ASSERT(testing::ParseExposition(tree.Text({}, {syntax, Escaping::kAllowUtf8})) == expected);
}

}  // namespace
}  // namespace multiproc::exposition
