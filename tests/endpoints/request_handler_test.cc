#include "multiproc/endpoints/request_handler.h"

#include <filesystem>

#include <boost/json/parse.hpp>

#include "support/service_fixture.h"

namespace multiproc::endpoints {
namespace {

using testing::Counter;
using testing::Samples;

class Answering : public testing::ServiceFixture {
 protected:
  Answering() {
    Write("dp0/counter_a.db", {Counter("c", 1), Counter("d", 2)});
    Leave("dp1/counter_b.db", {Counter("c", 4)});
  }

  http::Response Get(const std::string& target, const std::string& accept = "", const std::string& encoding = "") {
    const auto wanted = std::get<DataRequest>(Route({"GET", target, accept, encoding, "host:1"}, {}));
    const store::Scope scope = wanted.is_for_one_rank() ? store::Only(wanted.selector.rank) : store::Scope();
    http::Response answer;
    RequestHandler(service(), telemetry_, scope, true).Answer({{wanted, {[&](http::Response response) {
                                                                  answer = std::move(response);
                                                                }}}});
    return answer;
  }
  Samples SamplesAt(const std::string& target) { return testing::SamplesOf(Get(target).body->view()); }

 private:
  Telemetry telemetry_;
};

TEST_F(Answering, ARankIsServedOnlyWhileItIsUp) {
  EXPECT_EQ(SamplesAt("/metrics/rank/0"), (Samples{{"c_total", 1}, {"d_total", 2}}));
  EXPECT_EQ(Get("/metrics/rank/1").status, 503);
  EXPECT_EQ(Get("/metrics/rank/2").status, 404);
}

TEST_F(Answering, AReplyIsUsedAgainOnlyWhileNothingThatItRestsOnHasChanged) {
  Telemetry telemetry;
  RequestHandler handler(service(), telemetry, store::Only(0), false);
  const auto get = [&](const std::string& query = "") {
    http::Response answer;
    handler.Answer({{std::get<DataRequest>(Route({"GET", "/metrics/rank/0" + query}, {})),
                     {[&](http::Response response) { answer = std::move(response); }}}});
    return answer;
  };
  const auto samples = [&](const std::string& query = "") { return testing::SamplesOf(get(query).body->view()); };
  get();
  const http::Response first = get();
  EXPECT_EQ(get().body, first.body);

  Write("dp0/counter_a.db", {Counter("c", 3), Counter("d", 2)});
  EXPECT_EQ(samples(), (Samples{{"c_total", 3}, {"d_total", 2}}));
  EXPECT_EQ(samples("?name[]=d"), (Samples{{"d_total", 2}}));
  Configure("rules: [{match: d_total, drop: true}]");
  EXPECT_EQ(samples("?name[]=d"), Samples());
  Close("dp0/counter_a.db");
  EXPECT_EQ(get("?name[]=d").status, 503);
}

TEST_F(Answering, OnlyTheDefaultRouteAddsOurOwnMetrics) {
  EXPECT_EQ(SamplesAt("/metrics/combined?name[]=c"), (Samples{{"c_total", 5}}));
  EXPECT_EQ(SamplesAt("/metrics/ranks").size(), 3);
  const Samples all = SamplesAt("/metrics");
  EXPECT_EQ(all.at(R"(c_total{dp="1"})"), 4);
  EXPECT_EQ(all.at(R"(multiproc_exporter_rank_up{dp="1"})"), 0);
  EXPECT_FALSE(SamplesAt("/-/metrics").contains(R"(c_total{dp="1"})"));
}

TEST_F(Answering, TheFormatAndEncodingAreTheClients) {
  EXPECT_TRUE(Get("/metrics/ranks", "application/openmetrics-text").body->view().ends_with("# EOF\n"));
  EXPECT_TRUE(Get("/metrics/ranks", "", "gzip").body->view().starts_with("\x1F\x8B"));
  EXPECT_TRUE(Get("/metrics/ranks", "", "gzip;q=0, *").body->view().starts_with("# HELP"));
}

TEST_F(Answering, WithoutARootOnlyWhatExplainsThatIsServed) {
  Configure("layout: {ranks: 1}");
  std::filesystem::remove_all(path());
  for (const char* target : {"/metrics", "/metrics/rank/0", "/api/explain?metric=c"})
    EXPECT_EQ(Get(target).status, 503) << target;
  for (const char* target : {"/-/metrics", "/api/status"}) EXPECT_EQ(Get(target).status, 200) << target;
  EXPECT_EQ(boost::json::parse(Get("/sd").body->view()), boost::json::parse(R"([{"targets": ["host:1"],
      "labels": {"__metrics_path__": "/metrics/rank/0", "__scheme__": "http", "dp": "0"}}])"));
}

TEST_F(Answering, ABadSelectorIsTheClientsMistake) {
  EXPECT_EQ(Get("/api/explain?metric=c").status, 200);
  EXPECT_EQ(Get("/api/explain?metric=c{").status, 400);
}

}  // namespace
}  // namespace multiproc::endpoints
