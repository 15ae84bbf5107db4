#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include <boost/asio/any_io_executor.hpp>

#include "multiproc/endpoints/request_handler.h"

namespace multiproc::daemon {

/// A queue of requests, and the handler that answers them. Those that arrive while it works wait for its next turn, and
/// share one reading. Lanes do not wait for each other.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  /// Has the handler answer a batch.
  using Turn = std::function<void(Lane&, const endpoints::RequestHandler::Batch&)>;

  using Work = std::function<void(endpoints::RequestHandler&)>;

  /// `executor` must run one thing at a time.
  Lane(boost::asio::any_io_executor executor, endpoints::RequestHandler handler, Turn turn)
      : executor_(std::move(executor)), handler_(std::move(handler)), turn_(std::move(turn)) {}

  /// Safe from any thread.
  void Submit(endpoints::DataRequest request, http::Respond respond);
  /// Runs `work` between two turns. Safe from any thread.
  void Post(Work work);
  /// Only on the executor.
  endpoints::RequestHandler& handler() { return handler_; }

 private:
  void TakeTurn();

  boost::asio::any_io_executor executor_;
  endpoints::RequestHandler handler_;
  Turn turn_;
  std::mutex mutex_;
  endpoints::RequestHandler::Batch waiting_;
};

}  // namespace multiproc::daemon
