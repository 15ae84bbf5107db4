#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "multiproc/base/file.h"
#include "multiproc/base/result.h"
#include "multiproc/host/usage.h"
#include "multiproc/service/service.h"
#include "multiproc/store/deletion_log.h"

namespace multiproc::daemon {

inline constexpr std::size_t kMostBytesPerFile = std::size_t{64} << 20;

/// One exporter's own folder in the state directory. It is locked for as long as this exists.
class Folder {
 public:
  /// Takes the first folder for `exporter` that no other process has. Until `patience` ends it waits for the very
  /// first, which a daemon that is stopping may still have. It also removes the folders that have long been unused.
  static Result<Folder> Claim(const std::string& directory, std::string_view exporter, Clock::time_point patience);

  /// Fails with `kNotFound` if there is no such file.
  Result<std::string> Read(const std::string& name) const;
  /// Whenever the process ends, the file is whole: as it was, or with `bytes`.
  Status Write(const std::string& name, std::string_view bytes) const;
  /// Renames a file that cannot be used, so that it is not lost.
  void SetAside(const std::string& name) const;
  /// Shows that it is in use. False if it has been removed.
  bool Touch() const;

  const std::string& path() const { return path_; }

 private:
  Folder(UniqueFd folder, std::string path) : folder_(std::move(folder)), path_(std::move(path)) {}

  UniqueFd folder_;
  std::string path_;
};

/// The files of the state, version 1. docs/architecture.md gives the format.
///
/// Pids and inodes mean nothing after a reboot, so each file names its `boot`, and one of another decodes as empty.

std::string Encode(const store::SavedCounts& counts, std::string_view boot);
std::string Encode(const host::CpuAccounts& cpu, std::string_view boot);

Result<store::SavedCounts> DecodeCounts(std::string_view bytes, std::string_view boot);
Result<host::CpuAccounts> DecodeCpu(std::string_view bytes, std::string_view boot);

/// CRC-32. It ends each file, and is in the name of each folder.
std::uint32_t Checksum(std::string_view bytes);

/// Gives the service what the last daemon saved, and saves for the next. All of its I/O is on a thread of its own, so a
/// state directory that hangs holds up no scrape. Safe from any thread.
class StateKeeper {
 public:
  StateKeeper(service::Service& service, const config::Config& config) : service_(service), place_(PlaceOf(config)) {}
  /// Saves for the last time.
  ~StateKeeper();
  StateKeeper(const StateKeeper&) = delete;
  StateKeeper& operator=(const StateKeeper&) = delete;

  /// Call before the service's first reading. It waits a few seconds at most for the state to be read.
  void Start();
  void Configure(const config::Config& config);
  /// Something that is saved may have changed.
  void Wake();

 private:
  struct StatePlace {
    std::string directory;
    std::string exporter;    ///< What tells this exporter from others, and stays the same through its restarts.
    bool is_unique = false;  ///< No other exporter on the host can have the same.
    bool ends_with_run = false;
    std::size_t most_bytes = 0;
  };

  static StatePlace PlaceOf(const config::Config& config);
  void Run(const std::stop_token& stop);
  Status Claim(const StatePlace& place, Clock::time_point patience);
  void Load(const StatePlace& place);
  Status Save(const StatePlace& place, bool is_last);
  Status WriteIfChanged(const std::string& name, std::string_view bytes);
  void Report(const Status& saved);

  service::Service& service_;
  std::mutex mutex_;  ///< Guards the next five.
  std::condition_variable_any wake_;
  StatePlace place_;
  bool is_woken_ = false;
  bool is_loading_ = true;

  // The thread's own.
  std::string boot_;
  std::optional<Folder> folder_;
  std::pair<std::string, std::string> claimed_for_;
  std::map<std::string, std::size_t> written_;  ///< The hash of each file.
  Clock::time_point counts_due_;
  bool lacks_room_ = false;
  std::string load_failure_;
  Clock::time_point loaded_;
  std::jthread thread_;
};

}  // namespace multiproc::daemon
