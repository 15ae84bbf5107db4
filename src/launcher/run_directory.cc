#include "multiproc/launcher/run_directory.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <random>

#include <fmt/core.h>

#include "multiproc/base/file.h"
#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/liveness/lease.h"
#include "multiproc/watch/layout.h"

namespace multiproc::launcher {
namespace {

constexpr std::string_view kPrefix = "multiproc-run-";

std::string TemporaryFolder() {
  const char* named = std::getenv("TMPDIR");
  return AbsolutePath(named != nullptr && *named != '\0' ? named : "/tmp");
}

void RemoveTree(const std::string& path) {
  std::error_code error;
  // Workers that outlive the server may still be making files.
  for (int attempt = 0; attempt < 10; ++attempt) {
    std::filesystem::remove_all(path, error);
    if (!error) return;
  }
  log::Warn("cannot remove the directory", {{"path", path}, {"error", error.message()}});
}

bool MayHaveWriter(const std::string& path) {
  const auto may_be_open = [](const std::string& shard) {
    const auto file = OpenEntry(AT_FDCWD, shard);
    return !file || liveness::ProbeLease(*file) != liveness::Lease::kFree;
  };
  return std::ranges::any_of(ExpandGlob(watch::EscapeGlob(path) + "/*/*.db"), may_be_open) ||
         std::ranges::any_of(ExpandGlob(watch::EscapeGlob(path) + "/*/*/*.db"), may_be_open);
}

/// No one sign is enough: a supervisor can be killed, a pid may be another container's, and a server may have yet to
/// write.
bool IsAbandoned(const std::string& path, pid_t server) {
  const auto directory = OpenEntry(AT_FDCWD, path);
  const auto status = directory ? Stat(*directory) : directory.error();
  if (!status || status->owner != ::geteuid()) return false;
  // The root is made only once the lock is held.
  if (!Stat("metrics", directory->get()) || ::flock(directory->get(), LOCK_EX | LOCK_NB) != 0) return false;
  const bool has_ended = server == ::getpid() || (::kill(server, 0) != 0 && errno == ESRCH);
  return has_ended && !MayHaveWriter(path);
}

void RemoveAbandoned() {
  // Taking a lease makes this process ignore SIGIO, which the server would inherit.
  const auto previous_handler = std::signal(SIGIO, SIG_IGN);
  for (const std::string& path : ExpandGlob(fmt::format("{}/{}*-*", watch::EscapeGlob(TemporaryFolder()), kPrefix))) {
    const auto server = ParseIndex(Split(std::string_view(path).substr(path.rfind(kPrefix) + kPrefix.size()), '-')[0]);
    if (server && IsAbandoned(path, *server)) RemoveTree(path);
  }
  std::signal(SIGIO, previous_handler);
}

}  // namespace

RunDirectory::RunDirectory()
    : path_(AbsolutePath(fmt::format("{}{}-{:08x}", kPrefix, ::getpid(), std::random_device()()), TemporaryFolder())) {}

Status RunDirectory::Create() {
  RemoveAbandoned();
  if (::mkdir(path_.c_str(), S_IRWXU) != 0) return SystemError(path_);
  auto directory = OpenEntry(AT_FDCWD, path_);
  if (!directory) return directory.error();
  lock_ = std::move(*directory);
  ::flock(lock_.get(), LOCK_SH);
  if (::mkdir(root().c_str(), S_IRWXU) != 0) return SystemError(root());
  return {};
}

void RunDirectory::Remove() const {
  if (lock_) RemoveTree(path_);
}

}  // namespace multiproc::launcher
