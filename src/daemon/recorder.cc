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

/// A kill loses as much of the history, and of the time for which a rank is known to have been as it was.
constexpr auto kSavingInterval = 1min;
constexpr std::size_t kRanksCharted = 8;
constexpr std::size_t kInquestsKept = 16;
/// No more work piles up behind a disk that hangs.
constexpr int kMostQueued = 16;

/// Leaves those of the incidents that have evidence.
void RemoveOldEvidence(const StateFolder& folder, const std::vector<Incident>& incidents) {
  std::set<std::string> kept;
  for (const Incident& incident : incidents) {
    const EvidenceFiles files(incident.id);
    if (incident.has_evidence) kept.insert({files.report, files.scrape, files.output});
  }
  // What belongs to a list that was set aside may yet be wanted.
  const bool has_other_list = static_cast<bool>(Stat(folder.path() + '/' + kIncidentsFile + kSetAsideSuffix));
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
  const std::vector<Incident> entered = log_.Observe(survey);
  const bool has_news = log_.TakeNews();
  is_log_unsaved_ = is_log_unsaved_ || has_news || is_due;
  if (is_due || !entered.empty()) {
    saved_ = Clock::now();
    unsaved_history_ = report::Serialize(history.Report(history.ranks()));
  }
  lock.unlock();

  const timeline::Glimpse now = timeline::KeepGlimpse(diagnosis);
  for (const Incident& incident : entered) {
    if (incident.is_outage()) InTurn(std::bind_front(&Recorder::SaveEvidence, this, Describe(incident, now, history)));
  }
  if (has_news || is_due) InTurn(std::bind_front(&Recorder::SaveChanges, this));
  KeepSights(survey, now);
}

/// A rank may be in doubt, gone, or without writers for a while before it is known to be dead.
void Recorder::KeepSights(const timeline::Survey& survey, const timeline::Glimpse& now) {
  const double longest = std::clamp(survey.stall_after / 4, 1.0, 60.0);
  for (Sight& sight : last_running_ | std::views::values)
    sight.kept_until = sight.kept_until.value_or(survey.time + longest);
  std::erase_if(last_running_, [&](const auto& one) { return survey.time > one.second.kept_until; });
  for (const auto& [rank, health] : now->health) {
    const health::Verdict& verdict = health.verdict;
    const roster::Phase phase = health.roster->phase;
    const bool is_in_doubt =
        verdict.health == health::Health::kUnknown && (!verdict.is_ready() || phase != roster::Phase::kRunning);
    const bool has_lost_writers = phase == roster::Phase::kYetToWrite && last_running_.contains(rank);
    if (verdict.health != health::Health::kDown && !is_in_doubt && !has_lost_writers)
      last_running_[rank] = {.time = survey.time, .glimpse = now};
  }
}

timeline::Circumstances Recorder::Describe(const Incident& incident, const timeline::Glimpse& now,
                                           const timeline::History& history) {
  timeline::Circumstances circumstances{.incident = incident, .now = now};
  std::set<RankId> charted;
  std::map<double, timeline::Glimpse> before;
  for (const auto& [rank, sight] : last_running_) {
    if (incident.ranks.contains(rank) || incident.ranks.contains(std::nullopt))
      before.emplace(sight.time, sight.glimpse);
  }
  std::ranges::copy(before | std::views::values, std::back_inserter(circumstances.before));
  std::ranges::copy(incident.ranks | std::views::take(kRanksCharted), std::inserter(charted, charted.end()));
  circumstances.history = history.Report(charted);
  for (const RankId rank : now->health | std::views::keys)
    circumstances.testimony[rank] = service_.judge().monitor().TestimonyOf(rank);
  return circumstances;
}

void Recorder::AfterSaving(std::function<void()> done) {
  InTurn([done = std::move(done)](const StateFolder* /*folder*/) { done(); });
}

void Recorder::InTurn(std::function<void(const StateFolder*)> work) {
  if (queued_ >= kMostQueued) return;
  ++queued_;
  boost::asio::post(strand_, [this, work = std::move(work)] {
    const std::shared_ptr<const StateFolder> folder = state_.folder();
    try {
      if (folder && adopted_.lock() != folder) Adopt(folder);
      work(folder.get());
    } catch (const std::bad_alloc&) {
      NoteLoss("an incident was not saved, for lack of memory");
    }
    --queued_;
    if (Clock::now() - loss_.second > 1h) loss_ = {};
    service_.NoteUpkeep(
        [&](service::Upkeep& upkeep) { upkeep.incident_trouble = failure_.empty() ? loss_.first : failure_; });
  });
}

void Recorder::Adopt(const std::shared_ptr<const StateFolder>& folder) {
  adopted_ = folder;
  Result<timeline::IncidentLog> earlier = ReadIncidents(*folder);
  if (earlier) {
    const std::lock_guard lock(mutex_);
    log_.Resume(std::move(*earlier));
  } else {
    NoteLoss("started without " + earlier.error().message);
    folder->SetAside(kIncidentsFile);
  }
}

/// It is done again for each rank that joins the incident, but for the command.
void Recorder::SaveEvidence(const timeline::Circumstances& circumstances, const StateFolder* folder) {
  const Incident& incident = circumstances.incident;
  const EvidenceFiles files(incident.id);
  timeline::Dossier evidence = timeline::GatherEvidence(circumstances);
  const auto write = [&](const std::string& name, std::string_view bytes) {
    if (folder == nullptr || bytes.empty()) return false;
    const Status written = folder->WriteDurably(name, bytes);
    if (!written) NoteLoss("evidence was not saved: " + written.error().message);
    return static_cast<bool>(written);
  };
  if (inquests_.size() > kInquestsKept && !inquests_.contains(incident.id)) inquests_.erase(inquests_.begin());
  std::string& outcome = inquests_[incident.id];
  const auto write_report = [&] {
    evidence.report["command"] = report::OptionalText(outcome);
    return write(files.report, report::Serialize(evidence.report));
  };
  write(files.scrape, evidence.scrape);
  const bool is_saved = write_report();
  std::unique_lock lock(mutex_);
  log_.Explain(incident.id, evidence.cause, is_saved);
  is_log_unsaved_ = true;
  lock.unlock();
  // The daemon may not outlast the command.
  SaveChanges(folder);
  log::Info("incident", {{"id", incident.id}, {"summary", incident.Summary()}, {"cause", evidence.cause}});
  if (circumstances.now->config->health.on_incident.empty() || !outcome.empty()) return;

  const timeline::Inquest inquest =
      timeline::RunOnIncident(circumstances, evidence, [this] { return Clock::now() > last_moment_.load(); });
  outcome = inquest.outcome;
  log::Info("on_incident", {{"id", incident.id}, {"outcome", outcome}});
  write(files.output, inquest.output);
  write_report();
}

void Recorder::SaveChanges(const StateFolder* folder) {
  failure_.clear();
  if (folder == nullptr) return;
  std::unique_lock lock(mutex_);
  const std::optional log = std::exchange(is_log_unsaved_, false) ? std::optional(log_) : std::nullopt;
  const std::string history = std::exchange(unsaved_history_, "");
  lock.unlock();
  Status saved = log ? folder->WriteDurably(kIncidentsFile, log->Encode()) : Status();
  if (log && saved) RemoveOldEvidence(*folder, log->all());
  if (saved && !history.empty()) saved = folder->Write(kHistoryFile, history);
  if (saved) return;
  failure_ = "cannot save incidents and charts: " + saved.error().message;
  lock.lock();
  is_log_unsaved_ = true;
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
