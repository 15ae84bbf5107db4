#include "rank_trace.h"

#include <algorithm>
#include <cmath>

#include "multiproc/exposition/lines.h"

namespace multiproc::report {
namespace {

using merge::TracedInput;

json::object DescribeRun(std::span<const TracedInput> run, const roster::Engines& engines, Fold fold) {
  const TracedInput& first = run.front();
  const snapshot::Shard& shard = *first.shard;
  merge::Folding folded(fold);
  for (const TracedInput& input : run) folded.Add(input.value, input.timestamp);
  const bool single = run.size() == 1;
  return {{"shards", run.size()},
          {"file", single ? Text(shard.file_name) : nullptr},
          {"writer", single ? Text(shard.name.id) : nullptr},
          {"engine", !shard.dead() && engines.places.contains(shard.name.id)},
          {"liveness", ToString(shard.liveness)},
          {"evidence", Describe(shard.evidence)},
          {"value", Sample(folded.value())},
          {"timestamp", std::isnormal(folded.timestamp()) ? json::value(folded.timestamp()) : nullptr},
          {"counted", first.role == merge::Role::kCounted},
          {"reason", OptionalText(Describe(first.role))}};
}

/// Long runs of writers that are dead, or very many that cannot be told from dead, make one row.
json::array DescribeInputs(std::vector<TracedInput>& inputs, const roster::Engines& engines, Fold fold) {
  const auto kind = [](const TracedInput& input) {
    return std::tuple(input.shard->liveness, input.role, input.shard->evidence);
  };
  std::ranges::sort(inputs, {}, [&](const TracedInput& input) {
    return std::tuple(kind(input), std::string_view(input.shard->file_name));
  });
  json::array rows;
  for (auto start = inputs.begin(); start != inputs.end();) {
    const auto end =
        std::find_if(start, inputs.end(), [&](const TracedInput& input) { return kind(input) != kind(*start); });
    const std::ptrdiff_t longest_listed = start->shard->dead() ? 3 : 100;
    const bool as_one = end - start > longest_listed && start->shard->liveness != Liveness::kAlive;
    const std::ptrdiff_t step = as_one ? end - start : 1;
    for (; start != end; start += step) rows.push_back(DescribeRun({start, start + step}, engines, fold));
  }
  return rows;
}

}  // namespace

json::object DescribeTrace(merge::Trace trace, const merge::MergedRank& rank, const merge::RankFamily& family,
                           const snapshot::Snapshot& snapshot) {
  const roster::Engines& engines = rank.plan->engines;
  json::array series;
  for (merge::TracedSeries& one : trace.series) {
    one.row.labels = one.row.labels.With(snapshot.rank_labels);
    series.push_back(json::object{{"series", exposition::SeriesName(*family.layout, one.row, one.offset)},
                                  {"value", Sample(one.value)},
                                  {"inputs", DescribeInputs(one.inputs, engines, family.mode.in_force.fold)}});
  }
  return {{"rank", ToJson(rank.id)},
          {"directory", Text(rank.origin)},
          {"mode", OptionalText(family.is_gauge() ? ToString(family.mode.in_force) : "")},
          {"shards", family.MetricIn(snapshot).holders.size()},
          {"series", std::move(series)},
          {"series_omitted", trace.omitted}};
}

}  // namespace multiproc::report
