#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "multiproc/merge/totals_plan.h"

namespace multiproc::merge {
namespace {

/// So that 2 comes before 10.
bool IsEarlier(const Labels& a, const Labels& b) {
  const auto key = [](const Label& label) { return std::tuple(label.name, label.value.size(), label.value); };
  return std::ranges::lexicographical_compare(a, b, {}, key, key);
}

}  // namespace

bool ReplicaPlan::Applies(const Policy& policy) {
  return (policy.replicas && !policy.replicas->empty()) || policy.MaySet(&Rule::replicas);
}

ReplicaPlan::ReplicaPlan(SharedLayout all, const std::vector<bool>& live, const Policy& policy,
                         const SharedLayout& previous)
    : all_(std::move(all)) {
  std::map<Labels, std::vector<Replica>> found;
  for (std::size_t i = 0; i < all_->rows.size(); ++i) {
    const Row& row = all_->rows[i];
    const Policy own = policy.For(row.labels);
    found[IdentityOf(row.labels.Without([&](Label label) { return own.IsReplicaLabel(label.name); }))].push_back(
        {&row, live[i]});
  }
  TableBuilder builder(all_->rows.size());
  std::vector<Replica> added;
  for (auto& [identity, group] : found) {
    // A total keeps its labels when its first replica dies, or it would seem to start again.
    std::ranges::sort(group, [this](const Replica& a, const Replica& b) {
      return all_->type == Type::kGauge && a.live != b.live ? a.live : IsEarlier(a.row->labels, b.row->labels);
    });
    NoteVarying(group);
    const Policy own = policy.For(group.front().row->labels);
    const Labels shown = group.front().row->labels.Without(
        [&](Label label) { return own.IsReplicaLabel(label.name) && own.Drops(label.name); });
    for (const Replica& replica : group) {
      builder.Add(shown, replica.row->bounds);
      added.push_back(replica);
    }
  }
  const TableBuilder::Built built = builder.Build({all_->name, all_->type, all_->help}, previous);
  layout_ = built.layout;
  groups_.resize(layout_->rows.size());
  group_of_.resize(added.size());
  for (std::size_t i = 0; i < added.size(); ++i) {
    groups_[built.row_of[i]].push_back(added[i]);
    group_of_[added[i].row - all_->rows.data()] = built.row_of[i];
  }
}

void ReplicaPlan::NoteVarying(std::span<const Replica> group) {
  const auto first = std::ranges::find_if(group, &Replica::live);
  for (const Replica& replica : group) {
    if (!replica.live) continue;
    for (const Label& label : replica.row->labels) {
      if (first->row->labels.Find(label.name) != label.value) varying_.emplace(label.name);
    }
  }
}

void ReplicaPlan::EvaluateGauge(Table all, std::span<double> values, std::span<double> times) const {
  for (std::size_t row = 0; row < groups_.size(); ++row) {
    const auto has_value = [&](const Replica& replica) { return !IsAbsent(all.values[replica.row->first]); };
    const auto chosen = std::ranges::find_if(groups_[row], has_value);
    values[row] = chosen != groups_[row].end() ? all.values[chosen->row->first] : kAbsent;
    if (!times.empty()) times[row] = chosen != groups_[row].end() ? all.times[chosen->row->first] : 0;
  }
}

std::vector<Labels> ReplicaPlan::EvaluateTotals(std::span<const double> all, std::span<double> values) const {
  std::vector<Labels> held_back;
  boost::container::small_vector<double, 64> own;
  boost::container::small_vector<std::uint32_t, 64> matches;
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    const Row& row = layout_->rows[i];
    const std::span highest = values.subspan(row.first, layout_->CellCount(row));
    const std::size_t buckets = row.bounds.size();
    std::optional<double> live_count;
    for (const Replica& replica : groups_[i]) {
      // Replicas may put one event in different buckets, so those are compared as they are served: cumulative.
      own.assign(highest.size(), 0);
      matches.resize(all_->CellCount(*replica.row));
      layout_->MatchCells(row, *replica.row, {matches.data(), matches.size()});
      for (std::size_t cell = 0; cell < matches.size(); ++cell)
        own[matches[cell] - row.first] = all[replica.row->first + cell];
      if (buckets > 0) std::partial_sum(own.begin(), own.begin() + std::ssize(row.bounds) + 1, own.begin());
      const bool is_first = &replica == groups_[i].data();
      for (std::size_t cell = 0; cell < own.size(); ++cell)
        highest[cell] = is_first ? own[cell] : std::fmax(highest[cell], own[cell]);
      if (replica.live) live_count = std::fmax(live_count.value_or(own[buckets]), own[buckets]);
    }
    if (live_count && *live_count < highest[buckets]) held_back.push_back(row.labels);
    if (buckets > 0)
      std::adjacent_difference(highest.begin(), highest.begin() + std::ssize(row.bounds) + 1, highest.begin());
  }
  return held_back;
}

std::optional<std::size_t> ReplicaPlan::GroupOf(const Labels& labels) const {
  const Row* row = all_->Find(IdentityOf(labels));
  return row != nullptr ? std::optional(group_of_[row - all_->rows.data()]) : std::nullopt;
}

const Row* ReplicaPlan::RowFor(const Labels& labels) const {
  const auto group = GroupOf(labels);
  return group ? &layout_->rows[*group] : nullptr;
}

CellFilter ReplicaPlan::Widen(const CellFilter& wants) const {
  return [this, &wants](const Row& row, std::uint32_t offset) {
    const auto group = GroupOf(row.labels);
    if (!group) return wants(row, offset);
    return std::ranges::any_of(groups_[*group], [&](const Replica& replica) {
      return wants({.labels = replica.row->labels, .bounds = row.bounds}, offset);
    });
  };
}

Trace ReplicaPlan::Fold(Trace all) const {
  std::map<std::uint32_t, std::vector<TracedSeries*>> by_cell;
  std::vector<TracedSeries*> unserved;
  for (TracedSeries& series : all.series) {
    const auto group = GroupOf(series.row.labels);
    if (!group) {
      unserved.push_back(&series);
      continue;
    }
    by_cell[layout_->CellLike(layout_->rows[*group], series.row, series.offset)].push_back(&series);
  }
  Trace trace;
  for (auto& [cell, replicas] : by_cell) {
    const std::size_t group = GroupOf(replicas.front()->row.labels).value_or(0);
    std::ranges::sort(replicas, {}, [&](const TracedSeries* series) {
      const auto place = std::ranges::find(groups_[group], series->row.labels,
                                           [](const Replica& replica) -> const Labels& { return replica.row->labels; });
      if (all_->type == Type::kGauge) return std::pair(IsAbsent(series->value) ? 1.0 : 0.0, place);
      return std::pair(std::isnan(series->value) ? HUGE_VAL : -series->value, place);
    });
    const Row& row = layout_->rows[group];
    TracedSeries& folded = trace.series.emplace_back(TracedSeries{row, cell - row.first, replicas.front()->value});
    for (TracedSeries* replica : replicas) {
      if (replica != replicas.front()) Demote(replica->inputs, Role::kReplica);
      folded.inputs.insert(folded.inputs.end(), replica->inputs.begin(), replica->inputs.end());
    }
  }
  for (TracedSeries* series : unserved) trace.series.push_back(std::move(*series));
  return trace;
}

}  // namespace multiproc::merge
