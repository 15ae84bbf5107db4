#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "multiproc/merge/across.h"
#include "multiproc/merge/engines.h"
#include "multiproc/merge/fold.h"
#include "multiproc/merge/trace.h"

namespace multiproc::merge {

/// The mode that a gauge is merged by, and how that came about.
struct ModeChoice {
  Mode in_force;              ///< The rule's, else the one that its leading shard was written with.
  std::vector<Mode> written;  ///< Each that its shards have. More than one is a conflict.
  bool lacks_times = false;   ///< The rule asks for the most recent of values that have no times, so their own stays.
};

/// How one gauge's rows come from a snapshot's entries, for as long as the snapshot's serial and the engines stand.
class GaugePlan {
 public:
  /// What it is planned from.
  struct Source {
    const snapshot::Snapshot& snapshot;
    const snapshot::Metric& metric;
    const rules::Policy& policy;
    const Engines& engines;
  };
  /// The engines as contributors, in their order, and the Unix time that `max_age` goes by.
  struct Moment {
    std::span<const Contributor* const> engines;
    double now = 0;
  };

  /// `header` brings the name and help. It keeps the `previous` layout if that has not changed.
  GaugePlan(const Source& source, TableLayout header, const SharedLayout& previous)
      : GaugePlan(source, std::move(header), previous, false) {}

  /// How many rows it would have at most, if it keeps writers apart; else 0. It costs far less than the plan.
  static std::size_t RowsByWriter(const Source& source);

  void Evaluate(const Moment& moment, std::span<double> values) const;
  /// One engine's own value for a row, or kAbsent.
  double EngineValue(std::size_t row, std::size_t engine, double now) const;
  /// Plans and evaluates by the same steps, and notes what each makes of every entry.
  static Trace Explain(const Source& source, const TableLayout& layout, const Moment& moment,
                       const TraceRequest& request);

  const SharedLayout& layout() const { return layout_; }
  const ModeChoice& mode() const { return mode_; }

 private:
  struct Input {
    const snapshot::Shard* shard = nullptr;
    std::uint32_t entry = 0;
    Role role = Role::kCounted;

    double value() const { return shard->entries.values[entry]; }
    double timestamp() const { return shard->entries.timestamps[entry]; }
  };
  /// Entries to merge by the mode. Those whose values are fixed are merged already, unless the plan is traced.
  struct Pool {
    Folding fixed;
    std::vector<Input> inputs;
    std::size_t engine = 0;

    bool empty() const { return fixed.empty() && inputs.empty(); }
  };
  struct Recipe {
    std::vector<Pool> engines;  ///< Those that have the series, in order.
    Pool others;                ///< Empty if an engine has the series.
  };
  using TracedInputs = std::vector<TracedInput>;

  GaugePlan(const Source& source, TableLayout header, const SharedLayout& previous, bool traced);

  Role Assign(const Input& input, std::optional<std::size_t> engine, Recipe& recipe) const;
  double EvaluateRow(std::size_t row, const Moment& moment, TracedInputs* trace) const;
  double CombineEngines(std::size_t row, const Moment& moment, TracedInputs* trace) const;
  double FoldPool(const Pool& pool, double now, TracedInputs* trace) const;

  ModeChoice mode_;
  bool traced_;
  bool by_engine_;
  bool zero_if_empty_;
  std::optional<double> max_age_;
  rules::Across across_;
  SharedLayout layout_;
  std::vector<Recipe> recipes_;
  std::vector<std::pair<Labels, Input>> left_out_;  ///< Only if the plan is traced.
};

}  // namespace multiproc::merge
