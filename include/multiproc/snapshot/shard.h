#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/base/liveness.h"
#include "multiproc/host/process.h"
#include "multiproc/shard/format.h"
#include "multiproc/snapshot/metric.h"

namespace multiproc::snapshot {

/// A shard's entries, column by column, so that a scrape walks only the columns it needs.
struct Entries {
  std::vector<const Key*> keys;
  std::vector<std::uint32_t> slots;
  std::vector<std::uint32_t> offsets;
  std::vector<double> values;      ///< As last read.
  std::vector<double> timestamps;  ///< For gauges only.
  /// For gauges only: a hash of the labels on disk, which tells apart the series of one reduced key. Else 0.
  std::vector<std::uint64_t> origins;
  std::map<const Metric*, std::size_t> left_out;  ///< How many entries each stub stands for.

  std::size_t size() const { return keys.size(); }

  void Reserve(std::size_t count) {
    keys.reserve(count);
    slots.reserve(count);
    offsets.reserve(count);
    values.reserve(count);
  }
  void Add(const Key* key, std::uint32_t offset, double value, double timestamp, std::uint64_t origin) {
    keys.push_back(key);
    slots.push_back(key->slot);
    offsets.push_back(offset);
    values.push_back(value);
    if (key->metric()->type != Type::kGauge) return;
    timestamps.push_back(timestamp);
    origins.push_back(origin);
  }

  const Labels& labels(std::size_t entry) const { return keys[entry]->labels(); }
  double timestamp(std::size_t entry) const { return timestamps.empty() ? 0 : timestamps[entry]; }
  std::uint64_t origin(std::size_t entry) const { return origins.empty() ? 0 : origins[entry]; }
};

/// For each of some gauge entries, in order, whether a later one has the same series. Empty if none has.
std::vector<bool> FindShadowed(const Entries& entries, std::span<const std::uint32_t> which);

/// What keeps a shard from being read in full.
struct Troubles {
  std::string damage;
  std::string excess;           ///< A limit that it is over.
  std::optional<Error> access;  ///< Why it cannot be opened.
  bool crowded_out = false;     ///< The directory had no room even to note some of its metrics.

  bool any() const { return !damage.empty() || !excess.empty() || access || crowded_out; }
};

/// How a shard is kept current. `store/shard_lifecycle.h` has the transitions.
enum class ShardState : std::uint8_t {
  kNew,           ///< Never read.
  kChanged,       ///< To be read from the start. What damage has cost will keep its old values.
  kReplaced,      ///< The same, but it may be another file now, so no old value will be kept.
  kActive,        ///< It may have a writer, so every refresh reads its values.
  kActiveOpened,  ///< The same, and to be probed, since it may have a new writer.
  kFrozen,        ///< Provably open to no writer: summed once, and not read again.
  kFrozenOpened,  ///< The same until it is probed, since someone has opened it.
  kSuperseded,    ///< An archive beside it already counts it, so it has no entries.
};

/// Whether its values stay as they are for as long as the snapshot keeps its serial.
constexpr bool IsFixed(ShardState state) {
  return state == ShardState::kFrozen || state == ShardState::kFrozenOpened || state == ShardState::kSuperseded;
}

/// Which file a shard is, and how its writer is. A copy of this much may be kept.
struct ShardInfo {
  FileStatus file;
  std::string file_name;
  shard::Name name;
  Liveness liveness = Liveness::kUnknown;
  bool deleted = false;  ///< It is no longer in the directory, and `deleted_shards: keep` goes on counting it.

  bool dead() const { return liveness == Liveness::kDead; }
  bool is_gauge() const { return name.type == Type::kGauge; }
};

/// An indexed shard file.
struct Shard : ShardInfo {
  ShardState state = ShardState::kNew;
  Evidence evidence = Evidence::kNotProbed;
  bool leases_unsupported = false;
  bool inherited = false;                 ///< Its writer took the file over, and has changed no value yet.
  bool taken_over = false;                ///< Its writer took the file over, so some values may be older.
  std::optional<host::Identity> process;  ///< Its writer, if that is alive and can be seen.
  double left_until = 0;  ///< If it is `taken_over`: what was set up to this Unix time is an earlier process's.
  Labels writer_labels;   ///< Which rank and replica its writer is, if that is one part of an engine.
  shard::Width width = shard::Width::kTimestamped;
  std::uint32_t used = 0;  ///< The header, as of the last indexing.
  Entries entries;
  Troubles troubles;
  std::string seal;  ///< For our archives, the batch last folded in.

  /// Whether its writer only found the value there. That can be told of `mostrecent` gauges alone.
  bool IsLeftOver(std::uint32_t entry) const {
    return left_until > 0 && name.mode.fold == Fold::kMostRecent && PredatesWriter(entries.timestamp(entry));
  }
  bool PredatesWriter(double time) const { return time > 0 && time <= left_until; }
  bool HasSet(std::uint32_t entry) const { return entries.values[entry] != 0 && !IsLeftOver(entry); }
};

/// A lower bound, since a write through a mapping need not change the file's time.
inline std::int64_t LastWritten(const Shard* shard) { return std::max(shard->file.born_ns(), shard->file.modified_ns); }

/// By birth time, else mtime, then by name.
inline bool IsNewer(const ShardInfo& a, const ShardInfo& b) {
  const auto age = [](const ShardInfo& shard) {
    return std::tuple<std::int64_t, const std::string&, const FileId&>(shard.file.born_ns(), shard.file_name,
                                                                       shard.file.id);
  };
  return age(a) > age(b);
}

/// Whose word counts in a conflict: the newest shard's, live ones first.
inline bool Prevails(const ShardInfo& a, const ShardInfo& b) {
  return a.liveness != b.liveness ? a.liveness < b.liveness : IsNewer(a, b);
}

}  // namespace multiproc::snapshot
