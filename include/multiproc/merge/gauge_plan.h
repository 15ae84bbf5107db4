#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "multiproc/merge/changes.h"
#include "multiproc/merge/dead_writers.h"
#include "multiproc/merge/fold.h"
#include "multiproc/merge/treatment.h"

namespace multiproc::merge {

/// How one gauge's rows come from a snapshot's entries, for as long as its holders and the engines stand.
class GaugePlan {
 public:
  /// The engines as contributors, in their order, and the Unix time that `max_age` goes by.
  struct Moment {
    std::span<const Contributor* const> engines;
    double now = 0;
  };

  /// `header` brings the name and help. It keeps the `previous` layout if that has not changed. `fixed` is the same for
  /// each plan of the gauge.
  GaugePlan(const GaugeSource& source, TableLayout header, const SharedLayout& previous, FixedValues& fixed)
      : GaugePlan(source, std::move(header), previous, &fixed) {}

  /// How many rows it would have at most, if it keeps writers apart; else 0. It costs far less than the plan.
  static std::size_t RowsByWriter(const GaugeSource& source);

  /// Before `Evaluate`: shows the log the entries that go by their changes.
  void Look(ChangeLog& log) const {
    for (const Input& input : watched_) log.SeeEntry(*input.change, *input.shard, input.entry);
  }
  /// `times` has a place for each row if it `has_times`, and is empty otherwise.
  void Evaluate(const Moment& moment, std::span<double> values, std::span<double> times) const;
  /// For each row, whether a writer that is not dead has it.
  std::vector<bool> FindLiveRows() const;
  /// One engine's own value for a row, or kAbsent.
  double EngineValue(std::size_t row, std::size_t engine, double now) const;
  /// Plans and evaluates by the same steps, and notes what each makes of every entry.
  static Trace Explain(const GaugeSource& source, const TableLayout& layout, const Moment& moment,
                       const CellFilter& wants);

  const SharedLayout& layout() const { return layout_; }
  const ModeChoice& mode() const { return mode_; }
  bool has_times() const;
  bool goes_by_changes() const { return !watched_.empty(); }

 private:
  struct Input {
    const snapshot::Shard* shard = nullptr;
    std::uint32_t entry = 0;
    Role role = Role::kCounted;
    std::uint32_t time_entry = 0;
    const snapshot::Shard* timed_by = nullptr;  ///< Its own, or the one that lends it a time. Null if none does.
    LastChange* change = nullptr;               ///< If that gives it its time.

    double value() const { return shard->entries.values[entry]; }
    double timestamp() const {
      return change != nullptr ? change->time : timed_by != nullptr ? timed_by->entries.timestamps[time_entry] : 0;
    }
    bool is_left_over() const {
      return change != nullptr ? shard->PredatesWriter(change->time)
                               : timed_by != nullptr && timed_by->IsLeftOver(time_entry);
    }
  };
  /// Entries to merge by the mode. Those whose values are fixed are merged already, unless the plan is traced.
  struct Pool {
    Folding fixed;
    std::vector<Input> inputs;
    std::size_t engine = 0;

    bool empty() const { return fixed.empty() && inputs.empty(); }
  };
  struct RowInputs {
    std::vector<Pool> engines;  ///< Those that have the series, in order.
    Pool others;                ///< Empty if an engine has the series.
    std::uint32_t treatment = 0;
    bool is_live = false;
  };
  /// A row's value, and when it was set.
  struct TimedValue {
    double value = kAbsent;
    double time = 0;
  };
  using TracedInputs = std::vector<TracedInput>;

  /// Without `fixed` it is traced.
  GaugePlan(const GaugeSource& source, TableLayout header, const SharedLayout& previous, FixedValues* fixed);
  RowInputs& InputsFor(std::uint32_t row, std::uint32_t treatment);

  void AddToRow(Input input, std::optional<std::size_t> engine, std::uint32_t row, std::uint32_t treatment);
  void FindSuccessors(const GaugeSource& source);
  Role Assign(const Input& input, std::optional<std::size_t> engine, RowInputs& inputs) const;
  TimedValue EvaluateRow(std::size_t row, const Moment& moment, TracedInputs* trace) const;
  TimedValue CombineEngines(std::size_t row, const Moment& moment, TracedInputs* trace) const;
  static TimedValue FoldPool(const Pool& pool, const Treatment& treatment, double now, TracedInputs* trace);

  ModeChoice mode_;
  bool traced_;
  std::vector<Treatment> treatments_;
  SharedLayout layout_;
  std::vector<RowInputs> rows_;
  /// For each row that is a dead writer's: the live writers' entries, any of which overrules it once set.
  std::map<std::size_t, std::vector<Input>> successors_;
  /// Dead writers' too, or what they left would seem new once another process takes their shard over.
  std::vector<Input> watched_;
  std::vector<std::pair<Labels, Input>> left_out_;  ///< Only if the plan is traced.
};

}  // namespace multiproc::merge
