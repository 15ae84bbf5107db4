#include "multiproc/merge/gauge_plan.h"

#include <algorithm>

#include "multiproc/base/result.h"

namespace multiproc::merge {
namespace {

constexpr std::uint32_t kUntreated = UINT32_MAX;

struct GaugeHolder {
  const snapshot::Shard* shard;
  const snapshot::HeldEntries* holding;
  std::optional<std::size_t> engine;
};

/// What can be said of each entry before any live value is read.
class Roles {
 public:
  Roles(const GaugeSource& source, const Treatments& treatments) : engines_(source.engines) {
    if (std::ranges::any_of(treatments.all(), &Treatment::thins_dead_writers))
      last_dead_ = LastDeadWriters(source.metric);
  }

  Role Of(const snapshot::Shard& shard, std::uint32_t entry, const Treatment& treatment) const {
    if (treatment.dropped) return Role::kDropped;
    if (shard.dead() &&
        (treatment.by_engine || treatment.mode.live || (treatment.thins_dead_writers && !last_dead_.Has(shard, entry))))
      return Role::kDeadWriter;
    return treatment.by_engine && engines_.down ? Role::kRankDown : Role::kCounted;
  }

 private:
  const roster::Engines& engines_;
  LastDeadWriters last_dead_;
};

bool MakesRow(Role role, const Treatment& treatment) {
  return role == Role::kCounted || (treatment.zero_if_empty && !treatment.dropped);
}

/// Whether the values of dead writers count, and need not be told apart.
bool FoldsDeadWriters(const Treatments& treatments) {
  const Treatment& only = treatments.all().front();
  return treatments.all().size() == 1 && !only.by_engine && !only.mode.live && !only.keeps_writers_apart &&
         only.has_own_times();
}

bool DeadWritersMakeRows(const Treatments& treatments) {
  return std::ranges::any_of(treatments.all(), [](const Treatment& one) {
    return !one.dropped && (one.zero_if_empty || (!one.by_engine && !one.mode.live));
  });
}

/// The engines come first, in their order.
std::vector<GaugeHolder> HoldersOf(const GaugeSource& source, const Treatments& treatments, bool with_fixed) {
  const bool by_engine = std::ranges::any_of(treatments.all(), &Treatment::by_engine);
  std::vector<GaugeHolder> holders;
  const auto add = [&](const snapshot::Shard& shard, const snapshot::HeldEntries& holding) {
    holders.push_back(
        {&shard, &holding, by_engine && !shard.dead() ? source.engines.PlaceOf(shard.name.id) : std::nullopt});
  };
  if (with_fixed) {
    for (const auto& [shard, holding] : source.metric.holders) add(*shard, holding);
  } else {
    source.snapshot.ForEachUnfixedHolder(source.metric, add);
  }
  const auto others =
      std::ranges::partition(holders, [](const GaugeHolder& holder) { return holder.engine.has_value(); });
  std::ranges::sort(holders.begin(), others.begin(), {}, &GaugeHolder::engine);
  return holders;
}

/// The times that live writers have stored for another gauge.
class BorrowedTimes {
 public:
  explicit BorrowedTimes(const snapshot::Snapshot& snapshot) : snapshot_(snapshot) {}

  using Place = std::pair<const snapshot::Shard*, std::uint32_t>;

  /// The same writer's entry, for the same labels. Its shard is null if there is none.
  Place Find(const snapshot::Metric& clock, const snapshot::Shard& shard, const Labels& labels) {
    const auto [times, is_new] = by_clock_.try_emplace(&clock);
    if (is_new) {
      snapshot_.ForEachHolderNotDead(clock,
                                     [&, &into = times->second](const snapshot::Shard& lender, const auto& holding) {
                                       for (const std::uint32_t entry : holding.entries)
                                         into[{lender.name.id, lender.entries.labels(entry)}] = {&lender, entry};
                                     });
    }
    const auto found = times->second.find({shard.name.id, labels});
    return found != times->second.end() ? found->second : Place();
  }

 private:
  const snapshot::Snapshot& snapshot_;
  std::map<const snapshot::Metric*, std::map<std::pair<std::string_view, Labels>, Place>> by_clock_;
};

/// Gives each entry that makes a row the `Add` that made it. Labels are worked out once for each slot, not for each of
/// the writers that have it.
class RowAdder {
 public:
  explicit RowAdder(const GaugeSource& source) : row_labels_(source.metric, source.policy) {}

  Labels LabelsOf(const snapshot::Shard& shard, std::uint32_t entry, const Treatment& treatment) const {
    return row_labels_.Of(shard.entries.labels(entry), treatment.keeps_writers_apart ? &shard.name.id : nullptr);
  }

  std::uint32_t Add(const snapshot::Shard& shard, std::uint32_t entry, const Treatment& treatment) {
    const auto [seen, is_new] = slots_.try_emplace(shard.entries.slots[entry], Seen{});
    if (std::exchange(seen->second.last_in, &shard) != &shard && (is_new || treatment.keeps_writers_apart)) {
      builder.Add(LabelsOf(shard, entry, treatment));
      seen->second.addition = additions_++;
    }
    return seen->second.addition;
  }

  TableBuilder builder;

 private:
  struct Seen {
    std::uint32_t addition;
    const snapshot::Shard* last_in;
  };

  RowLabels row_labels_;
  boost::unordered_flat_map<std::uint32_t, Seen> slots_;
  std::uint32_t additions_ = 0;
};

/// For each row that a rule with matchers treats. Series with different rules may meet in one, once a label is dropped.
/// Then a rule with matchers beats the family's, and of two such, that of the series whose labels sort first.
std::map<std::uint32_t, std::uint32_t> ChooseTreatments(std::span<const GaugeHolder> holders,
                                                        const Treatments& treatments, const Roles& roles,
                                                        std::span<const std::uint32_t> row_of,
                                                        std::span<const std::uint32_t> additions) {
  std::map<std::uint32_t, std::uint32_t> places;
  std::map<std::uint32_t, const Labels*> chosen_for;
  auto addition = additions.begin();
  for (const GaugeHolder& holder : holders) {
    for (const std::uint32_t entry : holder.holding->entries) {
      const Labels& labels = holder.shard->entries.labels(entry);
      const auto place = static_cast<std::uint32_t>(treatments.PlaceOf(labels));
      const Treatment& treatment = treatments.all()[place];
      if (!MakesRow(roles.Of(*holder.shard, entry, treatment), treatment)) continue;
      const std::uint32_t row = row_of[*addition++];
      if (place == 0) continue;
      const Labels*& first = chosen_for[row];
      if (first != nullptr && *first <= labels) continue;
      first = &labels;
      places[row] = place;
    }
  }
  return places;
}

/// What `rows` returns for each entry that makes a row, in order.
std::vector<std::uint32_t> AddRows(std::span<const GaugeHolder> holders, const Treatments& treatments,
                                   const Roles& roles, RowAdder& rows) {
  std::vector<std::uint32_t> additions;
  for (const auto& [shard, holding, engine] : holders) {
    for (const std::uint32_t entry : holding->entries) {
      const Treatment& treatment = treatments.all()[treatments.PlaceOf(shard->entries.labels(entry))];
      if (MakesRow(roles.Of(*shard, entry, treatment), treatment))
        additions.push_back(rows.Add(*shard, entry, treatment));
    }
  }
  return additions;
}

}  // namespace

GaugePlan::GaugePlan(const GaugeSource& source, TableLayout header, const SharedLayout& previous, FixedValues* fixed)
    : traced_(fixed == nullptr) {
  const Treatments treatments(source);
  mode_ = treatments.mode();
  treatments_ = treatments.all();
  const bool folds_fixed = fixed != nullptr && FoldsDeadWriters(treatments);
  const auto folded =
      folds_fixed ? fixed->Update(source.metric, mode_.in_force.fold) : std::span<const FixedValues::FixedSeries>();
  const bool needs_all = traced_ || std::ranges::any_of(treatments_, &Treatment::goes_by_changes);
  const std::vector<GaugeHolder> holders =
      HoldersOf(source, treatments, needs_all || (!folds_fixed && DeadWritersMakeRows(treatments)));

  RowAdder rows(source);
  const Roles roles(source, treatments);
  std::vector<std::uint32_t> additions = AddRows(holders, treatments, roles, rows);
  for (const FixedValues::FixedSeries& series : folded)
    additions.push_back(rows.Add(*series.shard, series.entry, treatments_.front()));
  const TableBuilder::Built built = rows.builder.Build(std::move(header), previous);
  layout_ = built.layout;

  rows_.assign(layout_->rows.size(), {.others = {.fixed = Folding(Fold::kSum)}, .treatment = kUntreated});
  if (treatments_.size() > 1) {
    for (const auto& [row, place] : ChooseTreatments(holders, treatments, roles, built.row_of, additions))
      InputsFor(row, place);
  }
  BorrowedTimes borrowed(source.snapshot);
  auto addition = additions.begin();
  for (const auto& [shard, holding, engine] : holders) {
    const std::vector<bool> shadowed = FindShadowed(shard->entries, holding->entries);
    for (std::size_t i = 0; i < holding->entries.size(); ++i) {
      const std::uint32_t entry = holding->entries[i];
      const Labels& stored = shard->entries.labels(entry);
      const auto place = static_cast<std::uint32_t>(treatments.PlaceOf(stored));
      const Treatment& treatment = treatments_[place];
      Input input{shard, entry, roles.Of(*shard, entry, treatment), entry, shard};
      if (treatment.clock != nullptr)
        std::tie(input.timed_by, input.time_entry) = borrowed.Find(*treatment.clock, *shard, stored);
      if (treatment.goes_by_changes) {
        input.change = &source.changes.Of(*shard, entry);
        watched_.push_back(input);
      }
      if (!MakesRow(input.role, treatment)) {
        if (traced_) left_out_.emplace_back(rows.LabelsOf(*shard, entry, treatment), input);
        continue;
      }
      if (!shadowed.empty() && shadowed[i]) input.role = Role::kShadowed;
      AddToRow(input, engine, built.row_of[*addition++], place);
    }
  }
  for (const FixedValues::FixedSeries& series : folded)
    InputsFor(built.row_of[*addition++], 0).others.fixed.Add(series.folding);
  FindSuccessors(source);
}

void GaugePlan::FindSuccessors(const GaugeSource& source) {
  boost::unordered_flat_map<std::uint32_t, std::size_t> row_of_slot;
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    const RowInputs& inputs = rows_[row];
    if (inputs.is_live || !treatments_[inputs.treatment].thins_dead_writers) continue;
    for (const Input& input : inputs.others.inputs) row_of_slot[input.shard->entries.slots[input.entry]] = row;
  }
  if (row_of_slot.empty()) return;
  source.snapshot.ForEachHolderNotDead(source.metric, [&](const snapshot::Shard& shard, const auto& holding) {
    for (const std::uint32_t entry : holding.entries) {
      if (const auto row = row_of_slot.find(shard.entries.slots[entry]); row != row_of_slot.end())
        successors_[row->second].push_back({&shard, entry});
    }
  });
}

/// The first treatment that a row is given stays.
GaugePlan::RowInputs& GaugePlan::InputsFor(std::uint32_t row, std::uint32_t treatment) {
  RowInputs& inputs = rows_[row];
  if (inputs.treatment == kUntreated)
    inputs = {.others = {.fixed = Folding(treatments_[treatment].mode.fold)}, .treatment = treatment};
  return inputs;
}

void GaugePlan::AddToRow(Input input, std::optional<std::size_t> engine, std::uint32_t row, std::uint32_t treatment) {
  RowInputs& inputs = InputsFor(row, treatment);
  if (input.role == Role::kCounted) input.role = Assign(input, engine, inputs);
  if (traced_ && input.role != Role::kCounted) left_out_.emplace_back(layout_->rows[row].labels, input);
}

std::size_t GaugePlan::RowsByWriter(const GaugeSource& source) {
  const Treatments treatments(source);
  if (std::ranges::none_of(treatments.all(), &Treatment::keeps_writers_apart)) return 0;
  std::size_t rows = 0;
  const auto is_unbounded = [](const Treatment& one) { return !one.thins_dead_writers && !one.mode.live; };
  const bool with_dead = DeadWritersMakeRows(treatments) && std::ranges::any_of(treatments.all(), is_unbounded);
  for (const GaugeHolder& holder : HoldersOf(source, treatments, with_dead)) {
    if (with_dead || !holder.shard->dead()) rows += std::min(holder.holding->entries.size(), source.metric.cells);
  }
  return rows;
}

/// Engines' inputs must come first, and in their order.
Role GaugePlan::Assign(const Input& input, std::optional<std::size_t> engine, RowInputs& inputs) const {
  const Treatment& treatment = treatments_[inputs.treatment];
  if (!treatment.by_engine) engine.reset();
  if (!engine && !inputs.engines.empty()) return Role::kNotTheEngine;
  if (engine && (inputs.engines.empty() || inputs.engines.back().engine != *engine))
    inputs.engines.push_back({.fixed = Folding(treatment.mode.fold), .engine = *engine});
  Pool& pool = engine ? inputs.engines.back() : inputs.others;
  inputs.is_live = inputs.is_live || !input.shard->dead();
  if (IsFixed(input.shard->state) && !traced_ && treatment.has_own_times() && !treatment.thins_dead_writers) {
    pool.fixed.Add(input.value(), input.timestamp());
  } else {
    pool.inputs.push_back(input);
  }
  return Role::kCounted;
}

GaugePlan::TimedValue GaugePlan::FoldPool(const Pool& pool, const Treatment& treatment, double now,
                                          TracedInputs* trace) {
  const auto is_left_over = [&](const Input& input) { return treatment.mode.live && input.is_left_over(); };
  Folding folding = pool.fixed;
  for (const Input& input : pool.inputs) {
    if (!is_left_over(input)) folding.Add(input.value(), input.timestamp());
  }
  const bool timed = treatment.mode.fold == Fold::kMostRecent;
  const bool never_set = timed && folding.timestamp() == 0 && !treatment.zero_if_unset;
  const bool too_old =
      timed && folding.timestamp() != 0 && treatment.max_age && now - folding.timestamp() > *treatment.max_age;
  const auto role_of = [&](const Input& input) {
    if (is_left_over(input)) return Role::kLeftOver;
    const Role role = never_set ? Role::kNeverSet : folding.RoleOf(input.value(), input.timestamp());
    return too_old && role == Role::kCounted ? Role::kTooOld : role;
  };
  if (trace != nullptr) {
    for (const Input& input : pool.inputs)
      trace->push_back({input.shard, input.value(), input.timestamp(), role_of(input)});
  }
  return folding.empty() || never_set || too_old ? TimedValue() : TimedValue{folding.value(), folding.timestamp()};
}

GaugePlan::TimedValue GaugePlan::CombineEngines(std::size_t row, const Moment& moment, TracedInputs* trace) const {
  const Treatment& treatment = treatments_[rows_[row].treatment];
  std::vector<Share> shares;
  std::vector<std::pair<std::size_t, std::size_t>> traced;  // For each share, where its inputs start, and how many.
  TimedValue combined;
  for (const Pool& pool : rows_[row].engines) {
    const auto [value, time] = FoldPool(pool, treatment, moment.now, trace);
    if (IsAbsent(value)) continue;
    combined.time = std::max(combined.time, time);
    shares.push_back({moment.engines[pool.engine], &layout_->rows[row].identity, value});
    const std::size_t count = pool.inputs.size();
    if (trace != nullptr) traced.emplace_back(trace->size() - count, count);
  }
  std::vector<Role> roles(traced.size(), Role::kCounted);
  combined.value = Combine(treatment.across, layout_->name, shares, roles);
  if (trace == nullptr) return combined;
  for (std::size_t i = 0; i < traced.size(); ++i)
    Demote(std::span(*trace).subspan(traced[i].first, traced[i].second), roles[i]);
  return combined;
}

GaugePlan::TimedValue GaugePlan::EvaluateRow(std::size_t row, const Moment& moment, TracedInputs* trace) const {
  const RowInputs& inputs = rows_[row];
  const Treatment& treatment = treatments_[inputs.treatment];
  if (inputs.engines.size() > 1) return CombineEngines(row, moment, trace);
  if (const auto live = successors_.find(row);
      live != successors_.end() &&
      std::ranges::any_of(live->second, [](const Input& one) { return one.value() != 0; })) {
    for (const Input& input : inputs.others.inputs) {
      if (trace != nullptr) trace->push_back({input.shard, input.value(), input.timestamp(), Role::kDeadWriter});
    }
    return {};
  }
  const Pool& pool = inputs.engines.empty() ? inputs.others : inputs.engines.front();
  return pool.empty() && treatment.zero_if_empty ? TimedValue{0} : FoldPool(pool, treatment, moment.now, trace);
}

void GaugePlan::Evaluate(const Moment& moment, std::span<double> values, std::span<double> times) const {
  CHECK(values.size() == rows_.size());
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    const TimedValue sample = EvaluateRow(row, moment, nullptr);
    values[row] = sample.value;
    if (!times.empty()) times[row] = sample.time;
  }
}

std::vector<bool> GaugePlan::FindLiveRows() const {
  std::vector<bool> live;
  std::ranges::transform(rows_, std::back_inserter(live), &RowInputs::is_live);
  return live;
}

bool GaugePlan::has_times() const {
  return std::ranges::any_of(treatments_, [](const Treatment& one) { return one.mode.fold == Fold::kMostRecent; });
}

double GaugePlan::EngineValue(std::size_t row, std::size_t engine, double now) const {
  const RowInputs& inputs = rows_[row];
  const Treatment& treatment = treatments_[inputs.treatment];
  if (!treatment.by_engine) return FoldPool(inputs.others, treatment, now, nullptr).value;
  const auto own = std::ranges::equal_range(inputs.engines, engine, {}, &Pool::engine);
  return own.empty() ? kAbsent : FoldPool(own.front(), treatment, now, nullptr).value;
}

Trace GaugePlan::Explain(const GaugeSource& source, const TableLayout& layout, const Moment& moment,
                         const CellFilter& wants) {
  const GaugePlan plan(source, {.name = layout.name}, nullptr, nullptr);
  std::map<Labels, TracedSeries> by_labels;
  for (const Row& row : plan.layout_->rows) {
    if (!wants(row, 0)) continue;
    TracedSeries& series = by_labels[row.labels];
    series.value = plan.EvaluateRow(row.first, moment, &series.inputs).value;
  }
  for (const auto& [labels, input] : plan.left_out_) {
    if (wants({.labels = labels}, 0))
      by_labels[labels].inputs.push_back({input.shard, input.value(), input.timestamp(), input.role});
  }
  Trace trace;
  for (auto& [labels, series] : by_labels) {
    series.row.labels = labels;
    trace.series.push_back(std::move(series));
  }
  return trace;
}

}  // namespace multiproc::merge
