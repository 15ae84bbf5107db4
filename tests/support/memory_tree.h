#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/exposition/encoder.h"
#include "multiproc/merge/rank_merger.h"
#include "multiproc/merge/view.h"
#include "multiproc/store/index.h"

namespace multiproc::testing {

/// A key as the client writes it. `labels` is the inside of a JSON object.
std::string KeyOf(std::string_view metric, std::string_view suffix, std::string_view labels = "");

struct Entry {
  std::string key;
  double value = 0;
  double timestamp = 0;
};

inline Entry Counter(std::string_view name, double value, std::string_view labels = "") {
  return {KeyOf(name, "_total", labels), value};
}
inline Entry Gauge(std::string_view name, double value, double timestamp = 0, std::string_view labels = "") {
  return {KeyOf(name, "", labels), value, timestamp};
}
Entry Bucket(std::string_view name, std::string_view le, double value);

std::string ShardOf(const std::vector<Entry>& entries);

/// The path from shard bytes to exposition, with no files: its ranks are not directories.
class MemoryTree {
 public:
  struct File {
    RankId rank;
    std::string name;
    std::string bytes;
    Liveness liveness = Liveness::kUnknown;
    std::int64_t born_ns = 1;
  };

  explicit MemoryTree(merge::RuleSet rules = {}, merge::ViewOptions options = {}, const std::string& marker = "");

  /// Does nothing if the rank has a file of that name.
  void Add(const File& file);
  /// A file that is newer than all before it.
  void Add(RankId rank, const std::string& name, const std::vector<Entry>& entries,
           Liveness liveness = Liveness::kAlive);
  /// A write to the `entry`th of a file that is in use.
  void Set(RankId rank, const std::string& name, std::size_t entry, double value);
  /// Makes that process the live writer of a file.
  void SetProcess(RankId rank, const std::string& name, host::Identity process);
  /// Its writer has ended, or the file has gone.
  void Close(RankId rank, const std::string& name);
  void Delete(RankId rank, const std::string& name);
  /// The Unix time that the next merges go by.
  void SetTime(double now) { now_ = now; }

  snapshot::Snapshot SnapshotOf(RankId rank);
  /// The next roster of the rank. `change` may add to the facts.
  std::shared_ptr<const roster::Roster> RosterOf(RankId rank, const std::function<void(roster::Facts&)>& change = {});
  merge::MergedRank MergeRank(RankId rank);
  /// Of every series that the family has in the rank.
  merge::Trace Explain(RankId rank, const std::string& family, std::size_t limit = SIZE_MAX);

  /// Sums all values anew, as a scrape does after writes.
  Tables Merge(const merge::Selector& selector = {});
  const merge::View& ViewOf(const merge::Selector& selector = {});
  std::string Text(const merge::Selector& selector = {}, exposition::Format format = {});

  roster::Criteria criteria;
  std::set<host::Identity> running_on;

 private:
  store::TrackedShard& Find(RankId rank, const std::string& name);

  struct Rank {
    explicit Rank(std::shared_ptr<const merge::RuleSet> rules) : merger(std::move(rules), changes) {}

    store::Index index;
    merge::ChangeLog changes;
    merge::RankMerger merger;
    std::shared_ptr<const roster::Roster> roster = std::make_shared<roster::Roster>();
  };

  std::shared_ptr<const merge::RuleSet> rules_;
  merge::ViewOptions options_;
  std::map<RankId, Rank> ranks_;
  std::map<merge::Selector, merge::View> views_;
  std::int64_t files_ = 0;
  double now_ = 0;
};

}  // namespace multiproc::testing
