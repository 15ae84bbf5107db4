#include "multiproc/merge/gauge_plan.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "multiproc/base/clock.h"
#include "multiproc/base/text.h"

namespace multiproc::merge {
namespace {

bool Drops(const rules::Policy& policy, const std::string& label) {
  return policy.drop_labels && std::ranges::find(*policy.drop_labels, label) != policy.drop_labels->end();
}

std::size_t EngineIndex(const Election& election, const store::Shard& shard) {
  return static_cast<std::size_t>(std::ranges::find(election.engines, shard.name.id) - election.engines.begin());
}

}  // namespace

std::string_view Describe(Role role) {
  switch (role) {
    case Role::kDeadWriter:
      return "its writer is dead";
    case Role::kNotTheEngine:
      return "not the engine";
    case Role::kRankDown:
      return "every engine is dead";
    case Role::kShadowed:
      return "the shard has a later entry for this series";
    case Role::kNeverSet:
      return "it was never set";
    case Role::kOvertaken:
      return "another was set later";
    case Role::kTooOld:
      return "it is older than max_age";
    case Role::kNotANumber:
      return "min and max ignore NaN";
    case Role::kCounted:
      break;
  }
  return "";
}

Labels RowLabels(const Labels& stored, shard::Type type, const rules::Policy& policy, const std::string* writer) {
  static const std::array<std::string, 4> reserved_by_type = {"", "pid", "", "le"};
  Labels labels = stored;
  if (policy.drop_labels) std::erase_if(labels, [&](const Label& label) { return Drops(policy, label.name); });
  AvoidClashes(labels, std::span(&reserved_by_type[static_cast<std::size_t>(type)], 1));
  if (writer != nullptr && !Drops(policy, "pid")) AddLabel(labels, {"pid", ValidUtf8(*writer)});
  return labels;
}

GaugePlan::GaugePlan(const store::Metric& metric, const rules::Policy& policy, const Election& election, Table& table,
                     std::vector<Trace>* trace)
    : by_engine_(policy.by_engine()), zero_if_empty_(by_engine_ && !election.down && election.engines.empty()) {
  ChooseMode(metric, policy);
  if (policy.max_age) max_age_ = Seconds(*policy.max_age);
  across_ = policy.across_ranks ? *policy.across_ranks : rules::DefaultAcross(mode_);
  const bool per_writer = !by_engine_ && mode_.fold == shard::Fold::kAll;
  const auto labels_of = [&](const Input& input) {
    return RowLabels(input.shard->entries.keys[input.entry]->label_set->first, metric.type, policy,
                     per_writer ? &input.shard->name.id : nullptr);
  };

  // Labels are worked out once for each slot, not for each of the writers that have it.
  struct Seen {
    std::uint32_t addition;
    const store::Shard* last_in;
  };
  boost::unordered_flat_map<std::uint32_t, Seen> slots;
  std::vector<std::pair<Input, std::uint32_t>> inputs;
  TableBuilder builder;
  std::uint32_t additions = 0;
  for (const auto& [shard, holding] : metric.holders) {
    const Role role = RoleOf(*shard, election);
    const bool makes_rows = role == Role::kCounted || zero_if_empty_;
    if (!makes_rows && trace == nullptr) continue;
    for (const std::uint32_t entry : std::views::reverse(holding.entries)) {
      Input input{shard, entry, role};
      if (!makes_rows) {
        trace->push_back({input, labels_of(input)});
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

  const std::vector<std::uint32_t> row_of = builder.Build(table);
  const Pool empty{.frozen = Folding(mode_.fold)};
  recipes_.assign(table.rows.size(), {std::vector(by_engine_ ? election.engines.size() : 0, empty), empty});
  std::ranges::stable_partition(
      inputs, [&](const auto& pair) { return EngineIndex(election, *pair.first.shard) < election.engines.size(); });
  for (auto& [input, addition] : inputs) {
    if (input.role == Role::kCounted) Assign(input, recipes_[row_of[addition]], election);
    if (trace != nullptr) trace->push_back({input, table.rows[row_of[addition]].labels});
  }
}

void GaugePlan::ChooseMode(const store::Metric& metric, const rules::Policy& policy) {
  const store::Shard* leader = nullptr;
  bool has_times = false;
  for (const auto& [shard, holding] : metric.holders) {
    has_times = has_times || shard->name.mode.fold == shard::Fold::kMostRecent;
    mode_conflict_ = mode_conflict_ || (leader != nullptr && shard->name.mode != leader->name.mode);
    if (leader == nullptr || store::Prevails(*shard, *leader)) leader = shard;
  }
  if (leader != nullptr) mode_ = leader->name.mode;
  if (!policy.within_rank || by_engine_) return;
  const shard::Mode ruled = policy.within_rank->mode;
  lacks_times_ = ruled.fold == shard::Fold::kMostRecent && !has_times;
  mode_ = lacks_times_ ? shard::Mode{.fold = mode_.fold, .live = mode_.live || ruled.live} : ruled;
}

Role GaugePlan::RoleOf(const store::Shard& shard, const Election& election) const {
  if (shard.dead() && (by_engine_ || mode_.live)) return Role::kDeadWriter;
  return by_engine_ && election.down ? Role::kRankDown : Role::kCounted;
}

/// Engines' inputs must come first.
void GaugePlan::Assign(Input& input, Recipe& recipe, const Election& election) {
  const std::size_t engine = EngineIndex(election, *input.shard);
  const bool from_engine = engine < recipe.engines.size();
  if (!from_engine && !std::ranges::all_of(recipe.engines, &Pool::empty)) {
    input.role = Role::kNotTheEngine;
    return;
  }
  Pool& pool = from_engine ? recipe.engines[engine] : recipe.others;
  if (input.shard->frozen) {
    pool.frozen.Add(input.shard->entries.values[input.entry], input.shard->entries.timestamps[input.entry]);
  } else {
    pool.inputs.push_back(input);
  }
}

double GaugePlan::Merge(const Pool& pool, double now) const {
  Folding folding = pool.frozen;
  for (const Input& input : pool.inputs) {
    folding.Add(input.shard->entries.values[input.entry], input.shard->entries.timestamps[input.entry]);
  }
  if (folding.empty()) return kAbsent;
  if (mode_.fold == shard::Fold::kMostRecent) {
    const bool never_set = folding.timestamp() == 0;
    if (never_set ? !by_engine_ : max_age_ && now - folding.timestamp() > *max_age_) return kAbsent;
  }
  return folding.value();
}

double GaugePlan::EngineValue(std::size_t row, std::size_t engine, double now) const {
  const Recipe& recipe = recipes_[row];
  return Merge(engine < recipe.engines.size() ? recipe.engines[engine] : recipe.others, now);
}

void GaugePlan::Evaluate(std::span<const Party* const> engines, double now, Table& table) const {
  std::vector<Share> shares;
  for (std::size_t row = 0; row < recipes_.size(); ++row) {
    const Recipe& recipe = recipes_[row];
    if (!recipe.others.empty() || recipe.engines.empty()) {
      table.values[row] = recipe.others.empty() && zero_if_empty_ ? 0 : Merge(recipe.others, now);
    } else if (recipe.engines.size() == 1) {
      table.values[row] = Merge(recipe.engines.front(), now);
    } else {
      shares.clear();
      for (std::size_t engine = 0; engine < recipe.engines.size(); ++engine) {
        const double value = Merge(recipe.engines[engine], now);
        if (!IsAbsent(value)) shares.push_back({engines[engine], table.rows[row].identity, value});
      }
      table.values[row] = Combine(across_, table.name, shares);
    }
  }
}

}  // namespace multiproc::merge
