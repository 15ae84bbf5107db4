#include "multiproc/timeline/evidence.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/format.h>

#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"
#include "multiproc/exposition/encoder.h"
#include "multiproc/host/conduct.h"

namespace multiproc::timeline {
namespace {

using Doing = host::Conduct::Doing;

enum class SuspectRole : std::uint8_t { kEngine, kWriter, kOther };

/// A process of the service.
struct Suspect {
  host::Identity identity;
  SuspectRole role = SuspectRole::kOther;  ///< In the incident's ranks.
  std::string title;
  host::Conduct conduct;
};

void AddSuspects(const service::Reading& reading, const Incident& incident, std::map<host::Identity, Suspect>& found) {
  const auto add = [&](const host::Identity& process, SuspectRole role) {
    Suspect& suspect = found.try_emplace(process, Suspect{process}).first->second;
    suspect.role = std::min(suspect.role, role);
    const host::Process* listed = reading.sightings->table ? reading.sightings->table->Find(process) : nullptr;
    if (listed != nullptr && !listed->title.empty()) suspect.title = listed->title;
  };
  for (const host::Process* member : reading.sightings->members) add(member->identity, SuspectRole::kOther);
  for (const auto& [rank, health] : reading.health) {
    if (!incident.ranks.contains(rank) && !incident.ranks.contains(std::nullopt)) continue;
    const health::Sighting& sighting = reading.sightings->Of(rank);
    for (const host::Identity& writer : health.roster->writer_processes) add(writer, SuspectRole::kWriter);
    for (const host::Identity& writer : sighting.front) add(writer, SuspectRole::kWriter);
    for (const host::Identity& engine : health.roster->engine_processes) add(engine, SuspectRole::kEngine);
    for (const health::VitalProcess& engine : sighting.vital) add(engine.identity, SuspectRole::kEngine);
  }
}

/// In order of role, and then of how telling their conduct is.
std::vector<Suspect> WatchSuspects(const Circumstances& circumstances) {
  constexpr std::size_t kMostProcesses = 256;
  constexpr std::size_t kLongestTitle = 200;
  std::map<host::Identity, Suspect> found;
  for (const Glimpse& glimpse : circumstances.before) AddSuspects(*glimpse, circumstances.incident, found);
  AddSuspects(*circumstances.now, circumstances.incident, found);
  std::vector<Suspect> suspects;
  std::ranges::move(found | std::views::values, std::back_inserter(suspects));
  std::ranges::stable_sort(suspects, {}, &Suspect::role);
  suspects.resize(std::min(suspects.size(), kMostProcesses));
  std::vector<host::Identity> identities;
  std::ranges::transform(suspects, std::back_inserter(identities), &Suspect::identity);
  const std::vector<host::Conduct> conduct = host::WatchConduct(identities);
  for (std::size_t i = 0; i < suspects.size(); ++i) {
    // An argument may have a line break, and a secret after it.
    std::ranges::replace(suspects[i].title, '\n', ' ');
    suspects[i].title = Conceal(suspects[i].title, circumstances.now->config->server).substr(0, kLongestTitle);
    suspects[i].conduct = conduct[i];
  }
  std::ranges::stable_sort(suspects, {}, [](const Suspect& one) { return std::pair(one.role, one.conduct.doing); });
  return suspects;
}

std::string Predicate(const host::Conduct& conduct, bool are_several) {
  const char* was = are_several ? "were" : "was";
  const std::string place = conduct.wait_channel.empty() ? "" : " in " + conduct.wait_channel;
  switch (conduct.doing) {
    case Doing::kEnded:
      return "had ended";
    case Doing::kStopped:
      return fmt::format("{} stopped by a {}", was,
                         conduct.state == 'T' ? "signal" : (conduct.state == 't' ? "debugger" : "freezer"));
    case Doing::kInKernel:
      return fmt::format("{} blocked{}, where no signal reaches", was, place.empty() ? " in the kernel" : place);
    case Doing::kSpinning:
      return fmt::format("{} spinning", was);
    default:
      return fmt::format("{} blocked{}", was, place);
  }
}

/// One sentence for each group that did alike. Where there are engines, other writers matter only if they are halted.
std::vector<std::string> TellConduct(const std::vector<Suspect>& suspects, const Incident& incident) {
  const bool is_death = incident.kind == IncidentKind::kDeath;
  const bool has_engines = !suspects.empty() && suspects.front().role == SuspectRole::kEngine;
  std::map<std::tuple<Doing, SuspectRole, std::string>, std::vector<const Suspect*>> groups;
  for (const Suspect& one : suspects) {
    const Doing doing = one.conduct.doing;
    const bool is_main = !is_death && (one.role == SuspectRole::kEngine || !has_engines);
    const bool is_odd = doing == Doing::kEnded ? is_death : doing <= Doing::kInKernel;
    if (one.role != SuspectRole::kOther && (is_main || is_odd))
      groups[{doing, one.role, Predicate(one.conduct, false)}].push_back(&one);
  }
  std::vector<std::string> sentences;
  for (const auto& [key, group] : groups | std::views::take(4)) {
    std::vector<std::string> pids;
    for (const Suspect* one : group) pids.push_back(std::to_string(one->identity.pid));
    const bool is_engine = group.front()->role == SuspectRole::kEngine;
    sentences.push_back(fmt::format("{}{} {} {}.", is_engine ? "Engine" : "Writer", pids.size() > 1 ? "s" : "",
                                    report::NameSome(pids), Predicate(group.front()->conduct, pids.size() > 1)));
  }
  if (suspects.empty()) sentences.emplace_back("Its processes could not be seen.");
  return sentences;
}

json::object DescribeSuspect(const Suspect& suspect) {
  constexpr std::array kRoles = {"engine", "writer", "other"};
  constexpr std::array kDoings = {"ended", "stopped", "blocked", "spinning", "blocked"};
  const host::Conduct& conduct = suspect.conduct;
  const bool runs = conduct.doing != Doing::kEnded;
  return {{"pid", suspect.identity.pid},
          {"title", report::Text(suspect.title)},
          {"role", kRoles.at(static_cast<std::size_t>(suspect.role))},
          {"conduct", kDoings.at(static_cast<std::size_t>(conduct.doing))},
          {"state", report::OptionalText(runs ? std::string(1, conduct.state) : "")},
          {"cpu_cores", runs ? json::value(std::round(100 * conduct.cpu_cores) / 100) : json::value()},
          {"wait_channel", report::OptionalText(conduct.wait_channel)}};
}

std::string TellAnswers(const health::Testimony& server) {
  using Word = health::Testimony::Word;
  using Ending = health::Testimony::TestRequest::Ending;
  if (server.word == Word::kUnasked && server.asked == Clock::time_point())
    return server.detail.empty() ? "it was not asked" : "it was not asked: " + server.detail;
  std::string words = server.word == Word::kAwaited ? "it had yet to answer" : server.detail;
  if (server.word == Word::kReady) words = "it said that it was ready";
  if (server.test.ending != Ending::kNone)
    words +=
        fmt::format("; to a test {} earlier, {}", HumanDuration(Clock::now() - server.test.began), server.test.answer);
  return words;
}

json::array DescribeRanks(const Circumstances& circumstances) {
  json::array ranks;
  for (const auto& [rank, health] : circumstances.now->health) {
    json::object described = report::DescribeHealth(rank, health);
    described["server"] = report::Text(TellAnswers(circumstances.testimony.at(rank)));
    ranks.push_back(std::move(described));
  }
  return ranks;
}

/// A dead rank's gauges are not served, so for a death it is the scrape before.
std::string LastScrape(const Circumstances& circumstances) {
  constexpr std::size_t kMostBytes = 4 << 20;
  const bool is_death = circumstances.incident.kind == IncidentKind::kDeath;
  const service::Reading& reading =
      is_death && !circumstances.before.empty() ? *circumstances.before.front() : *circumstances.now;
  if (reading.ranks.empty()) return "";
  try {
    service::Views views;
    const Tables tables = views.Merge(reading, {merge::Selector::Kind::kRanks});
    const heap::Ceiling ceiling(reading.config->limits.memory);
    const Buffer text = exposition::Encoder({}).Encode(tables);
    return std::string(exposition::Gzip(text.view().substr(0, text.view().rfind('\n', kMostBytes) + 1)).view());
  } catch (const std::bad_alloc&) {
    return "";
  }
}

}  // namespace

Glimpse KeepGlimpse(const findings::Diagnosis& diagnosis) {
  constexpr std::size_t kMostSeries = 50'000;
  const service::Reading& reading = diagnosis.reading;
  const auto kept = std::make_shared<service::Reading>(
      service::Reading{.config = reading.config, .health = reading.health, .sightings = reading.sightings});
  kept->refreshed.ranks_from_label = reading.refreshed.ranks_from_label;
  if (diagnosis.series <= kMostSeries) kept->ranks = reading.ranks;
  return kept;
}

std::string TellWhoStoppedFirst(const std::map<RankId, health::Onset>& stopped, std::size_t ranks) {
  if (ranks < 2 || stopped.empty()) return "";
  const auto latest = [](const auto& one) { return one.second.latest; };
  const Clock::time_point first = std::ranges::min_element(stopped, {}, latest)->second.latest;
  std::set<RankId> leaders;
  std::map<Clock::time_point, RankId> followers;
  for (const auto& [rank, onset] : stopped) {
    if (onset.latest > first && onset.earliest >= first) {
      followers.emplace(onset.latest, rank);
    } else {
      leaders.insert(rank);
    }
  }
  const std::string names = report::NameRanks(leaders);
  if (stopped.size() == 1) return "No other rank was stuck.";
  if (followers.empty()) return report::Capitalised(names + " stopped too close together to tell which was first.");
  return report::Capitalised(fmt::format("{} stopped first, about {} before {}.", names,
                                         HumanDuration(followers.begin()->first - first),
                                         RankName(followers.begin()->second)));
}

Dossier GatherEvidence(const Circumstances& circumstances) {
  const std::vector<Suspect> suspects = WatchSuspects(circumstances);
  const health::HealthByRank& ranks = circumstances.now->health;
  // A rank that has been down since long before has no part in this.
  const double too_early = circumstances.incident.began - Seconds(circumstances.now->config->health.stall_after);
  std::map<RankId, health::Onset> stopped;
  for (const auto& [rank, health] : ranks) {
    if (health.verdict.stopped && WallSecondsAt(health.verdict.stopped->latest) > too_early)
      stopped.emplace(rank, *health.verdict.stopped);
  }
  std::vector<std::string> sentences = TellConduct(suspects, circumstances.incident);
  if (std::string order = TellWhoStoppedFirst(stopped, ranks.size()); !order.empty())
    sentences.push_back(std::move(order));

  Dossier evidence{.cause = Join(sentences, " "), .scrape = LastScrape(circumstances)};
  json::array processes;
  for (const Suspect& suspect : suspects) {
    processes.push_back(DescribeSuspect(suspect));
    if (suspect.role == suspects.front().role && suspect.role != SuspectRole::kOther &&
        suspect.conduct.doing != Doing::kEnded)
      evidence.engines.push_back(suspect.identity.pid);
  }
  evidence.report["processes"] = std::move(processes);
  evidence.report["ranks"] = DescribeRanks(circumstances);
  evidence.report["history"] = circumstances.history;
  return evidence;
}

}  // namespace multiproc::timeline
