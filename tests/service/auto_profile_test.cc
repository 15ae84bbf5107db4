#include <gmock/gmock.h>

#include "support/service_fixture.h"

namespace multiproc::service {
namespace {

using testing::Counter;
using testing::Gauge;
using AutoProfile = testing::ServiceFixture;

TEST_F(AutoProfile, APickLeavesTheServicesShareOfMemoryAsItWas) {
  constexpr std::size_t kShare = 10 << 20;
  Write("gauge_livesum_a.db", {Gauge("vllm:num_requests_running", 1)});
  Service service(ConfigOf(), {}, kShare);
  EXPECT_EQ(service.Read().config->profile, "vllm");
  EXPECT_EQ(service.store().memory().limit(), kShare);
}

TEST_F(AutoProfile, OneRanksScrapeReadsTheOthersOnlyToPick) {
  Write("dp0/counter_a.db", {Counter("c", 1)});
  Write("dp1/counter_b.db", {Counter("c", 1)});
  Read();
  EXPECT_EQ(service().Read({.only = store::Only(0)}).refreshed.served.size(), 1);
  Write("dp0/gauge_livesum_a.db", {Gauge("fastdeploy:max_batch_size", 8)});
  EXPECT_EQ(service().Read({.only = store::Only(0)}).config->profile, "fastdeploy");
}

}  // namespace
}  // namespace multiproc::service
