#include "multiproc/compaction/plan.h"

#include <algorithm>
#include <set>

#include "multiproc/shard/archive.h"
#include "multiproc/store/activity.h"

namespace multiproc::compaction {
namespace {

using store::Shard;

/// What the shards of one archive have in common.
struct Kind {
  shard::Type type;
  shard::Mode mode;
  shard::Width width;
  bool has_help;
  uid_t owner;
  gid_t group;
  mode_t permissions;

  auto operator<=>(const Kind&) const = default;
};

Kind KindOf(const Shard& shard) {
  return {shard.name.type,  shard.name.mode,  shard.width,    shard.entries.keys.front()->help != nullptr,
          shard.file.owner, shard.file.group, shard.file.mode};
}

Source SourceOf(const Shard& shard) { return {shard.file_name, shard.name, shard.file, shard.used}; }

/// The families whose outcome depends on which shard is the newest, as an archive would be.
std::set<std::string> ContestedNames(const merge::View& all) {
  std::set<std::string> names;
  for (const merge::Exclusion& exclusion : all.exclusions()) {
    if (!exclusion.rival.empty()) names.insert({exclusion.name, exclusion.rival});
  }
  for (const merge::ViewFamily* family : all.families()) {
    for (const merge::Member& member : family->members()) {
      if (member.family->mode() != family->members().front().family->mode()) names.insert(family->table().name);
    }
  }
  return names;
}

/// Why a family's shard must stay as it is, if it must.
std::string_view Objection(const merge::RankFamily& family, const Shard& shard) {
  if (!family.gauge) return "";
  if (family.gauge->mode_conflict()) return "in a conflict of modes";
  const shard::Mode in_force = family.mode();
  if (!in_force.live && in_force != shard.name.mode) return "merged by another mode than it was written with";
  return "";
}

std::string_view Objection(const Shard& shard) {
  if (shard.troubles.any()) return "damaged, unreadable or over a limit";
  if (shard.state == liveness::State::kUnknown) return "liveness is unknown";
  if (shard.file.links > 1) return "hard-linked";
  if (shard.writer.evidence() != liveness::Evidence::kLeaseFree) return "dead, but not provably closed";
  if (shard.name.mode.live) return "";
  if (shard.is_gauge() && shard.name.mode.fold == shard::Fold::kAll) return "gauges of mode all keep their pid";
  const auto has_help = [](const store::Key* key) { return key->help != nullptr; };
  if (std::ranges::adjacent_find(shard.entries.keys, std::not_equal_to(), has_help) != shard.entries.keys.end())
    return "written by two generations of the client";
  if (shard.is_gauge() &&
      std::set(shard.entries.slots.begin(), shard.entries.slots.end()).size() != shard.entries.size())
    return "one gauge is written twice";
  return "";
}

using Objections = boost::unordered_flat_map<const Shard*, std::string_view>;

Objections FindObjections(const merge::RankMerge& rank, const merge::View& all, const rules::RuleSet& rules) {
  Objections objections;
  const auto object = [&](const Shard* shard, std::string_view reason) {
    if (!reason.empty()) objections.emplace(shard, reason);
  };
  for (const Shard* shard : rank.directory().shards()) object(shard, Objection(*shard));
  const std::set<std::string> contested = ContestedNames(all);
  const Shard* marker = nullptr;
  for (const auto& [id, family] : rank.families()) {
    const bool is_marker = family.gauge && id.first == rules.engine_marker;
    const bool is_contested = contested.contains(family.table.name);
    for (const auto& [shard, holding] : family.metric->holders) {
      object(shard, is_contested ? "in a conflict of types, names or modes" : Objection(family, *shard));
      if (is_marker && !shard::IsArchive(shard->name) && store::HasSet(*shard, holding) &&
          (marker == nullptr || store::IsNewer(*shard, *marker)))
        marker = shard;
    }
  }
  if (marker != nullptr) object(marker, "the newest engine's marker shows that the rank is down");
  return objections;
}

std::uint64_t EstimateBytes(const std::vector<const Shard*>& shards) {
  boost::unordered_flat_set<std::uint32_t> slots;
  std::uint64_t bytes = shard::kHeaderBytes;
  for (const Shard* shard : shards) {
    for (const store::Key* key : shard->entries.keys) {
      if (slots.insert(key->slot).second)
        bytes += shard::ValueOffset(key->raw.size()) + static_cast<std::uint64_t>(shard->width);
    }
  }
  return bytes;
}

/// The first archive name that nothing has.
std::string TakeArchiveName(const Kind& kind, std::set<std::string>& taken) {
  for (int ordinal = 1;; ++ordinal) {
    std::string name = shard::FormatName({kind.type, kind.mode, shard::ArchiveId(ordinal)});
    if (taken.insert(name).second) return name;
  }
}

}  // namespace

Plan MakePlan(const merge::RankMerge& rank, const merge::View& all, const rules::RuleSet& rules,
              std::set<std::string> names) {
  const Objections objections = FindObjections(rank, all, rules);
  std::vector<const Shard*> shards(rank.directory().shards().begin(), rank.directory().shards().end());
  std::erase_if(shards, [](const Shard* shard) { return shard->superseded; });
  std::ranges::sort(shards, [](const Shard* a, const Shard* b) { return store::IsNewer(*b, *a); });

  Plan plan;
  Batch removal;
  std::map<Kind, std::vector<const Shard*>> foldable;
  std::map<Kind, const Shard*> archives;
  for (const Shard* shard : shards) {
    if (shard->state == liveness::State::kAlive) continue;
    if (const auto objection = objections.find(shard); objection != objections.end()) {
      ++plan.left_alone[std::string(objection->second)];
    } else if (!shard::IsArchive(shard->name)) {
      shard->name.mode.live || shard->entries.size() == 0 ? removal.sources.push_back(SourceOf(*shard))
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
    batch.archive_name = batch.old_archive ? batch.old_archive->file_name : TakeArchiveName(kind, names);
    batch.archive_bytes = EstimateBytes(members);
  }
  return plan;
}

}  // namespace multiproc::compaction
