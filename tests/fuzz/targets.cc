#include "fuzz/targets.h"

#include <array>
#include <stdexcept>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"
#include "multiproc/exposition/format.h"
#include "multiproc/query/expression.h"
#include "multiproc/report/query.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"
#include "support/memory_bytes.h"
#include "support/memory_tree.h"
#include "support/parser.h"

namespace multiproc::testing {
namespace {

using exposition::Escaping;
using exposition::Syntax;

void Require(bool condition, const char* promise) {
  if (!condition) throw std::logic_error(promise);
}

void FuzzShard(std::string_view input) {
  testing::MemoryBytes bytes(input);
  const std::uint32_t used = shard::ReadUsed(bytes).value_or(0);
  const shard::Width width = shard::DetectWidth(bytes, used);
  std::uint64_t end = shard::kHeaderBytes;
  const auto walked = shard::Walk(bytes, {.end = used}, width, 1000, [&](const shard::Entry& entry) {
    Require(entry.offset > end && entry.offset % 8 == 0, "values are aligned and in order");
    end = entry.offset + static_cast<std::uint64_t>(width);
    Require(end <= used && end <= input.size() && entry.key.size() <= 1000, "entries are within bounds");
  });
  Require(!walked.damage.empty() || walked.oversize_keys > 0 || end >= used, "what is not read is reported");
  shard::ReadSeal(bytes, used);
}

void FuzzKey(std::string_view input) {
  using enum Type;
  for (const Type type : {kCounter, kGauge, kSummary, kHistogram}) {
    const auto key = shard::ParseKey(input, type);
    if (!key) continue;
    std::string text = key->metric + ' ' + key->help.value_or("");
    for (const Label& label : key->labels) text.append(" ").append(label.name).append(" ").append(label.value);
    Require(ValidUtf8(text) == text, "a key's text is UTF-8");
    Require(!key->metric.empty() && std::ranges::is_sorted(key->labels), "a key has a name and sorted labels");
    const auto again = shard::ParseKey(shard::FormatKey(*key, type), type);
    Require(again && std::tie(again->metric, again->part, again->bound, again->labels, again->help) ==
                         std::tie(key->metric, key->part, key->bound, key->labels, key->help),
            "a key round-trips");
  }
}

void FuzzName(std::string_view input) {
  const auto name = shard::ParseName(input);
  if (!name) return;
  Require(shard::ParseName(shard::FormatName(*name)) == name, "a name round-trips");
  const auto retirement = shard::ParseRetiredId(name->id);
  Require(!retirement || shard::RetiredId(*retirement) == name->id, "a retired id round-trips");
  Require(!retirement || !shard::IsArchive(*name), "no shard is both retired and an archive");
}

void FuzzAccept(std::string_view input) {
  const exposition::Preference preference = exposition::Negotiate(input);
  Require(preference.text.syntax != Syntax::kOpenMetrics, "the fallback is text");
  Require(exposition::Negotiate(exposition::ContentType(preference.best)).best == preference.best,
          "a Content-Type names its format");
  Require(!exposition::AcceptsGzip(input) || input.find_first_of("*zZ") != std::string_view::npos, "gzip is asked for");
}

void FuzzQuery(std::string_view input) {
  const auto query = report::Query::Parse(input);
  if (!query) return;
  Require(query->PartsOf(query->name(), Type::kGauge).all(), "a query asks for the family that it names");
  const Labels labels = {{"a", std::string(input.substr(0, 1000))}};
  Require(query->Matches(labels) == query->Matches(labels) || !query->status(), "a query gives one answer");
}

void FuzzExpression(std::string_view input) {
  const auto parsed = query::Expression::Parse(input);
  Require(parsed || parsed.error().message.size() < 3000, "an error is short");
  if (!parsed) return;
  MemoryTree tree;
  tree.Add(0, "gauge_sum_1.db", {Gauge("a", 1, 0, R"("x": "1")"), Gauge("a", 2, 0, R"("x": "")"), Gauge("b", 3)});
  tree.Add(1, "histogram_1.db", {Bucket("h", "1.0", 2), Bucket("h", "+Inf", 3)});
  const Tables tables = tree.Merge();
  const auto evaluate = [&](const query::Expression& expression) {
    return expression.Evaluate([&](std::string_view name) {
      const auto found = std::ranges::find(tables, name, [](const Table& table) { return table.layout->name; });
      return found != tables.end() ? *found : Table();
    });
  };
  const query::Vector series = evaluate(*parsed);
  Require(std::ranges::adjacent_find(series, std::greater_equal(), &query::Series::labels) == series.end(),
          "series are in order, with none twice");
  // It may be over a limit by now.
  const auto again = query::Expression::Parse(fmt::format("({0}) * 1 or ({0})", input));
  const auto spelt = [](const query::Series& one) { return std::pair(one.labels, exposition::FormatValue(one.value)); };
  Require(!again || std::ranges::equal(evaluate(*again), series, {}, spelt, spelt), "x * 1 or x is x");
}

std::vector<exposition::Sample> ParseOrNothing(std::string_view text) {
  std::vector<exposition::Sample> samples;
  const Status parsed = exposition::ParseSamples(text, [&](exposition::Sample sample) {
    samples.push_back(std::move(sample));
    return Status();
  });
  Require(parsed || parsed.error().message.starts_with("line "), "an error names its line");
  Require(parsed || parsed.error().message.size() < 1000, "an error is short");
  return parsed ? samples : std::vector<exposition::Sample>();
}

std::string InQuotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text)
    quoted += c == '\n' ? "\\n" : (c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c});
  return quoted + '"';
}

void FuzzScrape(std::string_view input) {
  for (const exposition::Sample& sample : ParseOrNothing(input)) {
    Require(!sample.name.empty() && std::ranges::is_sorted(sample.labels), "a sample has a name and sorted labels");
    Require(!IsAbsent(sample.value), "no value passes for an absent one");
    std::string line = '{' + InQuotes(sample.name);
    for (const Label& label : sample.labels) line += ',' + InQuotes(label.name) + '=' + InQuotes(label.value);
    const std::string value = exposition::FormatValue(sample.value);
    const auto again = ParseOrNothing(line.append("} ").append(value));
    Require(again.size() == 1 && again[0].name == sample.name && again[0].labels == sample.labels &&
                exposition::FormatValue(again[0].value) == value,
            "a sample round-trips");
  }
}

/// Three bytes choose the name, rank and state. The rest is the shard, or after a newline its keys, one a line.
MemoryTree::File FileFrom(std::string_view input) {
  constexpr std::array kNames = {"counter_1.db",   "counter_2.db",         "histogram_1.db",      "histogram_2.db",
                                 "summary_1.db",   "gauge_all_1.db",       "gauge_all_\xff\".db", "gauge_livesum_1.db",
                                 "gauge_max_2.db", "gauge_mostrecent_1.db"};
  const auto pick = [&](std::size_t byte, std::size_t choices) {
    return static_cast<unsigned char>(input[byte] - '0') % choices;
  };
  MemoryTree::File file{.rank = pick(1, 3) == 2 ? RankId() : static_cast<int>(pick(1, 3)),
                        .name = kNames[pick(0, kNames.size())],
                        .bytes = std::string(input.substr(3)),
                        .liveness = static_cast<Liveness>(pick(2, 3))};
  if (!file.bytes.starts_with('\n')) return file;
  shard::Builder builder(shard::Width::kTimestamped);
  for (const std::string_view key : Split(file.bytes, '\n')) {
    if (!key.empty()) builder.Add(key, 1.5, 1);
  }
  file.bytes = builder.bytes();
  return file;
}

void FuzzExposition(std::string_view input) {
  using Kind = merge::Selector::Kind;
  merge::RuleSet rules;
  rules.rules = {{{.within_rank = merge::Within{.engine = true}}, "e*"},
                 {{.across_ranks = merge::Across{merge::Across::Method::kWeighted, {"c_total", "g"}, true}}, "w*"},
                 {{.drop_labels = merge::LabelNames{"a", "pid"}}, "d*"},
                 {{.replicas = merge::LabelNames{"a", "b"}}, "*r*"},
                 {{.drop = true}, "*m*", *query::Matchers::Parse("a=1", query::Matchers::Quoting::kAsTyped)}};
  MemoryTree tree(rules, {.constants = {{"model", "m"}}}, "marker");
  for (const std::string_view file : Split(input, '~')) {
    if (file.size() > 3) tree.Add(FileFrom(file));
  }
  for (const merge::Selector& selector : {merge::Selector{Kind::kRanks}, {Kind::kCombined}, {Kind::kSingle, 0}}) {
    const Tables tables = tree.Merge(selector);
    const auto read = [&](exposition::Format format) {
      const Buffer text = exposition::Encoder(format).Encode(tables);
      const std::size_t count = ParseExposition(text.view()).size();
      Require(ParseOrNothing(text.view()).size() == count, "we can read what we write");
      return count;
    };
    const std::size_t series = read({});
    for (const Escaping escaping : {Escaping::kUnderscores, Escaping::kAllowUtf8, Escaping::kDots, Escaping::kValues}) {
      if (!exposition::FitsEscaping(tables, escaping)) continue;
      const bool strict = exposition::FitsOpenMetrics(tables, {}, escaping);
      Require(read({strict ? Syntax::kOpenMetrics : Syntax::kText100, escaping}) == series, "formats agree");
    }
  }
}

}  // namespace

std::string Expand(std::string_view input, int copies) {
  constexpr std::size_t kLongestRepeated = 128;
  const std::size_t open = input.find('^');
  const std::size_t close = open == std::string_view::npos ? open : input.find('^', open + 1);
  if (close == std::string_view::npos || close - open > kLongestRepeated) return std::string(input);
  const std::string repeated(input.substr(open + 1, close - open - 1));
  std::string text(input.substr(0, open));
  for (int copy = 0; copy < copies; ++copy)
    text += boost::replace_all_copy(repeated, "#", fmt::format("{:04x}", 0x4E00 + copy));
  return text.append(input.substr(close + 1));
}

void RunWithinMemory(FuzzTarget target, std::string_view input) {
  const heap::Ceiling ceiling(heap::InUse() + (std::size_t{4} << 20) + (400 * input.size()));
  target(input);
}

const std::map<std::string, FuzzTarget>& FuzzTargets() {
  static const std::map<std::string, FuzzTarget> targets = {{"shard", FuzzShard},
                                                            {"key", FuzzKey},
                                                            {"name", FuzzName},
                                                            {"accept", FuzzAccept},
                                                            {"scrape", FuzzScrape},
                                                            {"query", FuzzQuery},
                                                            {"exposition", FuzzExposition},
                                                            {"expression", FuzzExpression}};
  return targets;
}

}  // namespace multiproc::testing
