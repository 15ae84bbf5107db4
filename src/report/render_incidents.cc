#include <algorithm>

#include <fmt/format.h>

#include "fields.h"
#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

void RenderAccount(const json::value& incident, Terminal& out) {
  const double began = NumberIn(incident, "began").value();
  const std::chrono::duration<double> delay(NumberIn(incident, "known").value() - began);
  const std::optional<double> ended = NumberIn(incident, "ended");
  const std::string outcome = Field(incident, "outcome");
  out.Line({DateAndTime(began),
            "  ",
            TellIncident(incident, "with no end seen"),
            "  ",
            {Field(incident, "id"), Style::kDim}});
  out.Paragraph({"seen", Style::kDim}, fmt::format("after {}: {}", HumanDuration(delay), Field(incident, "reason")), 2);
  if (const std::string cause = Field(incident, "cause"); !cause.empty())
    out.Paragraph({"cause", Style::kDim}, cause, 2);
  if (ended)
    out.Paragraph(
        {"ended", Style::kDim},
        outcome.empty() ? "unseen, after " + DateAndTime(*ended) : DateAndTime(*ended) + ", and then " + outcome, 2);
}

void RenderProcesses(const json::array& processes, Terminal& out) {
  std::vector<Spans> rows = {Headings({"PID", "ROLE", "WAS", "STATE", "CPU", "WAITING IN", "TITLE"})};
  for (const json::value& process : processes) {
    rows.push_back({Field(process, "pid"), Field(process, "role"), Field(process, "conduct"),
                    Field(process, "state", "-"), Dial{.key = "cpu_cores", .unit = Dial::Unit::kShare}.Show(process),
                    Field(process, "wait_channel", "-"), Field(process, "title")});
  }
  out.Table(rows, 2);
}

void RenderAnswers(const json::array& ranks, Terminal& out) {
  const bool is_alone = IsRootAlone(ranks);
  std::vector<Spans> rows = {Headings({is_alone ? "" : "RANK", "HEALTH", "STOPPED", "THE SERVER"})};
  for (const json::value& rank : ranks) {
    const std::optional<double> stopped = NumberIn(rank, "stopped");
    rows.push_back({Field(rank, "rank", is_alone ? "service" : "root"),
                    {Field(rank, "health"), StyleOf(Field(rank, "tone"))},
                    stopped ? TimeOfDay(*stopped) : "-",
                    Field(rank, "server")});
  }
  out.Table(rows, 2);
}

void RenderMinutesBefore(const json::value& history, Terminal& out) {
  const auto render = [&](const std::string& name, const json::value& columns) {
    out.Line();
    out.Line({{fmt::format("{}, in the {:g} min to {}", name, SpanOf(history) / 60,
                           TimeOfDay(NumberIn(history, "time").value())),
               Style::kDim}},
             2);
    std::vector<Spans> rows;
    for (const Dial& dial : DialsIn(history)) {
      if (std::ranges::all_of(List(columns, dial.key), &json::value::is_null)) continue;
      const double top = dial.TopOf(columns);
      rows.push_back({dial.title,
                      dial.Chart(columns, SpanOf(history), top, 50, !SpeaksUtf8()),
                      {"0 to " + dial.Show(json::object{{dial.key, top}}), Style::kDim}});
    }
    out.Table(rows, 2);
  };
  for (const json::value& rank : List(history, "ranks")) {
    if (!rank.at("rank").is_null()) render("Rank " + Field(rank, "rank"), rank);
  }
  render("The service", history.at("service"));
}

}  // namespace

void RenderIncidents(const json::value& report, Terminal& out) {
  const json::array& incidents = List(report, "incidents");
  // The newest comes last, where the eye is.
  for (auto incident = incidents.rbegin(); incident != incidents.rend(); ++incident) {
    const bool is_elsewhere = incident == incidents.rbegin() || (incident - 1)->at("folder") != incident->at("folder");
    if (is_elsewhere) out.Line({{"In " + Field(*incident, "folder"), Style::kDim}});
    RenderAccount(*incident, out);
    out.Line();
  }
  if (!incidents.empty()) {
    out.Line({Counted(incidents.size(), "incident"), ". For the evidence of one, add its id to this command."});
    return;
  }
  std::vector<std::string> places;
  for (const json::value& directory : List(report, "directories")) places.emplace_back(directory.as_string());
  out.Line({"No incident is recorded in " + Join(places, " or ") + "."});
}

void RenderEvidence(const json::value& report, Terminal& out) {
  for (const json::value& incident : List(report, "incidents")) {
    RenderAccount(incident, out);
    out.Line();
    const json::value& evidence = incident.at("evidence");
    if (evidence.is_null()) {
      out.Line({"It has no evidence. That is kept for the newest stalls and deaths."}, 2);
      continue;
    }
    RenderProcesses(List(evidence, "processes"), out);
    out.Line();
    RenderAnswers(List(evidence, "ranks"), out);
    RenderMinutesBefore(evidence.at("history"), out);
    out.Line();
    out.Line({{"The last scrape: ", Style::kDim}, Field(incident, "scrape_file", "not kept")}, 2);
    if (evidence.at("command").is_null()) continue;
    out.Line({{"health.on_incident: ", Style::kDim}, Field(evidence, "command")}, 2);
    const std::string output = Field(incident, "output");
    if (output.empty()) continue;
    for (const std::string_view line : Split(output, '\n')) out.Line({line}, 4);
  }
}

}  // namespace multiproc::report
