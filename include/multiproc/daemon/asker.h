#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>

#include "multiproc/endpoints/telemetry.h"

namespace multiproc::daemon {

class Inquiry;

/// Asks the server how it is, on a thread of its own, and tells the monitor. docs/health.md says what it sends, and
/// when. The thread starts with the first server that can be asked.
class Asker {
 public:
  /// What every inquiry has the use of. `on_news` is called on that thread, when an answer may change a verdict.
  struct Means {
    health::Monitor& monitor;
    endpoints::Telemetry& telemetry;
    std::function<void()> on_news;
  };

  explicit Asker(Means means) : means_(std::move(means)) {}
  ~Asker() { io_.stop(); }
  Asker(const Asker&) = delete;
  Asker& operator=(const Asker&) = delete;

  /// Starts whatever is due, going by a reading of all ranks. For one thread.
  void Follow(const service::Reading& reading);
  /// What its thread has used of the CPU since the last call. For the same thread as `Follow`.
  Clock::duration TakeCost();

 private:
  Means means_;
  boost::asio::io_context io_{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keeps_running_{io_.get_executor()};
  std::map<std::string, std::shared_ptr<Inquiry>> inquiries_;  ///< By address and socket.
  Clock::duration cost_{};
  std::jthread thread_;
};

}  // namespace multiproc::daemon
