// How an index gives the entries that it has to other ranks, without reading them again.

#include "multiproc/store/index.h"
#include "multiproc/store/indexing.h"

namespace multiproc::store {

/// The shards let go of all their keys before the `change`, and take them up by their text afterwards.
std::vector<TrackedShard*> Index::Rekey(const std::vector<TrackedShard*>& shards, const std::function<void()>& change) {
  boost::unordered_flat_map<const Key*, std::string> texts;
  std::vector<std::pair<snapshot::Entries, std::size_t>> before;
  before.reserve(shards.size());
  for (const TrackedShard* shard : shards) {
    for (const Key* key : before.emplace_back(shard->entries, shard->readable).first.keys) {
      if (const auto [text, is_new] = texts.try_emplace(key); is_new && !key->is_stub()) text->second = key->Text();
    }
  }
  for (TrackedShard* shard : shards) Replace(*shard, {}, 0);
  change();
  std::vector<TrackedShard*> incomplete;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const auto [old, readable] = std::move(before[i]);
    EntryCollector collector(catalog_, *shards[i], EntryCollector::Purpose::kImport);
    for (std::size_t entry = 0; entry < old.size(); ++entry) {
      if (const std::string& text = texts.at(old.keys[entry]); !text.empty())
        collector.Add({text, old.offsets[entry], old.values[entry], old.timestamp(entry)}, nullptr, old.origin(entry));
    }
    const bool is_whole = collector.entries().size() == old.size();
    Replace(*shards[i], collector.Take(), is_whole ? readable : 0);
    if (!is_whole) incomplete.push_back(shards[i]);
  }
  return incomplete;
}

std::vector<TrackedShard*> Index::SetRankLabel(const RankLabel& label) {
  if (label == catalog_.rank_label()) return {};
  const auto has_rank = [&](const auto& label_set) { return label.RankOf(label_set.first).has_value(); };
  TrackedShards moving;
  for (const Metric& metric : catalog_.metrics()) {
    if (!metric.rank && !metric.overflow && !metric.reduction.of_all &&
        std::ranges::none_of(metric.label_sets, has_rank))
      continue;
    for (const auto& [shard, held] : metric.holders) moving.insert(Find(shard->file.id));
  }
  std::vector<TrackedShard*> incomplete = Rekey({moving.begin(), moving.end()}, [&] { catalog_.SetRankLabel(label); });
  // A dropped metric keeps the rank label, and no other.
  std::ranges::copy_if(moving, std::back_inserter(incomplete), &TrackedShard::has_reduced_keys);
  return incomplete;
}

std::vector<TrackedShard*> Index::SetWriterLabels(const roster::Marker::WriterLabels& writers) {
  const auto may_take_them = [](const Key* key) { return key->metric()->reduction.takes_writer_labels; };
  std::vector<TrackedShard*> gaining;
  std::vector<TrackedShard*> losing;
  for (const auto& [file, shard] : owned_) {
    // Labels stay when the marker that gave them has gone, so that no total moves.
    const auto writer = writers.find(shard->name.id);
    if (writer == writers.end() || writer->second.value_or(Labels()) == shard->writer_labels) continue;
    const Labels before = std::exchange(shard->writer_labels, writer->second.value_or(Labels()));
    if (std::ranges::any_of(shard->entries.keys, may_take_them))
      (before.empty() ? gaining : losing).push_back(shard.get());
  }
  std::ranges::copy(Rekey(gaining, [] {}), std::back_inserter(losing));
  return losing;
}

}  // namespace multiproc::store
