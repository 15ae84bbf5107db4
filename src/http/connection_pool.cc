#include "connection_pool.h"

#include <sys/resource.h>

#include <algorithm>
#include <set>

#include "multiproc/base/log.h"

namespace multiproc::http {
namespace {

using namespace std::chrono_literals;
using Phase = Connection::Phase;

/// Connections must leave descriptors for the ranks' directories, and for reading shards.
std::size_t DescriptorsForConnections(std::size_t others) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return SIZE_MAX;
  const std::size_t reserve = 32 + others;
  return std::max<std::size_t>(limit.rlim_cur, reserve + 2) - reserve;
}

}  // namespace

bool ConnectionPool::MakeRoom() {
  const std::size_t most = std::min(limits_.connections, DescriptorsForConnections(listeners_ + limits_.ranks));
  if (connections_.size() >= most && Clock::now() - warned_ > 1min) {
    warned_ = Clock::now();
    log::Warn("at the limit on connections; idle ones make room", {{"limit", std::to_string(most)}});
  }
  while (connections_.size() >= most) {
    if (!EvictOne()) return false;
  }
  return true;
}

bool ConnectionPool::EvictOne() {
  // A client that has had time to speak or to read, and has not, goes before one that has just come.
  const auto now = Clock::now();
  const auto victim = std::ranges::min_element(connections_, {}, [now](const auto& connection) {
    return std::tuple(connection->phase == Phase::kAnswering, connection->phase != Phase::kClosing,
                      connection->phase == Phase::kWriting && now - connection->since < 100ms, connection->since);
  });
  if (victim == connections_.end() || (*victim)->phase == Phase::kAnswering) return false;
  Close(**victim);
  return true;
}

void ConnectionPool::Add(const std::shared_ptr<Connection>& connection) {
  connection->Enter(Phase::kAwaitingClient, limits_.request_timeout);
  connections_.push_back(connection);
  if (!std::exchange(sweeping_, true)) ScheduleSweep();
}

void ConnectionPool::Close(Connection& connection) {
  if (!std::exchange(connection.open, nullptr)) return;
  boost::system::error_code ignored;
  std::ignore = connection.socket.close(ignored);
  std::erase_if(connections_, [&](const auto& held) { return held.get() == &connection; });
}

std::size_t ConnectionPool::BytesPerWrite() const {
  constexpr std::size_t kBytesPerTurn = 1 << 20;
  return std::clamp<std::size_t>(kBytesPerTurn / (connections_.size() + 1), 32 << 10, 256 << 10);
}

void ConnectionPool::LimitPinnedReplies() {
  for (;;) {
    std::set<const Buffer*> replies;
    std::size_t pinned = 0;
    Connection* slowest = nullptr;
    for (const auto& connection : connections_) {
      if (connection->reply == nullptr) continue;
      if (replies.insert(connection->reply).second) pinned += connection->reply->view().size();
      if (slowest == nullptr || connection->since < slowest->since) slowest = connection.get();
    }
    constexpr std::size_t kMostBytes = std::size_t{128} << 20;
    constexpr std::size_t kFewestReplies = 8;
    if (pinned <= kMostBytes || replies.size() <= kFewestReplies) return;
    Close(*slowest);
  }
}

void ConnectionPool::Drain(std::function<void()> done) {
  draining_ = true;
  drained_ = std::move(done);
  drain_deadline_ = Clock::now() + 2s;
  Sweep();
}

void ConnectionPool::ScheduleSweep() {
  timer_.expires_after(draining_ ? 10ms : std::clamp(limits_.request_timeout / 4, 10ms, 1000ms));
  timer_.async_wait([this](boost::system::error_code cancelled) {
    if (!cancelled) Sweep();
  });
}

void ConnectionPool::Sweep() {
  const auto now = Clock::now();
  for (const auto& connection : std::vector(connections_)) {
    if (draining_ && (connection->phase <= Phase::kAwaitingClient || now > drain_deadline_)) {
      Close(*connection);
    } else if (now > connection->deadline) {
      boost::system::error_code failed;
      if (!std::exchange(connection->mid_request, false) || connection->socket.cancel(failed)) Close(*connection);
    }
  }
  sweeping_ = !connections_.empty();
  if (sweeping_) {
    ScheduleSweep();
  } else if (drained_) {
    std::exchange(drained_, nullptr)();
  }
}

}  // namespace multiproc::http
