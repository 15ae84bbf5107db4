#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <random>
#include <set>
#include <thread>

#include <fmt/format.h>

#include "launcher.h"
#include "multiproc/base/file.h"
#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/host/process_table.h"
#include "multiproc/locate/directory.h"
#include "multiproc/locate/layout.h"
#include "multiproc/roster/writer.h"

namespace multiproc::commands {
namespace {

using roster::Lease;

constexpr std::string_view kPrefix = "multiproc-run-";
constexpr std::chrono::seconds kWaitForWriters(10);
constexpr mode_t kOpenToAll = S_IRWXU | S_IRWXG | S_IRWXO;

std::vector<std::string> TemporaryPlaces() {
  std::vector<std::string> places = {"/tmp", "/dev/shm", "/var/tmp"};
  if (const char* named = std::getenv("TMPDIR"); named != nullptr && *named != '\0') {
    std::erase(places, AbsolutePath(named));
    places.insert(places.begin(), AbsolutePath(named));
  }
  return places;
}

/// A writer dies of SIGBUS on a full file system, perhaps after minutes of loading.
Status CheckPlace(const std::string& place) {
  constexpr std::uint64_t kLeastBytes = 8 << 20;
  constexpr std::uint64_t kLeastFiles = 128;
  const auto directory = OpenDirectory(place);
  if (!directory) return directory.error();
  if (locate::IsRemote(*directory)) return Error{place + ": a network or FUSE file system may not share mappings"};
  if (struct statvfs disk{}; ::fstatvfs(directory->get(), &disk) == 0) {
    if ((disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < kLeastBytes) ||
        (disk.f_files > 0 && disk.f_favail < kLeastFiles))
      return Error{place + ": it is full, or nearly"};
  }
  for (std::filesystem::path above = place; ::geteuid() == 0 && above.has_relative_path();
       above = above.parent_path()) {
    if (const auto status = Stat(above); status && (status->mode & S_IXOTH) == 0)
      return Error{place + ": a user that the command may change to cannot enter it"};
  }
  return {};
}

/// Whatever the umask.
Status MakeDirectory(const std::string& path, mode_t mode) {
  return ::mkdir(path.c_str(), S_IRWXU) == 0 && ::chmod(path.c_str(), mode) == 0 ? Status() : SystemError(path);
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

/// Of the roots and ranks in `path`, at any depth that they may have.
std::vector<std::string> ShardsIn(const std::string& path) {
  std::vector<std::string> shards;
  for (const char* pattern : {"/*/*.db", "/*/*/*.db", "/*/*/*/*.db"})
    std::ranges::move(ExpandGlob(locate::EscapeGlob(path) + pattern), std::back_inserter(shards));
  return shards;
}

/// Every answer that a lease gives for some shard of the run.
std::set<Lease> ProbeShards(const std::string& path) {
  std::set<Lease> answers;
  for (const std::string& shard : ShardsIn(path)) {
    const auto file = OpenEntry(AT_FDCWD, shard);
    answers.insert(file ? roster::ProbeLease(*file) : Lease::kRefused);
  }
  return answers;
}

/// Whether a Python process may yet write there, as that of a server which has put itself in the background.
bool IsAwaited(const std::string& path) {
  std::set<FileId> roots;
  for (const char* pattern : {"/metrics", "/*/metrics"}) {
    for (const std::string& root : ExpandGlob(locate::EscapeGlob(path) + pattern)) {
      if (const auto status = Stat(root)) roots.insert(OpenDirectoryId(status->id));
    }
  }
  const auto made = Stat(path);
  if (roots.empty() || !made) return false;
  const host::ProcessTable table = host::ReadProcesses();
  return std::ranges::any_of(table.pythons, [&](const host::Process* process) {
    const host::Python& python = *process->python;
    if (python.directory) return roots.contains(*python.directory);
    // One that has set its title has erased the variable.
    const host::Identity& oldest = table.lineages.at(process->identity.image).oldest;
    return python.environment_erased && oldest.forked && !host::StartedBefore(oldest, made->born_ns());
  });
}

/// No one sign is enough: a supervisor can be killed, a pid may be another container's, and a server may have yet to
/// write.
bool IsAbandoned(const std::string& path, pid_t server) {
  const auto directory = OpenEntry(AT_FDCWD, path);
  const auto status = directory ? Stat(*directory) : directory.error();
  if (!status || status->owner != ::geteuid()) return false;
  // Nothing is put in it until the lock is held.
  const auto entries = ListDirectory(*directory);
  if (!entries || entries->empty() || ::flock(directory->get(), LOCK_EX | LOCK_NB) != 0) return false;
  const bool has_ended = server == ::getpid() || (::kill(server, 0) != 0 && errno == ESRCH);
  return has_ended && std::ranges::all_of(ProbeShards(path), [](Lease lease) { return lease == Lease::kFree; }) &&
         !IsAwaited(path);
}

void RemoveAbandoned(const std::string& place) {
  // Taking a lease makes this process ignore SIGIO, which the server would inherit.
  const auto previous_handler = std::signal(SIGIO, SIG_IGN);
  for (const std::string& path : ExpandGlob(fmt::format("{}/{}*-*", locate::EscapeGlob(place), kPrefix))) {
    const auto server = ParseIndex(Split(std::string_view(path).substr(path.rfind(kPrefix) + kPrefix.size()), '-')[0]);
    if (server && IsAbandoned(path, *server)) RemoveTree(path);
  }
  std::signal(SIGIO, previous_handler);
}

UniqueFd LockShared(const std::string& path) {
  auto directory = OpenDirectory(path);
  if (!directory) return {};
  ::flock(directory->get(), LOCK_SH | LOCK_NB);
  return std::move(*directory);
}

}  // namespace

Result<RunDirectory> RunDirectory::MakeTemporary() {
  std::vector<std::string> failures;
  for (const std::string& place : TemporaryPlaces()) {
    RemoveAbandoned(place);
    const Status fit = CheckPlace(place);
    auto made = fit ? MakeIn(place) : fit.error();
    if (made && !failures.empty()) log::Info("using " + place, {{"because", Join(failures, "; ")}});
    if (made) return made;
    failures.push_back(made.error().message);
  }
  return Error{Join(failures, "; ")};
}

Result<RunDirectory> RunDirectory::MakeIn(const std::string& place) {
  RunDirectory run;
  run.temporary_ = AbsolutePath(fmt::format("{}{}-{:08x}", kPrefix, ::getpid(), std::random_device()()), place);
  if (const Status made = MakeDirectory(run.temporary_, S_IRWXU); !made) return made.error();
  run.lock_ = LockShared(run.temporary_);
  run.root_ = run.root_for_command_ = run.temporary_ + "/metrics";
  const Status made = ::geteuid() == 0 ? run.MakeSecretRoot() : MakeDirectory(run.root_, S_IRWXU);
  if (made) return run;
  RemoveTree(run.temporary_);
  return made.error();
}

Status RunDirectory::MakeSecretRoot() {
  std::random_device random;
  const std::string name = fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  secret_ = temporary_ + '/' + name;
  root_for_command_ = secret_ + "/metrics";
  root_ = temporary_ + "/private/run/metrics";
  for (const auto& [path, mode] :
       {std::pair(secret_, kOpenToAll), {root_for_command_, kOpenToAll}, {temporary_ + "/private", S_IRWXU}}) {
    if (Status made = MakeDirectory(path, mode); !made) return made;
  }
  const bool opened = ::symlink(("../" + name).c_str(), (temporary_ + "/private/run").c_str()) == 0 &&
                      ::chmod(temporary_.c_str(), S_IRWXU | S_IXGRP | S_IXOTH) == 0;
  return opened ? Status() : SystemError(temporary_);
}

Result<RunDirectory> RunDirectory::MakeNamed(const std::string& root, std::optional<uid_t> owner) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(root, error);
  if (error) return SystemError(root, error.value());
  if (is_new && owner && ::geteuid() == 0 && ::lchown(root.c_str(), *owner, static_cast<gid_t>(-1)) != 0)
    return SystemError(root);
  const std::string pattern = locate::EscapeGlob(root);
  if (!ExpandGlob(pattern + "/*.db").empty() || !ExpandGlob(pattern + "/*/*.db").empty())
    log::Info("the directory already has shards, whose totals carry on", {{"path", root}});
  RunDirectory run;
  run.root_ = run.root_for_command_ = root;
  run.lock_ = LockShared(root);
  return run;
}

void RunDirectory::Guard(pid_t command) {
  // Opening up for another user cannot wait; closing can.
  if (secret_.empty() || (guest_ == 0 && Clock::now() < next_guard_)) return;
  next_guard_ = Clock::now() + std::chrono::seconds(1);
  std::set<uid_t> users;
  for (const pid_t pid : host::FamilyOf(command)) users.insert(host::OwnerOf(pid).value_or(0));
  users.erase(0);
  const uid_t only = users.size() == 1 ? *users.begin() : 0;
  const auto is_theirs = [only](const std::string& shard) {
    const auto status = StatLink(shard);
    return status && status->owner == only;
  };
  const uid_t guest = only == 0 || only == guest_ || std::ranges::any_of(ShardsIn(secret_), is_theirs) ? only : 0;
  if (guest == guest_) return;
  // In this order, the command's user is never shut out.
  if (::chmod(secret_.c_str(), kOpenToAll) != 0 || ::chown(secret_.c_str(), guest, static_cast<gid_t>(-1)) != 0) return;
  if (guest != 0) ::chmod(secret_.c_str(), S_IRWXU);
  guest_ = guest;
}

void RunDirectory::Remove() const {
  if (temporary_.empty()) return;
  // A writer that loses its directory fails at its next new shard, and would take a server's successor down.
  const auto deadline = Clock::now() + kWaitForWriters;
  while (ProbeShards(temporary_).contains(Lease::kHeld) || IsAwaited(temporary_)) {
    if (Clock::now() > deadline) {
      log::Warn("writers have outlived the command, so their directory is left for a later run to remove",
                {{"path", root_}});
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  RemoveTree(temporary_);
}

}  // namespace multiproc::commands
