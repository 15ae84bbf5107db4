#include <filesystem>

#include <gtest/gtest.h>

#include "fuzz/targets.h"
#include "multiproc/base/file.h"
#include "support/parser.h"

namespace multiproc::testing {
namespace {

TEST(Corpus, EveryInputAndEachOfItsPrefixesKeepsThePromises) {
  for (const auto& [name, target] : FuzzTargets()) {
    int inputs = 0;
    for (const auto& file : std::filesystem::directory_iterator("fuzz/corpus/" + name)) {
      const std::string input = *ReadFile(file.path());
      for (std::size_t size = 0; size <= input.size(); ++size)
        ASSERT_NO_THROW(target(input.substr(0, size))) << file.path() << " cut at " << size;
      ASSERT_NO_THROW(RunWithinMemory(target, Expand(input, 300))) << file.path();
      ++inputs;
    }
    EXPECT_GT(inputs, 0) << name;
  }
}

TEST(Corpus, TheParserThatJudgesExpositionRefusesWhatPrometheusWould) {
  for (const std::string lines :
       {"g 1\ng{a=\"\"} 2\n", "g{a=\"1\",a=\"2\"} 1\n", "g{a.b=\"1\"} 1\n", "g{a=\"\xff\"} 1\n", "g{a=\"\\t\"} 1\n",
        "g one\n", "other 1\n", "# TYPE g gauge\n", "g 1"}) {
    EXPECT_THROW(ParseExposition("# TYPE g gauge\n" + lines), std::runtime_error) << lines;
  }
}

}  // namespace
}  // namespace multiproc::testing
