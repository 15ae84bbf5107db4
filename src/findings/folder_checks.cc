#include <sys/stat.h>

#include <algorithm>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"
#include "multiproc/shard/name.h"

namespace multiproc::findings {
namespace {

/// Looks below the root, without following a link. It is bounded, since the root may be any directory.
class FolderSearch {
 public:
  FolderSearch(const store::Overview& overview, Findings& out) : out_(out) {
    for (const locate::DirectoryInfo& directory : overview.directories) known_.insert(directory.file);
    for (const locate::IgnoredSite& ignored : overview.ignored) {
      if (const auto status = StatLink(ignored.site.path)) known_.insert(OpenDirectoryId(status->id));
    }
  }

  void Search(int parent, const std::string& name, const std::string& path, int depth) {
    constexpr int kDeepest = 3;
    const auto status = StatLink(name, parent);
    if (!status || !S_ISDIR(status->mode)) return;
    const bool is_known = known_.contains(OpenDirectoryId(status->id));
    if (is_known && status->links == 2) return;  // It has no folder.
    const auto folder = OpenEntry(parent, name);
    if (!folder) return;
    std::size_t shards = 0;
    std::ignore = ForEachEntry(*folder, [&](const DirectoryEntry& entry) {
      if (shard::ParseName(entry.name)) {
        ++shards;
      } else if (depth < kDeepest && --names_left_ > 0) {
        Search(folder->get(), entry.name, path + '/' + entry.name, depth + 1);
      }
      return names_left_ > 0;
    });
    if (is_known || shards == 0) return;
    out_.push_back(
        {"directory_ignored", path,
         fmt::format("it is below the root and has {}, but is no rank's directory", Counted(shards, "shard")), "",
         "To serve it, list it in layout.ranks, as in [{rank: 0, dir: FOLDER}]; /metrics/combined then adds "
         "them all up. Or give it an exporter of its own."});
  }

 private:
  Findings& out_;
  std::set<FileId> known_;
  int names_left_ = 10'000;
};

}  // namespace

void CheckFolders(const store::Overview& overview, Findings& out) {
  if (overview.directories.empty() || overview.directories.front().rank) return;
  const locate::DirectoryInfo& root = overview.directories.front();
  FolderSearch(overview, out).Search(root.fd->get(), ".", root.path, 0);
}

}  // namespace multiproc::findings
