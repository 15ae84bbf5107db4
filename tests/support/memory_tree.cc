#include "support/memory_tree.h"

#include <fmt/core.h>

#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"
#include "multiproc/store/indexing.h"
#include "support/memory_bytes.h"

namespace multiproc::testing {

std::string KeyOf(std::string_view metric, std::string_view suffix, std::string_view labels) {
  return fmt::format(R"(["{0}", "{0}{1}", {{{2}}}, "Help"])", metric, suffix, labels);
}

Entry Bucket(std::string_view name, std::string_view le, double value) {
  return {KeyOf(name, "_bucket", fmt::format(R"("le": "{}")", le)), value};
}

std::string ShardOf(const std::vector<Entry>& entries) {
  shard::Builder builder(shard::Width::kTimestamped);
  for (const Entry& entry : entries) builder.Add(entry.key, entry.value, entry.timestamp);
  return builder.bytes();
}

MemoryTree::MemoryTree(merge::RuleSet rules, merge::ViewOptions options, const std::string& marker)
    : rules_(std::make_shared<const merge::RuleSet>(std::move(rules))), options_(std::move(options)) {
  criteria.marker = roster::Marker({marker});
  criteria.is_engine_gauge = [rules = rules_](const std::string& gauge, Mode written) {
    return rules->For(gauge, Type::kGauge, written).by_engine();
  };
}

void MemoryTree::Add(const File& file) {
  store::Index& index = ranks_.try_emplace(file.rank, rules_).first->second.index;
  for (const auto& [id, shard] : index.shards()) {
    if (shard->file_name == file.name) return;
  }
  auto made = std::make_unique<store::TrackedShard>();
  made->file.id = {.device = static_cast<std::uint64_t>(file.rank.value_or(-1)),
                   .inode = std::hash<std::string>()(file.name),
                   .birth_ns = file.born_ns};
  made->file_name = file.name;
  made->name = shard::ParseName(file.name).value();
  store::TrackedShard& shard = index.Add(std::move(made));
  MemoryBytes bytes(file.bytes);
  store::Indexing(index, shard, bytes, shard::ReadUsed(bytes).value_or(0), file.bytes.size(),
                  store::Indexing::From::kStart, {})
      .Commit();
  shard.seal = shard::ReadSeal(bytes, shard.used);
  if (file.liveness == Liveness::kDead) {
    index.SetState(shard, snapshot::ShardState::kFrozen, {.evidence = Evidence::kLeaseFree});
  } else {
    index.SetState(shard, snapshot::ShardState::kActive,
                   {.evidence = file.liveness == Liveness::kAlive ? Evidence::kLeaseHeld : Evidence::kNoPermission});
  }
}

void MemoryTree::Add(RankId rank, const std::string& name, const std::vector<Entry>& entries, Liveness liveness) {
  Add({rank, name, ShardOf(entries), liveness, ++files_});
}

store::TrackedShard& MemoryTree::Find(RankId rank, const std::string& name) {
  const auto& shards = ranks_.at(rank).index.shards();
  return *std::ranges::find_if(shards, [&](const auto& shard) { return shard.second->file_name == name; })->second;
}

void MemoryTree::Set(RankId rank, const std::string& name, std::size_t entry, double value) {
  store::TrackedShard& shard = Find(rank, name);
  shard.entries.values.at(entry) = value;
  ranks_.at(rank).index.NoteWrites(shard);
}

void MemoryTree::SetProcess(RankId rank, const std::string& name, host::Identity process) {
  ranks_.at(rank).index.SetState(Find(rank, name), snapshot::ShardState::kActive,
                                 {.evidence = Evidence::kProcessHolds, .process = process});
}

void MemoryTree::Close(RankId rank, const std::string& name) {
  ranks_.at(rank).index.SetState(Find(rank, name), snapshot::ShardState::kFrozen, {.evidence = Evidence::kLeaseFree});
}

void MemoryTree::Delete(RankId rank, const std::string& name) { ranks_.at(rank).index.Remove(Find(rank, name)); }

snapshot::Snapshot MemoryTree::SnapshotOf(RankId rank) {
  snapshot::Snapshot snapshot = ranks_.at(rank).index.SnapshotOf(std::nullopt);
  snapshot.totals = ranks_.at(rank).index.Totals();
  return snapshot;
}

std::shared_ptr<const roster::Roster> MemoryTree::RosterOf(RankId rank,
                                                           const std::function<void(roster::Facts&)>& change) {
  const snapshot::Snapshot snapshot = SnapshotOf(rank);
  roster::Facts facts{snapshot,      snapshot, running_on, nullptr, std::make_shared<roster::Criteria>(criteria),
                      {.rank = rank}};
  if (change) change(facts);
  return ranks_.at(rank).roster = std::make_shared<const roster::Roster>(NextRoster(*ranks_.at(rank).roster, facts));
}

merge::MergedRank MemoryTree::MergeRank(RankId rank) {
  return ranks_.at(rank).merger.Merge(SnapshotOf(rank), RosterOf(rank), RankName(rank), now_);
}

merge::Trace MemoryTree::Explain(RankId rank, const std::string& family, std::size_t limit) {
  const merge::MergedRank merged = MergeRank(rank);
  const auto everything = [](const Row& /*row*/, std::uint32_t /*offset*/) { return true; };
  return ranks_.at(rank).merger.Explain(SnapshotOf(rank), *merged.plan->Find(family), everything, limit);
}

Tables MemoryTree::Merge(const merge::Selector& selector) {
  std::vector<merge::MergedRank> merged;
  for (auto& [id, rank] : ranks_) {
    for (const auto& [file, shard] : rank.index.shards()) {
      if (!IsFixed(shard->state)) rank.index.NoteWrites(*shard);
    }
    merged.push_back(MergeRank(id));
  }
  return views_.try_emplace(selector, selector).first->second.Merge(merged, options_);
}

const merge::View& MemoryTree::ViewOf(const merge::Selector& selector) {
  Merge(selector);
  return views_.at(selector);
}

std::string MemoryTree::Text(const merge::Selector& selector, exposition::Format format) {
  return std::string(exposition::Encoder(format).Encode(Merge(selector)).view());
}

}  // namespace multiproc::testing
