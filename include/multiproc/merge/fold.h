#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/exact_sum.h"
#include "multiproc/base/labels.h"
#include "multiproc/base/metric.h"
#include "multiproc/base/table.h"
#include "multiproc/merge/rules.h"
#include "multiproc/snapshot/shard.h"

namespace multiproc::merge {

/// What a merge made of one of its inputs.
enum class Role : std::uint8_t {
  kCounted,
  // Decided when the merge is planned.
  kDeadWriter,
  kNotTheEngine,
  kRankDown,
  kShadowed,
  kDropped,
  // Decided by the values.
  kNeverSet,
  kLeftOver,
  kOvertaken,
  kTied,
  kTooOld,
  kNotANumber,
  kOlderEngine,
  kNoWeight,
  kReplica,
};

/// Why the input does not count. Empty if it does.
std::string_view Describe(Role role);

// What a merge within a rank did, as it tells it. A trace points into the snapshot that was merged.

struct TracedInput {
  const snapshot::Shard* shard = nullptr;
  double value = 0;
  double timestamp = 0;
  Role role = Role::kCounted;
};

/// Those that were counted turn out not to be.
inline void Demote(std::span<TracedInput> inputs, Role role) {
  for (TracedInput& input : inputs) {
    if (input.role == Role::kCounted) input.role = role;
  }
}

struct TracedSeries {
  Row row;
  std::uint32_t offset = 0;  ///< Among the row's cells.
  double value = kAbsent;
  std::vector<TracedInput> inputs;
  double changed = 0;  ///< Under `max_age`: when it last did, in Unix time.
  bool has_ended = false;
};

struct Trace {
  std::vector<TracedSeries> series;
  std::size_t omitted = 0;  ///< Wanted, but past the limit.
};

/// Merges gauge values by a multiprocess mode, with a result that does not depend on their order.
/// `all` merges by max, for when its writers cannot be kept apart.
class Folding {
 public:
  explicit Folding(Fold fold) : fold_(fold) {}

  void Add(double value, double timestamp = 0);
  /// All that was added to another of the same fold, which must not be empty.
  void Add(const Folding& other);
  /// Whether an input that was added stands behind the result, or why not.
  Role RoleOf(double value, double timestamp = 0) const;

  bool empty() const { return empty_; }
  double value() const { return fold_ == Fold::kSum ? sum_.Value() : value_; }
  double timestamp() const { return timestamp_; }

 private:
  double TimeOf(double timestamp) const { return fold_ == Fold::kMostRecent && timestamp > 0 ? timestamp : 0; }

  Fold fold_;
  bool empty_ = true;
  double value_ = 0;
  double timestamp_ = 0;
  ExactSum sum_;
};

/// One of the things whose gauges are being combined: a rank, or an engine among several in a directory.
class Contributor {
 public:
  virtual ~Contributor() = default;
  /// Over all label sets: a gauge's value, or what living writers hold of a total. 0 if there is none.
  /// `metric` may name a family or one of its samples.
  virtual double Weight(const std::string& metric) const = 0;
  /// A gauge's value for one label set, or kAbsent.
  virtual double Value(const std::string& metric, const Labels& identity) const = 0;
};

/// What a contributor has for the series being combined. In a list, one contributor's shares are neighbours.
struct Share {
  const Contributor* contributor = nullptr;
  const Labels* identity = nullptr;
  double value = 0;
};

struct Weights {
  std::string metric;          ///< The one that gave them; empty for a plain mean.
  std::vector<double> values;  ///< One for each share.
};

Weights Weigh(const Across& across, const std::string& gauge, std::span<const Share> shares);

/// kAbsent without shares. `per_rank` takes the first. If `roles` has a place for each share, those of the shares that
/// do not count are set.
double Combine(const Across& across, const std::string& gauge, std::span<const Share> shares,
               std::span<Role> roles = {});

}  // namespace multiproc::merge
