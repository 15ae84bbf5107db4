#pragma once

#include <string>

#include "multiproc/daemon/state_files.h"
#include "multiproc/timeline/incidents.h"

namespace multiproc::daemon {

// What an exporter's folder has of incidents. src/daemon/README.md gives the formats.

inline constexpr const char* kIncidentsFile = "incidents.json";
inline constexpr const char* kHistoryFile = "history.json";

/// The names of the files of one incident.
struct EvidenceFiles {
  explicit EvidenceFiles(const std::string& id)
      : report(kPrefix + id + ".json"), scrape(kPrefix + id + ".prom.gz"), output(kPrefix + id + ".txt") {}

  static constexpr const char* kPrefix = "evidence-";
  std::string report;
  std::string scrape;
  std::string output;
};

/// It is empty if there is no file.
Result<timeline::IncidentLog> ReadIncidents(const StateFolder& folder);
Result<boost::json::value> ReadJson(const StateFolder& folder, const std::string& name);
/// With `evidence`, which is null if there is none that can be read.
boost::json::object DescribeWithEvidence(const timeline::Incident& incident, const StateFolder* folder);

}  // namespace multiproc::daemon
