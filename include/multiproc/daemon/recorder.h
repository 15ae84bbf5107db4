#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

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
  void Take(const timeline::Survey& survey, const findings::Diagnosis& diagnosis, const timeline::History& history);
  timeline::Circumstances Describe(const timeline::Incident& incident, const timeline::Glimpse& now,
                                   const timeline::History& history);
  /// Has the strand do it, with the exporter's folder if there is one.
  void InTurn(std::function<Status(const StateFolder*)> work);
  void Adopt(const std::shared_ptr<const StateFolder>& folder);
  Status SaveEvidence(const timeline::Circumstances& circumstances, const StateFolder* folder);
  Status SaveIncidents(const StateFolder* folder);

  service::Service& service_;
  StateKeeper& state_;
  std::map<RankId, timeline::Glimpse> last_running_;
  Clock::time_point saved_ = Clock::now();
  std::atomic<Clock::time_point> last_moment_ = Clock::time_point::max();  ///< For a command, once the daemon stops.

  std::mutex mutex_;
  timeline::IncidentLog log_;

  // The strand's own.
  std::weak_ptr<const StateFolder> adopted_;
  std::string load_failure_;
  Clock::time_point loaded_;

  /// One answers requests while the other waits for a command.
  boost::asio::thread_pool threads_{2};
  boost::asio::strand<boost::asio::thread_pool::executor_type> strand_{threads_.get_executor()};
};

}  // namespace multiproc::daemon
