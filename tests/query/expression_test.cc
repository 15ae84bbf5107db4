#include "multiproc/query/expression.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/memory_tree.h"

namespace multiproc::query {
namespace {

using testing::Bucket;
using testing::Counter;
using testing::Gauge;

/// The series as "labels value", or the error.
std::string Outcome(std::string_view text) {
  testing::MemoryTree tree;
  tree.Add(std::nullopt, "gauge_sum_1.db",
           {Gauge("a", 1, 0, R"("x": "1")"), Gauge("a", 2, 0, R"("x": "2")"), Gauge("b", 10, 0, R"("x": "2", "y": "")"),
            Gauge("b", 30, 0, R"("x": "3", "y": "")"), Gauge("odd.name", 7, 0, R"("p.q": "}")"), Gauge("sum", 4)});
  tree.Add(std::nullopt, "counter_1.db", {Counter("c", 5)});
  tree.Add(std::nullopt, "histogram_1.db", {Bucket("h", "1.0", 2), Bucket("h", "+Inf", 3)});
  const auto expression = Expression::Parse(text);
  if (!expression) return expression.error().message;
  const Tables tables = tree.Merge();
  std::string words;
  for (const Series& series : expression->Evaluate([&](std::string_view name) {
         EXPECT_THAT(expression->Families(), ::testing::Contains(name));
         const auto found = std::ranges::find(tables, name, [](const Table& table) { return table.layout->name; });
         return found != tables.end() ? *found : Table();
       })) {
    if (!words.empty()) words += ", ";
    for (const Label& label : series.labels) words.append(label.name).append("=").append(label.value).append(" ");
    words += fmt::format("{}", series.value);
  }
  return words;
}

TEST(Expression, Computes) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"1 + 2 * 3 - 8 / 4 / 2", "6"},
      {"-(1 - 3) * - - .5e1", "10"},
      {"1 / 0", "inf"},
      {"a", "x=1 1, x=2 2"},
      {"a{x!='1',}", "x=2 2"},
      {R"(a{x=~`\d`, y=""} * 2)", "x=1 2, x=2 4"},
      {"8 / a", "x=1 8, x=2 4"},
      {"b - a", "x=2 8"},
      {"a + nothing", ""},
      {"a + vector(1)", ""},
      {"a or b", "x=1 1, x=2 2, x=3 30"},
      {"b OR a * 3", "x=1 3, x=2 10, x=3 30"},
      {"sum(nothing)", ""},
      {"sum(nothing) or 0", "0"},
      {"sum(a) + (sum(nothing) or vector(2))", "5"},
      {"sum by (x, z) (a or b{x=\"3\"})", "x=1 1, x=2 2, x=3 30"},
      {"SUM(b) by ()", "40"},
      {"sum + 1", "5"},
      {"topk(1, a or b)", "x=3 30"},
      {"avg(a)", "1.5"},
      {"avg by (y) (b) + (avg(nothing) or 1)", "21"},
      {"topk(5, a)", "x=1 1, x=2 2"},
      {"timestamp(a)", ""},
      {"c_total", "5"},
      {"c or h or c_sum", ""},
      {"h_count", "5"},
      {"h_bucket", "le=+Inf 5, le=1.0 2"},
      {R"({"odd.name", p_q="}"})", "p_q=} 7"},
  };
  for (const auto& [text, series] : cases) EXPECT_EQ(Outcome(text), series) << text;
}

TEST(Expression, SaysWhatItCannotRead) {
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "expected a metric's name, a number or ( at its end"},
      {"a +", "at its end"},
      {"a and b", R"(or "or" at "and b")"},
      {"a >= 0", R"(at "= 0")"},
      {"1 > a", "series on its left"},
      {"a[5m]", R"(at "[5m]")"},
      {"a + on (x) b", "there is no on()"},
      {"rate(a)", "there is no rate()"},
      {"sum without (x) (a)", "at \"without"},
      {"sum(1)", "takes series"},
      {"vector(a)", "takes a number"},
      {"or a", "on its left"},
      {"(a", "expected ) at its end"},
      {"a{x=1}", "needs quotes"},
      {"a{x=\"1\"", "brace is not closed"},
      {"a{x=\"1}", "quote is not closed"},
      {R"(a{x=~"\d"})", "backslash"},
      {R"({__name__=~"a|b"})", "names one metric"},
      {"010", "decimal number"},
      {"5m", "decimal number"},
      {std::string(33, '(') + 'a' + std::string(33, ')'), "over 32 deep"},
      {std::string(5000, '1'), "longer than 4.0 KiB"},
  };
  for (const auto& [text, words] : cases) EXPECT_THAT(Outcome(text), ::testing::HasSubstr(words)) << text;
}

TEST(Expression, TakesALongChainButNotManySelectors) {
  std::string numbers = "0";
  std::string selectors = "c_total";
  for (int i = 0; i < 2000; ++i) numbers += "+1";
  for (int i = 0; i < 31; ++i) selectors += "+c_total";
  EXPECT_EQ(Outcome(numbers), "2000");
  EXPECT_EQ(Outcome(selectors), "160");
  EXPECT_EQ(Outcome(selectors + "+a"), "it has more than 32 selectors");
}

}  // namespace
}  // namespace multiproc::query
