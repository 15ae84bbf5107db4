#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "multiproc/endpoints/answerer.h"

namespace multiproc::daemon {

/// The thread that owns the service: it follows inotify, answers questions and keeps findings current.
/// However long a merge takes, the network thread stays free. Every method is safe from any thread.
class MergeWorker {
 public:
  /// `on_status` is called on the worker's thread with a one-line summary, first once the root has been
  /// tried and then whenever the summary changes.
  MergeWorker(config::Config config, bool exporter_metrics, std::function<void(const std::string&)> on_status);
  ~MergeWorker();
  MergeWorker(const MergeWorker&) = delete;
  MergeWorker& operator=(const MergeWorker&) = delete;

  void Start();
  /// Questions that wait together share one refresh, and equal ones share their answer.
  void Ask(endpoints::Question question, http::Respond respond);
  void Reconfigure(config::Config config);
  /// Runs `work` on the worker's thread, after what is queued.
  void Post(std::function<void(telemetry::Telemetry&)> work);

  /// Whether the root could be read at the last attempt.
  bool ready() const { return ready_; }

 private:
  void AnswerWaiting();
  void AwaitEvents();
  void OnEvents();
  void InspectWithin(Clock::duration delay);
  void Inspect();
  void NoteRefresh();

  service::Service service_;
  telemetry::Telemetry telemetry_;
  endpoints::Answerer answerer_;
  std::function<void(const std::string&)> on_status_;
  std::string status_;
  std::string root_;
  std::uint64_t inspected_version_ = 0;
  Clock::time_point rescanned_ = Clock::now();
  std::atomic<bool> ready_ = false;

  std::mutex mutex_;
  std::map<endpoints::Question, std::vector<http::Respond>> waiting_;

  boost::asio::io_context io_{1};
  boost::asio::posix::stream_descriptor events_{io_};
  boost::asio::steady_timer event_pause_{io_};
  boost::asio::steady_timer inspection_{io_, Clock::time_point::max()};
  std::thread thread_;
};

}  // namespace multiproc::daemon
