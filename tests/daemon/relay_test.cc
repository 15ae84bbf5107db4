#include <future>
#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <gtest/gtest.h>

#include "multiproc/daemon/lanes.h"

namespace multiproc::daemon {
namespace {

class Relays : public ::testing::Test {
 protected:
  void TearDown() override { loop_.stop(); }

  /// Posts from the loop, as a request does. Gives the thread that the loop was on.
  std::thread::id PostFromLoop(const std::function<void()>& work) {
    const auto posted = std::make_shared<std::promise<std::thread::id>>();
    boost::asio::post(loop_, [this, work, posted] {
      relay_.Post(work, pool_.get_executor());
      posted->set_value(std::this_thread::get_id());
    });
    return posted->get_future().get();
  }

 private:
  boost::asio::io_context loop_{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_going_{loop_.get_executor()};
  boost::asio::thread_pool pool_{2};
  Relay relay_{loop_};
  std::jthread thread_{[this] { relay_.Run(); }};
};

TEST_F(Relays, WorkRunsOnTheThreadThatHadTheLoop) {
  const auto worker = std::make_shared<std::promise<std::thread::id>>();
  const std::thread::id loop = PostFromLoop([worker] { worker->set_value(std::this_thread::get_id()); });
  EXPECT_EQ(worker->get_future().get(), loop);
}

TEST_F(Relays, TheLoopAndOtherWorkGoOnWhileWorkIsStuckAgainAndAgain) {
  for (int round = 0; round < 20; ++round) {
    const auto started = std::make_shared<std::promise<void>>();
    const auto other_done = std::make_shared<std::promise<void>>();
    std::promise<void> release;
    PostFromLoop([started, released = release.get_future().share()] {
      started->set_value();
      released.wait();
    });
    started->get_future().wait();
    PostFromLoop([other_done] { other_done->set_value(); });
    EXPECT_EQ(other_done->get_future().wait_for(std::chrono::seconds(30)), std::future_status::ready);
    release.set_value();
  }
}

}  // namespace
}  // namespace multiproc::daemon
