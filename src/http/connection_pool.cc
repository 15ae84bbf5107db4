#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <set>

#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/host/process.h"
#include "session.h"

namespace multiproc::http {
namespace {

using namespace std::chrono_literals;
using Stage = Connection::Stage;

/// Connections must leave descriptors for the ranks' directories, and for reading shards.
std::size_t DescriptorsForConnections(std::size_t others) {
  const std::size_t reserve = 32 + others;
  return std::max(host::DescriptorLimit(), reserve + 2) - reserve;
}

/// A write ends only when much of the socket's buffer is free, which takes a slow reader long.
void NoteProgress(Connection& connection, Clock::duration allowed) {
  int bytes = 0;
  if (::ioctl(connection.socket.native_handle(), SIOCOUTQ, &bytes) == 0 &&
      std::exchange(connection.unacknowledged, bytes) != bytes)
    connection.Enter(Stage::kWriting, allowed);
}

void BoundSendQueue(Connection& connection, std::size_t bytes) {
  const int unsent = static_cast<int>(bytes);
  ::setsockopt(connection.socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof unsent);
}

}  // namespace

void ConnectionPool::Configure(const Limits& limits, std::size_t listeners) {
  limits_ = limits;
  listeners_ = listeners;
  for (const auto& connection : connections_) BoundSendQueue(*connection, MostUnsent());
}

std::size_t ConnectionPool::MostConnections() const {
  constexpr std::size_t kMemoryForEach = 512 << 10;
  return std::min(
      {limits_.connections, limits_.memory / kMemoryForEach, DescriptorsForConnections(listeners_ + limits_.ranks)});
}

/// A cgroup is charged for what waits in the kernel, which would take megabytes of each slow reader's reply. Beyond
/// this much, and the packet that passes it, a reply stays with us.
std::size_t ConnectionPool::MostUnsent() const {
  return std::min<std::size_t>(limits_.memory / 16 / MostConnections(), 1 << 20);
}

void ConnectionPool::Warn(std::string_view message, std::string limit) {
  const auto [last, is_first] = warned_.try_emplace(message);
  if (!is_first && Clock::now() - last->second < 1min) return;
  last->second = Clock::now();
  log::Warn(message, {{"limit", std::move(limit)}});
}

bool ConnectionPool::MakeRoom() {
  const std::size_t most = MostConnections();
  if (connections_.size() >= most) Warn("at the limit on connections; idle ones make room", std::to_string(most));
  while (connections_.size() >= most) {
    if (!EvictOne()) return false;
  }
  return true;
}

bool ConnectionPool::EvictOne() {
  const auto victim = std::ranges::min_element(
      connections_, {}, [](const auto& connection) { return std::tuple(connection->stage, connection->since); });
  if (victim == connections_.end() || (*victim)->stage >= Stage::kWriting) return false;
  Close(**victim);
  return true;
}

void ConnectionPool::Add(const std::shared_ptr<Connection>& connection) {
  connection->Enter(Stage::kAwaitingClient, limits_.request_timeout);
  BoundSendQueue(*connection, MostUnsent());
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

bool ConnectionPool::HasRoomFor(const Buffer& reply) {
  // Far larger replies do not count, so that those who read them never shut out a router or a probe.
  constexpr std::size_t kFarLarger = 16;
  constexpr std::size_t kLargestPacket = 64 << 10;
  const std::size_t size = reply.view().size();
  std::set<const Buffer*> replies;
  std::size_t bytes = size;
  std::size_t readers = 0;
  for (const auto& connection : connections_) {
    const Buffer* other = connection->reply;
    if (other == nullptr || other->view().size() > kFarLarger * size) continue;
    ++readers;
    if (other != &reply && replies.insert(other).second) bytes += other->view().size();
  }
  if (readers == 0) return true;
  bytes += readers * std::min(MostUnsent() + kLargestPacket, size);
  const std::size_t most_bytes = std::min(limits_.memory / 4, std::max(std::size_t{256} << 20, 8 * size));
  const std::size_t most_readers = MostConnections() * 3 / 4;
  if (readers < most_readers && (replies.empty() || bytes <= most_bytes)) return true;
  Warn("slow readers hold too many replies; new ones get 503",
       readers < most_readers ? HumanBytes(most_bytes) : Counted(most_readers, "connection"));
  return false;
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
    if (connection->stage == Stage::kWriting) NoteProgress(*connection, limits_.request_timeout);
    if (draining_ && (connection->stage <= Stage::kAwaitingClient || now > drain_deadline_)) {
      Close(*connection);
    } else if (now > connection->deadline) {
      boost::system::error_code failed;
      // The kernel would go on holding its part of a reply that has been given up.
      if (connection->stage == Stage::kWriting)
        std::ignore = connection->socket.set_option(boost::asio::socket_base::linger(true, 0), failed);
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
