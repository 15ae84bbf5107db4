#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace multiproc::findings {

/// Errors first: with those, numbers are missing or wrong.
enum class Code : std::uint8_t {
  kRootMissing,
  kPermissionDenied,
  kRankMissing,
  kRankDown,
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
};

struct Kind {
  std::string_view name;
  std::string_view effect;
  std::string_view remedy;
};

/// In the order of `Code`.
std::span<const Kind> Kinds();

/// Something that an operator should know. It is the same finding for as long as its code and subject last.
struct Finding {
  Code code = Code::kRootMissing;
  std::string subject;  ///< A file, a rank or a metric.
  std::string seen;
  std::string metric;          ///< The one that it concerns, if any.
  std::string special_remedy;  ///< Where the code's own would not help.

  const Kind& kind() const { return Kinds()[static_cast<std::size_t>(code)]; }
  bool is_error() const { return code <= Code::kLimitExceeded; }
  std::string_view remedy() const { return special_remedy.empty() ? kind().remedy : special_remedy; }
};

/// Logs each finding when it appears and when it clears.
class FindingLog {
 public:
  void Update(std::span<const Finding> findings);

 private:
  std::set<std::pair<Code, std::string>> present_;
};

}  // namespace multiproc::findings
