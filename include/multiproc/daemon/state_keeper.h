#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "multiproc/daemon/state_files.h"
#include "multiproc/service/service.h"

namespace multiproc::daemon {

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
  /// Null while there is none.
  std::shared_ptr<const StateFolder> folder();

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
  void SetFolder(std::shared_ptr<const StateFolder> folder);
  void Load(const StatePlace& place);
  Status Save(const StatePlace& place, bool is_last);
  Status SaveChanges(const StatePlace& place);
  Status WriteIfChanged(const std::string& name, std::string_view bytes);
  void Report(const Status& saved);

  service::Service& service_;
  std::mutex mutex_;  ///< Guards the next five.
  std::condition_variable_any wake_;
  StatePlace place_;
  bool is_woken_ = false;
  bool is_loading_ = true;
  std::shared_ptr<const StateFolder> folder_;  ///< Only the thread changes it.

  // The thread's own.
  std::string boot_;
  std::pair<std::string, std::string> claimed_for_;
  std::map<std::string, std::size_t> written_;  ///< The hash of each file.
  Clock::time_point counts_due_;
  bool lacks_room_ = false;
  Clock::time_point changes_due_;
  Status changes_saved_;
  std::string load_failure_;
  Clock::time_point loaded_;
  std::jthread thread_;
};

}  // namespace multiproc::daemon
