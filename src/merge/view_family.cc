#include "multiproc/merge/view_family.h"

#include <algorithm>
#include <cmath>

namespace multiproc::merge {
namespace {

using shard::Type;

rules::Across AcrossOf(std::span<const Member> members) {
  const RankFamily& first = *members.front().family;
  if (!first.gauge) return {.method = rules::Across::Method::kSum};
  if (first.policy.across_ranks) return *first.policy.across_ranks;
  const auto mode_of = [](const Member& member) { return member.family->mode(); };
  const bool agreed =
      std::ranges::all_of(members, [&](const Member& member) { return mode_of(member) == first.mode(); });
  return rules::DefaultAcross(agreed ? first.mode() : mode_of(Leading(members)));
}

const std::string& HelpOf(std::span<const Member> members) {
  const std::string& first = members.front().family->table.help;
  const bool agreed =
      std::ranges::all_of(members, [&](const Member& member) { return member.family->table.help == first; });
  return agreed ? first : Leading(members).family->table.help;
}

/// Prometheus reads any fall as a reset, even one that is only rounding.
double Steadied(double value, double served) {
  constexpr double kRounding = 1e-12;
  return value < served && served - value < std::abs(served) * kRounding ? served : value;
}

}  // namespace

void ViewFamily::Plan(std::vector<Member> members, const Labelling& labelling) {
  members_ = std::move(members);
  std::vector<std::pair<std::uint64_t, watch::Rank>> inputs;
  inputs.reserve(members_.size());
  for (const Member& member : members_)
    inputs.emplace_back(member.family->table.shape, member.rank->directory().rank());
  rules::Across across = AcrossOf(members_);
  if (inputs != planned_for_ || labelling != labelling_ || across != across_) {
    planned_for_ = std::move(inputs);
    labelling_ = labelling;
    across_ = std::move(across);
    LayOut();
  }
  if (const std::string& help = HelpOf(members_); help != table_.help) {
    table_.help = help;
    table_.shape = store::NextVersion();
  }
}

void ViewFamily::LayOut() {
  std::vector<std::string> reserved = {labelling_.rank_label};
  for (const Label& constant : labelling_.constants) reserved.push_back(constant.name);
  const bool merged = labelling_.combine && across_.method != rules::Across::Method::kPerRank;
  const bool keep_apart = !labelling_.rank_label.empty() && !merged;
  const Table& model = members_.front().family->table;

  TableBuilder builder(table_.rows.size() + 1);
  for (const Member& member : members_) {
    const watch::Rank rank = member.rank->directory().rank();
    for (const Row& row : member.family->table.rows) {
      Labels labels = row.labels;
      // On a gauge this label is always ours. With it, the writers would never meet.
      if (merged && model.type == Type::kGauge)
        std::erase_if(labels, [](const Label& label) { return label.name == "pid"; });
      AvoidClashes(labels, reserved);
      for (const Label& constant : labelling_.constants) AddLabel(labels, constant);
      if (keep_apart && rank) AddLabel(labels, {labelling_.rank_label, std::to_string(*rank)});
      builder.Add(std::move(labels), row.bounds);
    }
  }
  const Table old = std::exchange(table_, {.name = model.name, .type = model.type, .help = table_.help});
  const std::vector<std::uint32_t> row_of = builder.Build(table_);

  cells_.assign(members_.size(), {});
  sources_.assign(table_.type == Type::kGauge ? table_.rows.size() : 0, {});
  std::size_t addition = 0;
  for (std::uint32_t member = 0; member < members_.size(); ++member) {
    const Table& from = members_[member].family->table;
    cells_[member].resize(from.values.size());
    for (const Row& row : from.rows) {
      const std::uint32_t target = row_of[addition++];
      if (table_.type == Type::kGauge) sources_[target].push_back({member, row.first});
      table_.MatchCells(table_.rows[target], row, std::span(cells_[member]).subspan(row.first));
    }
  }
  if (table_.type != Type::kGauge) KeepServed(old);
}

void ViewFamily::KeepServed(const Table& old) {
  const std::vector<double> before = std::exchange(served_, std::vector<double>(table_.values.size()));
  std::vector<std::uint32_t> cells;
  auto old_row = old.rows.begin();
  for (const Row& row : table_.rows) {
    while (old_row != old.rows.end() && old_row->identity < row.identity) ++old_row;
    if (old_row == old.rows.end() || old_row->identity != row.identity) continue;
    cells.resize(table_.CellCount(row));
    old.MatchCells(*old_row, row, cells);
    std::ranges::transform(cells, served_.begin() + row.first, [&](std::uint32_t cell) { return before[cell]; });
  }
}

void ViewFamily::GatherShares(std::size_t row, std::vector<Share>& shares) const {
  shares.clear();
  for (const Source& source : sources_[row]) {
    const Member& member = members_[source.member];
    const Table& from = member.family->table;
    const double value = from.values[source.row];
    if (!IsAbsent(value)) shares.push_back({member.rank, from.rows[source.row].identity, value});
  }
}

void ViewFamily::Evaluate() {
  if (table_.type != Type::kGauge) {
    EvaluateTotals();
    return;
  }
  std::vector<Share> shares;
  shares.reserve(members_.size());
  for (std::size_t row = 0; row < table_.rows.size(); ++row) {
    GatherShares(row, shares);
    table_.values[row] = Combine(across_, table_.name, shares);
  }
}

void ViewFamily::EvaluateTotals() {
  const std::span values = table_.values;
  const auto each_cell = [this](auto add) {
    for (std::size_t member = 0; member < members_.size(); ++member) {
      const std::span from = members_[member].family->table.values;
      const std::span to = cells_[member];
      for (std::size_t i = 0; i < from.size(); ++i) add(to[i], from[i]);
    }
  };
  if (labelling_.combine && members_.size() > 2) {
    // From three terms on, their order would matter, and a rank's directory may be renamed.
    std::vector<ExactSum> sums(values.size());
    each_cell([&](std::uint32_t cell, double value) { sums[cell].Add(value); });
    std::ranges::transform(sums, values.begin(), &ExactSum::Value);
  } else {
    std::ranges::fill(values, 0);
    each_cell([&](std::uint32_t cell, double value) { values[cell] += value; });
  }
  if (table_.type == Type::kHistogram) {
    for (const Row& row : table_.rows) Accumulate(row, values);
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    // No bit pattern on disk may pass for kAbsent.
    served_[i] = values[i] = std::isnan(values[i]) ? NAN : Steadied(values[i], served_[i]);
  }
}

}  // namespace multiproc::merge
