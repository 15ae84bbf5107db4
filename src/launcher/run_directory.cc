#include "multiproc/launcher/run_directory.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <set>
#include <thread>

#include <fmt/core.h>

#include "multiproc/base/file.h"
#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/liveness/lease.h"
#include "multiproc/watch/layout.h"

namespace multiproc::launcher {
namespace {

using liveness::Lease;

constexpr std::string_view kPrefix = "multiproc-run-";
constexpr std::chrono::seconds kWaitForWriters(10);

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

/// Every answer that a lease gives for some shard of the run.
std::set<Lease> ProbeShards(const std::string& path) {
  std::set<Lease> answers;
  for (const char* shards : {"/*/*.db", "/*/*/*.db"}) {
    for (const std::string& shard : ExpandGlob(watch::EscapeGlob(path) + shards)) {
      const auto file = OpenEntry(AT_FDCWD, shard);
      answers.insert(file ? liveness::ProbeLease(*file) : Lease::kRefused);
    }
  }
  return answers;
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
  return has_ended && std::ranges::all_of(ProbeShards(path), [](Lease lease) { return lease == Lease::kFree; });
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
  if (!lock_) return;
  // A writer that loses its directory fails at its next new shard, and would take a server's successor down.
  const auto deadline = Clock::now() + kWaitForWriters;
  while (ProbeShards(path_).contains(Lease::kHeld)) {
    if (Clock::now() > deadline) {
      log::Warn("writers have outlived the command, so their directory is left for a later run to remove",
                {{"path", root()}});
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  RemoveTree(path_);
}

}  // namespace multiproc::launcher
