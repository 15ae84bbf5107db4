#include "multiproc/health/application.h"

#include <fmt/core.h>

namespace multiproc::health {

Sighting FindApplication(const host::HostScan& scan, const Traces& traces) {
  Sighting sighting;
  if ((scan.alone && traces.commands.empty()) || traces.writers_hidden || scan.hidden_owners.contains(traces.owner))
    sighting.doubt = "the application's processes may be hidden from the exporter";
  for (const host::Interpreter& python : scan.interpreters) {
    const bool is_new = !host::StartedBefore(python.process, traces.last_change_ns);
    if (python.directory == traces.directory) {
      // One that is older than the dead writers, and has no use for metrics, may be only their supervisor.
      if (is_new || python.has_client) return {python.process};
      sighting.doubt = fmt::format("the Python process {} was started with this directory", python.process.pid);
    } else if (!python.names_directory && python.owner == traces.owner && is_new) {
      // The variable may be set in the application's code, where /proc does not show it.
      if (python.has_client && traces.commands.contains(python.process.command)) return {python.process};
      if (python.environment_erased || (python.has_client && !python.has_shards))
        sighting.doubt = fmt::format("the Python process {} may have been given the directory", python.process.pid);
    }
  }
  return sighting;
}

}  // namespace multiproc::health
