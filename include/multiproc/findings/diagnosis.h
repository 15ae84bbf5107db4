#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/labels.h"
#include "multiproc/findings/kinds.h"
#include "multiproc/service/views.h"

namespace multiproc::findings {

/// Something that an operator should know. It is the same finding for as long as its code and subject last.
struct Finding {
  Code code;
  std::string subject;  ///< A file, a rank or a metric.
  std::string seen;
  std::string metric;          ///< The one that it concerns, if any.
  std::string special_remedy;  ///< Where the code's own would not help.
  RankId rank;                 ///< The one that it concerns. Nothing for the root, several ranks or the whole service.
  std::set<RankId> alike;      ///< The ranks that each have it, if there are several.

  bool Concerns(RankId one) const { return alike.empty() ? rank == one : alike.contains(one); }
  const FindingKind& kind() const { return code.kind(); }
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

/// What feeds the log, the status page and `doctor`.
struct Diagnosis {
  service::Reading reading;
  Findings findings;       ///< By code, then subject.
  std::size_t series = 0;  ///< In the ranks view.
};

/// Takes a reading of all that the service has, and checks it afresh. That is too slow for a scrape. `inspect` is shown
/// each rank too.
Diagnosis Diagnose(service::Service& service, service::Views& views, const store::Demand& demand = {},
                   const service::Service::Inspector& inspect = {});

}  // namespace multiproc::findings
