#include <algorithm>
#include <cmath>

#include "multiproc/base/result.h"
#include "multiproc/merge/totals_plan.h"
#include "multiproc/merge/view.h"

namespace multiproc::merge {
namespace {

Across AcrossOf(std::span<const Member> members) {
  const RankFamily& first = *members.front().family;
  if (!first.is_gauge()) return {.method = Across::Method::kSum};
  if (first.policy.across_ranks) return *first.policy.across_ranks;
  const auto mode_of = [](const Member& member) { return member.family->mode.in_force; };
  const bool agreed =
      std::ranges::all_of(members, [&](const Member& member) { return mode_of(member) == first.mode.in_force; });
  return DefaultAcross(agreed ? first.mode.in_force : mode_of(Leading(members)));
}

const std::string& HelpOf(std::span<const Member> members) {
  const std::string& first = members.front().family->layout->help;
  const bool agreed =
      std::ranges::all_of(members, [&](const Member& member) { return member.family->layout->help == first; });
  return agreed ? first : Leading(members).family->layout->help;
}

bool MayEnd(std::span<const Member> members) {
  return std::ranges::any_of(members, [](const Member& member) { return AgePlan::Applies(member.family->policy); });
}

/// Prometheus reads any fall as a reset, even one that is only rounding.
double Steadied(double value, double served) {
  constexpr double kRounding = 1e-12;
  return value < served && served - value < std::abs(served) * kRounding ? served : value;
}

}  // namespace

void ViewFamily::Plan(std::vector<Member> members, const Labelling& labelling) {
  members_ = std::move(members);
  std::vector<std::pair<std::uint64_t, RankId>> inputs;
  inputs.reserve(members_.size());
  for (const Member& member : members_) inputs.emplace_back(member.family->layout->serial, member.rank->id);
  Across across = AcrossOf(members_);
  if (inputs != planned_for_ || labelling != labelling_ || across != across_) {
    planned_for_ = std::move(inputs);
    labelling_ = labelling;
    across_ = std::move(across);
    LayOut();
  }
  layout_ = WithHelp(layout_, HelpOf(members_));
}

void ViewFamily::LayOut() {
  const SharedLayout old = layout_;
  const RankFamily& first = *members_.front().family;
  shares_layout_ = members_.size() == 1 && labelling_.rank_label.empty() && labelling_.constants.empty() &&
                   !(labelling_.combine && (first.is_gauge() || ReplicaPlan::Applies(first.policy)));
  cells_.clear();
  sources_.clear();
  row_across_.clear();
  row_routes_.clear();
  ended_cells_ = 0;
  if (shares_layout_) {
    layout_ = first.layout;
    const std::size_t routed = MayEnd(members_) ? layout_->rows.size() : 0;
    for (std::uint32_t row = 0; row < routed; ++row) row_routes_.emplace_back(MemberRow{0, row}, row);
  } else {
    BuildRows();
  }
  values_.assign(layout_->cells, 0);
  if (!first.is_gauge()) KeepServed(old ? *old : TableLayout());
}

const Across& ViewFamily::AcrossFor(const Policy& policy) const {
  return policy.across_ranks ? *policy.across_ranks : across_;
}

bool ViewFamily::Omits(const Policy& policy) const {
  return labelling_.combine && AcrossFor(policy).method == Across::Method::kOmit;
}

bool ViewFamily::Takes(RankId rank, const Labels& labels) const {
  return std::ranges::any_of(members_, [&](const Member& member) {
    return member.rank->id == rank && !Omits(member.family->policy.For(labels));
  });
}

Labels ViewFamily::LabelsOf(const Row& row, RankId rank, const Policy& policy, const LabelRenamer& renamer) const {
  const bool merged = labelling_.combine && AcrossFor(policy).method != Across::Method::kPerRank;
  const auto keeps_apart = [&](Label label) { return policy.KeepsRanksApart(label.name); };
  Labels labels = renamer.Apply(merged ? row.labels.Without(keeps_apart) : row.labels).With(labelling_.constants);
  if (labelling_.rank_label.empty() || merged || !rank) return labels;
  return labels.With({{labelling_.rank_label, std::to_string(*rank)}});
}

void ViewFamily::BuildRows() {
  std::vector<std::string> reserved;
  if (!labelling_.restores_label) reserved.push_back(labelling_.rank_label);
  for (const Label& constant : labelling_.constants) reserved.emplace_back(constant.name);
  const RankFamily& first = *members_.front().family;
  const LabelRenamer renamer(reserved, [this](const LabelRenamer::Visit& visit) {
    for (const Member& member : members_) {
      for (const Row& row : member.family->layout->rows) visit(row.labels);
    }
  });

  struct Added {
    std::uint32_t member;
    const Row* row;
    const Across* across;
  };
  std::vector<Added> added;
  TableBuilder builder(first.layout->rows.size());
  for (std::uint32_t member = 0; member < members_.size(); ++member) {
    const auto& [rank, family] = members_[member];
    for (const Row& row : family->layout->rows) {
      const Policy policy = family->policy.For(row.labels);
      if (Omits(policy)) continue;
      builder.Add(LabelsOf(row, rank->id, policy, renamer), row.bounds);
      added.push_back({member, &row, &AcrossFor(policy)});
    }
  }
  const TableBuilder::Built built = builder.Build({first.name(), first.type(), HelpOf(members_)});
  layout_ = built.layout;

  for (const Member& member : members_) cells_.emplace_back(first.is_gauge() ? 0 : member.family->layout->cells);
  sources_.resize(first.is_gauge() ? layout_->rows.size() : 0);
  row_across_.resize(first.policy.MaySet(&Rule::across_ranks) ? sources_.size() : 0);
  const bool may_end = MayEnd(members_);
  for (std::size_t i = 0; i < added.size(); ++i) {
    const auto [member, row, across] = added[i];
    const std::uint32_t target = built.row_of[i];
    const auto place = static_cast<std::uint32_t>(row - members_[member].family->layout->rows.data());
    if (may_end) row_routes_.emplace_back(MemberRow{member, place}, target);
    if (!first.is_gauge()) {
      layout_->MatchCells(layout_->rows[target], *row, std::span(cells_[member]).subspan(row->first));
      continue;
    }
    sources_[target].push_back({member, place});
    if (!row_across_.empty()) row_across_[target] = across;
  }
}

void ViewFamily::KeepServed(const TableLayout& old) {
  const std::vector<double> before = std::exchange(served_, std::vector<double>(layout_->cells));
  std::vector<std::uint32_t> cells;
  const std::vector<const Row*> old_rows = layout_->FindEach(old);
  for (std::size_t i = 0; i < old_rows.size(); ++i) {
    if (old_rows[i] == nullptr) continue;
    const Row& row = layout_->rows[i];
    cells.resize(layout_->CellCount(row));
    old.MatchCells(*old_rows[i], row, cells);
    std::ranges::transform(cells, served_.begin() + row.first, [&](std::uint32_t cell) { return before[cell]; });
  }
}

std::size_t ViewFamily::CountServed() const {
  CHECK(!labelling_.combine);
  std::size_t served = 0;
  for (const auto& [rank, family] : members_) served += rank->CountServed(*family);
  return served;
}

void ViewFamily::GatherShares(std::size_t row, std::vector<Share>& shares) const {
  CHECK(row < sources_.size());
  shares.clear();
  for (const MemberRow& source : sources_[row]) {
    const auto& [rank, family] = members_[source.member];
    const double value = rank->ValuesOf(*family)[source.row];
    if (!IsAbsent(value)) shares.push_back({rank, &family->layout->rows[source.row].identity, value});
  }
}

bool ViewFamily::FindEnded() {
  if (row_routes_.empty()) return false;
  std::vector<const std::vector<bool>*> of_members;
  for (const auto& [rank, family] : members_) {
    const auto found = rank->values->ended.find(family);
    of_members.push_back(found != rank->values->ended.end() ? &found->second : nullptr);
  }
  lasting_ = boost::dynamic_bitset<>(layout_->rows.size());
  std::size_t cells = layout_->cells;
  for (const auto& [source, row] : row_routes_) {
    const std::vector<bool>* own = of_members[source.member];
    if ((own != nullptr && (*own)[source.row]) || lasting_.test_set(row)) continue;
    cells -= layout_->CellCount(layout_->rows[row]);
  }
  return std::exchange(ended_cells_, cells) != cells;
}

void ViewFamily::LeaveOutEnded() {
  if (ended_cells_ == 0) return;
  // It looks only at the rows that stay, which may be very few.
  auto gap = values_.begin();
  for (auto i = lasting_.find_first(); i != boost::dynamic_bitset<>::npos; i = lasting_.find_next(i)) {
    const Row& row = layout_->rows[i];
    std::fill(gap, values_.begin() + row.first, kAbsent);
    gap = values_.begin() + row.first + layout_->CellCount(row);
  }
  std::fill(gap, values_.end(), kAbsent);
}

void ViewFamily::Evaluate() {
  if (shares_layout_) std::ranges::copy(members_.front().rank->ValuesOf(*members_.front().family), values_.begin());
  if (layout_->type != Type::kGauge) {
    EvaluateTotals();
    return;
  }
  std::vector<Share> shares;
  if (!sources_.empty()) shares.reserve(members_.size());
  for (std::size_t row = 0; row < sources_.size(); ++row) {
    GatherShares(row, shares);
    values_[row] = Combine(across(row), layout_->name, shares);
  }
}

void ViewFamily::EvaluateTotals() {
  const std::span values = values_;
  const auto each_cell = [this](auto add) {
    for (std::size_t member = 0; member < members_.size(); ++member) {
      const std::span from = members_[member].rank->ValuesOf(*members_[member].family);
      const std::span to = cells_[member];
      for (std::size_t i = 0; i < from.size(); ++i) add(to[i], from[i]);
    }
  };
  if (labelling_.combine && members_.size() > 2) {
    // From three terms on, their order would matter, and a rank's directory may be renamed.
    std::vector<ExactSum> sums(values.size());
    each_cell([&](std::uint32_t cell, double value) { sums[cell].Add(value); });
    std::ranges::transform(sums, values.begin(), &ExactSum::Value);
  } else if (!shares_layout_) {
    std::ranges::fill(values, 0);
    each_cell([&](std::uint32_t cell, double value) { values[cell] += value; });
  }
  Accumulate(*layout_, values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    // No bit pattern on disk may pass for kAbsent.
    served_[i] = values[i] = std::isnan(values[i]) ? NAN : Steadied(values[i], served_[i]);
  }
}

}  // namespace multiproc::merge
