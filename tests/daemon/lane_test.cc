#include <future>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include "multiproc/daemon/lanes.h"
#include "multiproc/daemon/merge_worker.h"
#include "support/service_fixture.h"

namespace multiproc::daemon {
namespace {

using testing::Counter;
using testing::Samples;
using Lanes = testing::ServiceFixture;

TEST_F(Lanes, RequestsThatWaitTogetherShareAnAnswerAndALaterOneGetsAFreshOne) {
  Write("counter_a.db", {Counter("c", 1)});
  boost::asio::io_context io;
  endpoints::Telemetry telemetry;
  const auto lane = std::make_shared<Lane>([&](std::function<void()> work) { boost::asio::post(io, std::move(work)); },
                                           endpoints::RequestHandler(service(), telemetry, {}, false),
                                           [](Lane& own, const auto& batch) { own.handler().Answer(batch); });
  std::vector<std::shared_ptr<const Buffer>> bodies;
  const auto keep = [&](const http::Response& response) { bodies.push_back(response.body); };
  lane->Submit({}, [&](const http::Response& response) {
    keep(response);
    Write("counter_a.db", {Counter("c", 2)});
    lane->Submit({}, keep);
  });
  lane->Submit({}, keep);
  io.run();
  ASSERT_EQ(bodies.size(), 3);
  EXPECT_EQ(bodies[0], bodies[1]);
  EXPECT_EQ(testing::SamplesOf(bodies[2]->view()), (Samples{{"c_total", 2}}));
}

TEST_F(Lanes, ARankAndTheServicesHealthAreAnsweredWhileTheMergeThreadAndAnotherRanksLaneAreBusy) {
  Write("dp0/counter_a.db", {Counter("c", 1)});
  Write("dp1/counter_b.db", {Counter("c", 2)});
  std::latch busy(2);
  std::latch may_go_on(1);
  std::promise<http::Response> answer;
  std::promise<void> health;
  const auto hold = [&](auto&& /*ignored*/) {
    busy.count_down();
    may_go_on.wait();
  };
  boost::asio::io_context network;
  Relay relay(network);
  MergeWorker worker(ConfigOf("state_dir: state"), {}, relay, [](const std::string& /*status*/) {});
  worker.Start();
  worker.Post(hold);
  worker.Submit({.selector = {merge::Selector::Kind::kSingle, 0}}, hold);
  busy.wait();

  Write("dp1/counter_new.db", {Counter("c", 40)});
  worker.Submit({.selector = {merge::Selector::Kind::kSingle, 1}},
                [&](http::Response response) { answer.set_value(std::move(response)); });
  auto answered = answer.get_future();
  EXPECT_EQ(answered.wait_for(std::chrono::seconds(30)), std::future_status::ready);
  worker.Submit({.kind = endpoints::DataRequest::Resource::kHealth},
                [&](const http::Response& /*any*/) { health.set_value(); });
  EXPECT_EQ(health.get_future().wait_for(std::chrono::seconds(30)), std::future_status::ready);
  may_go_on.count_down();
  EXPECT_EQ(testing::SamplesOf(answered.get().body->view()), (Samples{{"c_total", 42}}));
}

}  // namespace
}  // namespace multiproc::daemon
