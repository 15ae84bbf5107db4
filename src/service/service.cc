#include "multiproc/service/service.h"

#include <algorithm>

namespace multiproc::service {
namespace {

store::Options StoreOptions(const std::shared_ptr<const config::Config>& config) {
  // The limits are on series served. The store only has to stop well before memory runs out, and a
  // family that loses labels may need many entries for few series.
  const auto cells_of_metric = [config](const std::string& name) {
    const rules::Policy policy = config->rules.For(name, Type::kCounter);
    return policy.drop_labels && !policy.dropped() ? SIZE_MAX : config->limits.series_per_family;
  };
  const std::size_t cells = 2 * std::max(config->limits.series, Limits().series);
  return {
      config->layout, config->limits, config->probe_liveness, {cells_of_metric, cells}, config->rules.engine_marker};
}

/// Each directory keeps its merger in its memo.
merge::RankMerger& MergerIn(std::any& memo, const std::shared_ptr<const config::Config>& config) {
  using Kept = std::shared_ptr<merge::RankMerger>;
  const Kept* kept = std::any_cast<Kept>(&memo);
  if (kept != nullptr && (*kept)->rules().get() == &config->rules) return **kept;
  const std::shared_ptr<const rules::RuleSet> rules(config, &config->rules);
  return *memo.emplace<Kept>(std::make_shared<merge::RankMerger>(rules));
}

}  // namespace

Service::Service(config::Config config, Listener listener)
    : listener_(std::move(listener)),
      config_(std::make_shared<const config::Config>(std::move(config))),
      store_(StoreOptions(config_)) {}

void Service::Configure(config::Config config) {
  const std::lock_guard lock(mutex_);
  config_ = std::make_shared<const config::Config>(std::move(config));
  store_.Configure(StoreOptions(config_));
}

void Service::NoteCompaction(std::string failure) {
  const std::lock_guard lock(mutex_);
  compaction_failure_ = std::move(failure);
}

std::shared_ptr<const config::Config> Service::config() const {
  const std::lock_guard lock(mutex_);
  return config_;
}

Reading Service::Read(const store::Store::Request& request, const Inspector& inspect) {
  for (;;) {
    Reading reading = ReadUnder(config(), request, inspect);
    if (listener_) listener_(reading);
    const std::lock_guard lock(mutex_);
    if (config_->compaction.enabled) reading.compaction_failure = compaction_failure_;
    if (reading.config == config_) return reading;
  }
}

Reading Service::ReadUnder(std::shared_ptr<const config::Config> config, const store::Store::Request& request,
                           const Inspector& inspect) {
  std::map<watch::DirectoryId, merge::MergedRank> merged;
  std::map<watch::DirectoryId, findings::DirectoryReport> reports;
  const auto visit = [&](const watch::DirectoryInfo& directory, const snapshot::Snapshot& snapshot, std::any& memo) {
    merge::RankMerger& merger = MergerIn(memo, config);
    const merge::MergedRank& rank = merged[directory.id] =
        merger.Merge(snapshot, directory.rank, directory.path, WallSeconds());
    if (!request.only) reports[directory.id] = findings::Examine(snapshot, rank, config->limits);
    if (inspect) inspect({*config, directory, snapshot, merger, rank});
  };
  Reading reading;
  reading.refreshed = store_.Refresh(request, std::cref(visit));
  reading.config = std::move(config);
  if (!reading.status() || request.depth == store::Depth::kEvents) return reading;

  for (const watch::DirectoryInfo* directory : reading.refreshed.served)
    reading.ranks.push_back(std::move(merged.at(directory->id)));
  for (const watch::DirectoryInfo& directory : reading.refreshed.overview->directories)
    reading.reports.insert(reports.extract(directory.id));
  return reading;
}

}  // namespace multiproc::service
