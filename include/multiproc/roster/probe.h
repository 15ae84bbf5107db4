#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "multiproc/base/clock.h"
#include "multiproc/host/process_table.h"
#include "multiproc/roster/writer.h"

/// Observations of a shard's writer. `id` is the one in the shard's name.
namespace multiproc::roster {

/// `known` is the process that has held the file so far, if any. `layered`: the file is on overlayfs.
Probed Probe(const UniqueFd& file, const FileStatus& status, std::string_view id,
             const std::optional<host::Identity>& known, bool layered = false);

/// What is known of the directory that a shard is in.
struct Neighbourhood {
  bool ids_are_pids = false;  ///< Some shard is, or was, held by the process that its id names.
  bool has_engines = false;   ///< The profile's marker is declared. No child carries on for an engine.
};

Scanned ReadScan(const host::ProcessTable& table, const FileStatus& status, std::string_view id, Neighbourhood around);

/// The one place that asks /proc whether a process has ended. That cannot wait for the next table of the host, so each
/// process is asked about when it matters, and the answer stands for the rest of a round.
class ProcessWatch {
 public:
  explicit ProcessWatch(std::function<bool(const host::Identity&)> has_ended = host::HasEnded)
      : has_ended_(std::move(has_ended)) {}

  /// No event tells of a death while a forked child holds the file, so a round lasts only this long.
  static constexpr std::chrono::milliseconds kRound{400};
  void Advance(Clock::time_point now) {
    if (now >= started_ + kRound) Restart(now);
  }
  void Restart(Clock::time_point now) {
    started_ = now;
    ++round_;
    Forget();
  }
  /// For when an event suggests a death.
  void Forget() { runs_.clear(); }
  std::uint64_t round() const { return round_; }

  bool Runs(const host::Identity& process) {
    const auto [known, is_new] = runs_.try_emplace(process);
    if (is_new) known->second = !has_ended_(process);
    return known->second;
  }

 private:
  std::function<bool(const host::Identity&)> has_ended_;
  std::map<host::Identity, bool> runs_;
  Clock::time_point started_;
  std::uint64_t round_ = 0;
};

}  // namespace multiproc::roster
