#include "multiproc/roster/application.h"

#include <fmt/core.h>

namespace multiproc::roster {

using host::Process;

SearchResult FindApplication(const host::ProcessTable& table, const ApplicationTraces& traces) {
  SearchResult result;
  if ((table.alone && traces.commands.empty()) || traces.writers_hidden || table.hidden_owners.contains(traces.owner))
    result.doubt = "the application's processes may be hidden from the exporter";
  for (const Process* process : table.pythons) {
    const host::Identity& identity = process->identity;
    const host::Python& python = *process->python;
    const bool is_new = !host::StartedBefore(identity, traces.last_change_ns);
    if (python.directory == traces.directory) {
      // One that is older than the dead writers, and has no use for metrics, may be only their supervisor.
      if (is_new || python.has_client) return {identity};
      result.doubt = fmt::format("the Python process {} was started with this directory", identity.pid);
    } else if (!python.names_directory() && process->owner == traces.owner && is_new) {
      // The variable may be set in the application's code, where /proc does not show it.
      if (python.has_client && traces.commands.contains(identity.command)) return {identity};
      if (python.environment_erased || (python.has_client && !process->Any(&host::HeldShard::is_own)))
        result.doubt = fmt::format("the Python process {} may have been given the directory", identity.pid);
    }
  }
  return result;
}

std::set<host::Identity> WithRelatives(std::set<host::Identity> writers, const host::ProcessTable& table,
                                       std::span<const FileId> directories, pid_t command) {
  std::vector<const Process*> to_descend;
  const auto is_new_relative = [&](const Process& process) {
    return !process.is_exporter && !process.Any(&host::HeldShard::writes) && writers.insert(process.identity).second;
  };
  for (const host::Identity& writer : std::set(writers)) {
    const Process* child = table.Find(writer);
    if (child == nullptr) continue;
    to_descend.push_back(child);
    const bool is_under_command = table.DescendsFrom(writer, command);
    for (const Process* parent : table.AncestorsOf(writer)) {
      const bool is_master = is_under_command ? child->identity.pid != command : IsMaster(*parent, *child, directories);
      if (!is_master || !is_new_relative(*parent)) break;
      child = to_descend.emplace_back(parent);
    }
  }
  for (std::size_t i = 0; i < to_descend.size(); ++i) {
    for (const Process* child : table.ChildrenOf(*to_descend[i])) {
      if (is_new_relative(*child)) to_descend.push_back(child);
    }
  }
  return writers;
}

}  // namespace multiproc::roster
