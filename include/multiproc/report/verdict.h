#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/base/table.h"
#include "multiproc/merge/rules.h"

namespace multiproc::report {

/// Nothing for a series that is absent.
using SampleValue = std::optional<double>;

/// `name{label="value"}`, spelled alike for any two that Prometheus would store as one series.
std::string SeriesKey(const std::string& name, const Labels& labels);

/// The values that each series of a view has had, over several looks at it.
class SeriesLog {
 public:
  struct SeenSeries {
    std::string family;
    Type type = Type::kGauge;
    double least = INFINITY;
    double most = -INFINITY;
    bool was_nan = false;
    double latest = 0;
    std::size_t latest_look = 0;
    std::size_t looks = 0;  ///< In how many it was present.
  };

  /// Series that differ only in the `variant_labels` are kept apart, under the one key that lacks those.
  explicit SeriesLog(std::vector<std::string> variant_labels = {}) : variant_labels_(std::move(variant_labels)) {}

  void Look(Tables tables);

  /// Whether the series, or one of its variants, has been at `value` or on both sides of it.
  bool Allows(const std::string& key, SampleValue value) const;
  bool HasMoved(const std::string& key) const;
  bool HasAnyMoved() const;
  SampleValue Latest(const std::string& key) const;
  /// Null if it was never present.
  const SeenSeries* Find(const std::string& key) const;
  /// Of the series in the latest look.
  std::vector<std::string> Keys() const;

 private:
  std::vector<SeenSeries*> Index(const TableLayout& table);
  bool HasMoved(const SeenSeries& series) const;

  std::vector<std::string> variant_labels_;
  std::map<std::string, std::map<Labels, SeenSeries>> series_;
  std::map<std::uint64_t, std::vector<SeenSeries*>> cells_;  ///< By the serial of each table's layout.
  std::size_t looks_ = 0;
};

/// The same shards, merged in several ways. A cause is proven when the merge without it gives the server's value.
struct Merges {
  SeriesLog ours;
  SeriesLog with_dead_writers;
  SeriesLog without_rules;  ///< And with dead writers: what Python's collector gives.
  SeriesLog by_writer;      ///< Each live writer's own value of each engine gauge.
  merge::RuleSet rules;
  std::map<std::string, Mode> written_as;  ///< Of each gauge.
  std::set<std::string> sample_names;      ///< All that the shards hold, served or not.
  bool has_dead_writers = false;
  bool read_whole = true;  ///< Otherwise what seems to be in no shard may be in one that we cannot read.
};

enum class Agreement : std::uint8_t { kAgreed, kMoved, kDeadWriter, kOnlyInMemory, kRule, kUnexplained };

struct Attribution {
  Agreement outcome = Agreement::kUnexplained;
  std::string reason;  ///< For a difference.
};

/// How the server's value of a series stands to ours, which were looked at before and after the server was asked.
Attribution Judge(const Merges& merges, const std::string& key, SampleValue theirs);

/// Whether a difference from a scrape of unknown age can be put down to time: a total has grown on a server that is
/// seen to be `busy`, or a gauge is seen to move.
bool MayHaveMovedSince(const SeriesLog& ours, bool busy, const std::string& key, SampleValue theirs);

}  // namespace multiproc::report
