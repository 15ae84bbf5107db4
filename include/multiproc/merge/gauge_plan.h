#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "multiproc/merge/across.h"
#include "multiproc/merge/engines.h"
#include "multiproc/merge/fold.h"
#include "multiproc/merge/table.h"

namespace multiproc::merge {

/// What becomes of one entry of one shard.
enum class Role : std::uint8_t {
  kCounted,
  kDeadWriter,
  kNotTheEngine,
  kRankDown,
  kShadowed,
  // These depend on the values, so a plan has them as counted.
  kNeverSet,
  kOvertaken,
  kTooOld,
  kNotANumber,
};

std::string_view Describe(Role role);

/// The labels of the row that an entry goes to. `writer` is given for gauges that keep writers apart.
Labels RowLabels(const Labels& stored, shard::Type type, const rules::Policy& policy,
                 const std::string* writer = nullptr);

/// How one gauge's rows come from a directory's entries, for as long as liveness and engines stand.
class GaugePlan {
 public:
  struct Input {
    const store::Shard* shard = nullptr;
    std::uint32_t entry = 0;
    Role role = Role::kCounted;
  };
  struct Trace {
    Input input;
    Labels labels;
  };

  /// Lays out `table`. With `trace`, also tells what became of every entry.
  GaugePlan(const store::Metric& metric, const rules::Policy& policy, const Election& election, Table& table,
            std::vector<Trace>* trace = nullptr);

  /// `engines` are the parties for the election's engines, in its order.
  void Evaluate(std::span<const Party* const> engines, double now, Table& table) const;
  /// One engine's own value for a row, or kAbsent.
  double EngineValue(std::size_t row, std::size_t engine, double now) const;

  /// The mode in force: the rule's, else the one that it was written with.
  shard::Mode mode() const { return mode_; }
  /// Whether its shards disagree on the mode.
  bool mode_conflict() const { return mode_conflict_; }
  /// Whether the rule asks for the most recent of values that have no times. Their own mode then stays.
  bool lacks_times() const { return lacks_times_; }

 private:
  /// Entries to merge by the mode. Those of frozen shards are merged already.
  struct Pool {
    Folding frozen;
    std::vector<Input> inputs;

    bool empty() const { return frozen.empty() && inputs.empty(); }
  };
  struct Recipe {
    std::vector<Pool> engines;
    Pool others;  ///< Empty if an engine has the series.
  };

  void ChooseMode(const store::Metric& metric, const rules::Policy& policy);
  Role RoleOf(const store::Shard& shard, const Election& election) const;
  static void Assign(Input& input, Recipe& recipe, const Election& election);
  double Merge(const Pool& pool, double now) const;

  shard::Mode mode_;
  bool mode_conflict_ = false;
  bool lacks_times_ = false;
  bool by_engine_;
  bool zero_if_empty_;
  std::optional<double> max_age_;
  rules::Across across_;
  std::vector<Recipe> recipes_;
};

}  // namespace multiproc::merge
