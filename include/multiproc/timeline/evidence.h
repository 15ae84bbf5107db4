#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "multiproc/timeline/incidents.h"

namespace multiproc::timeline {

/// What evidence needs of a reading. It keeps no directory open, and no values of a large service.
using Glimpse = std::shared_ptr<const service::Reading>;
Glimpse KeepGlimpse(const findings::Diagnosis& diagnosis);

/// What the daemon knew when it found an outage.
struct Circumstances {
  Incident incident;
  Glimpse now;
  std::vector<Glimpse> before;  ///< The last in which each of its ranks ran, the oldest first.
  std::map<RankId, health::Testimony> testimony;
  json::value history;
};

struct Dossier {
  std::string cause;
  json::object report;         ///< docs/endpoints.md has its fields.
  std::string scrape;          ///< In gzip. Empty if there is none.
  std::vector<pid_t> engines;  ///< Those of its ranks that still run, the most suspect first.
};

/// Watches the service's processes for a moment.
Dossier GatherEvidence(const Circumstances& circumstances);

/// A sentence on which rank ceased to advance first. Empty for a service of one rank.
std::string TellWhoStoppedFirst(const std::map<RankId, health::Onset>& stopped, std::size_t ranks);

/// What came of `health.on_incident`.
struct Inquest {
  std::string outcome;
  std::string output;  ///< Without secrets.
};

Clock::duration TimeForCommand(const health::Settings& settings);
/// Waits for it, until its time is up or it `is_unwanted`.
Inquest RunOnIncident(const Circumstances& circumstances, const Dossier& evidence,
                      const std::function<bool()>& is_unwanted);

/// `text`, line by line, without what looks like a secret and without the server's key.
std::string Conceal(std::string_view text, const health::ServerSettings& server);

}  // namespace multiproc::timeline
