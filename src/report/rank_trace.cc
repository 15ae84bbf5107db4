#include "rank_trace.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "multiproc/exposition/lines.h"

namespace multiproc::report {
namespace {

using merge::Role;

struct Contribution {
  const store::Shard* shard = nullptr;
  double value = 0;
  double timestamp = 0;
  Role role = Role::kCounted;
};

struct Series {
  std::string name;
  double value = merge::kAbsent;
  std::vector<Contribution> contributions;
};

struct Trace {
  std::vector<Series> series;
  std::size_t omitted = 0;
};

/// Finds the entries that the plan let in and the mode then passed over.
void MarkIgnored(Series& series, const merge::RankFamily& family) {
  const shard::Fold fold = family.mode().fold;
  double latest = 0;
  for (const Contribution& contribution : series.contributions) {
    if (contribution.role == Role::kCounted) latest = std::fmax(latest, contribution.timestamp);
  }
  const auto judge = [&](const Contribution& contribution) {
    if (fold != shard::Fold::kMostRecent)
      return std::isnan(contribution.value) && !std::isnan(series.value) ? Role::kNotANumber : Role::kCounted;
    if (!family.policy.by_engine() && contribution.timestamp == 0) return Role::kNeverSet;
    if (!family.policy.by_engine() && contribution.timestamp < latest) return Role::kOvertaken;
    return merge::IsAbsent(series.value) ? Role::kTooOld : Role::kCounted;
  };
  for (Contribution& contribution : series.contributions) {
    if (contribution.role == Role::kCounted) contribution.role = judge(contribution);
  }
}

Trace TraceGauge(const merge::Member& member, const Selection& selection, const Labels& added) {
  const merge::RankFamily& family = *member.family;
  merge::Table scratch{.name = family.table.name};
  std::vector<merge::GaugePlan::Trace> entries;
  const merge::GaugePlan plan(*family.metric, family.policy, member.rank->election(), scratch, &entries);

  std::map<Labels, Series> by_labels;
  for (const auto& [input, labels] : entries) {
    if (!selection.Wants(scratch, {.labels = labels}, 0, added)) continue;
    const store::Entries& held = input.shard->entries;
    by_labels[labels].contributions.push_back(
        {input.shard, held.values[input.entry], held.timestamp(input.entry), input.role});
  }
  for (const merge::Row& row : family.table.rows) {
    if (const auto series = by_labels.find(row.labels); series != by_labels.end())
      series->second.value = family.table.values[row.first];
  }
  Trace trace;
  for (auto& [labels, series] : by_labels) {
    series.name = exposition::SeriesName(scratch, {.labels = labels}, 0);
    MarkIgnored(series, family);
    trace.series.push_back(std::move(series));
  }
  // Those that are served come first: dead writers may have left thousands that are not.
  std::ranges::stable_partition(trace.series, [](const Series& series) { return !merge::IsAbsent(series.value); });
  trace.omitted = trace.series.size() - std::min(trace.series.size(), selection.limit());
  trace.series.resize(trace.series.size() - trace.omitted);
  return trace;
}

using SeriesBySlot = boost::unordered_flat_map<std::uint32_t, std::vector<Series*>>;

void GatherContributions(const store::Metric& metric, const SeriesBySlot& series_of_slot) {
  for (const auto& [shard, holding] : metric.holders) {
    for (const std::uint32_t entry : holding.entries) {
      const auto fed = series_of_slot.find(shard->entries.slots[entry]);
      if (fed == series_of_slot.end()) continue;
      for (Series* series : fed->second) {
        if (series->contributions.empty() || series->contributions.back().shard != shard)
          series->contributions.push_back({shard});
        series->contributions.back().value += shard->entries.values[entry];
      }
    }
  }
}

Trace TraceTotals(const merge::RankFamily& family, const Selection& selection, const Labels& added) {
  const merge::Table& table = family.table;
  struct Stored {
    std::uint32_t first;
    std::uint32_t last;
  };
  Trace trace;
  std::vector<Stored> sources;  // For each series, the stored cells that add up to it.
  for (const merge::Row& row : table.rows) {
    for (std::uint32_t offset = 0; offset < table.CellCount(row); ++offset) {
      if (!selection.Wants(table, row, offset, added)) continue;
      if (trace.series.size() == selection.limit()) {
        ++trace.omitted;
        continue;
      }
      const bool cumulative = table.type == shard::Type::kHistogram && offset <= row.bounds.size();
      sources.push_back({cumulative ? row.first : row.first + offset, row.first + offset});
      ExactSum value;
      for (std::uint32_t cell = sources.back().first; cell <= sources.back().last; ++cell)
        value.Add(table.values[cell]);
      trace.series.push_back({exposition::SeriesName(table, row, offset), value.Value()});
    }
  }
  SeriesBySlot series_of_slot;
  for (const auto [slot, cell] : family.routes) {
    auto source = std::ranges::lower_bound(sources, cell, {}, &Stored::last);
    for (; source != sources.end() && source->first <= cell; ++source)
      series_of_slot[slot].push_back(&trace.series[source - sources.begin()]);
  }
  GatherContributions(*family.metric, series_of_slot);
  return trace;
}

json::object DescribeRun(std::span<const Contribution> run, const merge::Member& member) {
  const Contribution& first = run.front();
  const store::Shard& shard = *first.shard;
  merge::Folding folded(member.family->mode().fold);
  for (const Contribution& contribution : run) folded.Add(contribution.value, contribution.timestamp);
  const auto& engines = member.rank->election().engines;
  const bool single = run.size() == 1;
  return {{"shards", run.size()},
          {"file", single ? Text(shard.file_name) : nullptr},
          {"writer", single ? Text(shard.name.id) : nullptr},
          {"engine", !shard.dead() && std::ranges::find(engines, shard.name.id) != engines.end()},
          {"liveness", ToString(shard.state)},
          {"evidence", Describe(shard.writer.evidence())},
          {"value", Sample(folded.value())},
          {"timestamp", std::isnormal(folded.timestamp()) ? json::value(folded.timestamp()) : nullptr},
          {"counted", first.role == Role::kCounted},
          {"reason", OptionalText(Describe(first.role))}};
}

/// Long runs of writers that are dead, or very many that cannot be told from dead, make one row.
json::array DescribeContributions(std::vector<Contribution>& contributions, const merge::Member& member) {
  const auto kind = [](const Contribution& c) {
    return std::tuple(c.shard->state, c.role, c.shard->writer.evidence());
  };
  std::ranges::sort(contributions, {},
                    [&](const Contribution& c) { return std::tuple(kind(c), std::string_view(c.shard->file_name)); });
  json::array rows;
  for (auto start = contributions.begin(); start != contributions.end();) {
    const auto end =
        std::find_if(start, contributions.end(), [&](const Contribution& c) { return kind(c) != kind(*start); });
    const std::ptrdiff_t longest_listed = start->shard->dead() ? 3 : 100;
    const auto stop = end - start > longest_listed && start->shard->state != liveness::State::kAlive ? end : start + 1;
    rows.push_back(DescribeRun({start, stop}, member));
    start = stop;
  }
  return rows;
}

}  // namespace

json::object TraceRank(const merge::Member& member, const Selection& selection, const Labels& added) {
  const merge::RankFamily& family = *member.family;
  Trace trace;
  if (!family.policy.dropped() && !family.clipped) {
    trace = family.gauge ? TraceGauge(member, selection, added) : TraceTotals(family, selection, added);
  }
  json::array series;
  for (Series& one : trace.series) {
    series.push_back(json::object{{"series", one.name},
                                  {"value", Sample(one.value)},
                                  {"inputs", DescribeContributions(one.contributions, member)}});
  }
  const store::Directory& directory = member.rank->directory();
  return {{"rank", ToJson(directory.rank())},
          {"state", member.rank->election().down ? "down" : "up"},
          {"directory", Text(directory.folder().path)},
          {"mode", OptionalText(family.gauge ? shard::ToString(family.mode()) : "")},
          {"shards", family.metric->holders.size()},
          {"series", std::move(series)},
          {"series_omitted", trace.omitted}};
}

}  // namespace multiproc::report
