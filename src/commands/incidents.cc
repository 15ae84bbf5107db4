#include <algorithm>

#include "commands.h"
#include "multiproc/base/text.h"
#include "multiproc/daemon/incident_files.h"

namespace multiproc::commands {
namespace {

/// `in_full`, it has the evidence, and what only the state's owner may read.
boost::json::object DescribeSaved(const timeline::Incident& incident, const daemon::StateFolder& folder, bool in_full) {
  boost::json::object described = in_full ? daemon::DescribeWithEvidence(incident, &folder) : ToJson(incident);
  described["folder"] = report::Text(folder.path());
  if (!in_full) return described;
  const daemon::EvidenceFiles files(incident.id);
  const std::string scrape = folder.path() + '/' + files.scrape;
  const Result<std::string> output = folder.Read(files.output);
  described["scrape_file"] = report::OptionalText(Stat(scrape) ? scrape : "");
  described["output"] = report::OptionalText(output ? *output : "");
  return described;
}

}  // namespace

config::ExitStatus ListIncidents(const config::Invocation& invocation, const config::Config& config) {
  if (config.state_dir.empty()) return Fail(config::kBadUsage, "state_dir is empty, so no incident is saved");
  boost::json::array directories;
  boost::json::array incidents;
  bool is_whole = true;
  for (const std::string& directory : StateDirectories(config)) {
    directories.push_back(report::Text(directory));
    for (const Result<daemon::StateFolder>& folder : daemon::StateFolder::AllIn(directory)) {
      const Result<timeline::IncidentLog> log = folder ? daemon::ReadIncidents(*folder) : folder.error();
      if (!log) {
        const bool is_denied = log.error().cause == Cause::kDenied;
        Fail(config::kFailure,
             "cannot read " + log.error().message + (is_denied ? "; run this as its owner or as root" : ""));
        is_whole = false;
        continue;
      }
      for (const timeline::Incident& incident : log->all()) {
        if (invocation.incident.empty() || incident.id == invocation.incident)
          incidents.push_back(DescribeSaved(incident, *folder, invocation.json || !invocation.incident.empty()));
      }
    }
  }
  if (!invocation.incident.empty() && incidents.empty())
    return Fail(config::kFailure, "there is no incident " + Quoted(invocation.incident));
  std::ranges::stable_sort(incidents, {}, [](const boost::json::value& one) { return one.at("known").as_double(); });
  std::ranges::reverse(incidents);
  boost::json::object report{{"directories", std::move(directories)}};
  report["incidents"] = std::move(incidents);
  return PrintReport(report, invocation.incident.empty() ? report::RenderIncidents : report::RenderEvidence,
                     invocation.json, is_whole);
}

}  // namespace multiproc::commands
