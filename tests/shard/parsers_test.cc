#include <gtest/gtest.h>

#include "multiproc/shard/format.h"
#include "multiproc/shard/reader.h"
#include "support/memory_bytes.h"

namespace multiproc::shard {
namespace {

TEST(Name, GivesTypeModeAndWholeId) {
  EXPECT_EQ(ParseName("counter_17.db"), (Name{Type::kCounter, {}, "17"}));
  EXPECT_EQ(ParseName("gauge_livemostrecent_web-0_1.7.db"),
            (Name{Type::kGauge, {Fold::kMostRecent, true}, "web-0_1.7"}));
  EXPECT_EQ(ParseName("gauge_max.db"), (Name{Type::kGauge, {Fold::kMax, false}, ""}));
  for (const char* other : {"app.db", "gauge_17.db", "gauge.db", "counters_1.db", "counter_1.db~", ".db"})
    EXPECT_FALSE(ParseName(other)) << other;
}

TEST(ParsedKey, DecodesEscapesAndTakesOutTheBound) {
  const auto key = ParseKey(R"(["h", "h_bucket", {"z": "\ud83d\ude00\n", "le": "1.5e+010", "a": "\ud800"}, "\u00e9"])",
                            Type::kHistogram);
  ASSERT_TRUE(key);
  EXPECT_EQ(key->part, Part::kBucket);
  EXPECT_EQ(key->bound, 1.5e10);
  EXPECT_EQ(key->labels, (Labels{{"a", "\uFFFD"}, {"z", "😀\n"}}));
  EXPECT_EQ(key->help, "é");
  EXPECT_EQ(ParseKey(R"(["g", "g", {}])", Type::kGauge)->help, std::nullopt);
}

TEST(ParsedKey, RefusesWhatNoClientWrites) {
  for (const char* bad : {R"(["h", "h_bucket", {}])", R"(["h", "h_bucket", {"le": "nan"}])", R"(["h", "x_sum", {}])",
                          R"(["h", "h_sum", {"a": 1}])", R"(["h", "h_sum", {"a": "1", "a": "2"}])",
                          R"(["", "_sum", {}])", R"(["h", "h_sum", {}] x)", R"(["h", "h_sum", {}, "\x"])"}) {
    EXPECT_FALSE(ParseKey(bad, Type::kHistogram)) << bad;
  }
}

TEST(Reader, TellsTheWidthsApartAtEveryPaddingAndLength) {
  for (const Width width : {Width::kValue, Width::kTimestamped}) {
    for (std::size_t length = 8; length < 16; ++length) {
      Builder builder(width);
      for (int entries = 1; entries <= 5; ++entries) {
        builder.Add(std::string(length, 'k'), entries, 1.7e9);
        testing::MemoryBytes bytes(builder.bytes());
        const std::uint32_t used = *ReadUsed(bytes);
        ASSERT_EQ(used, 8 + (entries * (4 + length + 8 - ((length + 4) % 8) + static_cast<int>(width))));
        ASSERT_EQ(DetectWidth(bytes, used), width);
        double sum = 0;
        EXPECT_EQ(Walk(bytes, {.end = used}, width, 100, [&](const Entry& entry) { sum += entry.value; }).damage, "");
        EXPECT_EQ(2 * sum, entries * (entries + 1));
      }
    }
  }
}

}  // namespace
}  // namespace multiproc::shard
