#pragma once

#include <thread>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "multiproc/service/service.h"

namespace multiproc::daemon {

/// Takes in inotify's events as they come. It has a thread of its own, since a shard must be opened before an exit hook
/// deletes it, however long a reply takes to encode.
class EventFollower {
 public:
  explicit EventFollower(service::Service& service) : service_(service) {}
  ~EventFollower();
  EventFollower(const EventFollower&) = delete;
  EventFollower& operator=(const EventFollower&) = delete;

  void Start();

 private:
  void AwaitEvents();
  void OnEvents();

  service::Service& service_;
  std::uint64_t changes_ = 0;
  boost::asio::io_context io_{1};
  boost::asio::posix::stream_descriptor events_{io_};
  boost::asio::steady_timer pause_{io_};
  std::thread thread_;
};

}  // namespace multiproc::daemon
