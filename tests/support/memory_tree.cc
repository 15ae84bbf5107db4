#include "support/memory_tree.h"

#include <fmt/core.h>

#include "multiproc/store/indexer.h"

namespace multiproc::testing {

std::string KeyOf(std::string_view metric, std::string_view suffix, std::string_view labels) {
  return fmt::format(R"(["{0}", "{0}{1}", {{{2}}}, "Help"])", metric, suffix, labels);
}

void MemoryTree::Add(const File& file) {
  Rank& rank = ranks_[file.rank];
  rank.folder.rank = file.rank;
  const auto [place, is_new] = rank.shards.try_emplace(file.name);
  if (!is_new) return;
  store::Shard& shard = place->second;
  shard.file.id = {.inode = static_cast<std::uint64_t>(file.rank.value_or(-1)), .birth_ns = file.born_ns};
  shard.file_name = file.name;
  shard.name = shard::ParseName(file.name).value();
  rank.directory.Add(shard);
  shard::MemoryBytes bytes(file.bytes);
  store::Indexing(shard, bytes, shard::ReadUsed(bytes).value_or(0), file.bytes.size(), store::Indexing::From::kStart,
                  {})
      .Commit();
  rank.directory.SetState(shard, file.state, file.state == liveness::State::kDead);
}

const merge::View& MemoryTree::Merge(const merge::Selector& selector) {
  std::vector<store::Directory*> directories;
  for (auto& [number, rank] : ranks_) {
    for (auto& [name, shard] : rank.shards) rank.directory.NoteWrites(shard);
    directories.push_back(&rank.directory);
  }
  merger_.Follow(directories);
  return merger_.Merge(selector, 0);
}

std::string MemoryTree::Text(const merge::Selector& selector, exposition::Format format) {
  return std::string(exposition::Encoder(format).Encode(Merge(selector).tables()).view());
}

}  // namespace multiproc::testing
