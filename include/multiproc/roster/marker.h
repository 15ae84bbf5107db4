#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/shard/reader.h"
#include "multiproc/snapshot/snapshot.h"

namespace multiproc::roster {

/// The gauge that a profile's `engine_marker` names. An engine is a writer that has set it.
class Marker {
 public:
  Marker() = default;
  /// There are several `names` only until a profile is picked. Engines that differ in `replica_labels` are parts of
  /// one.
  explicit Marker(std::vector<std::string> names, std::vector<std::string> replica_labels = {})
      : names_(std::move(names)), replica_labels_(std::move(replica_labels)) {}

  const std::vector<std::string>& names() const { return names_; }
  bool has_replicas() const { return !replica_labels_.empty(); }
  bool Is(const std::string& gauge) const { return std::ranges::count(names_, gauge) > 0; }
  bool IsDeclared(const snapshot::Metrics& metrics) const { return In(metrics) != nullptr; }

  /// The shards in which it is declared, in no order.
  std::vector<const snapshot::Shard*> Declarers(const snapshot::Snapshot& snapshot) const;
  /// Those in which it is set. Fixed ones cost no time if they are left out.
  std::vector<const snapshot::Shard*> Setters(const snapshot::Snapshot& snapshot, bool with_fixed = true) const;
  /// Whether it is set in a gauge shard that is not indexed; nothing if it is not declared there.
  std::optional<bool> IsSetIn(shard::Bytes& bytes, std::uint32_t end) const;
  bool IsOverLimit(const snapshot::Snapshot& snapshot) const;
  /// Whether a writer that is not dead has set it without this label.
  bool IsSetWithout(const std::string& label, const snapshot::Snapshot& snapshot) const;

  /// By a writer's id, which rank and replica it is. Nothing for one that has been several.
  using WriterLabels = std::map<std::string, std::optional<Labels>>;
  /// Adds those of the writers that have declared it as a replica.
  void AddWriterLabels(const snapshot::Snapshot& snapshot, const std::string& rank_label, WriterLabels& writers) const;

  bool operator==(const Marker&) const = default;

 private:
  const snapshot::Metric* In(const snapshot::Metrics& metrics) const;

  std::vector<std::string> names_;
  std::vector<std::string> replica_labels_;
};

}  // namespace multiproc::roster
