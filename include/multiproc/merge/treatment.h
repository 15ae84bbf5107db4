#pragma once

#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/labels.h"
#include "multiproc/merge/changes.h"
#include "multiproc/merge/rules.h"
#include "multiproc/roster/roster.h"
#include "multiproc/snapshot/metric.h"

namespace multiproc::merge {

/// What a gauge is planned from.
struct GaugeSource {
  const snapshot::Snapshot& snapshot;
  const snapshot::Metric& metric;
  const Policy& policy;
  const roster::Engines& engines;
  ChangeLog& changes;
};

/// The mode that a gauge is merged by, and how that came about.
struct ModeChoice {
  Mode in_force;              ///< The rule's, else the one that its leading shard was written with.
  std::vector<Mode> written;  ///< Each that its shards have. More than one is a conflict.
};

/// How the writers' values of a gauge's series become one: the rules, as they apply to what was written.
struct Treatment {
  Mode mode;
  bool by_engine = false;
  bool dropped = false;
  bool keeps_writers_apart = false;
  bool thins_dead_writers = false;  ///< Of the dead, only `LastDeadWriters` count.
  bool zero_if_empty = false;       ///< No engine has started yet.
  bool zero_if_unset = false;
  std::optional<double> max_age;            ///< For times that writers stored. `AgePlan` ends all else.
  const snapshot::Metric* clock = nullptr;  ///< The gauge that lends its times.
  bool goes_by_changes = false;             ///< The most recent is wanted, and no times are stored or lent.
  Across across;

  bool has_own_times() const { return clock == nullptr && !goes_by_changes; }
  bool operator==(const Treatment&) const = default;
};

/// The treatments of one gauge's series. There are several only under rules that have label matchers.
class Treatments {
 public:
  explicit Treatments(const GaugeSource& source);

  /// The place in `all` of the one for a label set of the gauge.
  std::size_t PlaceOf(const Labels& stored) const { return places_.empty() ? 0 : places_.at(&stored); }
  const std::vector<Treatment>& all() const { return all_; }
  const ModeChoice& mode() const { return mode_; }

 private:
  Treatment Choose(const GaugeSource& source, const Policy& policy, Mode leading) const;

  ModeChoice mode_;
  std::vector<Treatment> all_;
  boost::unordered_flat_map<const Labels*, std::size_t> places_;
};

/// Gives the labels of the row that each of a metric's entries goes to.
class RowLabels {
 public:
  RowLabels(const snapshot::Metric& metric, const Policy& policy);

  /// For only the metric's `new_keys` from `first` on.
  RowLabels(const snapshot::Metric& metric, const Policy& policy, std::size_t first);

  /// Whether every label's name is legacy and stays as it is. Only then does a series' row not depend on the others.
  bool is_plain() const { return renamer_.is_plain(); }

  /// `writer` is given for gauges that keep writers apart.
  Labels Of(const Labels& stored, const std::string* writer = nullptr) const;

 private:
  Labels Kept(Labels labels) const;

  const Policy& policy_;
  bool drops_ = policy_.drop_labels || policy_.MaySet(&Rule::drop_labels);
  LabelRenamer renamer_;
};

}  // namespace multiproc::merge
