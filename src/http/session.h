#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/steady_timer.hpp>

#include "multiproc/base/buffer.h"
#include "multiproc/base/clock.h"
#include "multiproc/base/limits.h"
#include "multiproc/http/server.h"

namespace multiproc::http {

/// Checks basic-auth passwords. bcrypt is slow on purpose, so it runs on one thread of its own, and
/// verdicts are remembered: a scraper that has got in once never waits behind wrong guesses.
class Authenticator {
 public:
  struct Attempt {
    std::string password;
    std::string hash;
    bool known_user = false;
    std::string fingerprint;  ///< Of all that decides the verdict.
  };
  struct Client {
    std::string address;
    unsigned failures = 0;        ///< On its connection.
    std::weak_ptr<void> present;  ///< Expires if the connection is closed.
  };

  /// Nothing if the header is not basic auth.
  static std::optional<Attempt> Parse(std::string_view authorization, const Security& security);

  std::optional<bool> Recall(const Attempt& attempt);
  /// Calls `done` from another thread. Clients that have failed least go first.
  void Verify(Attempt attempt, Client client, std::function<void(bool)> done);
  /// Drops the attempts that wait.
  void Stop();

 private:
  struct Job {
    Attempt attempt;
    Client client;
    std::function<void(bool)> done;
  };

  void Work(const std::stop_token& stop);
  bool Judge(const Job& job);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::list<Job> jobs_;
  std::set<std::string> accepted_;
  std::set<std::string> rejected_;
  std::map<std::string, unsigned> failures_by_address_;
  std::jthread thread_;
};

struct Connection {
  /// In the order in which they make room for new connections. The last two never do.
  enum class Stage { kClosing, kAwaitingClient, kWriting, kAnswering };

  explicit Connection(boost::asio::ip::tcp::socket accepted) : socket(std::move(accepted)) {}

  void Enter(Stage next, Clock::duration allowed) {
    stage = next;
    since = Clock::now();
    deadline = since + allowed;
  }
  boost::asio::ip::tcp::socket socket;
  Stage stage = Stage::kAwaitingClient;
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

  void Configure(const Limits& limits, std::size_t listeners);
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
  std::size_t MostUnsent() const;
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

struct TlsContext {
  boost::asio::ssl::context context{boost::asio::ssl::context::tls_server};
  TlsSettings settings;

  bool AdmitsSameClients(const TlsContext& other) const;
  /// Whether the client of a finished handshake has one of the allowed names, if any are set.
  bool Admits(SSL* connection) const;
};

/// What all sessions share. It must outlive the running of their io_context.
struct Host {
  Handler handler;
  SecuritySource security;
  ConnectionPool pool;
  Authenticator authenticator;
};

/// Serves a connection until it ends. `listener` may change meanwhile, with a reload.
void StartSession(Host& host, std::shared_ptr<const ListenerSpec> listener, boost::asio::ip::tcp::socket socket);

}  // namespace multiproc::http
