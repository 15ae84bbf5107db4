#include "multiproc/compaction/plan.h"

#include <algorithm>

#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"

namespace multiproc::compaction {
namespace {

using snapshot::Shard;

constexpr std::string_view kUnread = "damaged, unreadable or over a limit";

/// What the shards of one archive have in common.
struct ArchiveKind {
  Type type;
  Mode mode;
  shard::Width width;
  bool has_help;
  uid_t owner;
  gid_t group;
  mode_t permissions;

  auto operator<=>(const ArchiveKind&) const = default;
};

ArchiveKind KindOf(const Shard& shard) {
  return {shard.name.type,  shard.name.mode,  shard.width,    shard.entries.keys.front()->form->help != nullptr,
          shard.file.owner, shard.file.group, shard.file.mode};
}

FoldedShard SourceOf(const Shard& shard) { return {shard.file_name, shard.name, shard.file, shard.used}; }

/// Why a family's shard must stay as it is, if it must.
std::string_view Objection(const merge::RankFamily& family, const Shard& shard, const snapshot::HeldEntries& holding) {
  // Folding is the cure for totals that have few series, and are left out only for being in too many shards.
  constexpr std::size_t kFewSeries = 10'000;
  if (const auto& overflow = family.overflow;
      overflow && (family.is_gauge() || overflow->limit != Limit::kMemory || overflow->series > kFewSeries))
    return kUnread;
  if (!family.is_gauge()) return "";
  if (!shard.name.mode.live && !FindShadowed(shard.entries, holding.entries).empty())
    return "one gauge is written twice";
  if (family.mode.written.size() > 1) return "in a conflict of modes";
  const Mode in_force = family.mode.in_force;
  if (family.policy.MaySet(&merge::Rule::within_rank) || (!in_force.live && in_force != shard.name.mode))
    return "merged by another mode than it was written with";
  return "";
}

std::string_view Objection(const Shard& shard) {
  if (shard.troubles.any()) return kUnread;
  if (shard.liveness == Liveness::kUnknown) return "liveness is unknown";
  if (shard.file.links > 1) return "hard-linked";
  if (shard.evidence != Evidence::kLeaseFree) return "dead, but not provably closed";
  if (shard.name.mode.live) return "";
  const auto has_help = [](const snapshot::Key* key) { return key->form->help != nullptr; };
  if (std::ranges::adjacent_find(shard.entries.keys, std::not_equal_to(), has_help) != shard.entries.keys.end())
    return "written by two generations of the client";
  return "";
}

using Objections = boost::unordered_flat_map<const Shard*, std::string_view>;

/// For each gauge, under `follow_rules`.
using SpentHolders = std::map<const merge::RankFamily*, snapshot::Shards>;

SpentHolders FindSpent(const snapshot::Snapshot& snapshot, const merge::RankPlan& rank, const roster::Marker& marker) {
  SpentHolders spent;
  for (const merge::RankFamily& family : rank.families) {
    if (family.is_gauge() && family.mode.written.size() <= 1 && !marker.Is(family.name()))
      spent[&family] = FindSpentHolders(family.MetricIn(snapshot), family, *rank.rules);
  }
  return spent;
}

bool IsSpent(const Shard* shard, const merge::RankFamily& family, const SpentHolders& spent) {
  const auto holders = spent.find(&family);
  return holders != spent.end() && holders->second.contains(shard);
}

/// The gauge shards in which every family is spent.
snapshot::Shards WhollySpent(const snapshot::Snapshot& snapshot, const merge::RankPlan& rank,
                             const SpentHolders& spent) {
  snapshot::Shards shards;
  for (const auto& [family, holders] : spent) shards.insert(holders.begin(), holders.end());
  for (const merge::RankFamily& family : rank.families) {
    if (shards.empty() || !family.is_gauge()) continue;
    for (const auto& [shard, holding] : family.MetricIn(snapshot).holders) {
      if (!IsSpent(shard, family, spent)) shards.erase(shard);
    }
  }
  return shards;
}

/// Whether it may be folded by the mode that it was written with, whatever a rule says of it.
bool RuleAllowsFolding(const merge::RankFamily& family, const Shard& shard) {
  const Mode in_force = family.mode.in_force;
  return family.policy.by_series.empty() && (in_force.live || family.policy.dropped()) && !shard.name.mode.live;
}

Objections FindObjections(const snapshot::Snapshot& snapshot, const merge::RankPlan& rank,
                          const std::set<std::string>& contested, const SpentHolders& spent,
                          const snapshot::Shards& removable) {
  Objections objections;
  const auto object = [&](const Shard* shard, std::string_view reason) {
    if (!reason.empty()) objections.emplace(shard, reason);
  };
  for (const Shard* shard : snapshot.shards) {
    object(shard, Objection(*shard));
    if (shard->is_gauge() && shard->name.mode == Mode{Fold::kAll, false} && !removable.contains(shard))
      object(shard, "gauges of mode all keep their pid");
  }

  for (const merge::RankFamily& family : rank.families) {
    const bool is_contested = contested.contains(family.name());
    for (const auto& [shard, holding] : family.MetricIn(snapshot).holders) {
      if (is_contested) object(shard, "in a conflict of types, names or modes");
      if (!removable.contains(shard) && !(IsSpent(shard, family, spent) && RuleAllowsFolding(family, *shard)))
        object(shard, Objection(family, *shard, holding));
      if (family.has_writer_labels && !shard->writer_labels.empty())
        object(shard, "its id shows which rank its counts belong to");
    }
  }
  return objections;
}

/// They are what a roster goes by.
void KeepMarkers(const snapshot::Snapshot& snapshot, const config::Config& config, Objections& objections) {
  const Shard* newest = nullptr;
  for (const Shard* shard : config.roster.marker.Setters(snapshot)) {
    if (shard::IsArchive(shard->name)) continue;
    if (!config.ranks_from_label.empty() || config.roster.marker.has_replicas())
      objections.emplace(shard, "its marker shows which rank has lost an engine");
    if (newest == nullptr || IsNewer(*shard, *newest)) newest = shard;
  }
  if (newest != nullptr) objections.emplace(newest, "the newest engine's marker shows that the rank is down");
}

std::uint64_t EstimateBytes(const std::vector<const Shard*>& shards) {
  boost::unordered_flat_set<std::uint32_t> slots;
  std::uint64_t bytes = shard::kHeaderBytes;
  for (const Shard* shard : shards) {
    for (const snapshot::Key* key : shard->entries.keys) {
      if (slots.insert(key->slot).second)
        bytes += shard::ValueOffset(key->text_size()) + static_cast<std::uint64_t>(shard->width);
    }
  }
  // Reduced keys and stubs hide what the files hold.
  return std::max<std::uint64_t>(bytes, std::ranges::max(shards, {}, &Shard::used)->used);
}

/// The first archive name that nothing has.
std::string TakeArchiveName(const ArchiveKind& kind, std::set<std::string>& taken) {
  for (int ordinal = 1;; ++ordinal) {
    std::string name = shard::FormatName({kind.type, kind.mode, shard::ArchiveId(ordinal)});
    if (taken.insert(name).second) return name;
  }
}

}  // namespace

std::set<std::string> ContestedNames(const merge::View& ranks_view) {
  std::set<std::string> names;
  for (const merge::Exclusion& exclusion : ranks_view.exclusions()) {
    if (!exclusion.rival.empty()) names.insert({exclusion.name, exclusion.rival});
  }
  for (const merge::ViewFamily* family : ranks_view.families()) {
    for (const merge::Member& member : family->members()) {
      if (member.family->mode.in_force != family->members().front().family->mode.in_force)
        names.insert(family->layout().name);
    }
  }
  return names;
}

Leftovers FindLeftovers(const snapshot::Snapshot& snapshot) {
  Leftovers leftovers;
  for (const Shard* shard : snapshot.shards) {
    if (shard->state == snapshot::ShardState::kSuperseded ||
        (!shard->seal.empty() && shard->used == shard::kHeaderBytes)) {
      leftovers.to_remove.push_back(shard->file_name);
    } else if (const auto retirement = shard::ParseRetiredId(shard->name.id); retirement && !shard->dead()) {
      leftovers.to_rename.emplace_back(
          shard->file_name, shard::FormatName({shard->name.type, shard->name.mode, retirement->original_id}));
    }
  }
  return leftovers;
}

Plan MakePlan(const snapshot::Snapshot& snapshot, const merge::RankPlan& rank, const std::set<std::string>& contested,
              std::set<std::string> file_names, const config::Config& config) {
  const SpentHolders spent =
      config.compaction.follow_rules ? FindSpent(snapshot, rank, config.roster.marker) : SpentHolders();
  const snapshot::Shards removable = WhollySpent(snapshot, rank, spent);
  Objections objections = FindObjections(snapshot, rank, contested, spent, removable);
  KeepMarkers(snapshot, config, objections);
  std::vector<const Shard*> shards(snapshot.shards.begin(), snapshot.shards.end());
  std::erase_if(shards, [](const Shard* shard) { return shard->state == snapshot::ShardState::kSuperseded; });
  std::ranges::sort(shards, [](const Shard* a, const Shard* b) { return IsNewer(*b, *a); });

  Plan plan;
  Batch removal;
  std::map<ArchiveKind, std::vector<const Shard*>> foldable;
  std::map<ArchiveKind, const Shard*> archives;
  for (const Shard* shard : shards) {
    if (shard->liveness == Liveness::kAlive) continue;
    if (const auto objection = objections.find(shard); objection != objections.end()) {
      ++plan.left_alone[std::string(objection->second)];
    } else if (!shard::IsArchive(shard->name)) {
      shard->name.mode.live || shard->entries.size() == 0 || removable.contains(shard)
          ? removal.sources.push_back(SourceOf(*shard))
          : foldable[KindOf(*shard)].push_back(shard);
    } else if (shard->seal.empty() || shard->entries.size() == 0) {
      ++plan.left_alone["another tool's archive"];
    } else {
      archives[KindOf(*shard)] = shard;
    }
  }
  if (!shards.empty() && removal.sources.size() == shards.size()) {
    removal.sources.pop_back();
    ++plan.left_alone["the last shard shows that the rank is down"];
  }
  // Removals come first: on a full disk, they may make room for the archives.
  if (!removal.sources.empty()) plan.batches.push_back(std::move(removal));

  for (auto& [kind, members] : foldable) {
    Batch& batch = plan.batches.emplace_back(Batch{.width = kind.width});
    for (const Shard* shard : members) batch.sources.push_back(SourceOf(*shard));
    if (const auto archive = archives.find(kind); archive != archives.end()) {
      batch.old_archive = SourceOf(*archive->second);
      members.push_back(archive->second);
    }
    batch.archive_name = batch.old_archive ? batch.old_archive->file_name : TakeArchiveName(kind, file_names);
    batch.archive_bytes = EstimateBytes(members);
  }
  return plan;
}

}  // namespace multiproc::compaction
