#include "multiproc/endpoints/router.h"

#include <gmock/gmock.h>

namespace multiproc::endpoints {
namespace {

using merge::Selector;

DataRequest WantedBy(const http::Request& request) { return std::get<DataRequest>(Route(request, {})); }

unsigned StatusFor(const http::Request& request, const Readiness& readiness = {}) {
  return std::get<http::Response>(Route(request, readiness)).status;
}

TEST(Router, EachPathToTheShards) {
  using Resource = DataRequest::Resource;
  const std::vector<std::pair<const char*, DataRequest>> cases = {
      {"/metrics", {Resource::kMetrics}},
      {"http://host/metrics/?ignored", {Resource::kMetrics}},
      {"/metrics/ranks", {.selector = {Selector::Kind::kRanks}}},
      {"/metrics/combined?name[]=a&name%5B%5D=b%3Ac", {.selector = {Selector::Kind::kCombined}, .names = {"a", "b:c"}}},
      {"/metrics/rank/12", {.selector = {Selector::Kind::kSingle, 12}}},
      {"/metrics/root", {.selector = {Selector::Kind::kSingle}}},
      {"/-/metrics", {Resource::kOwnMetrics}},
      {"/sd", {Resource::kDiscovery}},
      {"/api/status", {Resource::kStatus}},
      {"/api/history", {Resource::kHistory}},
      {"/api/families", {Resource::kFamilies}},
      {"/api/explain?metric=g{a=b}", {.kind = Resource::kExplanation, .argument = "g{a=b}"}},
  };
  for (const auto& [target, wanted] : cases) EXPECT_TRUE(WantedBy({"GET", target}) == wanted) << target;
}

TEST(Router, WhatIsAnsweredAtOnce) {
  for (const char* target : {"/", "/static/page.js", "/-/healthy"})
    EXPECT_EQ(StatusFor({"GET", target}), 200) << target;
  for (const char* target : {"/metrics/rank/01", "/metrics/rank/", "/static/../page.js"})
    EXPECT_EQ(StatusFor({"GET", target}), 404) << target;
  EXPECT_EQ(StatusFor({"GET", "/metrics?name[]=%z"}), 400);
  EXPECT_EQ(StatusFor({"POST", "/metrics"}), 405);
  EXPECT_EQ(StatusFor({"GET", "/-/ready"}), 503);
  EXPECT_EQ(StatusFor({"GET", "/-/ready"}, {.ready = true}), 200);
}

TEST(Router, AReloadMustBeAllowedAndPosted) {
  const Readiness allowed{.lifecycle_enabled = true};
  EXPECT_EQ(StatusFor({"POST", "/-/reload"}), 403);
  EXPECT_EQ(StatusFor({"GET", "/-/reload"}, allowed), 405);
  EXPECT_TRUE(std::holds_alternative<Reload>(Route({"POST", "/-/reload"}, allowed)));
}

TEST(Router, AViewsPortServesThatViewAndNothingElse) {
  const DataRequest of_rank{DataRequest::Resource::kNamedView, {Selector::Kind::kSingle, 3}, {}, {}, "v"};
  EXPECT_TRUE(WantedBy({"GET", "/metrics/view/v/rank/3"}) == of_rank);
  EXPECT_TRUE(WantedBy({.method = "GET", .target = "/metrics/rank/3", .view = "v"}) == of_rank);
  for (const char* target : {"/", "/metrics/view/w", "/metrics/rank/03", "/metrics/combined", "/-/reload"})
    EXPECT_EQ(StatusFor({.method = "GET", .target = target, .view = "v"}), 404) << target;
}

TEST(Router, ARanksPortServesThatRankAndNothingElse) {
  EXPECT_EQ(WantedBy({.method = "GET", .target = "/metrics", .rank = 1}).selector.rank, 1);
  for (const char* target : {"/", "/metrics/rank/0", "/metrics/combined", "/api/status", "/-/reload"})
    EXPECT_EQ(StatusFor({.method = "GET", .target = target, .rank = 1}), 404) << target;
}

}  // namespace
}  // namespace multiproc::endpoints
