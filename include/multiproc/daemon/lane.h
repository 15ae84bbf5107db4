#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "multiproc/endpoints/request_handler.h"

namespace multiproc::daemon {

/// A queue of requests, and the handler that answers them. Those that arrive while it works wait for its next turn, and
/// share one reading.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  /// Has the handler answer a batch.
  using TakeBatch = std::function<void(Lane&, const endpoints::RequestHandler::Requests&)>;

  /// Has some thread run the function soon, and not within this call.
  using Start = std::function<void(std::function<void()>)>;

  Lane(Start start, endpoints::RequestHandler handler, TakeBatch turn)
      : start_(std::move(start)), handler_(std::move(handler)), turn_(std::move(turn)) {}

  /// Safe from any thread.
  void Submit(endpoints::DataRequest request, http::Respond respond);
  /// Keeps `token` until the turn that has been started, if any, has ended. Safe from any thread.
  void Ping(const std::shared_ptr<void>& token);

  /// Only where no turn can run meanwhile.
  endpoints::RequestHandler& handler() { return handler_; }

 private:
  void StartTurn();
  void TakeTurn();

  Start start_;
  endpoints::RequestHandler handler_;
  TakeBatch turn_;
  std::mutex mutex_;
  endpoints::RequestHandler::Requests waiting_;
  std::vector<std::shared_ptr<void>> pings_;
  bool has_turn_ = false;
};

}  // namespace multiproc::daemon
