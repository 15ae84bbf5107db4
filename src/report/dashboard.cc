#include "multiproc/report/dashboard.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/format.h>

#include "fields.h"
#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

/// Something to tell, in one or more lines.
using Note = std::vector<Spans>;

/// Two charts to a line.
void RenderCharts(const Dashboard& dashboard, const std::vector<Dial>& dials, const Viewport& viewport, Terminal& out) {
  constexpr std::size_t kWords = 20;
  const json::value& columns = dashboard.history.at("service");
  const std::size_t width = std::clamp<std::size_t>(viewport.width / 2, kWords + 4, kWords + 62) - kWords - 2;
  Spans line;
  for (const Dial& dial : dials) {
    const bool is_minor =
        dials.size() > 4 &&
        std::ranges::count(std::array<std::string_view, 4>{"RUN", "QUEUE", "TOK/S", "P95"}, dial.heading) == 0;
    if (is_minor) continue;
    line.insert(line.end(),
                {{fmt::format("{:<10}", dial.title), Style::kDim},
                 {fmt::format("{:>9} ", dial.Show(dashboard.status.at("recent"))), Style::kBold},
                 dial.Chart(columns, SpanOf(dashboard.history), dial.TopOf(columns), width, viewport.is_ascii) + "  "});
    if (line.size() > 3) out.Line(std::exchange(line, {}));
  }
  if (!line.empty()) out.Line(line);
}

Span HealthOf(const json::value& rank) {
  const bool waits = Field(rank, "health") == "busy" && Field(rank, "tone") != "good";
  return {Field(rank, "health") + (waits ? "?" : ""), StyleOf(Field(rank, "tone"))};
}

/// The headings, the service if it has ranks, and then the ranks, the worst first. All are padded.
std::vector<Spans> TabulateRanks(const Dashboard& dashboard, const std::vector<Dial>& dials, const Viewport& viewport) {
  std::vector<const json::value*> ranks;
  for (const json::value& rank : List(dashboard.status, "ranks")) ranks.push_back(&rank);
  std::ranges::stable_sort(ranks, std::greater(), [](const auto* rank) { return StyleOf(Field(*rank, "tone")); });
  const bool is_alone = IsRootAlone(List(dashboard.status, "ranks"));
  std::vector<Spans> rows = {Headings({is_alone ? "" : "RANK", "HEALTH"})};
  for (const Dial& dial : dials) rows.front().emplace_back(dial.heading, Style::kDim);
  const auto add = [&](const std::string& name, const Span& health, const json::value& figures) {
    Spans& row = rows.emplace_back(Spans{name, health});
    for (const Dial& dial : dials) row.emplace_back(dial.Show(figures));
  };
  add("all", is_alone ? HealthOf(*ranks.front()) : "", dashboard.status.at("recent"));
  if (is_alone) ranks.clear();
  for (const json::value* rank : ranks) add(Field(*rank, "rank", "root"), HealthOf(*rank), rank->at("recent"));
  const std::size_t used = Align(rows, 1, 2);
  if (dials.empty() || ranks.empty() || used + 7 > viewport.width) return rows;

  // All share the scale, so that they can be compared.
  const Dial& charted = dials.size() > 2 && dials.front().unit == Dial::Unit::kCount ? dials[2] : dials.front();
  std::map<RankId, const json::value*> histories;
  double top = 0;
  for (const json::value& columns : List(dashboard.history, "ranks")) {
    histories[RankIn(columns.at("rank"))] = &columns;
    top = std::max(top, charted.TopOf(columns));
  }
  rows.front().emplace_back(std::string(" ") + charted.heading, Style::kDim);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (const json::value* columns = histories[RankIn(ranks[i]->at("rank"))])
      rows[i + 2].emplace_back(" " + charted.Chart(*columns, SpanOf(dashboard.history), top,
                                                   std::min<std::size_t>(viewport.width - used - 1, 60),
                                                   viewport.is_ascii));
  }
  return rows;
}

Note Tell(const Span& heading, const std::string& text, const Viewport& viewport) {
  constexpr std::size_t kHeadingWidth = 9;
  Note note;
  for (const std::string& line : Wrap(Printable(text), std::max(viewport.width, 2 * kHeadingWidth) - kHeadingWidth))
    note.push_back({{fmt::format("{:<{}}", note.empty() ? heading.text : "", kHeadingWidth), heading.style}, line});
  return note;
}

std::vector<Note> TellOfRanks(const json::value& status, const Viewport& viewport) {
  std::map<std::pair<std::string, std::string>, std::pair<const json::value*, std::size_t>> alike;
  for (const json::value& rank : List(status, "ranks")) {
    if (Field(rank, "tone") == "good") continue;
    auto& [first, count] = alike[{Field(rank, "tone"), Field(rank, "health")}];
    if (first == nullptr) first = &rank;
    ++count;
  }
  std::vector<Note> notes;
  for (const auto& [health, group] : alike) {
    const auto& [first, count] = group;
    const double since = NumberIn(*first, "stopped").value_or(NumberIn(*first, "health_since").value());
    notes.push_back(Tell(HealthOf(*first),
                         fmt::format("{}{} since {}: {}", NameRanks({RankIn(first->at("rank"))}),
                                     count > 1 ? fmt::format(" (and {} more)", count - 1) : "", TimeOfDay(since),
                                     Field(*first, "health_reason")),
                         viewport));
  }
  for (const auto& [mark, standout] : status.at("standouts").as_object()) {
    if (!standout.is_null())
      notes.push_back(Tell({std::string_view(mark), Style::kDim}, Field(standout, "text"), viewport));
  }
  return notes;
}

std::vector<Note> TellOfFindings(const json::value& status, const Viewport& viewport) {
  std::vector<Note> notes;
  for (const json::value& finding : List(status, "findings")) {
    const std::string code = Field(finding, "code");
    if (IsOfHealth(code)) continue;
    notes.push_back(Tell({"finding", StyleOf(Field(finding, "severity"))},
                         fmt::format("{} {}: {}", code, Field(finding, "subject"), Field(finding, "seen")), viewport));
  }
  return notes;
}

std::vector<Note> TellOfIncidents(const json::value& incidents, const Viewport& viewport) {
  constexpr std::size_t kMostTold = 10;
  std::vector<Note> notes;
  for (const json::value& incident : List(incidents, "incidents")) {
    if (notes.size() == kMostTold) break;
    const Span told = TellIncident(incident, "ongoing");
    notes.push_back(Tell(
        {"incident", told.style},
        fmt::format("{} {}. {}", TimeOfDay(NumberIn(incident, "began").value()), told.text, Field(incident, "cause")),
        viewport));
  }
  return notes;
}

/// The first notes of each section, as far as there is room. The sections take turns.
std::vector<Spans> Fit(const std::vector<std::vector<Note>>& sections, std::size_t room) {
  std::size_t wanted = 0;
  for (const Note& note : sections | std::views::join) wanted += note.size();
  const std::size_t lines_each = wanted <= room ? room : 2;
  std::vector<std::vector<Spans>> taken(sections.size());
  const std::size_t turns = std::ranges::max(sections, {}, &std::vector<Note>::size).size();
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (std::size_t i = 0; i < sections.size(); ++i) {
      if (turn >= sections[i].size()) continue;
      const Note& note = sections[i][turn];
      const std::size_t lines = std::min({note.size(), lines_each, room});
      taken[i].insert(taken[i].end(), note.begin(), note.begin() + static_cast<std::ptrdiff_t>(lines));
      room -= lines;
    }
  }
  std::vector<Spans> lines;
  for (const std::vector<Spans>& section : taken) lines.insert(lines.end(), section.begin(), section.end());
  return lines;
}

void RenderService(const Dashboard& dashboard, Viewport& viewport, Terminal& out) {
  const json::value& status = dashboard.status;
  const std::vector<Dial> dials = DialsIn(dashboard.history);
  const std::size_t height = viewport.height.value_or(SIZE_MAX);
  const bool is_roomy = height >= 20;
  out.Line({{Field(status.at("headline"), "text"), StyleOf(Field(status.at("headline"), "tone"))}});
  if (is_roomy) out.Line();
  if (height >= 14) RenderCharts(dashboard, dials, viewport, out);
  if (is_roomy) out.Line();

  const std::vector<Spans> rows = TabulateRanks(dashboard, dials, viewport);
  const std::size_t ranks = rows.size() - 2;
  const std::size_t room = height - std::min(height, out.lines().size() + (is_roomy ? 4 : 3));
  const std::vector<Spans> notes = Fit(
      {TellOfRanks(status, viewport), TellOfFindings(status, viewport), TellOfIncidents(dashboard.incidents, viewport)},
      std::max(room - std::min(room, ranks), room / 2));
  viewport.ranks_shown = std::min(ranks, room - notes.size());
  viewport.first_rank = std::min(viewport.first_rank, ranks - viewport.ranks_shown);
  for (std::size_t i = 0; i < viewport.ranks_shown + 2; ++i) out.Line(rows[i < 2 ? i : i + viewport.first_rank]);
  if (is_roomy) out.Line();
  for (const Spans& line : notes) out.Line(line);

  std::string legend = fmt::format("Charts: {:g} min. Latency: 1 min.", SpanOf(dashboard.history) / 60);
  if (viewport.ranks_shown < ranks)
    legend += fmt::format(" Rows {}-{} of {}; arrows scroll.", viewport.first_rank + 1,
                          viewport.first_rank + viewport.ranks_shown, ranks);
  while (viewport.height && out.lines().size() + 1 < height) out.Line();
  out.Line({{legend + (viewport.height ? " q quits." : ""), Style::kDim}});
}

}  // namespace

void RenderDashboard(const Dashboard& dashboard, Viewport& viewport, Terminal& out) {
  const bool has_answered = !dashboard.status.is_null();
  out.Line({{"multiproc-exporter", Style::kBold},
            {fmt::format("  {}  {}", dashboard.address,
                         has_answered ? DateAndTime(NumberIn(dashboard.status, "time").value()) : ""),
             Style::kDim}});
  if (!dashboard.trouble.empty()) {
    const std::string words = dashboard.trouble + (has_answered ? ". What follows is old." : ".");
    for (const std::string& line : Wrap(Printable(words), viewport.width)) out.Line({{line, Style::kBad}});
    out.DimTheRest();
  }
  if (has_answered) RenderService(dashboard, viewport, out);
}

}  // namespace multiproc::report
