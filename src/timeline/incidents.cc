#include "multiproc/timeline/incidents.h"

#include <algorithm>
#include <ranges>

#include <fmt/chrono.h>

namespace multiproc::timeline {
namespace {

using health::Health;
using Befalling = Incident::Kind;

bool Runs(const Standing& standing) {
  const Health health = standing.verdict.health;
  return health == Health::kUnknown ? standing.last_progress.has_value()
                                    : health != Health::kDown && (health != Health::kAlive || !standing.is_tentative);
}

std::optional<Befalling> KindOf(Health health) {
  if (health == Health::kStalled) return Befalling::kStall;
  if (health == Health::kDown) return Befalling::kDeath;
  return health == Health::kPaused ? std::optional(Befalling::kPause) : std::nullopt;
}

/// For a rank whose health gives no incident. A daemon that has just started takes a hung rank for a busy one.
bool IsOver(const Incident& incident, const Standing& standing) {
  const health::Verdict& verdict = standing.verdict;
  if (verdict.nuance == health::Nuance::kRemoved) return true;
  if (incident.kind == Befalling::kRestart) return verdict.is_ready() && !standing.is_tentative;
  if (standing.last_progress > incident.known) return true;
  if (standing.is_tentative || verdict.health == Health::kUnknown || verdict.health == Health::kStarting) return false;
  return incident.kind != Befalling::kStall || verdict.health != Health::kBusy;
}

/// When the first of its new processes started.
double StartOf(const Standing& standing, double last_ran, double now) {
  constexpr double kCoarseness = 0.05;
  for (const double start : standing.starts) {
    if (start > last_ran - kCoarseness) now = std::min(now, std::max(start, last_ran));
  }
  return now;
}

Standing StandingOf(RankId rank, const health::RankHealth& health, const service::Reading& reading) {
  const health::Sighting& sighting = reading.sightings->Of(rank);
  const roster::Roster& roster = *health.roster;
  Standing standing{static_cast<const health::Judgement&>(health),
                    health.awaits_testimony || (health.verdict.health == Health::kAlive && !health.is_up()),
                    {roster.engine_processes.begin(), roster.engine_processes.end()}};
  if (standing.processes.empty()) {
    for (const health::VitalProcess& process : sighting.vital) standing.processes.insert(process.identity);
  }
  if (standing.processes.empty()) standing.processes = roster.processes;
  const auto add_start = [&](const host::Identity& one) {
    standing.starts.push_back(static_cast<double>(host::StartTime(one)) / 1e9);
  };
  std::ranges::for_each(standing.processes, add_start);
  if (sighting.command) add_start(*sighting.command);
  return standing;
}

}  // namespace

std::string Incident::Summary() const {
  constexpr std::array kVerbs = {"stalled", "died", "paused", "restarted"};
  return fmt::format("{} {}", report::NameRanks(ranks), kVerbs.at(static_cast<std::size_t>(kind)));
}

Survey Survey::Of(const service::Reading& reading) {
  Survey survey{.time = WallSeconds(), .togetherness = Seconds(reading.config->health.stall_after) / 8};
  for (const auto& [rank, health] : reading.health) survey.ranks.emplace(rank, StandingOf(rank, health, reading));
  if (!reading.health.empty()) survey.worst = reading.WorstFor(health::Probe::kReady).first;
  return survey;
}

std::vector<Incident> IncidentLog::Observe(const Survey& survey) {
  if (survey.ranks.empty()) return {};
  has_looked_ = true;
  const std::size_t before = incidents_.size();
  // While a directory is gone or empty, its root stands for the ranks that it had.
  const bool has_only_root = survey.ranks.contains(std::nullopt);
  const bool root_stands_in = has_only_root && courses_.size() > courses_.count(std::nullopt);
  for (const auto& [rank, standing] : survey.ranks) {
    if (courses_.contains(rank) || (Runs(standing) && (rank || !root_stands_in))) Follow(rank, standing, survey);
  }
  Standing service = survey.ranks.at(survey.worst);
  service.processes.clear();
  for (auto course = courses_.begin(); course != courses_.end();) {
    const bool has_gone = !survey.ranks.contains(course->first);
    if (has_gone && (has_only_root || !course->second.incident.empty())) Follow(course->first, service, survey);
    const bool is_done = has_gone && course->second.incident.empty() &&
                         (!has_only_root || (Runs(service) && service.verdict.is_ready()));
    has_news_ = has_news_ || is_done;
    course = is_done ? courses_.erase(course) : std::next(course);
  }
  std::vector<Incident> opened(incidents_.begin() + static_cast<std::ptrdiff_t>(before), incidents_.end());
  if (!opened.empty()) Trim();
  return opened;
}

bool IncidentLog::IsReplaced(const Course& course, const Standing& standing, const Survey& survey) {
  const Health health = standing.verdict.health;
  if (health == Health::kDown || health == Health::kUnknown) return false;
  if (course.processes.empty()) return course.has_served && health == Health::kStarting;
  const auto is_old = [&](const host::Identity& process) { return course.processes.contains(process); };
  const bool looks_new = !standing.processes.empty() && std::ranges::none_of(standing.processes, is_old);
  return (looks_new || health == Health::kStarting) && std::ranges::all_of(course.processes, survey.has_ended);
}

void IncidentLog::Follow(RankId rank, const Standing& standing, const Survey& survey) {
  Course& course = courses_[rank];
  const health::Verdict& verdict = standing.verdict;
  const auto is_in = [&](Befalling kind) {
    return Find(course.incident) != nullptr && Find(course.incident)->kind == kind;
  };
  const bool was_dead = is_in(Befalling::kDeath);
  const bool is_back = was_dead && Runs(standing) &&
                       (verdict.health != Health::kUnknown || standing.last_progress > Find(course.incident)->known);
  if (is_back || (!was_dead && IsReplaced(course, standing, survey))) {
    const double began = StartOf(standing, was_dead ? Find(course.incident)->began : course.last_ran, survey.time);
    Leave(course, was_dead ? began : course.last_ran, was_dead ? ToString(Health::kStarting) : "");
    course = {};
    Enter(rank,
          {.kind = Befalling::kRestart,
           .began = began,
           .reason = was_dead ? "it runs again" : "it has new processes, and the end of the old ones was not seen"},
          survey);
  }

  const std::optional<Befalling> kind = KindOf(verdict.health);
  if (kind && !is_in(*kind)) {
    Leave(course, standing.since, ToString(verdict.health));
    Enter(rank, {.kind = *kind, .began = standing.since, .reason = verdict.reason}, survey);
  } else if (const Incident* open = Find(course.incident); !kind && open != nullptr && IsOver(*open, standing)) {
    Leave(course, survey.time, ToString(verdict.health));
  }

  if (!Runs(standing)) return;
  course.last_ran = survey.time;
  course.has_served = course.has_served || verdict.health == Health::kBusy || verdict.health == Health::kIdle;
  if (verdict.health == Health::kStarting || standing.processes.empty() || standing.processes == course.processes)
    return;
  // A master lives on while its workers come and go, and is not always listed with them.
  course.processes.insert(standing.processes.begin(), standing.processes.end());
  std::erase_if(course.processes, survey.has_ended);
  has_news_ = true;
}

void IncidentLog::Enter(RankId rank, Incident incident, const Survey& survey) {
  has_news_ = true;
  const auto is_shared = [&](const Incident& other) {
    return other.kind == incident.kind && !other.ranks.contains(rank) && other.known <= survey.time &&
           survey.time - other.known <= survey.togetherness && rank && !other.ranks.contains(std::nullopt);
  };
  const auto newest_first = incidents_ | std::views::reverse;
  if (const auto shared = std::ranges::find_if(newest_first, is_shared); shared != newest_first.end()) {
    shared->ranks.insert(rank);
    shared->began = std::min(shared->began, incident.began);
    std::tie(shared->ended, shared->outcome) = std::pair(std::nullopt, "");
    courses_[rank].incident = shared->id;
    return;
  }
  const std::string stem =
      fmt::format("{:%Y%m%d-%H%M%S}-{}", fmt::gmtime(static_cast<std::time_t>(survey.time)), incident.kind_name());
  incident.id = stem;
  for (int number = 2; Find(incident.id) != nullptr; ++number) incident.id = fmt::format("{}-{}", stem, number);
  incident.ranks = {rank};
  incident.known = survey.time;
  incident.began = std::min(incident.began, incident.known);
  courses_[rank].incident = incident.id;
  incidents_.push_back(std::move(incident));
}

void IncidentLog::Leave(Course& course, double time, std::string_view outcome) {
  Incident* incident = Find(std::exchange(course.incident, ""));
  if (incident == nullptr) return;
  has_news_ = true;
  if (std::ranges::count(courses_ | std::views::values, incident->id, &Course::incident) > 0) return;
  incident->ended = std::max(time, incident->began);
  incident->outcome = outcome;
}

Incident* IncidentLog::Find(const std::string& id) {
  const auto found = id.empty() ? incidents_.end() : std::ranges::find(incidents_, id, &Incident::id);
  return found != incidents_.end() ? &*found : nullptr;
}

/// Each kind has its own room, so that routine pauses push out no stall.
void IncidentLog::Trim() {
  std::map<Befalling, std::size_t> counts;
  for (Incident& incident : incidents_ | std::views::reverse) {
    const std::size_t place = ++counts[incident.kind];
    if (place > kWithEvidence) incident.has_evidence = false;
    if (place > kKeptOfEachKind && incident.ended) incident.id.clear();
  }
  std::erase_if(incidents_, [](const Incident& incident) { return incident.id.empty(); });
}

void IncidentLog::Explain(const std::string& id, std::string cause, bool is_saved) {
  Incident* incident = Find(id);
  if (incident == nullptr) return;
  incident->cause = std::move(cause);
  incident->has_evidence = is_saved;
  has_news_ = true;
}

void IncidentLog::Resume(IncidentLog earlier) {
  if (has_looked_) {
    for (Course& course : earlier.courses_ | std::views::values) earlier.Leave(course, course.last_ran, "");
  } else {
    courses_ = std::move(earlier.courses_);
  }
  for (Incident& incident : earlier.incidents_) {
    if (Find(incident.id) == nullptr) incidents_.push_back(std::move(incident));
  }
  std::ranges::stable_sort(incidents_, {}, &Incident::known);
  Trim();
}

}  // namespace multiproc::timeline
