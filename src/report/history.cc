#include "multiproc/report/history.h"

#include <cmath>
#include <ranges>

namespace multiproc::report {
namespace {

constexpr std::chrono::seconds kSpan(600);
/// The least time between the points that are kept, and the time that a rate is taken over.
constexpr std::chrono::seconds kStep(4);

json::value Rounded(std::optional<double> value) {
  return value && std::isfinite(*value * 1e3) ? json::value(std::round(*value * 1e3) / 1e3) : json::value();
}

}  // namespace

History::Loads History::LoadsOf(const service::Reading& reading, Clock::time_point now) {
  Loads looks;
  for (const auto& [rank, health] : reading.health) {
    Load& look = looks[rank];
    const Tally& writers = health.roster->writers;
    if (reading.Find(rank) != nullptr && writers[Liveness::kUnknown] == 0) look.workers = writers[Liveness::kAlive];
    if (!health.is_up()) continue;
    look.running = health::ValueOf(health.signals(), health::kRunning);
    look.queued = health::ValueOf(health.signals(), health::kQueued);
    look.cache_usage = health::ValueOf(health.signals(), health::kCacheUsage);
    if (const auto tokens = health::ValueOf(health.signals(), health::kTokens)) look.tokens = {*tokens, now};

    if (!reading.measured_usage) continue;
    const auto usage = reading.measured_usage->find(rank);
    if (usage == reading.measured_usage->end() || usage->second.is_unseen || usage->second.processes == 0) continue;
    look.memory_bytes = usage->second.sum.resident_bytes;
    look.cpu_seconds = {usage->second.sum.cpu_seconds, usage->second.measured};
  }
  return looks;
}

/// Nothing across a reset or a gap, or over less than a second.
std::optional<double> History::RateOf(std::optional<TimedTotal> Load::* total, const Load& look,
                                      const Points& earlier) {
  const std::optional<TimedTotal>& last = look.*total;
  if (!last) return std::nullopt;
  TimedTotal first = *last;
  for (const Point& point : earlier | std::views::reverse) {
    const std::optional<TimedTotal>& count = point.*total;
    if (last->time - first.time >= kStep || !count || count->value > first.value) break;
    first = *count;
  }
  const double seconds = Seconds(last->time - first.time);
  return seconds >= 1 ? std::optional((last->value - first.value) / seconds) : std::nullopt;
}

void History::Record(const Loads& looks, Clock::time_point now) {
  std::erase_if(ranks_, [&](const auto& rank) { return !looks.contains(rank.first); });
  for (const auto& [rank, look] : looks) {
    Points& points = ranks_[rank];
    const Point point{look, now, RateOf(&Load::tokens, look, points), RateOf(&Load::cpu_seconds, look, points)};
    if (points.size() >= 2 && points.back().time - points[points.size() - 2].time < kStep) points.pop_back();
    points.push_back(point);
    while (now - points.front().time > kSpan) points.pop_front();
  }
}

json::value History::Report() const {
  json::array ranks;
  for (const auto& [rank, points] : ranks_) {
    const auto column = [&, &points = points](auto of) {
      json::array values;
      values.reserve(points.size());
      for (const Point& point : points) values.push_back(Rounded(std::invoke(of, point)));
      return values;
    };
    const auto age = [now = points.back().time](const Point& point) { return Seconds(now - point.time); };
    ranks.push_back(json::object{{"rank", ToJson(rank)},
                                 {"age", column(age)},
                                 {"running", column(&Point::running)},
                                 {"queued", column(&Point::queued)},
                                 {"cache_usage", column(&Point::cache_usage)},
                                 {"tokens_per_second", column(&Point::tokens_per_second)},
                                 {"workers", column(&Point::workers)},
                                 {"cpu_cores", column(&Point::cpu_cores)},
                                 {"memory_bytes", column(&Point::memory_bytes)}});
  }
  return json::object{{"seconds", kSpan.count()}, {"ranks", std::move(ranks)}};
}

}  // namespace multiproc::report
