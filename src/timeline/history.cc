// The part of `History` that takes in looks.

#include "multiproc/timeline/history.h"

#include <ranges>

#include "spans.h"

namespace multiproc::timeline {
namespace {

History::Load LoadOf(RankId rank, const health::RankHealth& health, const service::Reading& reading,
                     Clock::time_point now) {
  History::Load look{.is_up = health.is_up(), .is_out = health.verdict.health <= health::Health::kDown};
  const Tally& writers = health.roster->writers;
  if (reading.Find(rank) != nullptr && writers[Liveness::kUnknown] == 0) look.workers = writers[Liveness::kAlive];
  if (!look.is_up) return look;
  const health::Signals& signals = health.signals();
  look.running = health::RunningOf(signals);
  look.queued = health::ValueOf(signals, health::kQueued);
  look.cache_usage = health::ValueOf(signals, health::kCacheUsage);
  if (const auto tokens = health::ValueOf(signals, health::kTokens)) look.tokens = {*tokens, now};
  const auto running = signals.find(health::kRunning);
  look.is_shared = running != signals.end() && running->second.is_shared;

  if (!reading.measured_usage) return look;
  const auto usage = reading.measured_usage->find(rank);
  if (usage == reading.measured_usage->end() || usage->second.is_unseen || usage->second.processes == 0) return look;
  look.memory_bytes = usage->second.sum.resident_bytes;
  look.cpu_seconds = {usage->second.sum.cpu_seconds, usage->second.measured};
  return look;
}

}  // namespace

void History::Record(const service::Reading& reading) {
  const Clock::time_point now = Clock::now();
  // Under other rules, the same shards may give other totals.
  if (std::exchange(config_, reading.config).lock() != reading.config) {
    for (Track& track : ranks_ | std::views::values) track.totals.reset();
  }
  Loads looks;
  for (const auto& [rank, health] : reading.health) looks.emplace(rank, LoadOf(rank, health, reading, now));
  auto earlier = std::exchange(measured_, {});
  for (const merge::MergedRank& rank : reading.ranks) {
    const std::optional<health::LatencyTotals>& last = ranks_[rank.id].totals;
    const bool is_same = last && earlier[rank.id].lock() == rank.values;
    looks.try_emplace(rank.id, Load{.is_rank = false}).first->second.latency =
        is_same ? last : health::MeasureLatency(reading.config->health.latency, rank);
    measured_[rank.id] = rank.values;
  }
  Record(looks, now);
}

void History::Record(const Loads& looks, Clock::time_point now) {
  const Clock::time_point before = std::exchange(last_look_, now);
  for (auto& [rank, track] : ranks_) {
    if (looks.contains(rank)) continue;
    if (std::exchange(track.is_listed, false)) track.Add({.time = now, .is_gap = true});
    track.totals.reset();
  }
  std::erase_if(ranks_, [&](const auto& rank) {
    const std::deque<Point>& points = rank.second.points;
    return !looks.contains(rank.first) && (points.empty() || now - points.back().time > kSpan);
  });

  std::optional<health::Rise> of_service;
  std::vector<Point> points;
  for (const auto& [rank, look] : looks) {
    Track& track = ranks_[rank];
    std::tie(track.is_listed, track.is_out) = std::pair(look.is_rank, look.is_out);
    if (const auto earlier = std::exchange(track.totals, look.latency); earlier && look.latency) {
      const health::Rise rise = health::Rise::Between(*earlier, *look.latency);
      (of_service ? *of_service : of_service.emplace()) += rise;
      track.AddUp(rise);
      if (look.is_rank) track.Count({before, now, rise});
    }
    if (!look.is_rank) continue;
    Point point{.time = now, .tokens = look.tokens, .cpu_seconds = look.cpu_seconds};
    point.figures = {look.running,
                     look.queued,
                     track.RateOf(&Point::tokens, point),
                     look.workers,
                     track.RateOf(&Point::cpu_seconds, point),
                     look.memory_bytes,
                     look.cache_usage};
    if (look.is_up) track.FillInLatency(point);
    track.Add(point);
    if (look.is_shared && !points.empty()) point.figures[kRunning] = point.figures[kQueued] = std::nullopt;
    points.push_back(point);
  }
  Point sum = SumOf(points, now);
  if (of_service) service_.Count({before, now, *of_service});
  if (std::ranges::any_of(looks, [](const auto& one) { return one.second.is_rank && one.second.is_up; }))
    service_.FillInLatency(sum);
  service_.Add(sum);
}

History::Point History::SumOf(const std::vector<Point>& ranks, Clock::time_point now) {
  Point sum{now};
  for (std::size_t figure = 0; figure <= kCacheUsage; ++figure) {
    double total = 0;
    int count = 0;
    for (const Point& rank : ranks) {
      total += rank.figures.at(figure).value_or(0);
      count += rank.figures.at(figure) ? 1 : 0;
    }
    if (count > 0) sum.figures.at(figure) = figure == kCacheUsage ? total / count : total;
  }
  return sum;
}

void History::Track::Add(const Point& point) {
  const bool is_crowded = points.size() >= 2 && points.back().time - points[points.size() - 2].time < kStep;
  if (is_crowded && !points.back().is_gap) points.pop_back();
  points.push_back(point);
  while (point.time - points.front().time > kSpan) points.pop_front();
}

void History::Track::Count(const Stretch& stretch) {
  if (stretches.empty() || stretches.back().to != stretch.from || stretch.from - stretches.back().from >= kStep) {
    stretches.push_back(stretch);
  } else {
    stretches.back().to = stretch.to;
    stretches.back().rise += stretch.rise;
  }
  while (stretch.to - stretches.front().to > kWindow) stretches.pop_front();
}

void History::Track::AddUp(const health::Rise& rise) {
  for (std::size_t i = 0; i < counted.size(); ++i) {
    const health::Rise::Fraction sum = counted.at(i).value_or(health::Rise::Fraction{0, 0});
    if (const auto& more = rise.quotients.at(i))
      counted.at(i) = {sum.of + std::max(more->of, 0.0), sum.per + std::max(more->per, 0.0)};
  }
}

health::ByQuotient<health::Rise::Fraction> History::CountedOf(RankId rank) const {
  const auto track = ranks_.find(rank);
  return track != ranks_.end() ? track->second.counted : decltype(Track::counted)();
}

/// From the stretches that lie mostly within the window.
void History::Track::FillInLatency(Point& point) const {
  health::Rise rise;
  double seconds = 0;
  for (const Stretch& stretch : stretches) {
    if ((point.time - stretch.from) + (point.time - stretch.to) > 2 * kWindow) continue;
    rise += stretch.rise;
    seconds += Seconds(stretch.to - stretch.from);
  }
  auto& figures = point.figures;
  if (rise.requests && seconds >= 1) figures[kRequestRate] = *rise.requests / seconds;
  for (const auto& [quantile, figure] : {std::pair(0.5, kMedian), std::pair(0.95, kP95)}) {
    if (const auto found = rise.FirstToken(quantile))
      std::tie(figures.at(figure), figures.at(figure + 1)) = std::pair(found->seconds, found->is_over ? 1 : 0);
  }
  figures[kTokenTime] = rise.Of(health::Quotient::kTokenTime);
  figures[kAcceptance] = rise.Of(health::Quotient::kAcceptance);
  figures[kPrefixHits] = rise.Of(health::Quotient::kPrefixHits);
}

/// Nothing across a reset or a gap, or over less than a second.
std::optional<double> History::Track::RateOf(std::optional<TimedTotal> Point::* total, const Point& newest) const {
  const std::optional<TimedTotal>& last = newest.*total;
  if (!last) return std::nullopt;
  TimedTotal first = *last;
  for (const Point& point : points | std::views::reverse) {
    const std::optional<TimedTotal>& count = point.*total;
    if (last->time - first.time >= kStep || !count || count->value > first.value) break;
    first = *count;
  }
  const double seconds = Seconds(last->time - first.time);
  return seconds >= 1 ? std::optional((last->value - first.value) / seconds) : std::nullopt;
}

}  // namespace multiproc::timeline
