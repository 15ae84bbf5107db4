#include <algorithm>
#include <cmath>

#include "multiproc/service/views.h"

namespace multiproc::service {
namespace {

using host::GroupUsage;

struct Measurement {
  std::string_view name;
  Type type;
  std::string_view help;
  double (*of)(const GroupUsage&);
};

constexpr auto kMeasurements = std::to_array<Measurement>({
    {"process_cpu_seconds_total", Type::kCounter, "CPU time of the application's processes, ended ones included.",
     [](const GroupUsage& group) { return std::round(group.sum.cpu_seconds * 1000) / 1000; }},
    {"process_max_fds", Type::kGauge,
     "The lowest limit on open file descriptors of any of the application's processes.",
     [](const GroupUsage& group) { return static_cast<double>(group.sum.descriptor_limit); }},
    {"process_open_fds", Type::kGauge, "Open file descriptors of the application's processes.",
     [](const GroupUsage& group) { return static_cast<double>(group.sum.open_descriptors); }},
    {"process_resident_memory_bytes", Type::kGauge, "Resident memory of the application's processes.",
     [](const GroupUsage& group) { return static_cast<double>(group.sum.resident_bytes); }},
    {"process_start_time_seconds", Type::kGauge, "When the application's oldest process started, in Unix time.",
     [](const GroupUsage& group) { return group.start_time; }},
    {"process_virtual_memory_bytes", Type::kGauge, "Size of the address spaces of the application's processes.",
     [](const GroupUsage& group) { return static_cast<double>(group.sum.virtual_bytes); }},
});

host::UsageByRank GroupsOf(const host::UsageByRank& usage, const merge::Selector& selector) {
  using enum merge::Selector::Kind;
  if (selector.kind == kRanks) return usage;
  host::UsageByRank groups;
  for (const auto& [rank, group] : usage) {
    if (selector.kind == kCombined || rank == selector.rank) groups[std::nullopt] += group;
  }
  return groups;
}

}  // namespace

bool UsageTables::Has(std::string_view name) { return std::ranges::count(kMeasurements, name, &Measurement::name) > 0; }

void UsageTables::Build(const merge::Selector& selector) {
  const auto& [usage, rank_label, constants] = input_;
  const Labels common = selector.kind == merge::Selector::Kind::kSingle ? Labels() : constants;
  const host::UsageByRank groups = GroupsOf(*usage, selector);
  own_.clear();
  for (const auto& [name, type, help, of] : kMeasurements) {
    for (const auto& [rank, group] : groups) {
      if (group.is_unseen || (group.processes == 0 && type == Type::kGauge)) continue;
      kept_[name].Add(rank ? common.With({{rank_label, std::to_string(*rank)}}) : common, of(group));
    }
    own_.push_back(kept_[name].Finish({std::string(name), type, std::string(help)}));
  }
}

Tables UsageTables::AddTo(Tables tables, const std::shared_ptr<const host::UsageByRank>& usage,
                          const merge::Selector& selector, const std::string& rank_label, const Labels& constants) {
  if (!usage) return tables;
  if (input_ != std::tie(usage, rank_label, constants)) {
    input_ = {usage, rank_label, constants};
    Build(selector);
  }
  const auto name_of = [](const Table& table) -> std::string_view { return table.layout->name; };
  // The backtick follows `_` in ASCII, so these are the names that start with `process_`.
  const Tables rivals(std::ranges::lower_bound(tables, "process_", {}, name_of),
                      std::ranges::lower_bound(tables, "process`", {}, name_of));
  all_.assign(tables.begin(), tables.end());
  for (const Table& kept : own_) {
    const auto collides = [&](const Table& rival) { return Collide(*rival.layout, *kept.layout); };
    if (kept.values.empty() || std::ranges::any_of(rivals, collides)) continue;
    all_.insert(std::ranges::upper_bound(all_, kept.layout->name, {}, name_of), kept);
  }
  return all_;
}

}  // namespace multiproc::service
