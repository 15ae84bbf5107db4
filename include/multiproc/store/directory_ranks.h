#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "multiproc/store/index.h"
#include "multiproc/store/options.h"

namespace multiproc::store {

/// One rank of a directory, as a refresh has left it. Only the roster may be kept.
struct RankShards {
  const locate::DirectoryInfo& directory;
  RankId id;
  const snapshot::Snapshot& snapshot;
  const std::shared_ptr<const roster::Roster>& roster;
  /// Null for a rank from a label. Otherwise the snapshot has all the directory's shards, and these are its deletions.
  const Deletions* deletions;
};

/// The ranks of one directory, each with its roster. It has one, unless the rank label splits it. Only here does that
/// matter: a "part" is a value of that label, or nothing for the rest of the directory.
class DirectoryRanks {
 public:
  explicit DirectoryRanks(Index& index) : index_(index) {}

  void Configure(std::shared_ptr<const Options> options);
  /// Goes on from the last roster of a directory that had the same rank.
  void Succeed(std::shared_ptr<const roster::Roster> former) { parts_[std::nullopt].roster = std::move(former); }
  /// The shard has moved to another directory, which is no death.
  void ForgetEngine(const FileId& shard);

  /// These two give series to ranks, and return the shards that must be read again for that.
  std::vector<TrackedShard*> Split(const locate::DirectoryInfo& directory, const Overview& overview);
  std::vector<TrackedShard*> LabelWriters();
  /// Whether `Split` needs the marker's present values.
  bool MayHaveUnrankedEngine() const;

  bool Has(RankId rank) const { return rank == rest_id_ || (rank && Exists(rank)); }
  RankId PartOf(RankId rank) const { return rank == rest_id_ ? std::nullopt : rank; }
  bool Exists(RankId part) const { return !part || index_.label_ranks().contains(*part); }
  std::vector<RankId> PartsIn(const Scope& only) const;
  /// Whether it takes every value in the directory.
  bool IsWhole(const Demand& demand) const {
    return demand.families == Families::kAll && (!demand.only || index_.label_ranks().empty());
  }
  MetricPlaces& PlacesOf(RankId part, Families families);
  bool NeedsAllValues(RankId part);
  /// Whether the part's writers have yet to be checked in this round of the processes.
  bool StartsRound(RankId part, std::uint64_t round) { return std::exchange(parts_[part].round, round) != round; }

  void UpdateRosters(const locate::DirectoryInfo& directory, const Overview& overview, const Scope& only,
                     const std::set<host::Identity>& running_on, const host::ProcessTable* table);
  /// For the ranks that `demand` has just had brought up to date.
  void ForEach(const locate::DirectoryInfo& directory, const Demand& demand, const Deletions& deletions,
               const std::function<void(const RankShards&)>& visit);
  const std::shared_ptr<const roster::Roster>& RosterOf(RankId part) { return parts_[part].roster; }
  roster::Activity activity() const;
  bool are_from_label() const { return may_split_ && !rest_id_; }

 private:
  struct RankPart {
    std::shared_ptr<const roster::Roster> roster = std::make_shared<roster::Roster>();
    std::array<MetricPlaces, 2> places;  ///< Of all its metrics, and of the named ones.
    std::uint64_t round = 0;
  };

  Index& index_;
  std::shared_ptr<const Options> options_;
  std::map<RankId, RankPart> parts_;
  RankId rest_id_;  ///< The rank that the rest of the directory is.
  bool may_split_ = false;
  std::uint64_t labelled_at_ = 0;  ///< The index's serial.
};

}  // namespace multiproc::store
