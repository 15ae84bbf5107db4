#include "multiproc/health/server_settings.h"

#include <gmock/gmock.h>

namespace multiproc::health {
namespace {

using namespace std::string_view_literals;

TEST(FlagValue, TheLastCountsHoweverItIsSpelt) {
  EXPECT_EQ(FlagValue("x\0--port\0"
                      "1\0--port=2\0"sv,
                      "--port"),
            "2");
  EXPECT_EQ(FlagValue("--api_key\0a=b\0"sv, "--api-key"), "a=b");
  EXPECT_EQ(FlagValue("--headless\0"sv, "--headless"), "");
}

TEST(FlagValue, ALongerFlagOrAShellsLineIsNone) {
  EXPECT_FALSE(
      FlagValue("--ports\0"
                "1\0--metrics-port=2\0"sv,
                "--port"));
  EXPECT_FALSE(FlagValue("sh\0-c\0serve --port 1\0"sv, "--port"));
  EXPECT_FALSE(FlagValue("a\0"sv, ""));
}

}  // namespace
}  // namespace multiproc::health
