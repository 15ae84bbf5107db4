#include "multiproc/daemon/incident_files.h"

#include <boost/json/parse.hpp>

namespace multiproc::daemon {

Result<timeline::IncidentLog> ReadIncidents(const StateFolder& folder) {
  const auto text = folder.Read(kIncidentsFile);
  if (!text && text.error().cause == Cause::kNotFound) return timeline::IncidentLog();
  auto log = text ? timeline::IncidentLog::Decode(*text) : text.error();
  if (!log) return log.error().About(folder.path() + '/' + kIncidentsFile);
  return log;
}

Result<boost::json::value> ReadJson(const StateFolder& folder, const std::string& name) {
  const auto text = folder.Read(name);
  if (!text) return text.error();
  boost::system::error_code failure;
  boost::json::value value = boost::json::parse(*text, failure);
  if (failure) return Error{"it is damaged"};
  return value;
}

boost::json::object DescribeWithEvidence(const timeline::Incident& incident, const StateFolder* folder) {
  boost::json::object described = ToJson(incident);
  described["evidence"] = nullptr;
  if (!incident.has_evidence || folder == nullptr) return described;
  if (auto evidence = ReadJson(*folder, EvidenceFiles(incident.id).report))
    described["evidence"] = std::move(*evidence);
  return described;
}

}  // namespace multiproc::daemon
