#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "multiproc/base/clock.h"

namespace multiproc::findings {

/// In the order in which findings are listed.
enum class Code : std::uint8_t {
  kRootMissing,
  kPermissionDenied,
  kRankMissing,
  kRankDown,
  kRankStalled,
  kEngineMissing,
  kShardDamaged,
  kTypeConflict,
  kNameCollision,
  kMetricMissing,
  kLimitExceeded,
  kRootAmbiguous,
  kNoShards,
  kUnrankedShards,
  kRankUnexpected,
  kSeveralEngines,
  kLivenessUnknown,
  kModeConflict,
  kBucketMismatch,
  kLimitNear,
  kWatchDegraded,
  kDiskLow,
  kStaleRuns,
  kDirectoryIgnored,
  kEngineUnseen,
  kCompactionFailing,
  kEngineEnded,
  kSignalUnusable,
  kProfileMismatch,
  kMetricInexact,
  kShardDeleted,
  kShardShared,
  kGaugeModeSuspect,
  kRuleUnused,
  kProcessesUnseen,
  kSeveralServers,
  kShardsPilingUp,
  kStateUnusable,
};

/// With an error, numbers are missing or wrong, or a rank does not serve.
enum class Severity : std::uint8_t { kError, kWarning };

struct Kind {
  Code code;
  std::string_view name;
  Severity severity;
  bool bears_on_every_metric;  ///< So that the explanation of any one should show it.
  std::string_view effect;
  std::string_view remedy;
};

/// One for each code.
std::span<const Kind> Kinds();
const Kind& KindOf(Code code);

/// Something that an operator should know. It is the same finding for as long as its code and subject last.
struct Finding {
  Code code = Code::kRootMissing;
  std::string subject;  ///< A file, a rank or a metric.
  std::string seen;
  std::string metric;          ///< The one that it concerns, if any.
  std::string special_remedy;  ///< Where the code's own would not help.

  const Kind& kind() const { return KindOf(code); }
  bool is_error() const { return kind().severity == Severity::kError; }
  std::string_view remedy() const { return special_remedy.empty() ? kind().remedy : special_remedy; }
};

using Findings = std::vector<Finding>;

/// Logs each finding when it appears and when it clears. Past the first few of a code, one line stands for the rest.
class FindingLog {
 public:
  void Update(std::span<const Finding> findings);
  /// The same under `run`, where the exporter sees every start and stop of its command. What is not there yet is only
  /// mentioned, and what has gone is logged once it has been gone for longer than a stop takes.
  void UpdateBesideCommand(std::span<const Finding> findings, Clock::time_point now);

 private:
  bool beside_command_ = false;
  std::optional<Clock::time_point> gone_since_;
  std::map<Code, std::set<std::string>> logged_;  ///< The subjects of those present.
  std::map<Code, std::size_t> folded_;            ///< How many more the log last said that there were.
};

}  // namespace multiproc::findings
