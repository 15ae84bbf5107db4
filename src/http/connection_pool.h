#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include "multiproc/base/buffer.h"
#include "multiproc/base/clock.h"
#include "multiproc/base/limits.h"

namespace multiproc::http {

struct Connection {
  /// In the order in which they make room for new connections. The last two never do.
  enum class Phase { kClosing, kAwaitingClient, kWriting, kAnswering };

  explicit Connection(boost::asio::ip::tcp::socket accepted) : socket(std::move(accepted)) {}

  void Enter(Phase next, Clock::duration allowed) {
    phase = next;
    since = Clock::now();
    deadline = since + allowed;
  }
  boost::asio::ip::tcp::socket socket;
  Phase phase = Phase::kAwaitingClient;
  Clock::time_point since;
  Clock::time_point deadline = Clock::time_point::max();
  bool mid_request = false;       ///< At the deadline, the read is cancelled so that the client can be told.
  const Buffer* reply = nullptr;  ///< While it is being written.
  int unacknowledged = 0;         ///< Bytes that the client had yet to take, at the last sweep.
  std::shared_ptr<void> open = std::make_shared<char>();  ///< Reset on closing.
};

/// Holds connections to their deadlines, to their number and to the memory that their replies pin.
class ConnectionPool {
 public:
  explicit ConnectionPool(boost::asio::io_context& io) : timer_(io) {}

  void Configure(const Limits& limits, std::size_t listeners) {
    limits_ = limits;
    listeners_ = listeners;
  }
  const Limits& limits() const { return limits_; }

  /// Makes room for one more, if need be by closing the connection that has waited longest.
  bool MakeRoom();
  bool EvictOne();
  void Add(const std::shared_ptr<Connection>& connection);
  void Close(Connection& connection);
  /// Whether the replies under way leave room for this one. None of those is ever given up for it.
  bool HasRoomFor(const Buffer& reply);
  /// A connection's share of one turn of the loop, so that large replies do not hold up a health check.
  std::size_t BytesPerWrite() const;

  /// Closes idle connections, and calls `done` when the rest have ended or had a little time.
  void Drain(std::function<void()> done);
  bool draining() const { return draining_; }

 private:
  std::size_t MostConnections() const;
  /// At most once a minute.
  void Warn(std::string_view message, std::string limit);
  void Sweep();
  void ScheduleSweep();

  boost::asio::steady_timer timer_;
  Limits limits_;
  std::size_t listeners_ = 0;
  std::vector<std::shared_ptr<Connection>> connections_;
  bool sweeping_ = false;
  bool draining_ = false;
  std::function<void()> drained_;
  Clock::time_point drain_deadline_;
  std::map<std::string_view, Clock::time_point> warned_;
};

}  // namespace multiproc::http
