#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>

#include "multiproc/daemon/state_keeper.h"
#include "multiproc/endpoints/router.h"
#include "multiproc/timeline/evidence.h"
#include "multiproc/timeline/history.h"

namespace multiproc::daemon {

/// Keeps the incidents, their evidence and the history in the state directory. Its I/O is on threads of its own. The
/// first three methods are for the thread that has the history, and the others are safe from any.
class Recorder {
 public:
  Recorder(service::Service& service, StateKeeper& state) : service_(service), state_(state) {}
  /// Waits for what is being saved.
  ~Recorder() { threads_.join(); }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Goes on from what the last daemon saved. It waits a second at most for that.
  void Start(timeline::History& history);
  /// Takes in a look, which the history must have already.
  void Follow(const findings::Diagnosis& diagnosis, const timeline::History& history);
  /// The same for the last look. Under `run` it comes as the command ends, when its engines may still run.
  void Finish(const findings::Diagnosis& diagnosis, const timeline::History& history);

  /// Calls `done` once all that was taken in is saved, or has failed to be.
  void AfterSaving(std::function<void()> done);
  /// For `/api/incidents`.
  void Answer(const endpoints::DataRequest& request, http::Respond respond);

 private:
  struct Sight {
    double time = 0;
    timeline::Glimpse glimpse;
    std::optional<double> kept_until;  ///< Set by the first look that does not replace it.
  };

  void Take(const timeline::Survey& survey, const findings::Diagnosis& diagnosis, const timeline::History& history);
  void KeepSights(const timeline::Survey& survey, const timeline::Glimpse& now);
  timeline::Circumstances Describe(const timeline::Incident& incident, const timeline::Glimpse& now,
                                   const timeline::History& history);
  /// Has the strand do it, with the exporter's folder if there is one.
  void InTurn(std::function<void(const StateFolder*)> work);
  void Adopt(const std::shared_ptr<const StateFolder>& folder);
  void SaveEvidence(const timeline::Circumstances& circumstances, const StateFolder* folder);
  /// The list and the history, if they have changed since they were last saved.
  void SaveChanges(const StateFolder* folder);
  void NoteLoss(std::string loss) { loss_ = {std::move(loss), Clock::now()}; }

  service::Service& service_;
  StateKeeper& state_;
  std::map<RankId, Sight> last_running_;
  Clock::time_point saved_ = Clock::now();
  std::atomic<Clock::time_point> last_moment_ = Clock::time_point::max();  ///< For a command, once the daemon stops.
  std::atomic<int> queued_ = 0;

  std::mutex mutex_;  ///< Guards the next three.
  timeline::IncidentLog log_;
  bool is_log_unsaved_ = false;
  std::string unsaved_history_;

  // The strand's own.
  std::weak_ptr<const StateFolder> adopted_;
  std::map<std::string, std::string> inquests_;  ///< What came of the command, for the last few incidents.
  std::string failure_;                          ///< Of the last save, which is tried again.
  std::pair<std::string, Clock::time_point> loss_;

  /// One answers requests while the other waits for a command.
  boost::asio::thread_pool threads_{2};
  boost::asio::strand<boost::asio::thread_pool::executor_type> strand_{threads_.get_executor()};
};

}  // namespace multiproc::daemon
