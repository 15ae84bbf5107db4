#include "multiproc/config/command_line.h"

#include <gmock/gmock.h>

namespace multiproc::config {
namespace {

std::variant<Invocation, ExitStatus> Parse(std::vector<const char*> arguments) {
  arguments.insert(arguments.begin(), "multiproc-exporter");
  return ParseCommandLine(static_cast<int>(arguments.size()), const_cast<char**>(arguments.data()));
}

TEST(CommandLine, WithNoCommandItServes) {
  const auto parsed = std::get<Invocation>(Parse({"/a", "--web.listen-address", ":1", "--web.listen-address=:2"}));
  EXPECT_EQ(parsed.command, Command::kServe);
  EXPECT_EQ(parsed.sources.root, "/a");
  EXPECT_THAT(parsed.sources.listen, ::testing::ElementsAre(http::Address{"", 1}, http::Address{"", 2}));
}

TEST(CommandLine, FlagsMayComeBeforeTheCommand) {
  const auto parsed =
      std::get<Invocation>(Parse({"--profile", "dump", "--json", "explain", "g", "/a", "--limit", "3"}));
  EXPECT_EQ(parsed.command, Command::kExplain);
  EXPECT_EQ(parsed.sources.profile, "dump");
  EXPECT_EQ(parsed.metric, "g");
  EXPECT_EQ(parsed.series_limit, 3);
  EXPECT_TRUE(parsed.json);
}

TEST(CommandLine, AllThatFollowsTheDashesIsTheServers) {
  const std::array words = {"multiproc-exporter", "--profile", "vllm", "run", "/a", "--", "dump", "--help", "--", ""};
  const auto parsed = std::get<Invocation>(ParseCommandLine(words.size(), const_cast<char**>(words.data())));
  EXPECT_EQ(parsed.command, Command::kRun);
  EXPECT_EQ(parsed.sources.root, "/a");
  EXPECT_THAT(std::vector<std::string>(parsed.server.begin(), parsed.server.end()),
              ::testing::ElementsAre("dump", "--help", "--", ""));
  EXPECT_EQ(std::get<Invocation>(Parse({"serve", "--", "/a"})).sources.root, "/a");
}

TEST(CommandLine, BadUsageNamesItsCause) {
  const std::vector<std::pair<std::vector<const char*>, const char*>> cases = {
      {{"docter"}, "did you mean doctor?"},
      {{"--", "vllm", "serve"}, "did you mean run?"},
      {{"dump", "--rank", "010"}, "not a plain number"},
      {{"dump", "--rank", "1", "--view", "ranks"}, "excludes"},
      {{"explain"}, "METRIC"},
      {{"run", "vllm", "serve"}, "needs a command after --"},
      {{"run", "--"}, "needs a command after --"},
      {{"run", "--discover", "--", "true"}, "--discover"},
      {{"reload", "0"}, "not a plain number from 1"},
      {{"--web.listen-address", "80"}, "it has no port"},
  };
  for (const auto& [arguments, words] : cases) {
    ::testing::internal::CaptureStderr();
    const auto parsed = Parse(arguments);
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr(words));
    EXPECT_EQ(std::get<ExitStatus>(parsed), kBadUsage);
  }
}

}  // namespace
}  // namespace multiproc::config
