#include "multiproc/daemon/recorder.h"

#include <future>
#include <ranges>

#include <boost/asio/post.hpp>

#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/daemon/incident_files.h"
#include "multiproc/endpoints/request_handler.h"

namespace multiproc::daemon {
namespace {

using namespace std::chrono_literals;
using timeline::Incident;

/// A kill loses as much of the history, and of the time for which an incident is known to have lasted.
constexpr auto kSavingInterval = 1min;
constexpr std::size_t kRanksCharted = 8;

/// Leaves those of the incidents that have evidence.
void RemoveOldEvidence(const StateFolder& folder, const std::vector<Incident>& incidents) {
  std::set<std::string> kept;
  for (const Incident& incident : incidents) {
    const EvidenceFiles files(incident.id);
    if (incident.has_evidence) kept.insert({files.report, files.scrape, files.output});
  }
  // What belongs to a list that was set aside may yet be wanted.
  const bool has_other_list = static_cast<bool>(Stat(folder.path() + '/' + kIncidentsFile + ".unusable"));
  folder.RemoveIf([&](const std::string& name) {
    const bool is_ours = !has_other_list || (!incidents.empty() && name >= EvidenceFiles(incidents.front().id).report);
    return name.starts_with(EvidenceFiles::kPrefix) && is_ours && !kept.contains(name);
  });
}

}  // namespace

void Recorder::Start(timeline::History& history) {
  const auto saved = std::make_shared<std::promise<Result<boost::json::value>>>();
  auto loading = saved->get_future();
  InTurn([saved](const StateFolder* folder) {
    saved->set_value(folder != nullptr ? ReadJson(*folder, kHistoryFile) : Error{.cause = Cause::kNotFound});
    return Status();
  });
  if (loading.wait_for(1s) != std::future_status::ready) return;
  try {
    if (const auto report = loading.get()) history.Restore(*report);
  } catch (const std::exception&) {
    log::Warn("the charts start afresh, as their file is damaged");
  }
}

void Recorder::Follow(const findings::Diagnosis& diagnosis, const timeline::History& history) {
  Take(timeline::Survey::Of(diagnosis.reading), diagnosis, history);
}

void Recorder::Finish(const findings::Diagnosis& diagnosis, const timeline::History& history) {
  last_moment_ = Clock::now() + 2s;
  saved_ = Clock::now() - kSavingInterval;
  timeline::Survey survey = timeline::Survey::Of(diagnosis.reading);
  if (const pid_t command = diagnosis.reading.config->layout.command; command != 0 && !host::Find(command)) {
    for (timeline::Standing& rank : survey.ranks | std::views::values) {
      if (rank.verdict.health != health::Health::kDown) rank.since = survey.time;
      rank.verdict = {health::Health::kDown, "the command has ended"};
    }
  }
  Take(survey, diagnosis, history);
}

void Recorder::Take(const timeline::Survey& survey, const findings::Diagnosis& diagnosis,
                    const timeline::History& history) {
  const bool is_due = Clock::now() - saved_ >= kSavingInterval;
  std::unique_lock lock(mutex_);
  const std::vector<Incident> opened = log_.Observe(survey);
  const bool has_news =
      log_.TakeNews() || (is_due && std::ranges::any_of(log_.all(), [](const Incident& one) { return !one.ended; }));
  lock.unlock();

  const timeline::Glimpse now = timeline::KeepGlimpse(diagnosis);
  for (const Incident& incident : opened) {
    if (incident.is_outage()) InTurn(std::bind_front(&Recorder::SaveEvidence, this, Describe(incident, now, history)));
  }
  if (has_news) InTurn(std::bind_front(&Recorder::SaveIncidents, this));
  if (is_due || !opened.empty()) {
    saved_ = Clock::now();
    InTurn([text = report::Serialize(history.Report(history.ranks()))](const StateFolder* folder) {
      return folder != nullptr ? folder->Write(kHistoryFile, text) : Status();
    });
  }

  // A rank may be in doubt for a while before it is known to be dead.
  std::erase_if(last_running_, [&](const auto& one) {
    const auto rank = survey.ranks.find(one.first);
    return rank == survey.ranks.end() || rank->second.verdict.nuance != health::Nuance::kUnresponsive;
  });
  for (const auto& [rank, standing] : survey.ranks) {
    if (standing.verdict.health != health::Health::kDown) last_running_.try_emplace(rank, now);
  }
}

timeline::Circumstances Recorder::Describe(const Incident& incident, const timeline::Glimpse& now,
                                           const timeline::History& history) {
  timeline::Circumstances circumstances{.incident = incident, .now = now};
  std::set<RankId> charted;
  for (const RankId rank : incident.ranks) {
    if (charted.size() < kRanksCharted) charted.insert(rank);
    if (!circumstances.before && last_running_.contains(rank)) circumstances.before = last_running_.at(rank);
  }
  circumstances.history = history.Report(charted);
  for (const RankId rank : now->health | std::views::keys)
    circumstances.testimony[rank] = service_.judge().monitor().TestimonyOf(rank);
  return circumstances;
}

void Recorder::AfterSaving(std::function<void()> done) { boost::asio::post(strand_, std::move(done)); }

void Recorder::InTurn(std::function<Status(const StateFolder*)> work) {
  boost::asio::post(strand_, [this, work = std::move(work)] {
    const std::shared_ptr<const StateFolder> folder = state_.folder();
    Status done;
    try {
      if (folder && adopted_.lock() != folder) Adopt(folder);
      done = work(folder.get());
    } catch (const std::bad_alloc&) {
      done = Error{"out of memory"};
    }
    if (Clock::now() - loaded_ > 1h) load_failure_.clear();
    service_.NoteUpkeep([&](service::Upkeep& upkeep) {
      upkeep.incident_trouble = done ? load_failure_ : "cannot save incidents and charts: " + done.error().message;
    });
  });
}

void Recorder::Adopt(const std::shared_ptr<const StateFolder>& folder) {
  adopted_ = folder;
  loaded_ = Clock::now();
  Result<timeline::IncidentLog> earlier = ReadIncidents(*folder);
  if (earlier) {
    const std::lock_guard lock(mutex_);
    log_.Resume(std::move(*earlier));
  } else {
    load_failure_ = "started without " + earlier.error().message;
    folder->SetAside(kIncidentsFile);
  }
}

Status Recorder::SaveEvidence(const timeline::Circumstances& circumstances, const StateFolder* folder) {
  const Incident& incident = circumstances.incident;
  const EvidenceFiles files(incident.id);
  timeline::Evidence evidence = timeline::GatherEvidence(circumstances);
  Status saved;
  const auto write = [&](const std::string& name, std::string_view bytes) {
    Status written = folder != nullptr && !bytes.empty() ? folder->WriteDurably(name, bytes) : Status();
    if (!written) saved = written;
    return folder != nullptr && written;
  };
  evidence.report["has_scrape"] = write(files.scrape, evidence.scrape) && !evidence.scrape.empty();
  const bool is_saved = write(files.report, report::Serialize(evidence.report));
  std::unique_lock lock(mutex_);
  log_.Explain(incident.id, evidence.cause, is_saved);
  lock.unlock();
  // The daemon may not outlast the command.
  if (Status listed = SaveIncidents(folder); !listed) saved = listed;
  log::Info("incident", {{"id", incident.id}, {"summary", incident.Summary()}, {"cause", evidence.cause}});
  if (circumstances.now->config->health.on_incident.empty()) return saved;

  const timeline::Inquest inquest =
      timeline::RunOnIncident(circumstances, evidence, [this] { return Clock::now() > last_moment_.load(); });
  log::Info("on_incident", {{"id", incident.id}, {"outcome", inquest.outcome}});
  write(files.output, inquest.output);
  evidence.report["command"] = report::Text(inquest.outcome);
  write(files.report, report::Serialize(evidence.report));
  return saved;
}

Status Recorder::SaveIncidents(const StateFolder* folder) {
  if (folder == nullptr) return {};
  std::unique_lock lock(mutex_);
  const timeline::IncidentLog log = log_;
  lock.unlock();
  Status saved = folder->WriteDurably(kIncidentsFile, log.Encode());
  if (saved) RemoveOldEvidence(*folder, log.all());
  return saved;
}

void Recorder::Answer(const endpoints::DataRequest& request, http::Respond respond) {
  std::unique_lock lock(mutex_);
  std::vector<Incident> wanted;
  std::ranges::copy_if(log_.all() | std::views::reverse, std::back_inserter(wanted),
                       [&](const Incident& one) { return request.argument.empty() || one.id == request.argument; });
  lock.unlock();
  boost::asio::post(threads_, [this, request, wanted = std::move(wanted), respond = std::move(respond)] {
    if (request.argument.empty()) {
      boost::json::array incidents;
      for (const Incident& incident : wanted) incidents.push_back(ToJson(incident));
      respond(endpoints::JsonReply(boost::json::object{{"incidents", std::move(incidents)}}, request));
    } else if (wanted.empty()) {
      respond(http::Response::Line(404, "there is no incident " + Quoted(request.argument)));
    } else {
      respond(endpoints::JsonReply(DescribeWithEvidence(wanted.front(), state_.folder().get()), request));
    }
  });
}

}  // namespace multiproc::daemon
