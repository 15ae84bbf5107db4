#pragma once

#include <atomic>
#include <functional>
#include <latch>
#include <map>
#include <memory>
#include <mutex>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/thread_pool.hpp>

#include "multiproc/base/file.h"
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

/// Runs the network's loop, on one of two threads at a time. Waking another thread for a small rank's scrape, and being
/// woken in turn, costs as much as the scrape. So the thread that has read the request puts the loop down and does the
/// work itself. If that takes over a millisecond, for whatever reason, the other thread picks the loop up.
class Relay {
 public:
  explicit Relay(boost::asio::io_context& io);

  boost::asio::io_context& io() const { return io_; }
  /// Until the loop stops, and any work has ended.
  void Run();

  /// Has the loop's thread do `work`, if this is that thread and the other stands by. Else it goes `elsewhere`.
  void Post(std::function<void()> work, const boost::asio::any_io_executor& elsewhere);

 private:
  enum class State {
    kPaired,   ///< One thread has the loop, and the other stands by.
    kPutDown,  ///< One is at work, and the other stands by.
    kAlone,    ///< One is at work, and the other has the loop.
  };

  void Serve(bool has_loop);
  /// False once the loop has stopped.
  bool AwaitLoop();
  /// 0 for never.
  void WakeOtherIn(std::chrono::nanoseconds delay);

  boost::asio::io_context& io_;
  UniqueFd alarm_;
  std::atomic<State> state_ = State::kPaired;
  std::function<void()> next_;  ///< It belongs to the thread that has the loop.
};

/// The lanes that routers and probes use: one for each rank that is asked for alone, and one for the service's health
/// and named views. Their turns run in the relay, or else on a small pool of threads. Safe from any thread.
class RankLanes {
 public:
  RankLanes(service::Service& service, endpoints::Telemetry& telemetry, Relay& relay)
      : service_(service), telemetry_(telemetry), relay_(relay) {}
  ~RankLanes();
  RankLanes(const RankLanes&) = delete;
  RankLanes& operator=(const RankLanes&) = delete;

  /// Requests wait until this has been called, once.
  void Open() { opened_.count_down(); }
  void Submit(endpoints::DataRequest request, http::Respond respond);
  /// As `Lane::Ping`, for each.
  void Ping(const std::shared_ptr<void>& token);

  /// Frees the lanes of the ranks that are not among `ranks`.
  void Prune(std::span<const merge::MergedRank> ranks);

 private:
  /// A rank takes one thread at most, so a small rank waits only if this many others are being answered.
  static constexpr std::size_t kThreads = 4;

  std::shared_ptr<Lane> LaneOf(const store::Scope& scope);

  service::Service& service_;
  endpoints::Telemetry& telemetry_;
  Relay& relay_;
  std::latch opened_{1};
  boost::asio::thread_pool pool_{kThreads};
  std::mutex mutex_;
  std::map<store::Scope, std::shared_ptr<Lane>> lanes_;
};

}  // namespace multiproc::daemon
