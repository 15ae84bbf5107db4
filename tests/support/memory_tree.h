#pragma once

#include <map>
#include <string>
#include <string_view>

#include "multiproc/exposition/encoder.h"
#include "multiproc/merge/merger.h"
#include "multiproc/store/directory.h"

namespace multiproc::testing {

/// A key as the client writes it. `labels` is the inside of a JSON object.
std::string KeyOf(std::string_view metric, std::string_view suffix, std::string_view labels = "");

/// The path from shard bytes to exposition, with no files.
class MemoryTree {
 public:
  struct File {
    watch::Rank rank;
    std::string name;
    std::string bytes;
    liveness::State state = liveness::State::kUnknown;
    std::int64_t born_ns = 1;
  };

  explicit MemoryTree(merge::Options options = {}) { merger_.Configure(std::move(options)); }

  /// Does nothing if the rank has a file of that name.
  void Add(const File& file);
  /// Sums all values anew, as a scrape does after writes.
  const merge::View& Merge(const merge::Selector& selector = {});
  std::string Text(const merge::Selector& selector = {}, exposition::Format format = {});

 private:
  struct Rank {
    watch::Folder folder;
    store::Directory directory{folder};
    std::map<std::string, store::Shard> shards;
  };

  std::map<watch::Rank, Rank> ranks_;
  merge::Merger merger_;
};

}  // namespace multiproc::testing
