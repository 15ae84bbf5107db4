#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>

#include "multiproc/host/process_table.h"

/// Which of the host's processes are an application's, beyond those that write its shards.
namespace multiproc::roster {

/// What tells an application's processes while it has no shard open. The client makes none until a metric with labels
/// is first used.
struct ApplicationTraces {
  FileId directory;
  uid_t owner = 0;
  std::int64_t last_change_ns = 0;  ///< When its newest shard was made, or else when it was made or emptied.
  std::set<std::size_t> commands;   ///< Of the writers that it has had.
  bool writers_hidden = false;      ///< The last ones could not be seen.
};

struct SearchResult {
  std::optional<host::Identity> process;  ///< One of the application's.
  std::string doubt;                      ///< Else why it may be running all the same.
};

SearchResult FindApplication(const host::ProcessTable& table, const ApplicationTraces& traces);

/// The writers, their masters, and all that those have started but other writers: engines, GPU workers and helpers.
/// Under `run`, the `command` and all between it and a writer count as masters.
std::set<host::Identity> WithRelatives(std::set<host::Identity> writers, const host::ProcessTable& table,
                                       std::span<const FileId> directories, pid_t command);

}  // namespace multiproc::roster
