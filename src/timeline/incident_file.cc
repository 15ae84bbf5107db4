// The part of `IncidentLog` that speaks JSON.

#include <algorithm>

#include <boost/json/parse.hpp>

#include "multiproc/timeline/incidents.h"

namespace multiproc::timeline {
namespace {

using report::TextIn;

constexpr int kIncidentsVersion = 1;

/// Throws if it is none.
Incident ReadIncident(const json::value& value) {
  const auto kind = std::ranges::find(Incident::kKinds, TextIn(value.at("kind"))) - Incident::kKinds.begin();
  Incident incident{.id = TextIn(value.at("id")),
                    .kind = static_cast<IncidentKind>(kind),
                    .began = value.at("began").to_number<double>(),
                    .known = value.at("known").to_number<double>(),
                    .outcome = TextIn(value.at("outcome")),
                    .reason = TextIn(value.at("reason")),
                    .cause = TextIn(value.at("cause")),
                    .has_evidence = value.at("has_evidence").as_bool(),
                    .in_start = value.at("in_start").as_bool()};
  for (const json::value& rank : value.at("ranks").as_array()) incident.ranks.insert(report::RankIn(rank));
  if (!value.at("ended").is_null()) incident.ended = value.at("ended").to_number<double>();
  if (kind == std::ssize(Incident::kKinds) || incident.ranks.empty() || incident.id.empty() ||
      incident.id.find_first_not_of("0123456789-abcdefghijklmnopqrstuvwxyz") != std::string::npos)
    throw std::invalid_argument("no incident");
  return incident;
}

}  // namespace

json::object ToJson(const Incident& incident) {
  return {{"id", incident.id},
          {"kind", incident.kind_name()},
          {"summary", incident.Summary()},
          {"ranks", report::ToJson(incident.ranks)},
          {"began", incident.began},
          {"known", incident.known},
          {"ended", report::OptionalNumber(incident.ended)},
          {"outcome", report::OptionalText(incident.outcome)},
          {"reason", report::Text(incident.reason)},
          {"cause", report::OptionalText(incident.cause)},
          {"has_evidence", incident.has_evidence},
          {"in_start", incident.in_start}};
}

std::string IncidentLog::Encode() const {
  json::array incidents;
  for (const Incident& incident : incidents_) incidents.push_back(ToJson(incident));
  json::array ranks;
  for (const auto& [rank, course] : courses_) {
    json::array processes;
    for (const host::Identity& process : course.processes)
      processes.push_back(json::object{{"pid", process.pid}, {"start_ticks", process.start_ticks}});
    ranks.push_back(json::object{{"rank", report::ToJson(rank)},
                                 {"incident", report::OptionalText(course.incident)},
                                 {"last_seen", course.last_seen},
                                 {"processes", std::move(processes)}});
  }
  return report::Serialize(
      json::object{{"version", kIncidentsVersion}, {"incidents", std::move(incidents)}, {"ranks", std::move(ranks)}});
}

Result<IncidentLog> IncidentLog::Decode(std::string_view text) {
  try {
    const json::value file = json::parse(text);
    if (file.at("version").to_number<int>() != kIncidentsVersion) return Error{"it is of a later version"};
    IncidentLog log;
    std::ranges::transform(file.at("incidents").as_array(), std::back_inserter(log.incidents_), ReadIncident);
    for (const json::value& rank : file.at("ranks").as_array()) {
      Course& course = log.courses_[report::RankIn(rank.at("rank"))];
      course = {.incident = TextIn(rank.at("incident")),
                .last_seen = rank.at("last_seen").to_number<double>(),
                .is_inherited = true};
      for (const json::value& process : rank.at("processes").as_array())
        course.processes.insert(
            {process.at("pid").to_number<pid_t>(), process.at("start_ticks").to_number<std::uint64_t>()});
    }
    return log;
  } catch (const std::exception&) {
    return Error{"it is damaged"};
  }
}

}  // namespace multiproc::timeline
