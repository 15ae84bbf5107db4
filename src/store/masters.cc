#include "multiproc/store/masters.h"

#include <utility>

#include "multiproc/process/interpreter.h"

namespace multiproc::store {

void Masters::Examine(const FileId& directory) {
  for (const process::Identity& writer : std::exchange(unexamined_, {})) {
    const auto parent = process::Find(writer.parent);
    if (!parent || parents_.contains(*parent)) continue;
    std::erase_if(parents_, [](const auto& known) { return process::HasEnded(known.first); });
    const auto python = process::FindInterpreter(*parent, false);
    parents_[*parent] = python && (python->names_directory ? python->directory == directory
                                                           : writer.forked && writer.image == parent->image);
  }
}

void Masters::Resume(const std::vector<process::Identity>& masters) {
  for (const process::Identity& master : masters) parents_[master] = true;
}

std::vector<process::Identity> Masters::running() const {
  std::vector<process::Identity> masters;
  for (const auto& [parent, is_master] : parents_) {
    if (is_master && !process::HasEnded(parent)) masters.push_back(parent);
  }
  return masters;
}

}  // namespace multiproc::store
