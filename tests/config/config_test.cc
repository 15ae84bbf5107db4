#include "multiproc/config/config.h"

#include <gmock/gmock.h>

#include "support/metrics_root.h"

namespace multiproc::config {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Loading : public ::testing::Test, protected testing::MetricsRoot {
 protected:
  Result<Config> From(std::string_view yaml, Sources sources = {}) const {
    sources.file = Save("config.yaml", yaml);
    return LoadWithoutRoot(sources);
  }
  std::string RefusalOf(std::string_view yaml) const {
    const auto config = From(yaml);
    return config ? "accepted" : config.error().message;
  }
};

TEST_F(Loading, EverySection) {
  const auto config = From(R"(
root: [here, /run/app*]
root_owner: 0
profile: none
labels: {zone: b, site: a}
web: {listen: ["[::1]:1", ":2"], view: Combined}
layout:
  label: rank
  rank_dir: "{root}/r{rank}/"
  rank_listen_base: 127.0.0.1:9000
  ranks: [0, {rank: 2, dir: "{root}/x", listen: "localhost:7"}, 3]
limits: {bytes_per_shard: 1.5 MiB, series: 10_000, memory: 16MiB, ranks: 8, shards: 100, request_timeout: 1m30s}
compaction: {enabled: yes, interval: 2h}
rules:
  - {match: "a*", within_rank: livemax, across_ranks: {weighted_by: w, chained: true}, max_age: 500ms}
  - {match: b, drop_labels: [x, y]}
)");
  ASSERT_TRUE(config) << config.error().message;
  EXPECT_EQ(config->layout, (locate::Layout{.roots = {PathOf("here"), "/run/app*"},
                                            .root_owner = 0,
                                            .rank_dir = "{root}/r{rank}",
                                            .expected = {{0, ""}, {2, "{root}/x"}, {3, ""}}}));
  EXPECT_EQ(config->labels, (Labels{{"site", "a"}, {"zone", "b"}}));
  EXPECT_THAT(config->listen, ElementsAre(http::Address{"::1", 1}, http::Address{"", 2}));
  EXPECT_EQ(config->view, DefaultView::kCombined);
  EXPECT_EQ(config->rank_listen,
            (std::map<int, http::Address>{{0, {"127.0.0.1", 9000}}, {2, {"localhost", 7}}, {3, {"127.0.0.1", 9003}}}));
  EXPECT_EQ(config->limits, (Limits{.bytes_per_shard = 1'572'864,
                                    .ranks = 8,
                                    .shards = 100,
                                    .series = 10'000,
                                    .memory = 16 << 20,
                                    .request_timeout = std::chrono::seconds(90)}));
  EXPECT_EQ(config->compaction, (Compaction{true, std::chrono::hours(2)}));
  const merge::Policy policy = config->rules.For("ab", Type::kGauge, {});
  EXPECT_EQ(ToString(*policy.within_rank), "livemax");
  EXPECT_EQ(ToString(*policy.across_ranks), "weighted by w, chained");
  EXPECT_EQ(policy.max_age->count(), 500);
  EXPECT_EQ(policy.max_age.rule->origin, PathOf("config.yaml:15"));
}

TEST_F(Loading, TheCommandLineBeatsTheFileAndTheFilesRulesTheProfiles) {
  const auto config = From("{root: /a, liveness: none, profile: none, rules: [{match: '*', across_ranks: min}]}",
                           {.root = "/b", .profile = "fastdeploy", .probe_liveness = true});
  ASSERT_TRUE(config);
  EXPECT_THAT(config->layout.roots, ElementsAre("/b"));
  EXPECT_TRUE(config->probe_liveness);
  const merge::Policy policy = config->rules.For("fastdeploy:num_requests_running", Type::kGauge, {});
  EXPECT_EQ(ToString(*policy.across_ranks), "min");
  EXPECT_TRUE(policy.by_engine());
}

TEST_F(Loading, AFileReadsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string_view("# c\r\nroot: /a\r\n")) utf16 += {c, '\0'};
  for (const std::string& yaml : {std::string("\uFEFF# c\r\nroot: /a"), std::string("# c\rroot: /a\r"),
                                  std::string("---\nroot: /a\n---\n"), utf16}) {
    const auto config = From(yaml);
    ASSERT_TRUE(config) << config.error().message;
    EXPECT_THAT(config->layout.roots, ElementsAre("/a"));
  }
}

TEST_F(Loading, EachRefusalNamesItsCause) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"\nrot: /a", R"(config.yaml:2: rot: unknown key; did you mean "root"?)"},
      {"root: /a\nroot: /b", "config.yaml:2: root: this key is repeated"},
      {"root: /a\n---\nroot: /b", "config.yaml:3: a second document"},
      {"root: [", "not valid YAML"},
      {"web:\n\tview: ranks", "config.yaml:2: a tab"},
      {"root: ~/a", "not expanded"},
      {"root: “/a”", "curly quotes"},
      {"root: /caf\xE9", "not UTF-8"},
      {"root: []", "from 1 to 100"},
      {"root_owner: no such user", "there is no user"},
      {"profile: absent.yaml", "there is no file"},
      {"labels: {dp: a}", "the rank label"},
      {"labels: {le: a}", "reserved"},
      {"labels: {a-b: c}", "not a label name"},
      {"web: {listen: 80}", "it has no port"},
      {"web: {listen: [':1', ':1']}", "listed twice"},
      {"layout: {rank_dir: /a}", "must have {rank} once"},
      {"layout: {ranks: [1, 1]}", "rank 1 is listed twice"},
      {"layout: {ranks: 010}", "octal"},
      {"layout: {rank_listen_base: ':1'}", "needs layout.ranks"},
      {"layout: {ranks: 2, rank_listen_base: ':65535'}", "rank 1 would get port 65536"},
      {"layout: {ranks: 2, rank_listen_base: '127.0.0.1:10189'}", "already taken"},
      {"limits: {bytes_per_key: 1MB}", "not a clear size"},
      {"limits: {bytes_per_key: 1GiB}", "is not from"},
      {"limits: {series: 0}", "not a whole number from 1"},
      {"limits: {request_timeout: 5}", "give a unit"},
      {"compaction: {enabled: maybe}", "neither true nor false"},
      {"{liveness: none, compaction: {enabled: true}}", "needs liveness"},
      {"rules: [{match: a}]", "does nothing"},
      {"rules: [{match: a, within_rank: livsum}]", R"(did you mean "livesum"?)"},
      {"rules: [{match: a, across_ranks: {weighted_by: []}}]", "at least one metric"},
  };
  for (const auto& [yaml, words] : cases) EXPECT_THAT(RefusalOf(yaml), HasSubstr(words)) << yaml;
}

}  // namespace
}  // namespace multiproc::config
