#include "multiproc/base/text.h"

#include <gtest/gtest.h>

namespace multiproc {
namespace {

TEST(Text, InvalidUtf8BecomesTheReplacementCharacter) {
  EXPECT_EQ(ValidUtf8("aé中😀"), "aé中😀");
  EXPECT_EQ(ValidUtf8("a\xFFz"), "a\uFFFDz");
  for (const std::string_view bad : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE4\xB8"})
    EXPECT_TRUE(ValidUtf8(bad).starts_with("\uFFFD")) << Printable(bad);
}

TEST(Text, QuotedIsOneHarmlessLine) { EXPECT_EQ(Quoted("\x1B[0m\"\\\xC2\x9B"), R"("\u001b[0m\"\\\u009b")"); }

TEST(Text, ACommandLineLosesItsSecretsAndNothingElse) {
  for (const auto& [line, shown] : std::vector<std::pair<std::string, std::string>>{
           {"vllm serve M --api-key sk-1 sk-2 --port 80", "vllm serve M --api-key *** --port 80"},
           {"app --hf-token=hf_1 --max-tokens 8 --tokenizer t", "app --hf-token=*** --max-tokens 8 --tokenizer t"},
           {"sh -c HF_TOKEN=hf_1 app --x", "sh -c HF_TOKEN=*** --x"},
           {"app --password 'a b' --db postgres://me:pw@host/db", "app --password *** --db postgres://***@host/db"},
           {R"(app --extra {"n":1,"secret": "s"} --y)", R"(app --extra {"n":1,"secret":*** --y)"},
           {"gunicorn: master [app]", "gunicorn: master [app]"}})
    EXPECT_EQ(WithoutSecrets(line), shown);
}

TEST(Text, AnIndexHasOneSpelling) {
  EXPECT_EQ(ParseIndex("0"), 0);
  EXPECT_EQ(ParseIndex("17"), 17);
  for (const char* bad : {"", "01", "+1", "-1", "-0", "1 ", "99999999999"}) EXPECT_FALSE(ParseIndex(bad)) << bad;
}

TEST(Text, DurationsAreRoundedDown) {
  for (const auto& [seconds, words] : std::vector<std::pair<double, std::string>>{
           {0, "0s"}, {1.59, "1.5s"}, {59.9, "59s"}, {120, "2m"}, {125, "2m5s"}, {12030, "3h20m"}})
    EXPECT_EQ(HumanDuration(std::chrono::duration<double>(seconds)), words);
}

}  // namespace
}  // namespace multiproc
