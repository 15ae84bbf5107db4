#pragma once

#include <optional>

#include "multiproc/process/process.h"

namespace multiproc::process {

/// A process that runs Python, by itself or within a server such as uWSGI.
struct Interpreter {
  Identity process;
  uid_t owner = 0;
  bool names_directory = false;     ///< It was started with PROMETHEUS_MULTIPROC_DIR.
  std::optional<FileId> directory;  ///< That one's `OpenDirectoryId`, if it exists.
  bool environment_erased = false;  ///< As when a server sets its title.
  bool has_client = false;          ///< It has loaded the `mmap` module, as `prometheus_client` does.
  bool has_shards = false;
};

/// Nothing for any other process, such as a shell that exports the variable. `has_shards`: it writes some of its own.
std::optional<Interpreter> FindInterpreter(const Identity& process, bool has_shards);

}  // namespace multiproc::process
