#include "multiproc/store/masters.h"

#include <utility>

#include "multiproc/host/interpreter.h"

namespace multiproc::store {

void Masters::Examine(const FileId& directory) {
  for (const host::Identity& writer : std::exchange(unexamined_, {})) {
    const auto parent = host::Find(writer.parent);
    if (!parent || parents_.contains(*parent)) continue;
    std::erase_if(parents_, [](const auto& known) { return host::HasEnded(known.first); });
    const auto python = host::FindInterpreter(*parent, false);
    parents_[*parent] = python && (python->names_directory ? python->directory == directory
                                                           : writer.forked && writer.image == parent->image);
  }
}

void Masters::Resume(const std::vector<host::Identity>& masters) {
  for (const host::Identity& master : masters) parents_[master] = true;
}

std::vector<host::Identity> Masters::running() const {
  std::vector<host::Identity> masters;
  for (const auto& [parent, is_master] : parents_) {
    if (is_master && !host::HasEnded(parent)) masters.push_back(parent);
  }
  return masters;
}

}  // namespace multiproc::store
