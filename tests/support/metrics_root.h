#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/memory_tree.h"
#include "support/temporary_directory.h"

namespace multiproc::testing {

/// A root on disk, whose writers are mappings in this process. Names are relative to the root, and may start with `..`.
class MetricsRoot {
 public:
  MetricsRoot();

  /// Writes through a mapping, as the client does, so only the first write raises an event. Its writer is then alive.
  void Write(const std::string& name, const std::vector<Entry>& entries);
  /// As when its writer ends.
  void Close(const std::string& name) { mappings_.erase(name); }
  /// A shard whose writer has ended.
  void Leave(const std::string& name, const std::vector<Entry>& entries) const { Save(name, ShardOf(entries)); }
  /// Any file. Returns its path.
  std::string Save(const std::string& name, std::string_view bytes) const;

  const std::string& path() const { return path_; }
  std::string PathOf(const std::string& name) const;

 private:
  TemporaryDirectory parent_;
  std::string path_ = parent_.path() + "/metrics";
  std::map<std::string, std::shared_ptr<void>> mappings_;
};

}  // namespace multiproc::testing
