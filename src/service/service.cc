#include "multiproc/service/service.h"

#include <algorithm>

#include "directory_reading.h"
#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"

namespace multiproc::service {
namespace {

using DirectoryReadings = std::map<locate::DirectoryId, DirectoryReading>;

snapshot::Reduction ReductionFor(const config::Config& config, const std::string& name, Type type, Mode written) {
  const merge::Policy policy = config.rules.For(name, type, written);
  // A gauge that others depend on needs its own series, even if no view has it.
  const bool marks_ranks = name == config.rules.engine_marker && !config.ranks_from_label.empty();
  const bool is_input =
      type == Type::kGauge && policy.dropped() && (marks_ranks || config.rules.IsInputToOthers(name, policy));
  return {.of_all = policy.dropped() && !is_input, .names = policy.DroppedOnReading()};
}

store::Options StoreOptions(const std::shared_ptr<const config::Config>& config, std::size_t budget) {
  // A gauge's mode may change with any new shard, so its labels go only if no mode has a use for them.
  const auto reducer = [config](const std::string& name, Type type) {
    const snapshot::Reduction reduction = ReductionFor(*config, name, type, {});
    const auto differs = [&](Mode mode) { return ReductionFor(*config, name, type, mode) != reduction; };
    const auto goes_by_mode = [](const merge::Rule& rule) { return !rule.written_as.empty(); };
    const bool varies = std::ranges::any_of(config->rules.rules, goes_by_mode) && std::ranges::any_of(kModes, differs);
    return varies ? snapshot::Reduction() : reduction;
  };
  return {config->layout,
          config->limits,
          config->probe_liveness,
          reducer,
          config->rules.engine_marker,
          {config->ranks_from_label, config->limits.ranks},
          NamedMetrics(*config),
          config->keep_deleted,
          budget};
}

/// Ranks that have directories come before those of a label.
health::ServedRanks TakeRanks(DirectoryReadings& directories, const store::Scope& only, Reading& reading) {
  const auto& listed = reading.refreshed.overview->directories;
  health::ServedRanks served{.from_label =
                                 !reading.config->ranks_from_label.empty() &&
                                 std::ranges::none_of(listed, [](const auto& one) { return one.rank.has_value(); })};
  for (const locate::DirectoryInfo* directory : reading.refreshed.served) {
    DirectoryReading& read = directories.at(directory->id);
    if (served.from_label) {
      reading.ranks = std::move(read.parts);
      served.labelled = std::move(read.labelled);
    } else if (only && *only != directory->rank) {
      continue;
    } else {
      reading.ranks.push_back(std::move(read.whole));
    }
    for (auto& [rank, facts] : read.facts) {
      if (served.from_label || rank == directory->rank) served.examined[rank] = {directory, std::move(facts)};
    }
  }
  return served;
}

std::vector<std::string> FindServers(const DirectoryReadings& directories, const store::Refreshed& refreshed) {
  std::map<Liveness, std::set<std::size_t>> found;
  for (const locate::DirectoryInfo* directory : refreshed.served) {
    const auto& servers = directories.at(directory->id).servers;
    for (std::size_t i = 0; i < servers.size(); ++i) {
      if (const std::optional<Liveness> liveness = servers.at(i)) found[*liveness].insert(i);
    }
  }
  std::vector<std::string> names;
  if (found.empty()) return names;
  for (const std::size_t i : found.begin()->second) names.emplace_back(merge::kServers.at(i));
  return names;
}

host::Writers WritersOf(const DirectoryReadings& directories, const store::Refreshed& refreshed) {
  host::Writers writers;
  if (!refreshed.status) return writers;
  for (const locate::DirectoryInfo* directory : refreshed.served) writers += directories.at(directory->id).writers;
  return writers;
}

/// No scrape pays for it. Unless the usage is to be served, only the daemon's status page has a use for it.
bool FindsWriters(const config::Config& config, const store::Store::Request& request, const store::Store& store) {
  if (!config.application_usage) return request.in_background && config.probe_liveness;
  return !request.only && (request.in_background || store.awaits_scans());
}

bool MayServeUsage(const store::Store::Request& request, const store::Refreshed& refreshed) {
  if (request.depth != store::Depth::kNamed) return request.is_scrape;
  const snapshot::Names& named = refreshed.overview->options->named;
  const auto first = named.lower_bound("process_");
  return first != named.end() && first->starts_with("process_");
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

Service::Service(config::Config config, ReadingListener listener, std::size_t budget)
    : listener_(std::move(listener)), budget_(budget) {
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
  store::Options options = StoreOptions(config_, budget_);
  for (const auto& choice : choices_) {
    const std::string& marker = choice->rules.engine_marker;
    if (config_->awaits_server() && !marker.empty()) options.possible_markers.push_back(marker);
  }
  store_.Configure(std::move(options));
}

/// While there are no shards, as between two runs, the profile stays.
void Service::PickProfile(const Reading& reading) {
  if (choices_.empty() || !reading.covers_all || std::ranges::count(reading.servers, config_->profile) > 0) return;
  const bool has_shards = std::ranges::any_of(reading.ranks, [](const auto& rank) { return rank.shards.total() > 0; });
  if (reading.servers.empty() && !has_shards) return;
  const std::string wanted = reading.servers.empty() ? "none" : reading.servers.front();
  const auto found = std::ranges::find_if(choices_, [&](const auto& one) { return one->profile == wanted; });
  const auto& picked = found != choices_.end() ? *found : choices_.front();
  if (picked != config_) PutInForce(picked);
}

void Service::AddUsage(const store::Store::Request& request, std::optional<host::Writers> writers, Reading& reading) {
  if (request.in_background && reading.status() && !has_resumed_) {
    std::unique_lock lock(mutex_);
    std::optional<host::CpuAccounts> cpu = std::exchange(saved_cpu_, std::nullopt);
    lock.unlock();
    if (cpu && reading.refreshed.resumed) meter_.Resume(std::move(*cpu));
    store_.Resume({});
    has_resumed_ = true;
  }
  if (writers) meter_.Follow(std::move(*writers), store_.awaits_scans());
  if (reading.config->application_usage && MayServeUsage(request, reading.refreshed)) meter_.Want(request.now);
  reading.insists_on_usage = reading.config->names_usage;
  reading.measured_usage = meter_.latest();
  if (reading.config->application_usage) reading.usage = reading.measured_usage;
}

void Service::NoteUpkeep(const std::function<void(findings::Upkeep&)>& change) {
  const std::lock_guard lock(mutex_);
  change(upkeep_);
}

void Service::Resume(store::SavedCounts counts, host::CpuAccounts cpu) {
  store_.Resume(std::move(counts));
  const std::lock_guard lock(mutex_);
  saved_cpu_ = std::move(cpu);
}

std::shared_ptr<const config::Config> Service::config() const {
  const std::lock_guard lock(mutex_);
  return config_;
}

Reading Service::Read(store::Store::Request request, const Inspector& inspect) {
  // A profile's marker may lead to another run, and that to another profile.
  constexpr int kMostPicks = 2;
  for (int round = 0;; ++round) {
    std::optional<host::Writers> writers;
    std::optional<Reading> taken = ReadUnder(config(), request, inspect, writers);
    if (!taken) {
      request.depth = store::Depth::kValues;
      continue;
    }
    Reading& reading = *taken;
    if (listener_) listener_(reading);
    // Picking a profile takes every directory. One rank's scrape pays for that only if it finds a server's metrics, or
    // no directory, as the rank may then be a label's.
    if (request.only && reading.config->awaits_server() && round == 0 &&
        (!reading.servers.empty() || reading.ranks.empty()) &&
        Read({.depth = store::Depth::kGauges, .now = request.now}).config != reading.config)
      continue;
    std::unique_lock lock(mutex_);
    reading.upkeep = upkeep_;
    reading.upkeep.compacts = config_->compaction.enabled;
    if (reading.config == config_ && round < kMostPicks) PickProfile(reading);
    if (reading.config != config_) continue;
    lock.unlock();
    if (request.depth != store::Depth::kEvents) AddUsage(request, std::move(writers), reading);
    return std::move(reading);
  }
}

std::optional<Reading> Service::ReadUnder(std::shared_ptr<const config::Config> config,
                                          const store::Store::Request& request, const Inspector& inspect,
                                          std::optional<host::Writers>& writers) {
  DirectoryReadings directories;
  bool out_of_memory = false;
  const bool finds_writers = FindsWriters(*config, request, store_);
  const auto visit = [&](const locate::DirectoryInfo& directory, const snapshot::Snapshot& snapshot, std::any& memo) {
    if (out_of_memory) return;
    try {
      const heap::Ceiling ceiling(config->limits.memory);
      directories[directory.id] =
          ReadDirectory({config, request, inspect, store_, finds_writers}, directory, snapshot, memo);
    } catch (const std::bad_alloc&) {
      memo.reset();
      out_of_memory = true;
    }
  };
  // A rank from a label is in the root.
  store::Store::Request widened = request;
  if (!config->ranks_from_label.empty()) widened.only.reset();
  Reading reading;
  reading.refreshed = store_.Refresh(widened, std::cref(visit));
  if (out_of_memory) throw std::bad_alloc();
  reading.config = std::move(config);
  if (request.depth == store::Depth::kEvents) return reading;
  if (finds_writers) writers = WritersOf(directories, reading.refreshed);

  health::ServedRanks served;
  if (reading.status()) {
    served = TakeRanks(directories, request.only, reading);
    reading.covers_all = !widened.only;
    if (config::IsBuiltInProfile(reading.config->profile)) reading.profile = reading.config->profile;
    reading.servers = FindServers(directories, reading.refreshed);
  }
  const auto needs_all = [](const auto& rank) { return health::MayHaveUnmarkedEngine(rank.second.facts); };
  if (request.depth == store::Depth::kNamed && std::ranges::any_of(served.examined, needs_all)) return std::nullopt;
  reading.health =
      monitor_.Judge(reading.refreshed, request.only, served, HealthContext(*reading.config, store_, request));
  if (!reading.status() || request.only || request.depth == store::Depth::kNamed) return reading;
  for (const locate::DirectoryInfo& directory : reading.refreshed.overview->directories)
    reading.reports.emplace(directory.id, std::move(directories.at(directory.id).report));
  return reading;
}

}  // namespace multiproc::service
