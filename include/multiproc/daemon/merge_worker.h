#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include "multiproc/compaction/compactor.h"
#include "multiproc/config/command_line.h"
#include "multiproc/daemon/asker.h"
#include "multiproc/daemon/lanes.h"
#include "multiproc/daemon/recorder.h"
#include "multiproc/daemon/restart_gate.h"
#include "multiproc/daemon/state_keeper.h"
#include "multiproc/daemon/stopper.h"

namespace multiproc::daemon {

/// Owns the service. Its own thread keeps findings current and answers what concerns all ranks; what
/// routers and probes ask for goes to `RankLanes`. Every method is safe from any thread.
class MergeWorker {
 public:
  /// `on_status` is called on the worker's thread with a one-line summary, first once the root has been
  /// tried and then whenever the summary changes.
  MergeWorker(const config::Config& config, const config::Invocation& invocation, Relay& relay,
              std::function<void(const std::string&)> on_status);
  ~MergeWorker();
  MergeWorker(const MergeWorker&) = delete;
  MergeWorker& operator=(const MergeWorker&) = delete;

  void Start();
  void Submit(endpoints::DataRequest request, http::Respond respond);
  /// No probe's answer waits for evidence any longer.
  void PrepareToStop() { gate_.OpenForGood(); }
  void Reconfigure(config::Config config);
  void RecordCompaction(const compaction::Summary& summary);
  /// Calls `done`, from any thread, once the worker's thread and every rank's lane have finished what they were given.
  void Ping(std::function<void()> done);
  /// Runs `work` on the worker's thread, after what is queued.
  void Post(std::function<void(endpoints::Telemetry&)> work);

  /// Whether the root could be read at the last attempt.
  bool ready() const { return ready_; }
  /// As of the last diagnosis: the configuration in force, with the run that is served as its only one, if one is.
  std::optional<config::Config> Served() const;

 private:
  void OnRefresh(const store::Refreshed& refreshed);
  void OnHealthChange(RankId rank, const health::Verdict* before, const health::Verdict& now);
  /// As `RestartGate::Hold`.
  bool AwaitEvidence(RestartGate::Passage then);
  void TakeLastLook();
  void NoteServed(const service::Reading& reading);
  void DiagnoseSoon();
  void DiagnoseWithin(Clock::duration delay);
  void Diagnose();
  void FollowEvents();

  service::Service service_;
  endpoints::Telemetry telemetry_;
  std::function<void(const std::string&)> on_status_;
  std::string status_;
  std::string picked_profile_ = "none";
  Clock::time_point rescanned_ = Clock::now();
  std::size_t series_ = 0;
  Clock::duration diagnosis_cost_{};
  Clock::time_point rested_;  ///< Until then, no change brings a diagnosis forward.

  // Written by whichever thread has taken a request or a reading.
  std::atomic<Clock::time_point> last_request_ = Clock::now();
  std::atomic<bool> ready_ = false;
  std::atomic<std::uint64_t> changes_ = 0;
  mutable std::mutex served_mutex_;
  std::shared_ptr<const config::Config> served_config_;
  std::string served_root_;

  boost::asio::io_context io_{1};
  boost::asio::steady_timer diagnosis_{io_, Clock::time_point::max()};
  StateKeeper state_;
  RestartGate gate_;
  Recorder recorder_{service_, state_};
  Asker asker_;
  std::optional<Stopper> stopper_;

  std::shared_ptr<Lane> service_lane_;
  RankLanes rank_lanes_;
  const UniqueFd stopping_{::eventfd(0, EFD_CLOEXEC)};
  std::thread thread_;
  std::jthread events_;
};

}  // namespace multiproc::daemon
