#include "multiproc/service/service.h"

#include <algorithm>

#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"
#include "multiproc/config/config.h"
#include "multiproc/store/options.h"

namespace multiproc::service {
namespace {

using namespace std::chrono_literals;

/// For each of `BuiltInServers()` whose metrics a rank has, by its place there: the most alive writer of those.
using ServersSeen = std::map<std::size_t, Liveness>;

/// All that a reading takes from one rank, while its snapshot is at hand.
struct TakenRank {
  merge::MergedRank merged;
  health::RankFacts facts;
  ServersSeen servers;
};

using TakenRanks = std::map<locate::DirectoryId, std::map<RankId, TakenRank>>;

/// Moves the ranks of the directories that are served into the reading, and returns what their health goes by.
std::map<RankId, health::RankFacts> AddServedRanks(TakenRanks& taken, Reading& reading) {
  std::map<RankId, health::RankFacts> facts;
  if (!reading.status()) return facts;
  std::map<Liveness, std::set<std::size_t>> servers;
  for (const locate::DirectoryInfo* directory : reading.refreshed.served) {
    for (auto& [id, rank] : taken[directory->id]) {
      if (rank.facts.roster->place.is_rank) facts.emplace(id, std::move(rank.facts));
      for (const auto& [server, liveness] : rank.servers) servers[liveness].insert(server);
      reading.ranks.push_back(std::move(rank.merged));
    }
  }
  if (servers.empty()) return facts;
  for (const std::size_t server : servers.begin()->second) reading.servers.emplace_back(BuiltInServers().at(server));
  return facts;
}

ServersSeen FindServers(const snapshot::Snapshot& snapshot) {
  // A server's first few metrics tell, so the cost does not grow with the rest.
  constexpr int kMostLookedAt = 32;
  ServersSeen servers;
  for (std::size_t server = 0; server < BuiltInServers().size(); ++server) {
    const std::string prefix = BuiltInServers().at(server) + ':';
    auto metric = snapshot.metrics.lower_bound({prefix, Type{}});
    for (int i = 0; i < kMostLookedAt && metric != snapshot.metrics.end() && metric->second.name.starts_with(prefix);
         ++i, ++metric) {
      Liveness& most_alive = servers.try_emplace(server, Liveness::kDead).first->second;
      most_alive = std::min(most_alive, snapshot.LeaderOf(metric->second).liveness);
      if (most_alive == Liveness::kAlive) break;
    }
  }
  return servers;
}

bool MayServeUsage(const store::Demand& demand, const store::Refreshed& refreshed) {
  const snapshot::Names& named = refreshed.overview->options->named;
  const auto first = named.lower_bound("process_");
  return demand.families == store::Families::kAll || (first != named.end() && first->starts_with("process_"));
}

snapshot::Reduction ReductionFor(const config::Config& config, const std::string& name, Type type, Mode written) {
  const merge::Policy policy = config.rules.For(name, type, written);
  // A gauge that others depend on needs its own series, even if no view has it.
  const bool is_input = type == Type::kGauge && policy.dropped() && config.rules.IsInputToOthers(name, policy);
  return {.of_all = policy.dropped() && !is_input,
          .names = policy.DroppedOnReading(),
          .takes_writer_labels = policy.replicas && !policy.dropped() && config.roster.marker.has_replicas(),
          .may_end = std::ranges::any_of(config.rules.rules, [&](const merge::Rule& rule) {
            return rule.max_age && GlobMatches(rule.match, name);
          })};
}

/// The metrics that the roster, the signals and the named views rest on.
snapshot::Names NamedMetrics(const config::Config& config) {
  snapshot::Names names = config.roster.signal_metrics;
  names.insert(config.roster.marker.names().begin(), config.roster.marker.names().end());
  for (const auto& [name, view] : config.views) {
    for (const std::string_view family : view.Families()) names.emplace(family);
  }
  return config.rules.WithInputs(std::move(names));
}

store::Options StoreOptions(const std::shared_ptr<const config::Config>& config) {
  const std::vector<merge::Rule>& rules = config->rules.rules;
  // A gauge's mode may change with any new shard, so its labels go only if no mode has a use for them.
  const bool goes_by_mode =
      std::ranges::any_of(rules, [](const merge::Rule& rule) { return !rule.written_as.empty(); });
  const auto reducer = [config, goes_by_mode](const std::string& name, Type type) {
    const snapshot::Reduction reduction = ReductionFor(*config, name, type, {});
    const auto differs = [&](Mode mode) { return ReductionFor(*config, name, type, mode) != reduction; };
    return goes_by_mode && std::ranges::any_of(kModes, differs) ? snapshot::Reduction() : reduction;
  };
  const auto criteria = std::make_shared<roster::Criteria>(config->roster);
  criteria->engines = config->layout.engines;
  criteria->command = config->layout.command;
  criteria->needs_processes = config->application_usage;
  if (std::ranges::any_of(rules,
                          [](const merge::Rule& rule) { return rule.within_rank && rule.within_rank->engine; })) {
    criteria->is_engine_gauge = [config](const std::string& gauge, Mode written) {
      return config->rules.For(gauge, Type::kGauge, written).by_engine();
    };
  }
  const bool has_label = !config->ranks_from_label.empty();
  return {.layout = config->layout,
          .limits = config->limits,
          .probe_liveness = config->probe_liveness,
          .reducer = reducer,
          .criteria = criteria,
          .rank_label = {config->ranks_from_label, config->limits.ranks},
          .splits_ranks = has_label && config->splits_ranks,
          .named = NamedMetrics(*config),
          .keep_deleted = config->keep_deleted,
          .is_for_a_server = has_label || (!config->awaits_server() && !criteria->marker.names().empty())};
}

}  // namespace

Service::Service(config::Config config, RefreshListener listener, std::size_t budget)
    : listener_(std::move(listener)),
      host_(std::bind_front(&host::UsageLedger::Record, &ledger_)),
      memory_(store_.memory(), budget, [this] {
        store_.Refresh({.families = store::Families::kNone});
        const std::lock_guard lock(mutex_);
        work_.clear();
      }) {
  Configure(std::move(config));
}

void Service::Configure(config::Config config) {
  const std::lock_guard lock(mutex_);
  choices_ = config.choices;
  if (choices_.empty()) {
    PutInForce(std::make_shared<const config::Config>(std::move(config)));
    return;
  }
  const auto same =
      std::ranges::find_if(choices_, [this](const auto& one) { return config_ && one->profile == config_->profile; });
  PutInForce(same != choices_.end() ? *same : choices_.front());
}

void Service::PutInForce(std::shared_ptr<const config::Config> config) {
  config_ = std::move(config);
  memory_.SetLimit(config_->limits.memory);
  store_.Configure(StoreOptions(config_));
}

/// While there are no shards, as between two runs, the profile stays.
void Service::PickProfile(const Reading& reading) {
  const std::lock_guard lock(mutex_);
  if (choices_.empty() || reading.config != config_ || !reading.status() ||
      std::ranges::count(reading.servers, config_->profile) > 0)
    return;
  if (reading.servers.empty() && reading.ServedCounts().shards.total() == 0) return;
  const std::string wanted = reading.servers.empty() ? "none" : reading.servers.front();
  const auto found = std::ranges::find_if(choices_, [&](const auto& one) { return one->profile == wanted; });
  const auto& picked = found != choices_.end() ? *found : choices_.front();
  if (picked != config_) PutInForce(picked);
}

void Service::WantProcesses(bool again) { host_.Want(200ms, again); }

void Service::AddUsage(const store::Demand& demand, Reading& reading) {
  if (demand.in_background && reading.status() && !has_resumed_) {
    std::unique_lock lock(mutex_);
    std::optional<host::CpuAccounts> cpu = std::exchange(saved_cpu_, std::nullopt);
    saved_changes_.reset();
    lock.unlock();
    if (cpu && reading.refreshed.resumed) ledger_.Resume(std::move(*cpu));
    store_.Resume({});
    has_resumed_ = true;
  }
  // No scrape pays for this.
  if (!demand.only && (demand.in_background || store_.awaits_tables())) {
    host::ServiceProcesses service;
    for (const merge::MergedRank& rank : reading.ranks) {
      for (const host::Identity& process : rank.roster->processes) service.ranks[process].insert(rank.id);
      if (rank.roster->has_unseen_writers) service.unseen.insert(rank.id);
    }
    ledger_.Follow(std::move(service));
  }
  reading.measured_usage = ledger_.latest();
  if (reading.config->application_usage) reading.usage = reading.measured_usage;
}

void Service::NoteUpkeep(const std::function<void(Upkeep&)>& change) {
  const std::lock_guard lock(mutex_);
  change(upkeep_);
}

Upkeep Service::upkeep() const {
  const std::lock_guard lock(mutex_);
  return upkeep_;
}

void Service::Resume(store::SavedCounts counts, host::CpuAccounts cpu) {
  store_.Resume(std::move(counts));
  const std::lock_guard lock(mutex_);
  saved_cpu_ = std::move(cpu);
}

void Service::Recall(std::vector<merge::SavedChange> changes) {
  const std::lock_guard lock(mutex_);
  saved_changes_ = std::make_shared<const merge::SavedChanges>(std::move(changes));
}

std::vector<merge::SavedChange> Service::SaveChanges() {
  std::unique_lock lock(mutex_);
  const auto ranks = changes_;
  lock.unlock();
  std::vector<merge::SavedChange> saved;
  for (const auto& [place, changes] : ranks) {
    const std::lock_guard own(changes->mutex);
    changes->log.AppendTo(saved);
  }
  return saved;
}

std::shared_ptr<const config::Config> Service::config() const {
  const std::lock_guard lock(mutex_);
  return config_;
}

std::uint64_t Service::TakeEvents() {
  const store::Refreshed refreshed = store_.Refresh({.families = store::Families::kNone});
  if (listener_) listener_(refreshed);
  return refreshed.changes;
}

Reading Service::Read(const store::Demand& demand, const Inspector& inspect) {
  // A profile's marker may lead to another run, and that to another profile.
  constexpr int kMostPicks = 2;
  for (int round = 0;; ++round) {
    Reading reading = ReadUnder(config(), demand, inspect);
    if (!demand.only && round < kMostPicks) PickProfile(reading);
    // Picking a profile takes every rank. One rank's scrape pays for that only if it finds a server's metrics, or no
    // directory, as the rank may then be a label's.
    if (demand.only && round == 0 && reading.config->awaits_server() &&
        (!reading.servers.empty() || reading.ranks.empty()))
      PickProfile(ReadUnder(reading.config, {.families = store::Families::kNamed, .now = demand.now}, {}));
    if (reading.config != config()) continue;
    // What inspects the ranks is a diagnosis or an explanation, which serves no usage and will not soon come again.
    const bool is_scrape = !demand.in_background && !inspect;
    if (is_scrape && reading.config->application_usage && MayServeUsage(demand, reading.refreshed)) WantProcesses(true);
    AddUsage(demand, reading);
    return reading;
  }
}

std::shared_ptr<Service::RankChanges> Service::ChangesOf(const store::RankShards& shards) {
  const RankPlace place(shards.directory.id, shards.id);
  std::unique_lock lock(mutex_);
  if (const auto found = changes_.find(place); found != changes_.end()) return found->second;
  const auto changes = std::make_shared<RankChanges>(shards.directory.file, shards.id, saved_changes_);
  // A directory that was out of reach returns under a new id.
  const auto same = std::ranges::find_if(changes_, [&](const auto& kept) {
    return kept.second->directory == shards.directory.file && kept.first.second == shards.id;
  });
  const std::shared_ptr<RankChanges> earlier = same != changes_.end() ? same->second : nullptr;
  lock.unlock();
  if (earlier) {
    const std::lock_guard own(earlier->mutex);
    changes->log = earlier->log;
  }
  lock.lock();
  return changes_.emplace(place, changes).first->second;
}

std::shared_ptr<Service::RankWork> Service::WorkOf(const store::RankShards& shards,
                                                   const std::shared_ptr<const config::Config>& config) {
  const RankPlace place(shards.directory.id, shards.id);
  std::unique_lock lock(mutex_);
  std::shared_ptr<RankWork> last = work_[place];  // If it is outdated, it is freed after the lock is.
  lock.unlock();
  if (last && last->config == config) return last;
  const std::shared_ptr<RankChanges> changes = ChangesOf(shards);
  const std::lock_guard replacing(mutex_);
  return work_[place] = std::make_shared<RankWork>(
             RankWork{config, changes, {{config, &config->rules}, changes->log, config->limits}});
}

Reading Service::ReadUnder(std::shared_ptr<const config::Config> config, const store::Demand& demand,
                           const Inspector& inspect) {
  Reading reading{.config = config};
  TakenRanks taken;
  const auto take = [&](const store::RankShards& shards) {
    const snapshot::Snapshot& snapshot = shards.snapshot;
    const heap::Ceiling ceiling(config->limits.memory);
    const std::shared_ptr<RankWork> work = WorkOf(shards, config);
    const std::lock_guard lock(work->changes->mutex);
    merge::MergedRank merged = work->merger.Merge(snapshot, shards.roster, shards.directory.path, WallSeconds());
    auto& [values, workload] = work->workloads[snapshot.only != nullptr];
    if (demand.with_health && std::exchange(values, merged.values).lock() != merged.values)
      workload = std::make_shared<const health::Workload>(health::MeasureWork(config->health, merged, snapshot));
    TakenRank rank{std::move(merged), {shards.roster, workload}};
    if (!demand.only || config->awaits_server()) rank.servers = FindServers(snapshot);
    if (inspect) inspect({shards, *config, work->merger, rank.merged});
    // The store shows a directory's own rank first, each time that it starts again.
    if (shards.deletions != nullptr) {
      taken[shards.directory.id].clear();
      reading.counts[shards.directory.id] = {snapshot.shard_tally, snapshot.writer_tally, snapshot.used_bytes};
    }
    taken[shards.directory.id].insert_or_assign(shards.id, std::move(rank));
  };
  bool out_of_memory = false;
  const auto visit = [&](const store::RankShards& shards) {
    try {
      if (!out_of_memory) take(shards);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
      const std::lock_guard lock(mutex_);
      work_.erase({shards.directory.id, shards.id});
    }
  };
  reading.refreshed = store_.Refresh(demand, std::cref(visit));
  if (out_of_memory) throw std::bad_alloc();
  if (listener_) listener_(reading.refreshed);

  std::map<RankId, health::RankFacts> facts = AddServedRanks(taken, reading);
  AddAbsentRanks(reading.refreshed, demand.only, facts);
  for (const auto& [id, rank] : facts) reading.rosters.emplace(id, rank.roster);
  const bool has_shared = !demand.only && !reading.ranks.empty() && reading.ranks.front().roster->place.has_label_ranks;
  const health::RankFacts* root =
      has_shared ? &taken[reading.refreshed.served.front()->id][std::nullopt].facts : nullptr;
  judge_.Judge(std::move(facts), root, demand, reading);
  if (demand.only) return reading;

  if (reading.servers.empty() && config->profile_is_picked && !reading.sightings->profile.empty())
    reading.servers = {reading.sightings->profile};
  const std::lock_guard lock(mutex_);
  const auto is_gone = [&](const auto& kept) {
    return reading.status() && !taken[kept.first.first].contains(kept.first.second);
  };
  std::erase_if(work_, is_gone);
  std::erase_if(changes_, is_gone);
  return reading;
}

}  // namespace multiproc::service
