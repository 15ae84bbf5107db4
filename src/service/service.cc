#include "multiproc/service/service.h"

#include <algorithm>

#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"

namespace multiproc::service {
namespace {

store::Options StoreOptions(const std::shared_ptr<const config::Config>& config) {
  const auto reducer = [config](const std::string& name, Type type) {
    const rules::Policy policy = config->rules.For(name, type);
    // A gauge that weighs another needs its own series, even if no view has it.
    const bool is_weight = type == Type::kGauge && policy.dropped() && config->rules.WeighsOthers(name, policy);
    return snapshot::Reduction{.of_all = policy.dropped() && !is_weight,
                               .names = policy.drop_labels ? *policy.drop_labels : std::vector<std::string>()};
  };
  return {config->layout, config->limits, config->probe_liveness, reducer, config->rules.engine_marker};
}

/// Each directory keeps its merger in its memo.
merge::RankMerger& MergerIn(std::any& memo, const std::shared_ptr<const config::Config>& config) {
  using Kept = std::shared_ptr<merge::RankMerger>;
  const Kept* kept = std::any_cast<Kept>(&memo);
  if (kept != nullptr && (*kept)->rules().get() == &config->rules) return **kept;
  const std::shared_ptr<const rules::RuleSet> rules(config, &config->rules);
  return *memo.emplace<Kept>(std::make_shared<merge::RankMerger>(rules, config->limits));
}

health::RankMonitor::Context HealthContext(const config::Config& config, store::Store& store,
                                           const store::Store::Request& request) {
  using namespace std::chrono_literals;
  health::RankMonitor::Context context{config.health, config.layout.engines, std::nullopt, request.now};
  // Only a rank with no live writer and no engines waits, to tell a reload from the end.
  if (config.probe_liveness)
    context.scans.emplace(health::ScanAccess{store.scanner(), Clock::now() + (store.awaits_scans() ? 10s : 200ms),
                                             request.in_background});
  return context;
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
  std::map<watch::DirectoryId, health::RankFacts> facts;
  bool out_of_memory = false;
  const auto visit = [&](const watch::DirectoryInfo& directory, const snapshot::Snapshot& snapshot, std::any& memo) {
    if (out_of_memory) return;
    try {
      const heap::Ceiling ceiling(config->limits.memory);
      merge::RankMerger& merger = MergerIn(memo, config);
      const merge::MergedRank& rank = merged[directory.id] =
          merger.Merge(snapshot, directory.rank, directory.path, WallSeconds());
      if (!request.only) reports[directory.id] = findings::Examine(snapshot, rank, config->limits);
      facts[directory.id] = health::Examine(snapshot, rank, config->health);
      if (inspect) inspect({*config, directory, snapshot, merger, rank});
    } catch (const std::bad_alloc&) {
      memo.reset();
      out_of_memory = true;
    }
  };
  Reading reading;
  reading.refreshed = store_.Refresh(request, std::cref(visit));
  if (out_of_memory) throw std::bad_alloc();
  reading.config = std::move(config);
  if (request.depth == store::Depth::kEvents) return reading;
  reading.health =
      monitor_.Judge(reading.refreshed, request.only, facts, HealthContext(*reading.config, store_, request));
  if (!reading.status()) return reading;

  for (const watch::DirectoryInfo* directory : reading.refreshed.served)
    reading.ranks.push_back(std::move(merged.at(directory->id)));
  for (const watch::DirectoryInfo& directory : reading.refreshed.overview->directories)
    reading.reports.insert(reports.extract(directory.id));
  return reading;
}

}  // namespace multiproc::service
