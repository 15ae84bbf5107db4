#include "multiproc/merge/gauge_plan.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "multiproc/base/check.h"
#include "multiproc/base/clock.h"
#include "multiproc/merge/row_labels.h"

namespace multiproc::merge {
namespace {

struct Holder {
  const snapshot::Shard* shard;
  const snapshot::Holding* holding;
  Role role;
  std::optional<std::size_t> engine;
};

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

bool KeepsWritersApart(const GaugePlan::Source& source, Mode mode) {
  return !source.policy.by_engine() && mode.fold == Fold::kAll && !source.policy.Drops("pid");
}

/// The engines come first, in their order.
std::vector<Holder> HoldersOf(const GaugePlan::Source& source, Mode mode) {
  const bool by_engine = source.policy.by_engine();
  std::vector<Holder> holders;
  holders.reserve(source.metric.holders.size());
  for (const auto& [shard, holding] : source.metric.holders) {
    Role role = by_engine && source.engines.down ? Role::kRankDown : Role::kCounted;
    if (shard->dead() && (by_engine || mode.live)) role = Role::kDeadWriter;
    const bool may_be_engine = by_engine && role == Role::kCounted;
    holders.push_back({shard, &holding, role, may_be_engine ? source.engines.PlaceOf(shard->name.id) : std::nullopt});
  }
  const auto others = std::ranges::partition(holders, [](const Holder& holder) { return holder.engine.has_value(); });
  std::ranges::sort(holders.begin(), others.begin(), {}, &Holder::engine);
  return holders;
}

/// Returns, for each entry of the holders, the `Add` that made its row. Labels are worked out once for each slot, not
/// for each of the writers that have it.
std::vector<std::uint32_t> AddRows(auto holders, bool per_writer, const auto& labels_of, TableBuilder& builder) {
  struct Seen {
    std::uint32_t addition;
    const snapshot::Shard* last_in;
  };
  boost::unordered_flat_map<std::uint32_t, Seen> slots;
  std::vector<std::uint32_t> addition_of;
  std::uint32_t additions = 0;
  for (const auto& [shard, holding, role, engine] : holders) {
    for (const std::uint32_t entry : holding->entries) {
      const auto [seen, is_new] = slots.try_emplace(shard->entries.slots[entry], Seen{});
      if (std::exchange(seen->second.last_in, shard) != shard && (is_new || per_writer)) {
        builder.Add(labels_of(shard, entry));
        seen->second.addition = additions++;
      }
      addition_of.push_back(seen->second.addition);
    }
  }
  return addition_of;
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
  const bool per_writer = KeepsWritersApart(source, mode_.in_force);
  const RowLabels row_labels(source.metric, source.policy);
  const auto labels_of = [&](const snapshot::Shard* shard, std::uint32_t entry) {
    return row_labels.Of(shard->entries.keys[entry]->label_set->first, per_writer ? &shard->name.id : nullptr);
  };
  const auto makes_rows = [this](const Holder& holder) { return holder.role == Role::kCounted || zero_if_empty_; };
  const std::vector<Holder> holders = HoldersOf(source, mode_.in_force);

  TableBuilder builder;
  const std::vector<std::uint32_t> addition_of =
      AddRows(holders | std::views::filter(makes_rows), per_writer, labels_of, builder);
  const TableBuilder::Built built = builder.Build(std::move(header), previous);
  layout_ = built.layout;

  recipes_.assign(layout_->rows.size(), {.others = {.fixed = Folding(mode_.in_force.fold)}});
  auto addition = addition_of.begin();
  for (const Holder& holder : holders) {
    if (!makes_rows(holder) && !traced) continue;
    const std::vector<bool> shadowed = FindShadowed(holder.shard->entries, holder.holding->entries);
    for (std::size_t i = 0; i < holder.holding->entries.size(); ++i) {
      Input input{holder.shard, holder.holding->entries[i], holder.role};
      if (!makes_rows(holder)) {
        left_out_.emplace_back(labels_of(input.shard, input.entry), input);
        continue;
      }
      const std::uint32_t row = built.row_of[*addition++];
      if (!shadowed.empty() && shadowed[i]) input.role = Role::kShadowed;
      if (input.role == Role::kCounted) input.role = Assign(input, holder.engine, recipes_[row]);
      if (traced && input.role != Role::kCounted) left_out_.emplace_back(layout_->rows[row].labels, input);
    }
  }
}

std::size_t GaugePlan::RowsByWriter(const Source& source) {
  const Mode mode = ChooseMode(source).in_force;
  if (!KeepsWritersApart(source, mode)) return 0;
  std::size_t rows = 0;
  for (const Holder& holder : HoldersOf(source, mode)) {
    if (holder.role == Role::kCounted) rows += std::min(holder.holding->entries.size(), source.metric.cells);
  }
  return rows;
}

/// Engines' inputs must come first, and in their order.
Role GaugePlan::Assign(const Input& input, std::optional<std::size_t> engine, Recipe& recipe) const {
  if (!engine && !recipe.engines.empty()) return Role::kNotTheEngine;
  if (engine && (recipe.engines.empty() || recipe.engines.back().engine != *engine))
    recipe.engines.push_back({.fixed = Folding(mode_.in_force.fold), .engine = *engine});
  Pool& pool = engine ? recipe.engines.back() : recipe.others;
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
  std::vector<Share> shares;
  std::vector<std::pair<std::size_t, std::size_t>> traced;  // For each share, where its inputs start, and how many.
  for (const Pool& pool : recipes_[row].engines) {
    const double value = FoldPool(pool, moment.now, trace);
    if (IsAbsent(value)) continue;
    shares.push_back({moment.engines[pool.engine], layout_->rows[row].identity, value});
    const std::size_t count = pool.inputs.size();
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
  if (recipe.engines.empty())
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
  if (!by_engine_) return FoldPool(recipe.others, now, nullptr);
  const auto own = std::ranges::equal_range(recipe.engines, engine, {}, &Pool::engine);
  return own.empty() ? kAbsent : FoldPool(own.front(), now, nullptr);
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
