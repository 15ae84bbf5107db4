#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "multiproc/base/table.h"
#include "multiproc/merge/rules.h"
#include "multiproc/snapshot/snapshot.h"

namespace multiproc::merge {

// When values were last seen to change. That stands in for the times which the client does not store, and is kept only
// for the values that a rule needs it for.

struct LastChange {
  double value = 0;
  double time = 0;  ///< In Unix seconds. 0 for an archive's value, or a writer's first 0, which it may never have set.
  std::uint64_t round = 0;  ///< The last in which it was looked at.
};

struct SavedChange {
  std::uint64_t key = 0;  ///< It names a directory or a file too, so the changes of several services can be mixed.
  double value = 0;
  double time = 0;
};

/// In order of key, and the latest first.
class SavedChanges {
 public:
  explicit SavedChanges(std::vector<SavedChange> changes);
  const SavedChange* Find(std::uint64_t key) const;

 private:
  std::vector<SavedChange> changes_;
};

/// The changes of one rank. It outlasts the rank's plans and configurations. For one thread at a time.
class ChangeLog {
 public:
  /// What it has not seen yet, it looks up in `saved`, for as long as that lasts.
  explicit ChangeLog(const FileId& directory = {}, RankId rank = {}, std::weak_ptr<const SavedChanges> saved = {})
      : directory_(directory), rank_(rank), saved_(std::move(saved)) {}

  /// A reference holds until a `ForgetUnseen` finds that its round has passed it over.
  LastChange& Of(const TableLayout& family, const Row& row);
  LastChange& Of(const snapshot::Shard& shard, std::uint32_t entry);

  /// All that one round sees has one time, which is later than the last round's even if the clock was set back.
  void StartRound(double now);
  void SeeRow(LastChange& change, double value) { See(change, value, now_); }
  /// Of two changes in one round, a live writer's is taken for the later.
  void SeeEntry(LastChange& change, const snapshot::Shard& shard, std::uint32_t entry);
  /// For a round that has covered all the rank's families.
  void ForgetUnseen();

  void AppendTo(std::vector<SavedChange>& saved) const;

 private:
  LastChange& Find(std::uint64_t key);
  void See(LastChange& change, double value, double time);

  FileId directory_;
  RankId rank_;
  std::weak_ptr<const SavedChanges> saved_;
  std::unordered_map<std::uint64_t, LastChange> changes_;
  std::uint64_t round_ = 1;
  double now_ = 0;
  std::size_t seen_ = 0;  ///< In this round.
};

/// Finds the rows of a rank's family that have ended: they have not changed for their `max_age`.
class AgePlan {
 public:
  static bool Applies(const Policy& policy) { return policy.max_age || policy.MaySet(&Rule::max_age); }
  /// The Unix time before which none of the rank's values can have been written, or 0. It tells a new run's values
  /// from the same ones of the last.
  static double StartOfRun(const snapshot::Snapshot& snapshot);

  /// It costs little for the rows that it has already.
  void Follow(SharedLayout layout, const Policy& policy, ChangeLog& log);
  /// For each row, whether it has ended or has no value. The buckets of `table` are not cumulative.
  std::vector<bool> Evaluate(Table table, double start_of_run, double now, ChangeLog& log) const;
  /// As of the last `Evaluate`. 0 for a row that has no `max_age`.
  double ChangedAt(std::size_t row) const { return rows_[row].change != nullptr ? rows_[row].change->time : 0; }

 private:
  struct RowAge {
    LastChange* change = nullptr;
    double max_age = 0;
  };

  SharedLayout layout_ = std::make_shared<const TableLayout>();
  std::vector<RowAge> rows_;
};

}  // namespace multiproc::merge
