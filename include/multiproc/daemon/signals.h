#pragma once

#include <sys/types.h>

#include <functional>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>

#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"

namespace multiproc::daemon {

/// Turns signals into calls on the thread that runs `io`. It blocks them, so it must be made before any other thread.
class SignalWatch {
 public:
  /// Tells the sender of a signal whether the reload was accepted. It may be called from any thread.
  using Answer = std::function<void(bool accepted)>;

  SignalWatch(boost::asio::io_context& io, std::function<void(Answer)> reload, std::function<void()> stop);

  void Start();

 private:
  void Dispatch();

  boost::asio::posix::stream_descriptor pending_;
  std::function<void(Answer)> reload_;
  std::function<void()> stop_;
};

/// Has a daemon reload, and waits for the outcome. Any other process is left unharmed, and gives no answer.
Status RequestReload(pid_t daemon, std::chrono::seconds timeout);

}  // namespace multiproc::daemon
