#include "multiproc/base/log.h"

#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include <fmt/chrono.h>

#include "multiproc/base/clock.h"
#include "multiproc/base/text.h"

namespace multiproc::log {
namespace {

struct Settings {
  Level threshold = Level::kInfo;
  Format format = Format::kLogfmt;
  bool journal = false;
} settings;

constexpr std::array kLevelNames = {"debug", "info", "warn", "error"};
constexpr std::array kJournalPriorities = {"<7>", "<6>", "<4>", "<3>"};

bool WritesToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && ::fstat(fileno(stderr), &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

std::string Timestamp() {
  const std::int64_t milliseconds = WallNanoseconds() / 1'000'000;
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(milliseconds / 1000), milliseconds % 1000);
}

std::string FormatField(std::string_view key, std::string_view value) {
  const std::string quoted = Quoted(value);
  if (settings.format == Format::kJson) return fmt::format("\"{}\":{}", key, quoted);
  const bool bare = !value.empty() && value.find_first_of(" =") == std::string_view::npos &&
                    std::string_view(quoted).substr(1, quoted.size() - 2) == value;
  return fmt::format("{}={}", key, bare ? value : quoted);
}

}  // namespace

void Configure(Level threshold, Format format) { settings = {threshold, format, WritesToJournal()}; }

void Write(Level level, std::string_view message, std::initializer_list<Field> fields) {
  if (level < settings.threshold) return;
  const auto index = static_cast<std::size_t>(level);
  std::vector parts = {FormatField("time", Timestamp()), FormatField("level", kLevelNames[index]),
                       FormatField("msg", message)};
  for (const Field& field : fields) parts.push_back(FormatField(field.key, field.value));
  const std::string body = settings.format == Format::kJson ? '{' + Join(parts, ",") + '}' : Join(parts, " ");
  const std::string line = (settings.journal ? kJournalPriorities[index] : "") + body + '\n';
  std::fputs(line.c_str(), stderr);
}

}  // namespace multiproc::log
