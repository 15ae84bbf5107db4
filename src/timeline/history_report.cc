// The part of `History` that speaks JSON.

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/core.h>

#include "multiproc/timeline/history.h"
#include "spans.h"

namespace multiproc::timeline {
namespace {

/// In the order of `History::Figure`.
constexpr auto kFigureNames = std::to_array<std::string_view>(
    {"running", "queued", "tokens_per_second", "workers", "cpu_cores", "memory_bytes", "cache_usage",
     "requests_per_second", "first_token_p50_seconds", "first_token_p50_is_over", "first_token_p95_seconds",
     "first_token_p95_is_over", "token_seconds", "acceptance", "prefix_hit_rate"});

json::value Rounded(std::optional<double> value) {
  if (!value || !std::isfinite(*value * 1e3)) return {};
  const double scale = std::abs(*value) < 1 ? 1e6 : 1e3;
  return std::round(*value * scale) / scale;
}

json::value Spelled(std::size_t figure, std::optional<double> value) {
  return value && kFigureNames.at(figure).ends_with("_is_over") ? json::value(*value != 0) : Rounded(value);
}

std::optional<double> Unspelled(const json::value& value) {
  if (value.is_null()) return std::nullopt;
  return value.is_bool() ? (value.get_bool() ? 1 : 0) : value.to_number<double>();
}

Clock::duration Lasting(double seconds) {
  return std::chrono::round<Clock::duration>(std::chrono::duration<double>(std::clamp(seconds, 0.0, 1e6)));
}

/// The ranks that have the highest score, if that is over `margin` times the median of the others. Null if none has.
json::value StandingOut(const std::map<RankId, double>& scores, double margin, std::string (*tell)(double score)) {
  std::vector<double> sorted;
  std::ranges::copy(scores | std::views::values, std::back_inserter(sorted));
  std::ranges::sort(sorted);
  if (sorted.size() < 2 || sorted.back() <= margin * sorted[(sorted.size() - 2) / 2]) return {};
  std::set<RankId> ranks;
  for (const auto& [rank, score] : scores) {
    if (score == sorted.back()) ranks.insert(rank);
  }
  return json::object{{"ranks", report::ToJson(ranks)},
                      {"text", report::NameRanks(ranks) + ", " + tell(sorted.back())}};
}

}  // namespace

json::object History::Track::Newest() const {
  static_assert(kFigureNames.size() == kFigures);
  json::object newest;
  for (std::size_t figure = 0; figure < kFigures; ++figure)
    newest[kFigureNames.at(figure)] = Spelled(figure, points.empty() ? std::nullopt : points.back().figures.at(figure));
  return newest;
}

json::object History::Track::Columns(Clock::time_point now) const {
  const auto column = [this](const auto& of) {
    json::array values;
    values.reserve(points.size());
    for (const Point& point : points) values.push_back(of(point));
    return values;
  };
  json::object columns;
  columns["age"] =
      column([now](const Point& point) { return json::value(std::round(Seconds(now - point.time) * 1e3) / 1e3); });
  for (std::size_t figure = 0; figure < kFigures; ++figure)
    columns[kFigureNames.at(figure)] =
        column([figure](const Point& point) { return Spelled(figure, point.figures.at(figure)); });
  return columns;
}

void History::Track::Restore(const json::value& columns, Clock::time_point then) {
  const json::array& ages = columns.at("age").as_array();
  for (std::size_t i = 0; i < ages.size(); ++i) {
    Point point{then - Lasting(ages[i].to_number<double>())};
    for (std::size_t figure = 0; figure < kFigures; ++figure) {
      if (const json::value* column = columns.as_object().if_contains(kFigureNames.at(figure)))
        point.figures.at(figure) = Unspelled(column->at(i));
    }
    points.push_back(point);
  }
  if (!points.empty()) points.push_back({.time = then, .is_gap = true});
}

std::set<RankId> History::ranks() const {
  const auto ids = ranks_ | std::views::keys;
  return {ids.begin(), ids.end()};
}

json::value History::Report() const {
  std::set<RankId> listed;
  for (const auto& [rank, track] : ranks_) {
    if (track.is_listed) listed.insert(rank);
  }
  return Report(listed);
}

json::value History::Report(const std::set<RankId>& ranks) const {
  json::array described;
  for (const auto& [rank, track] : ranks_) {
    if (!ranks.contains(rank) || track.points.empty()) continue;
    described.emplace_back(track.Columns(last_look_)).as_object()["rank"] = report::ToJson(rank);
  }
  json::object report{{"time", WallSecondsAt(last_look_)}, {"seconds", kSpan.count()}};
  report["service"] = service_.Columns(last_look_);
  report["ranks"] = std::move(described);
  return report;
}

void History::Restore(const json::value& report) {
  const Clock::time_point then = Clock::now() - Lasting(WallSeconds() - report.at("time").to_number<double>());
  History restored;
  restored.service_.Restore(report.at("service"), then);
  for (const json::value& rank : report.at("ranks").as_array())
    restored.ranks_[report::RankIn(rank.at("rank"))].Restore(rank, then);
  *this = std::move(restored);
}

json::object History::Standouts() const {
  std::map<RankId, double> loads;
  std::map<RankId, double> slowness;
  for (const auto& [rank, track] : ranks_) {
    if (!track.is_listed || track.is_out) continue;
    health::Rise::Fraction load;
    health::Rise::Fraction pace;
    bool is_at_work = false;
    for (const Point& point : track.points) {
      if (last_look_ - point.time > kWindow) continue;
      const auto& figures = point.figures;
      const double running = figures[kRunning].value_or(0);
      if (figures[kRunning] || figures[kQueued])
        load = {load.of + running + figures[kQueued].value_or(0), load.per + 1};
      is_at_work = running > 0 && figures[kTokenRate];
      if (is_at_work) pace = {pace.of + running, pace.per + *figures[kTokenRate]};
    }
    if (load.per > 0) loads[rank] = load.of / load.per;
    if (is_at_work) slowness[rank] = pace.of / pace.per;
  }
  const auto tell_load = [](double requests) { return fmt::format("with {:.1f} requests on average", requests); };
  const auto tell_pace = [](double seconds) {
    return fmt::format("at {:.1f} tokens a second for each request", 1 / seconds);
  };
  return {{"busiest", StandingOut(loads, 1.1, tell_load)}, {"slowest", StandingOut(slowness, 1.25, tell_pace)}};
}

void History::AddRecent(json::object& status) const {
  for (json::value& rank : status.at("ranks").as_array()) {
    json::object newest = ranks_.at(report::RankIn(rank.at("rank"))).Newest();
    rank.as_object()["recent"] = std::move(newest);
  }
  status["recent"] = service_.Newest();
  status["standouts"] = Standouts();
}

}  // namespace multiproc::timeline
