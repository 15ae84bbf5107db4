#include "multiproc/base/log.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>

#include <fmt/chrono.h>

#include "multiproc/base/clock.h"
#include "multiproc/base/text.h"

namespace multiproc::log {
namespace {

struct LogSettings {
  Level threshold = Level::kInfo;
  LineFormat format = LineFormat::kLogfmt;
  bool journal = false;
  bool may_block = true;
} settings;

/// What the reader has yet to take.
struct Backlog {
  std::mutex mutex;
  std::string text;
  std::size_t dropped_lines = 0;
} backlog;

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
  if (settings.format == LineFormat::kJson) return fmt::format("\"{}\":{}", key, quoted);
  const bool bare = !value.empty() && value.find_first_of(" =") == std::string_view::npos &&
                    std::string_view(quoted).substr(1, quoted.size() - 2) == value;
  return fmt::format("{}={}", key, bare ? value : quoted);
}

std::string FormatLine(Level level, std::string_view message, std::initializer_list<Field> fields) {
  const auto index = static_cast<std::size_t>(level);
  std::vector parts = {FormatField("time", Timestamp()), FormatField("level", kLevelNames[index]),
                       FormatField("msg", message)};
  for (const Field& field : fields) parts.push_back(FormatField(field.key, field.value));
  const std::string body = settings.format == LineFormat::kJson ? '{' + Join(parts, ",") + '}' : Join(parts, " ");
  return (settings.journal ? kJournalPriorities[index] : "") + body + '\n';
}

/// Returns how much it wrote. Standard error may be the server's too, so it cannot be made non-blocking; a timer's
/// signal ends the wait instead.
std::size_t WriteBriefly(std::string_view text) {
  sigevent event{.sigev_signo = SIGRTMIN, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = ::gettid();
  timer_t timer{};
  const bool has_timer = ::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
  const timespec patience{.tv_nsec = 250'000'000};
  const itimerspec repeating{patience, patience};
  if (has_timer) ::timer_settime(timer, 0, &repeating, nullptr);
  sigset_t alarm;
  ::sigemptyset(&alarm);
  ::sigaddset(&alarm, SIGRTMIN);
  ::pthread_sigmask(SIG_UNBLOCK, &alarm, nullptr);
  const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
  if (has_timer) ::timer_delete(timer);
  return std::max<ssize_t>(written, 0);
}

void WriteBacklog() {
  if (pollfd output{.fd = STDERR_FILENO, .events = POLLOUT}; backlog.text.empty() || ::poll(&output, 1, 0) <= 0) return;
  backlog.text.erase(0, WriteBriefly(backlog.text));
  if (!backlog.text.empty() || backlog.dropped_lines == 0) return;
  backlog.text = FormatLine(Level::kWarn, "lines were dropped while the log was not being read",
                            {{"count", std::to_string(backlog.dropped_lines)}});
  backlog.dropped_lines = 0;
  WriteBacklog();
}

}  // namespace

void Configure(Level threshold, LineFormat format) { settings = {threshold, format, WritesToJournal()}; }

void NeverBlock() {
  struct sigaction interrupt{};
  interrupt.sa_handler = [](int /*signal*/) {};
  settings.may_block = ::sigaction(SIGRTMIN, &interrupt, nullptr) != 0;
}

void Flush() {
  const std::lock_guard lock(backlog.mutex);
  WriteBacklog();
}

void Write(Level level, std::string_view message, std::initializer_list<Field> fields) {
  constexpr std::size_t kMostKept = 256 << 10;
  if (level < settings.threshold) return;
  const std::string line = FormatLine(level, message, fields);
  if (settings.may_block) {
    std::fputs(line.c_str(), stderr);
    return;
  }
  const std::lock_guard lock(backlog.mutex);
  WriteBacklog();
  if (backlog.text.empty()) {
    backlog.text = line.substr(WriteBriefly(line));
  } else if (backlog.text.size() < kMostKept) {
    backlog.text += line;
  } else {
    ++backlog.dropped_lines;
  }
}

}  // namespace multiproc::log
