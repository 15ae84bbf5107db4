#include "multiproc/daemon/lane.h"

#include <boost/asio/post.hpp>

namespace multiproc::daemon {

void Lane::Submit(endpoints::DataRequest request, http::Respond respond) {
  std::unique_lock lock(mutex_);
  const bool first = waiting_.empty();
  waiting_[std::move(request)].push_back(std::move(respond));
  lock.unlock();
  if (first) boost::asio::post(executor_, [lane = shared_from_this()] { lane->TakeTurn(); });
}

void Lane::Post(Work work) {
  boost::asio::post(executor_, [lane = shared_from_this(), work = std::move(work)] { work(lane->handler_); });
}

void Lane::TakeTurn() {
  std::unique_lock lock(mutex_);
  const endpoints::RequestHandler::Batch batch = std::exchange(waiting_, {});
  lock.unlock();
  turn_(*this, batch);
}

}  // namespace multiproc::daemon
