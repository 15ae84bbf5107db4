#include "multiproc/timeline/incidents.h"

#include <algorithm>
#include <ranges>

#include <fmt/chrono.h>

#include "multiproc/base/text.h"

namespace multiproc::timeline {
namespace {

using health::Health;

bool Runs(const Standing& standing) {
  const Health health = standing.verdict.health;
  return health == Health::kUnknown ? standing.last_progress.has_value()
                                    : health != Health::kDown && (health != Health::kAlive || !standing.is_tentative);
}

std::optional<IncidentKind> KindOf(Health health) {
  if (health == Health::kStalled) return IncidentKind::kStall;
  if (health == Health::kDown) return IncidentKind::kDeath;
  return health == Health::kPaused ? std::optional(IncidentKind::kPause) : std::nullopt;
}

bool Serves(const Standing& standing) {
  return Runs(standing) && standing.verdict.is_ready() && !standing.is_tentative;
}

/// When the first of its processes started that did so after `time`.
std::optional<double> StartAfter(const Standing& standing, double time) {
  constexpr double kCoarseness = 0.05;
  std::optional<double> first;
  for (const double start : standing.starts) {
    if (start > time - kCoarseness) first = std::min(first.value_or(start), start);
  }
  return first ? std::optional(std::max(*first, time)) : std::nullopt;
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
  return fmt::format("{} {}{}", report::NameRanks(ranks), kVerbs.at(static_cast<std::size_t>(kind)),
                     in_start ? " while starting" : "");
}

Survey Survey::Of(const service::Reading& reading) {
  Survey survey{.time = WallSeconds(), .stall_after = Seconds(reading.config->health.stall_after)};
  for (const auto& [rank, health] : reading.health) {
    if (!health.roster->of_earlier_run) survey.ranks.emplace(rank, StandingOf(rank, health, reading));
  }
  return survey;
}

std::vector<Incident> IncidentLog::Observe(const Survey& survey) {
  if (survey.ranks.empty()) return {};
  if (!first_look_) first_look_ = survey.time;
  HandOverRoot(survey);
  const bool knows_ranks = courses_.size() > courses_.count(std::nullopt);
  for (const auto& [rank, standing] : survey.ranks) {
    if (courses_.contains(rank) || (Runs(standing) && (rank || !knows_ranks))) Follow(rank, standing, survey);
  }
  for (auto course = courses_.begin(); course != courses_.end();) {
    const bool stays = survey.ranks.contains(course->first) || FollowGone(course->first, survey);
    has_news_ = has_news_ || !stays;
    course = stays ? std::next(course) : courses_.erase(course);
  }
  std::vector<Incident> entered;
  for (const std::string& id : std::exchange(entered_, {})) entered.push_back(*Find(id));
  if (!entered.empty()) Trim();
  return entered;
}

/// A server has no ranks until it has written something. They then take up what befell it.
void IncidentLog::HandOverRoot(const Survey& survey) {
  if (survey.ranks.contains(std::nullopt) || !courses_.contains(std::nullopt)) return;
  Course root = std::move(courses_.extract(std::nullopt).mapped());
  for (const RankId rank : survey.ranks | std::views::keys) courses_.try_emplace(rank, root);
  Leave(root, survey.time, "");
}

bool IncidentLog::FollowGone(RankId rank, const Survey& survey) {
  Course& course = courses_.at(rank);
  const auto& [other, worst] =
      *std::ranges::min_element(survey.ranks, {}, [](const auto& one) { return one.second.verdict.health; });
  // An empty root stands for the ranks that it had. So do the others, if the whole server has started again.
  const bool was_dead = IsIn(course, IncidentKind::kDeath);
  if (!other || IsIn(course, IncidentKind::kRestart) || (was_dead && StartAfter(worst, Find(course.incident)->began))) {
    Standing stand_in = worst;
    stand_in.processes.clear();
    Follow(rank, stand_in, survey);
    return !course.incident.empty() || !Serves(stand_in);
  }
  if (!was_dead && !course.processes.empty() && std::ranges::all_of(course.processes, survey.has_ended))
    Follow(rank, {{{Health::kDown, "its processes have ended, and its shards are gone"}, survey.time}}, survey);
  // By now it is not meant to come back.
  if (survey.time - course.last_seen < 15 * survey.stall_after) return true;
  Leave(course, course.last_seen, "");
  return false;
}

bool IncidentLog::IsReplaced(const Course& course, const Standing& standing, const Survey& survey) {
  const Health health = standing.verdict.health;
  if (health == Health::kDown || health == Health::kUnknown) return false;
  if (course.processes.empty()) return course.has_served && health == Health::kStarting;
  const auto is_old = [&](const host::Identity& process) { return course.processes.contains(process); };
  const bool looks_new = !standing.processes.empty() && std::ranges::none_of(standing.processes, is_old);
  return (looks_new || health == Health::kStarting) && std::ranges::all_of(course.processes, survey.has_ended);
}

void IncidentLog::FollowRestart(RankId rank, const Standing& standing, const Survey& survey) {
  Course& course = courses_.at(rank);
  const bool was_dead = IsIn(course, IncidentKind::kDeath);
  const std::optional<double> start = StartAfter(standing, was_dead ? Find(course.incident)->began : course.last_seen);
  const bool is_back = was_dead && Runs(standing) &&
                       (start || (course.processes.empty() && standing.verdict.health != Health::kUnknown));
  if (!is_back && !IsReplaced(course, standing, survey)) return;
  const double began = start.value_or(survey.time);
  Leave(course, was_dead ? began : course.last_seen, was_dead ? ToString(Health::kStarting) : "");
  course = {.last_seen = survey.time, .is_starting = true};
  Enter(rank,
        {.kind = IncidentKind::kRestart,
         .began = began,
         .reason = was_dead ? "it runs again" : "it has new processes, and the end of the old ones was not seen"},
        survey);
}

/// For a rank whose health gives no incident.
bool IncidentLog::IsOver(const Course& course, const Standing& standing, const Survey& survey) {
  const Incident* incident = Find(course.incident);
  if (incident == nullptr) return false;
  const health::Verdict& verdict = standing.verdict;
  if (verdict.nuance == health::Nuance::kRemoved) return true;
  if (incident->kind == IncidentKind::kRestart) return verdict.is_ready() && !standing.is_tentative;
  if (standing.last_progress > incident->known) return true;
  // A daemon that has just started takes a hung rank for a well one.
  if (incident->is_outage() && course.is_inherited && survey.time - *first_look_ < 2 * survey.stall_after) return false;
  return Serves(standing) && verdict.health != Health::kUnknown && !verdict.stopped;
}

void IncidentLog::Follow(RankId rank, const Standing& standing, const Survey& survey) {
  Course& course = courses_[rank];
  FollowRestart(rank, standing, survey);
  const health::Verdict& verdict = standing.verdict;
  const std::chrono::duration<double> unwatched(course.is_inherited ? *first_look_ - course.last_seen : 0);
  const bool was_away = unwatched.count() > survey.stall_after;
  course.has_served = course.has_served || (course.is_starting && standing.last_progress > course.last_seen);
  const std::optional<IncidentKind> kind = KindOf(verdict.health);
  if (kind ? !IsIn(course, *kind) : IsOver(course, standing, survey)) {
    Leave(course, was_away ? course.last_seen : (kind ? standing.since : survey.time),
          was_away ? "" : ToString(verdict.health));
    const std::string doubt = was_away ? fmt::format("; no daemon had looked for {}", HumanDuration(unwatched)) : "";
    if (kind)
      Enter(rank,
            {.kind = *kind,
             .began = standing.since,
             .reason = verdict.reason + doubt,
             .in_start = kind == IncidentKind::kDeath && course.is_starting && !course.has_served},
            survey);
  }
  if (kind || (course.incident.empty() && Runs(standing))) course.is_inherited = false;
  if (!course.is_inherited && (kind || Runs(standing))) course.last_seen = survey.time;
  if (!Runs(standing)) return;
  course.is_starting = verdict.health == Health::kStarting;
  course.has_served = course.has_served || verdict.health == Health::kBusy || verdict.health == Health::kIdle;
  if (course.is_starting || std::ranges::includes(course.processes, standing.processes)) return;
  // A master lives on while its workers come and go, and is not always listed with them.
  std::set<host::Identity> processes = standing.processes;
  processes.insert(course.processes.begin(), course.processes.end());
  std::erase_if(processes, survey.has_ended);
  has_news_ = std::exchange(course.processes, processes) != processes || has_news_;
}

void IncidentLog::Enter(RankId rank, Incident incident, const Survey& survey) {
  has_news_ = true;
  // Two looks, as one failure may show in each rank at another.
  const double together = survey.stall_after / 4;
  const auto is_shared = [&](const Incident& other) {
    return other.kind == incident.kind && other.in_start == incident.in_start && !other.ranks.contains(rank) &&
           other.known <= survey.time && survey.time - other.known <= together && rank &&
           !other.ranks.contains(std::nullopt);
  };
  const auto newest_first = incidents_ | std::views::reverse;
  if (const auto shared = std::ranges::find_if(newest_first, is_shared); shared != newest_first.end()) {
    shared->ranks.insert(rank);
    shared->began = std::min(shared->began, incident.began);
    std::tie(shared->ended, shared->outcome) = std::pair(std::nullopt, "");
    entered_.insert(courses_[rank].incident = shared->id);
    return;
  }
  const std::string stem =
      fmt::format("{:%Y%m%d-%H%M%S}-{}", fmt::gmtime(static_cast<std::time_t>(survey.time)), incident.kind_name());
  incident.id = stem;
  for (int number = 2; Find(incident.id) != nullptr; ++number) incident.id = fmt::format("{}-{}", stem, number);
  incident.ranks = {rank};
  incident.known = survey.time;
  incident.began = std::min(incident.began, incident.known);
  entered_.insert(courses_[rank].incident = incident.id);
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

bool IncidentLog::IsIn(const Course& course, IncidentKind kind) {
  const Incident* incident = Find(course.incident);
  return incident != nullptr && incident->kind == kind;
}

/// Each kind has its own room, so that routine pauses push out no stall, nor a crash loop the death that began it.
void IncidentLog::Trim() {
  std::map<std::pair<IncidentKind, bool>, std::size_t> counts;
  for (Incident& incident : incidents_ | std::views::reverse) {
    const std::size_t place = ++counts[{incident.kind, incident.in_start}];
    if (place > kWithEvidence) incident.has_evidence = false;
    if (place > kKeptOfEachKind && incident.ended) incident.id.clear();
  }
  std::erase_if(incidents_, [](const Incident& incident) { return incident.id.empty(); });
}

void IncidentLog::Explain(const std::string& id, std::string cause, bool is_saved) {
  Incident* incident = Find(id);
  if (incident == nullptr) return;
  incident->cause = std::move(cause);
  incident->has_evidence = incident->has_evidence || is_saved;
}

void IncidentLog::Resume(IncidentLog earlier) {
  if (first_look_) {
    for (Course& course : earlier.courses_ | std::views::values) earlier.Leave(course, course.last_seen, "");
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
