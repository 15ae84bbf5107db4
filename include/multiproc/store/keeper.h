#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/store/directory.h"
#include "multiproc/store/loader.h"
#include "multiproc/watch/tree.h"

namespace multiproc::store {

/// How much of a directory to bring up to date.
enum class Depth {
  kEvents,  ///< The shards that were created, changed or closed.
  kGauges,  ///< Also liveness, new series and gauges: what findings rest on.
  kValues,  ///< Everything.
};

/// Keeps one directory current: decides which of its shards to probe, index, map, read or freeze.
class Keeper {
 public:
  Keeper(const watch::Folder& folder, watch::Tree& tree, Loader& loader)
      : directory_(folder), tree_(tree), loader_(loader) {}

  /// `probe` is false where liveness is switched off. Everything will be read anew if `reload`.
  void Configure(const Capacity& capacity, bool probe, bool reload);

  void Adopt(Shard& shard);
  void Release(Shard& shard);
  void Touch(Shard& shard, watch::Touch touch);

  /// False if a shard was not under its name; the tree must then be synced, and this called again.
  /// Fails if a shard that was never read cannot be, for lack of descriptors or memory.
  Result<bool> Update(Depth depth);

  /// How many shards were probed since the last call.
  std::size_t TakeProbeCount() { return std::exchange(probes_, 0); }
  bool WantsCensus();
  void TakeIn(const liveness::Census& census);

  Directory& directory() { return directory_; }
  const Directory& directory() const { return directory_; }

 private:
  enum class Purpose { kProbe, kRead };

  void Visit(Shard& shard, Purpose purpose);
  void NoteProcess(Shard& shard);
  void VisitAll(Directory::Shards& queue);
  UniqueFd Open(Shard& shard);
  void Fail(Shard& shard, const Error& error);
  void Probe(Shard& shard, const UniqueFd& file);
  void Publish(Shard& shard, bool frozen);
  void Map(Shard& shard, const UniqueFd& file);
  std::span<Shard* const> Unfrozen();
  void CheckWriters();
  void ReadUnfrozen(Depth depth);
  void ApplySeals();
  void RetryClipped();

  Directory directory_;
  watch::Tree& tree_;
  Loader& loader_;
  bool probe_ = true;
  bool ids_are_pids_ = false;
  Directory::Shards changed_;  ///< To probe, and to index from the start.
  Directory::Shards opened_;   ///< To probe.
  Directory::Shards archives_;
  boost::unordered_flat_map<Shard*, std::string> retired_;  ///< Each with its batch.
  std::vector<Shard*> unfrozen_;
  std::uint64_t unfrozen_version_ = 0;
  const Shard* visited_ = nullptr;
  std::size_t probes_ = 0;
  bool seals_changed_ = false;
  bool wants_census_ = false;
  bool misplaced_ = false;
  std::optional<Error> exhaustion_;
  Clock::time_point writers_checked_;
  Clock::time_point census_taken_;
};

}  // namespace multiproc::store
