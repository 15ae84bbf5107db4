#include "multiproc/merge/gauge_plan.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "multiproc/base/check.h"
#include "multiproc/base/clock.h"
#include "multiproc/merge/row_labels.h"

namespace multiproc::merge {
namespace {

std::size_t EngineIndex(const Engines& engines, const snapshot::Shard& shard) {
  return static_cast<std::size_t>(std::ranges::find(engines.ids, shard.name.id) - engines.ids.begin());
}

ModeChoice ChooseMode(const GaugePlan::Source& source) {
  ModeChoice choice{.in_force = source.snapshot.LeaderOf(source.metric).name.mode};
  for (const auto& [shard, holding] : source.metric.holders) {
    if (std::ranges::find(choice.written, shard->name.mode) == choice.written.end())
      choice.written.push_back(shard->name.mode);
  }
  if (!source.policy.within_rank || source.policy.by_engine()) return choice;
  const Mode ruled = source.policy.within_rank->mode;
  choice.lacks_times =
      ruled.fold == Fold::kMostRecent && std::ranges::count(choice.written, Fold::kMostRecent, &Mode::fold) == 0;
  choice.in_force =
      choice.lacks_times ? Mode{.fold = choice.in_force.fold, .live = choice.in_force.live || ruled.live} : ruled;
  return choice;
}

void Demote(std::span<TracedInput> inputs, Role role) {
  for (TracedInput& input : inputs) {
    if (input.role == Role::kCounted) input.role = role;
  }
}

}  // namespace

GaugePlan::GaugePlan(const Source& source, TableLayout header, const SharedLayout& previous, bool traced)
    : mode_(ChooseMode(source)),
      traced_(traced),
      by_engine_(source.policy.by_engine()),
      zero_if_empty_(by_engine_ && !source.engines.down && source.engines.ids.empty()),
      across_(source.policy.across_ranks ? *source.policy.across_ranks : rules::DefaultAcross(mode_.in_force)) {
  if (source.policy.max_age) max_age_ = Seconds(*source.policy.max_age);
  const bool per_writer = !by_engine_ && mode_.in_force.fold == Fold::kAll;
  const auto labels_of = [&](const Input& input) {
    return RowLabels(input.shard->entries.keys[input.entry]->label_set->first, Type::kGauge, source.policy,
                     per_writer ? &input.shard->name.id : nullptr);
  };

  // Labels are worked out once for each slot, not for each of the writers that have it.
  struct Seen {
    std::uint32_t addition;
    const snapshot::Shard* last_in;
  };
  boost::unordered_flat_map<std::uint32_t, Seen> slots;
  std::vector<std::pair<Input, std::uint32_t>> inputs;
  TableBuilder builder;
  std::uint32_t additions = 0;
  for (const auto& [shard, holding] : source.metric.holders) {
    const Role role = RoleOf(*shard, source.engines);
    const bool makes_rows = role == Role::kCounted || zero_if_empty_;
    if (!makes_rows && !traced) continue;
    for (const std::uint32_t entry : std::views::reverse(holding.entries)) {
      Input input{shard, entry, role};
      if (!makes_rows) {
        left_out_.emplace_back(labels_of(input), input);
        continue;
      }
      const auto [seen, is_new] = slots.try_emplace(shard->entries.slots[entry], Seen{});
      if (std::exchange(seen->second.last_in, shard) == shard) {
        input.role = Role::kShadowed;
      } else if (is_new || per_writer) {
        builder.Add(labels_of(input));
        seen->second.addition = additions++;
      }
      inputs.emplace_back(input, seen->second.addition);
    }
  }

  const TableBuilder::Built built = builder.Build(std::move(header), previous);
  layout_ = built.layout;
  const Pool empty{.fixed = Folding(mode_.in_force.fold)};
  const std::size_t engines = source.engines.ids.size();
  recipes_.assign(layout_->rows.size(), {std::vector(by_engine_ ? engines : 0, empty), empty});
  std::ranges::stable_partition(
      inputs, [&](const auto& pair) { return EngineIndex(source.engines, *pair.first.shard) < engines; });
  for (auto& [input, addition] : inputs) {
    const std::uint32_t row = built.row_of[addition];
    if (input.role == Role::kCounted) input.role = Assign(input, recipes_[row], source.engines);
    if (traced && input.role != Role::kCounted) left_out_.emplace_back(layout_->rows[row].labels, input);
  }
}

Role GaugePlan::RoleOf(const snapshot::Shard& shard, const Engines& engines) const {
  if (shard.dead() && (by_engine_ || mode_.in_force.live)) return Role::kDeadWriter;
  return by_engine_ && engines.down ? Role::kRankDown : Role::kCounted;
}

/// Engines' inputs must come first.
Role GaugePlan::Assign(const Input& input, Recipe& recipe, const Engines& engines) const {
  const std::size_t engine = EngineIndex(engines, *input.shard);
  const bool from_engine = engine < recipe.engines.size();
  if (!from_engine && !std::ranges::all_of(recipe.engines, &Pool::empty)) return Role::kNotTheEngine;
  Pool& pool = from_engine ? recipe.engines[engine] : recipe.others;
  if (IsFixed(input.shard->state) && !traced_) {
    pool.fixed.Add(input.value(), input.timestamp());
  } else {
    pool.inputs.push_back(input);
  }
  return Role::kCounted;
}

double GaugePlan::FoldPool(const Pool& pool, double now, TracedInputs* trace) const {
  Folding folding = pool.fixed;
  for (const Input& input : pool.inputs) folding.Add(input.value(), input.timestamp());
  if (folding.empty()) return kAbsent;
  const bool timed = mode_.in_force.fold == Fold::kMostRecent;
  const bool never_set = timed && folding.timestamp() == 0 && !by_engine_;
  const bool too_old = timed && folding.timestamp() != 0 && max_age_ && now - folding.timestamp() > *max_age_;
  if (trace != nullptr) {
    for (const Input& input : pool.inputs) {
      const Role role = never_set ? Role::kNeverSet : folding.RoleOf(input.value(), input.timestamp());
      trace->push_back(
          {input.shard, input.value(), input.timestamp(), too_old && role == Role::kCounted ? Role::kTooOld : role});
    }
  }
  return never_set || too_old ? kAbsent : folding.value();
}

double GaugePlan::CombineEngines(std::size_t row, const Moment& moment, TracedInputs* trace) const {
  const std::vector<Pool>& pools = recipes_[row].engines;
  std::vector<Share> shares;
  std::vector<std::pair<std::size_t, std::size_t>> traced;  // For each share, where its inputs start, and how many.
  for (std::size_t engine = 0; engine < pools.size(); ++engine) {
    const double value = FoldPool(pools[engine], moment.now, trace);
    if (IsAbsent(value)) continue;
    shares.push_back({moment.engines[engine], layout_->rows[row].identity, value});
    const std::size_t count = pools[engine].inputs.size();
    if (trace != nullptr) traced.emplace_back(trace->size() - count, count);
  }
  std::vector<Role> roles(traced.size(), Role::kCounted);
  const double value = Combine(across_, layout_->name, shares, roles);
  if (trace == nullptr) return value;
  for (std::size_t i = 0; i < traced.size(); ++i)
    Demote(std::span(*trace).subspan(traced[i].first, traced[i].second), roles[i]);
  return value;
}

double GaugePlan::EvaluateRow(std::size_t row, const Moment& moment, TracedInputs* trace) const {
  const Recipe& recipe = recipes_[row];
  if (!recipe.others.empty() || recipe.engines.empty())
    return recipe.others.empty() && zero_if_empty_ ? 0 : FoldPool(recipe.others, moment.now, trace);
  return recipe.engines.size() == 1 ? FoldPool(recipe.engines.front(), moment.now, trace)
                                    : CombineEngines(row, moment, trace);
}

void GaugePlan::Evaluate(const Moment& moment, std::span<double> values) const {
  CHECK(values.size() == recipes_.size());
  for (std::size_t row = 0; row < recipes_.size(); ++row) values[row] = EvaluateRow(row, moment, nullptr);
}

double GaugePlan::EngineValue(std::size_t row, std::size_t engine, double now) const {
  const Recipe& recipe = recipes_[row];
  return FoldPool(engine < recipe.engines.size() ? recipe.engines[engine] : recipe.others, now, nullptr);
}

Trace GaugePlan::Explain(const Source& source, const TableLayout& layout, const Moment& moment,
                         const TraceRequest& request) {
  const GaugePlan plan(source, {.name = layout.name}, nullptr, true);
  std::map<Labels, TracedSeries> by_labels;
  for (const Row& row : plan.layout_->rows) {
    if (!request.wants(row, 0)) continue;
    TracedSeries& series = by_labels[row.labels];
    series.value = plan.EvaluateRow(row.first, moment, &series.inputs);
  }
  for (const auto& [labels, input] : plan.left_out_) {
    if (request.wants({.labels = labels}, 0))
      by_labels[labels].inputs.push_back({input.shard, input.value(), input.timestamp(), input.role});
  }
  Trace trace;
  for (auto& [labels, series] : by_labels) {
    series.row.labels = labels;
    trace.series.push_back(std::move(series));
  }
  // Those that are served come first: dead writers may have left thousands that are not.
  std::ranges::stable_partition(trace.series, [](const TracedSeries& series) { return !IsAbsent(series.value); });
  trace.omitted = trace.series.size() - std::min(trace.series.size(), request.limit);
  trace.series.resize(trace.series.size() - trace.omitted);
  return trace;
}

}  // namespace multiproc::merge
