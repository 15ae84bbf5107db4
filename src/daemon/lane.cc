#include "multiproc/daemon/lane.h"

namespace multiproc::daemon {

void Lane::Submit(endpoints::DataRequest request, http::Respond respond) {
  std::unique_lock lock(mutex_);
  waiting_[std::move(request)].push_back(std::move(respond));
  if (std::exchange(has_turn_, true)) return;
  lock.unlock();
  StartTurn();
}

void Lane::Ping(const std::shared_ptr<void>& token) {
  const std::lock_guard lock(mutex_);
  if (has_turn_) pings_.push_back(token);
}

void Lane::StartTurn() {
  start_([lane = shared_from_this()] { lane->TakeTurn(); });
}

void Lane::TakeTurn() {
  std::unique_lock lock(mutex_);
  const endpoints::RequestHandler::Requests batch = std::exchange(waiting_, {});
  lock.unlock();
  turn_(*this, batch);

  lock.lock();
  const auto answered = std::exchange(pings_, {});
  const bool has_more = has_turn_ = !waiting_.empty();
  lock.unlock();
  if (has_more) StartTurn();
}

}  // namespace multiproc::daemon
