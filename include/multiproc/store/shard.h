#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/liveness/writer.h"
#include "multiproc/shard/format.h"
#include "multiproc/store/catalog.h"
#include "multiproc/store/mapping.h"

namespace multiproc::store {

class Directory;

/// A shard's entries, column by column, so that a scrape walks only the columns it needs.
struct Entries {
  std::vector<Key*> keys;
  std::vector<std::uint32_t> slots;
  std::vector<std::uint32_t> offsets;
  std::vector<double> values;      ///< As last read.
  std::vector<double> timestamps;  ///< For gauges only.

  std::size_t size() const { return keys.size(); }

  void Reserve(std::size_t count) {
    keys.reserve(count);
    slots.reserve(count);
    offsets.reserve(count);
    values.reserve(count);
  }
  /// Takes over the caller's reference to `key`.
  void Add(Key* key, std::uint32_t offset, double value, double timestamp) {
    keys.push_back(key);
    slots.push_back(key->slot);
    offsets.push_back(offset);
    values.push_back(value);
    if (key->metric->type == shard::Type::kGauge) timestamps.push_back(timestamp);
  }

  double timestamp(std::size_t entry) const { return timestamps.empty() ? 0 : timestamps[entry]; }
};

/// What keeps a shard from being read in full.
struct Troubles {
  std::string damage;
  std::string excess;                   ///< A limit on bytes that it is over.
  std::optional<Error> access;          ///< Why it cannot be opened.
  std::set<Catalog::MetricId> clipped;  ///< The metrics that had no room for some of its entries.

  bool any() const { return !damage.empty() || !excess.empty() || access || !clipped.empty(); }
};

/// An indexed shard file.
struct Shard {
  Directory* directory = nullptr;
  FileStatus file;
  std::string file_name;
  shard::Name name;

  Entries entries;
  std::size_t readable = 0;  ///< Entries from here on were lost to damage, and keep their last good values.
  std::uint32_t used = 0;    ///< The header, as of the last indexing.
  shard::Width width = shard::Width::kTimestamped;
  bool loaded = false;
  Troubles troubles;
  Mapping mapping;

  liveness::Writer writer;
  liveness::State state = liveness::State::kUnknown;
  bool frozen = false;            ///< Provably open to no writer: summed once, and not read again.
  bool written = false;           ///< A value has been seen to change.
  bool still = false;             ///< Frozen, or as good as: in totals that a scrape need not add up again.
  bool inherited = false;         ///< Its writer found it there, and has changed none of its values yet.
  bool read_since_death = false;  ///< Its writer's last writes have been seen.

  std::string seal;         ///< For our archives, the batch last folded in.
  bool superseded = false;  ///< An archive beside it already counts it, so it has no entries here.

  bool replaced = false;  ///< May be another file, so its old values must not be kept.

  bool dead() const { return state == liveness::State::kDead; }
  bool is_gauge() const { return name.type == shard::Type::kGauge; }
};

/// By birth time, else mtime, then by name.
inline bool IsNewer(const Shard& a, const Shard& b) {
  const auto age = [](const Shard& shard) {
    return std::tuple<std::int64_t, const std::string&, const FileId&>(shard.file.born_ns(), shard.file_name,
                                                                       shard.file.id);
  };
  return age(a) > age(b);
}

/// Whose word counts in a conflict: the newest shard's, live ones first.
inline bool Prevails(const Shard& a, const Shard& b) { return a.state != b.state ? a.state < b.state : IsNewer(a, b); }

}  // namespace multiproc::store
