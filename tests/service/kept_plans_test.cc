// Plans and text that are kept and patched from scrape to scrape, against a model.

#include <filesystem>
#include <numeric>
#include <random>

#include <fmt/core.h>

#include "multiproc/exposition/encoder.h"
#include "support/service_fixture.h"

namespace multiproc::service {
namespace {

using testing::Entry;
using testing::KeyOf;
using testing::Samples;
using KeptPlans = testing::ServiceFixture;

TEST_F(KeptPlans, NewSeriesTakeTheirPlacesWhetherTheyComeWholeInPartsOrByTheHundred) {
  std::mt19937 random(1);
  std::vector<Entry> entries;
  Samples expected;
  const auto add_label_set = [&](int number) {
    // The bound comes before one of these names, and after the other.
    const char* name = number % 2 == 0 ? "a" : "z";
    const std::string value = fmt::format("{}-{}", random() % 1000, number);
    const std::string stored = fmt::format(R"("{}": "{}")", name, value);
    const std::string label = fmt::format(R"({}="{}")", name, value);
    const std::string bound = number % 3 == 0 ? "1.0" : "2.5";
    const auto bucket = [&](const std::string& le) {
      return *name == 'a' ? fmt::format(R"(h_bucket{{{},le="{}"}})", label, le)
                          : fmt::format(R"(h_bucket{{le="{}",{}}})", le, label);
    };
    const double count = number;
    entries.push_back({KeyOf("h", "_sum", stored), count / 2});
    entries.push_back({KeyOf("h", "_bucket", fmt::format(R"({}, "le": "{}")", stored, bound)), count});
    entries.push_back({KeyOf("h", "_bucket", stored + R"(, "le": "+Inf")"), 1});
    expected.insert({{"h_sum{" + label + '}', count / 2},
                     {bucket(bound), count},
                     {bucket("+Inf"), count + 1},
                     {"h_count{" + label + '}', count + 1}});
  };

  exposition::Encoder encoder({});
  const auto served = [&] { return testing::SamplesOf(encoder.Encode(views().Merge(Read(), {})).view()); };
  for (int turn = 0, number = 0; turn < 40; ++turn) {
    for (auto more = turn == 20 ? 100 : 1 + (random() % 3); more > 0; --more) add_label_set(number++);
    if (turn % 5 == 4) {
      Write("histogram_a.db", {entries.begin(), entries.end() - 2});
      EXPECT_EQ(served().size(), expected.size() - 1);
    }
    Write("histogram_a.db", entries);
    ASSERT_EQ(served(), expected) << turn;
  }
}

TEST_F(KeptPlans, ANewLabelWhoseNameClashesIsRenamedInAFamilyThatHasGrown) {
  std::vector entries = {testing::Counter("c", 1, R"("a_b": "1")")};
  for (const char* labels : {R"("a_b": "2")", R"("a.b": "1")"}) {
    Write("counter_a.db", entries);
    EXPECT_EQ(Scrape().size(), entries.size());
    entries.push_back(testing::Counter("c", 2, labels));
  }
  Write("counter_a.db", entries);
  EXPECT_EQ(Scrape(),
            (Samples{{R"(c_total{a_b="1"})", 1}, {R"(c_total{a_b="2"})", 2}, {R"(c_total{exported_a_b="1"})", 2}}));
}

/// Each writer's value is also its time.
double Folded(const std::string& mode, const std::vector<double>& values) {
  if (mode.ends_with("sum")) return std::accumulate(values.begin(), values.end(), 0.0);
  return mode == "min" ? std::ranges::min(values) : std::ranges::max(values);
}

TEST_F(KeptPlans, AGaugeFollowsWritersThatEndComeBackAndAreDeleted) {
  struct Writer {
    double value = 0;
    bool alive = false;
  };
  std::mt19937 random(2);
  for (const std::string mode : {"sum", "min", "max", "mostrecent", "livesum"}) {
    std::map<std::string, Writer> writers;
    Write(fmt::format("gauge_{}_steady.db", mode), {testing::Gauge(mode, 50, 50)});
    for (int turn = 0; turn < 150; ++turn) {
      const std::string name = fmt::format("gauge_{}_w{}.db", mode, random() % 8);
      const auto action = random() % 5;
      if (action < 2) {
        const double value = (writers[name] = {static_cast<double>(1 + (random() % 99)), true}).value;
        Write(name, {testing::Gauge(mode, value, value)});
      } else if (writers.contains(name)) {
        Close(name);
        writers[name].alive = false;
        if (action == 4 && std::filesystem::remove(PathOf(name))) writers.erase(name);
      }
      if (random() % 3 == 0) continue;
      std::vector<double> values = {50};
      for (const auto& [file, writer] : writers) {
        if (writer.alive || mode != "livesum") values.push_back(writer.value);
      }
      ASSERT_EQ(Scrape().at(mode), Folded(mode, values)) << mode << turn;
    }
  }
}

}  // namespace
}  // namespace multiproc::service
