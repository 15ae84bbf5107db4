#pragma once

#include <memory>
#include <vector>

#include "multiproc/store/keeper.h"
#include "multiproc/store/root_chooser.h"

namespace multiproc::store {

struct Options {
  watch::Layout layout;
  Limits limits;
  bool probe_liveness = true;
  Capacity capacity;
  std::string engine_marker;
};

/// Every shard of one service, indexed, with its writer's liveness and its values as of the last refresh.
class Store final : private watch::Tree::Observer {
 public:
  /// Keeps what the new options leave valid.
  void Configure(Options options);

  /// Makes all that `depth` covers at least as new as this call; with `only`, for that rank alone.
  /// After an error nothing may be served: the root is missing or unreadable, or could not be read whole.
  Status Refresh(Depth depth, watch::Rank only = std::nullopt);
  /// Makes the next refresh list every directory, in case events went missing.
  void Rescan() { tree_.Rescan(); }

  /// The root's own first, then one for each rank. Valid until the next refresh.
  const std::vector<Directory*>& directories() const { return directories_; }
  /// Those that are not served because their rank has another in use.
  const std::vector<Directory*>& unused() const { return unused_; }
  const RootChoice& root() const { return chooser_.choice(); }
  const Options& options() const { return options_; }
  const watch::Tree& tree() const { return tree_; }
  std::size_t probes() const { return probes_; }

 private:
  void OnPlaced(const FileStatus& status, const watch::Folder& folder, const std::string& name) override;
  void OnRemoved(const FileId& id) override;
  void OnTouched(const FileId& id, watch::Touch touch) override;
  void OnDeparted(const watch::Folder& folder) override;

  Keeper& KeeperOf(const watch::Folder& folder);
  Status Update(Depth depth, watch::Rank only);
  bool FollowRoot();
  Status Sync(watch::Rank only, Clock::time_point deadline);
  void SelectDirectories();
  Status CheckRoot() const;
  void TakeCensusIfDue();

  Options options_;
  RootChooser chooser_;
  std::string aimed_at_;
  watch::Tree tree_{*this};
  Loader loader_;
  boost::unordered_flat_map<const watch::Folder*, std::unique_ptr<Keeper>> keepers_;
  boost::unordered_flat_map<FileId, std::unique_ptr<Shard>, FileIdHash> shards_;
  std::vector<Directory*> found_;  ///< By rank: `directories_` and `unused_` together.
  std::vector<Directory*> directories_;
  std::vector<Directory*> unused_;
  Clock::time_point next_census_;
  std::size_t probes_ = 0;
};

}  // namespace multiproc::store
