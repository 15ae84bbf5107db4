#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include "fields.h"
#include "multiproc/base/clock.h"
#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

std::string Joined(const json::array& texts) {
  std::vector<std::string> parts;
  for (const json::value& text : texts) parts.emplace_back(text.as_string());
  return Join(parts, ", ");
}

Span State(const std::string& state) {
  if (state == "up" || state == "alive") return {state, Style::kGood};
  if (state == "dead") return {state, Style::kDim};
  return {state, state == "unknown" ? Style::kWarning : Style::kBad};
}

std::size_t Total(const json::value& tally) {
  return Count(tally, "alive") + Count(tally, "dead") + Count(tally, "unknown");
}

std::string TallyText(const json::value& tally) {
  std::vector<std::string> parts;
  for (const char* state : {"alive", "dead", "unknown"}) {
    if (Count(tally, state) > 0) parts.push_back(fmt::format("{} {}", Count(tally, state), state));
  }
  return parts.empty() ? "none" : Join(parts, ", ");
}

std::string RankTitle(const json::value& object) {
  return object.at("rank").is_null() ? "root" : "rank " + Field(object, "rank");
}

void RenderFindings(const json::array& findings, Terminal& out) {
  for (const json::value& finding : findings) {
    const std::string severity = Field(finding, "severity");
    out.Line();
    out.Line(
        {{severity, StyleOf(severity)}, "  ", {Field(finding, "code"), Style::kBold}, "  ", Field(finding, "subject")});
    for (const char* key : {"seen", "effect", "remedy"}) out.Paragraph({key, Style::kDim}, Field(finding, key), 2);
  }
}

void RenderOmitted(const json::value& object, std::size_t indent, Terminal& out) {
  if (const std::size_t omitted = Count(object, "series_omitted"); omitted > 0) {
    out.Line(
        {{fmt::format("and {} more series, none larger; add label matchers, or raise --limit", omitted), Style::kDim}},
        indent);
  }
}

Spans InputRow(const json::value& input) {
  std::string value = Field(input, "value");
  if (const double* timestamp = input.at("timestamp").if_double())
    value += fmt::format(" ({:.1f}s old)", WallSeconds() - *timestamp);
  const bool counted = input.at("counted").as_bool();
  return {Field(input, "file", Field(input, "shards") + " shards"),
          Field(input, "writer", "-") + (input.at("engine").as_bool() ? " (engine)" : ""),
          State(Field(input, "liveness")),
          Field(input, "evidence"),
          {value, counted ? Style::kBold : Style::kDim},
          counted ? Span("yes", Style::kGood) : Span("no: " + Field(input, "reason"), Style::kDim)};
}

/// A series and its value. One that has no value is in no view, so it needs no word on the combined one.
Spans SeriesLine(const json::value& series) {
  Spans line = {Field(series, "series"), " ", {Field(series, "value", "is left out"), Style::kBold}};
  if (!series.at("in_combined").as_bool() && !series.at("value").is_null())
    line.emplace_back("  not in the combined value", Style::kWarning);
  return line;
}

void RenderRank(const json::value& rank, bool has_ranks, Terminal& out) {
  out.Line();
  const std::string mode = Field(rank, "mode");
  out.Line({{has_ranks ? RankTitle(rank) : "service", Style::kBold},
            "  ",
            State(Field(rank, "state")),
            "  ",
            {fmt::format("in {} of {}{}", Counted(Count(rank, "shards"), "shard"), Field(rank, "directory"),
                         mode.empty() ? "" : ", as " + mode),
             Style::kDim}});
  if (rank.at("launcher").as_bool()) {
    out.Line({{"It holds only zeros, as a launcher does, so it is not counted beside the ranks.", Style::kDim}}, 2);
    return;
  }
  for (const json::value& series : List(rank, "series")) {
    Spans line = SeriesLine(series);
    if (const double* changed = series.at("changed").if_double())
      line.emplace_back(fmt::format("  unchanged for {:.1f}s", WallSeconds() - *changed), Style::kDim);
    if (series.at("ended").as_bool()) line.emplace_back(", so max_age leaves it out", Style::kWarning);
    out.Line(line, 2);
    std::vector<Spans> rows = {Headings({"SHARD", "WRITER", "STATE", "EVIDENCE", "VALUE", "COUNTED"})};
    for (const json::value& input : List(series, "inputs")) rows.push_back(InputRow(input));
    out.Table(rows, 4);
  }
  RenderOmitted(rank, 2, out);
}

void RenderView(const std::string& title, const json::value& view, Terminal& out) {
  out.Line();
  out.Line({{title, Style::kBold}, "  ", {view.is_null() ? "" : Field(view, "method"), Style::kDim}});
  if (view.is_null() || List(view, "series").empty()) out.Line({"no series"}, 2);
  if (view.is_null()) return;
  for (const json::value& series : List(view, "series")) {
    out.Line(SeriesLine(series), 2);
    const json::value& weights = series.at("weights");
    if (weights.is_null()) continue;
    std::vector<Spans> rows = {Headings({"RANK", "VALUE"})};
    rows.front().emplace_back("WEIGHT (" + Field(weights, "metric", "none found: a plain mean") + ")", Style::kDim);
    for (const json::value& rank : List(weights, "ranks"))
      rows.push_back({Field(rank, "rank", "root"), Field(rank, "value"), Field(rank, "weight")});
    out.Table(rows, 4);
  }
  RenderOmitted(view, 2, out);
}

void RenderHeading(const json::value& family, Terminal& out) {
  if (!out.text().empty()) out.Line();
  out.Line(
      {{Field(family, "name"), Style::kBold}, "  ", Field(family, "type"), "  ", {Field(family, "help"), Style::kDim}});
}

void RenderComputed(const json::value& family, Terminal& out) {
  RenderHeading(family, out);
  out.Line({{Field(family, "source"), Style::kDim}}, 2);
  if (List(family, "series").empty()) out.Line({"No series fits the matchers."}, 2);
  for (const json::value& series : List(family, "series")) {
    out.Line({Field(series, "series"),
              " ",
              {Field(series, "value"), Style::kBold},
              {"  at " + Field(series, "route"), Style::kDim}},
             2);
  }
  RenderOmitted(family, 2, out);
}

void RenderFamily(const json::value& family, bool has_ranks, Terminal& out) {
  RenderHeading(family, out);
  std::vector<Spans> rules;
  const auto cite = [](const json::value& rule) {
    return Span(fmt::format("rule \"{}\" at {}", Field(rule, "match"), Field(rule, "origin")), Style::kDim);
  };
  for (const json::value& rule : List(family, "rules"))
    rules.push_back({Field(rule, "key") + ": " + Field(rule, "value"), cite(rule)});
  for (const json::value& rule : List(family, "idle_rules")) rules.push_back({"no effect on it", cite(rule)});
  if (rules.empty()) rules.push_back({{"no rule matches it", Style::kDim}});
  out.Table(rules, 2);
  if (const json::array& labels = List(family, "labels"); !labels.empty())
    out.Line({{"labels: " + Joined(labels), Style::kDim}}, 2);
  for (const json::value& note : List(family, "notes")) out.Line({{std::string(note.as_string()), Style::kWarning}}, 2);
  for (const json::value& rank : List(family, "ranks")) RenderRank(rank, has_ranks, out);
  if (family.at("dropped").as_bool()) {
    out.Line();
    out.Line({{"It is dropped by the rule above, and is in no view.", Style::kWarning}});
    return;
  }
  const json::value& views = family.at("views");
  const bool is_one = family.at("has_one_view").as_bool();
  RenderView(has_ranks ? "ranks view" : "served", views.at("ranks"), out);
  if (!is_one) RenderView("combined view", views.at("combined"), out);
}

void RenderRanks(const json::array& ranks, Terminal& out) {
  std::vector<Spans> rows = {Headings({"RANK", "STATE", "HEALTH", "WRITERS", "ENGINE", "SHARDS", "SERIES"})};
  for (const json::value& rank : ranks) {
    const json::array& engines = List(rank, "engines");
    rows.push_back({Field(rank, "rank", "root"),
                    State(Field(rank, "state")),
                    {Field(rank, "health"), StyleOf(Field(rank, "tone"))},
                    TallyText(rank.at("writers")),
                    engines.empty() ? "-" : Joined(engines),
                    std::to_string(Total(rank.at("shards"))),
                    Field(rank, "series")});
  }
  out.Table(rows);
}

std::string SignalText(const json::value& value) {
  return value.is_null() ? "-" : fmt::format("{}", std::round(value.as_double() * 1e3) / 1e3);
}

/// For one that has neither ranks nor engines.
void RenderService(const json::value& service, Terminal& out) {
  out.Line({{Field(service, "health"), StyleOf(Field(service, "tone"))}, ": ", Field(service, "health_reason")});
  std::vector<Spans> signals;
  for (const auto& [name, value] : service.at("signals").as_object())
    signals.push_back({{std::string(name), Style::kDim}, SignalText(value)});
  out.Table(signals, 2);
}

/// The signals of the ranks that have any, then why each rank's health is what it is.
void RenderHealth(const json::array& ranks, Terminal& out) {
  std::vector<Spans> signals = {Headings({"RANK"})};
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const json::value& rank : ranks) {
    by_reason[Field(rank, "health") + ": " + Field(rank, "health_reason")].push_back(Field(rank, "rank", "root"));
    const json::object& own = rank.at("signals").as_object();
    if (own.empty()) continue;
    signals.push_back({Field(rank, "rank", "root")});
    for (const auto& [name, value] : own) {
      if (signals.size() == 2) signals.front().emplace_back(std::string(name), Style::kDim);
      signals.back().emplace_back(SignalText(value));
    }
  }
  if (signals.size() > 1) {
    out.Line();
    out.Table(signals);
  }
  out.Line();
  for (const auto& [reason, names] : by_reason) {
    const char* noun = names.size() > 1 ? "ranks " : "rank ";
    out.Line({{(names.front() == "root" ? "" : noun) + Join(names, ", "), Style::kDim}, "  ", reason});
  }
}

/// The first few differences for each reason.
void RenderDifferences(const Span& heading, const json::array& differences, Terminal& out) {
  constexpr std::size_t kShown = 12;
  if (differences.empty()) return;
  std::map<std::string, std::vector<const json::value*>> by_reason;
  for (const json::value& difference : differences) by_reason[Field(difference, "reason")].push_back(&difference);
  out.Line();
  out.Line({heading, fmt::format("  {} series", differences.size())});
  for (const auto& [reason, members] : by_reason) {
    out.Line({reason}, 2);
    std::vector<Spans> rows = {Headings({"SERVER", "EXPORTER", "SERIES"})};
    for (const json::value* member : std::span(members).first(std::min(members.size(), kShown)))
      rows.push_back(
          {Field(*member, "server", "absent"), Field(*member, "exporter", "absent"), Field(*member, "series")});
    out.Table(rows, 4);
    if (members.size() > kShown)
      out.Line({{fmt::format("and {} more; --json lists them all", members.size() - kShown), Style::kDim}}, 4);
  }
}

}  // namespace

void RenderComparison(const json::value& comparison, Terminal& out) {
  const std::string view =
      comparison.at("rank").is_null() ? "the " + Field(comparison, "view") + " view" : RankTitle(comparison);
  out.Table({{{"server", Style::kDim}, Field(comparison, "source")},
             {{"exporter", Style::kDim}, view + " of " + Field(comparison, "root")}});
  const json::value& differences = comparison.at("differences");
  const json::array& unexplained = List(differences, "unexplained");
  RenderDifferences({"a dead writer", Style::kBold}, List(differences, "dead_writer"), out);
  RenderDifferences({"only in memory", Style::kBold}, List(differences, "only_in_memory"), out);
  RenderDifferences({"a rule", Style::kBold}, List(differences, "rule"), out);
  RenderDifferences({"unexplained", Style::kBad}, unexplained, out);
  RenderFindings(List(comparison, "findings"), out);

  const std::size_t differing = Count(comparison, "series") - Count(comparison, "agreed") - Count(comparison, "moved");
  out.Line();
  out.Line(
      {fmt::format("Of {} series: {} equal, {} moving, {} different for a known cause. ", Count(comparison, "series"),
                   Count(comparison, "agreed"), Count(comparison, "moved"), differing - unexplained.size()),
       unexplained.empty() ? Span("Nothing is unexplained.", Style::kGood)
                           : Span(fmt::format("{} unexplained.", unexplained.size()), Style::kBad)});
  if (!unexplained.empty() && !comparison.at("live").as_bool())
    out.Line({{"If the server has worked since the scrape was saved, compare with its URL instead.", Style::kDim}});
}

void RenderStatus(const json::value& status, Terminal& out) {
  const json::value& root = status.at("root");
  const json::value& layout = status.at("layout");
  const std::string configured = Field(root, "configured");
  const std::string path = Field(root, "path", configured);
  out.Table({{{"root", Style::kDim}, path == configured ? path : fmt::format("{} (from {})", path, configured)},
             {{"profile", Style::kDim},
              Field(layout, "profile") + (layout.at("profile_is_picked").as_bool() ? " (picked by auto)" : "")},
             {{"writers", Style::kDim}, TallyText(status.at("writers"))},
             {{"data", Style::kDim},
              fmt::format("{} series in {}, {}", Count(status, "series"), Counted(Total(status.at("shards")), "shard"),
                          HumanBytes(Count(status, "shard_bytes")))}});
  out.Line();
  const json::array& ranks = List(status, "ranks");
  if (!IsRootAlone(ranks) || !List(ranks.front(), "engines").empty()) {
    RenderRanks(ranks, out);
    RenderHealth(ranks, out);
  } else {
    RenderService(ranks.front(), out);
  }
  RenderFindings(List(status, "findings"), out);

  std::size_t total = 0;
  for (const auto& count : status.at("finding_counts").as_object()) total += count.value().to_number<std::size_t>();
  const std::size_t unlisted = total - List(status, "findings").size();
  out.Line();
  if (total == 0) {
    out.Line({{"No findings.", Style::kGood}});
  } else {
    out.Line({Counted(total, "finding"),
              unlisted > 0 ? fmt::format("; {} are like those above, and --json lists more of them.", unlisted) : "."});
  }
}

void RenderDiscovery(const json::value& discovery, Terminal& out) {
  const json::array& services = List(discovery, "services");
  for (const json::value& service : services) {
    std::vector<std::string> ranks;
    for (const json::value& rank : List(service, "ranks"))
      ranks.push_back(Field(rank, "rank", "one,") + " " + Field(rank, "health"));
    const bool trusted = service.at("trusted").as_bool();
    out.Line({{Field(service, "kind"), Style::kBold}, "  ", Field(service, "root")});
    out.Table(
        {{{"owner", Style::kDim},
          Field(service, "owner") + (trusted ? "" : " (--discover follows it only with root_owner)")},
         {{"process", Style::kDim}, json::serialize(List(service, "pids").front()) + "  " + Field(service, "process")},
         {{"ranks", Style::kDim}, Field(service, "error", Join(ranks, ", "))},
         {{"serve", Style::kDim}, Field(service, "command")}},
        2);
    out.Line();
  }
  if (const auto left_out = discovery.at("left_out").to_number<std::size_t>(); services.empty() && left_out > 0) {
    out.Line({"The glob matches no process of a service, and leaves out ", Counted(left_out, "running service"),
              ". Without --discover.process, all are listed."});
  } else if (services.empty()) {
    out.Line({"No running process has a shard open."});
    out.Line(
        {{"vLLM with one API server needs PROMETHEUS_MULTIPROC_DIR, and SGLang needs --enable-metrics.", Style::kDim}});
  } else {
    out.Line({Counted(services.size(), "service"), ". To follow ", services.size() > 1 ? "one" : "it",
              " across restarts, run ", Field(discovery, "follow")});
  }
  if (const json::array& hidden = List(discovery, "hidden_users"); !hidden.empty())
    out.Line({{"Some processes of " + Joined(hidden) + " cannot be looked into. Run this as root to see them.",
               Style::kWarning}});
  if (discovery.at("alone").as_bool())
    out.Line({{"Only this container's or this user's processes are visible.", Style::kWarning}});
}

void RenderExplanation(const json::value& explanation, Terminal& out) {
  if (!explanation.at("found").as_bool()) {
    out.Line({"No shard holds ", {Field(explanation, "metric"), Style::kBold}, "."});
    const std::string matchers = Field(explanation, "matchers");
    for (const json::value& name : List(explanation, "suggestions"))
      out.Line({"Did you mean ", TextIn(name), matchers.empty() ? "" : '{' + matchers + '}', "?"});
    const bool is_ours = Field(explanation, "metric").starts_with("multiproc_exporter_");
    out.Line({{is_ours ? "Only the daemon has the exporter's own metrics. Its status page explains them."
                       : "Info and Enum metrics, _created samples and custom collectors never reach the shards.",
               Style::kDim}});
  }
  for (const json::value& family : List(explanation, "families"))
    RenderFamily(family, explanation.at("has_ranks").as_bool(), out);
  for (const json::value& family : List(explanation, "computed")) RenderComputed(family, out);
  RenderFindings(List(explanation, "findings"), out);
}

}  // namespace multiproc::report
