#include "multiproc/service/judge.h"

#include <algorithm>
#include <ranges>

namespace multiproc::service {
namespace {

using namespace std::chrono_literals;
using FactsByRank = std::map<RankId, health::RankFacts>;

bool LacksEngine(const host::ProcessTable* table, const FactsByRank& ranks) {
  return std::ranges::any_of(ranks, [&](const auto& rank) { return !health::Covers(table, *rank.second.roster); });
}

/// Whether they were made for these ranks, under this configuration.
bool Fit(const health::Sightings& sightings, const FactsByRank& ranks, const config::Config& config) {
  const auto is_known = [&](const auto& rank) {
    return sightings.Of(rank.first).directory == rank.second.roster->place.directory;
  };
  return sightings.settings.get() == &config.server && std::ranges::all_of(ranks, is_known) &&
         !LacksEngine(sightings.table.get(), ranks);
}

}  // namespace

void HealthJudge::Judge(std::map<RankId, health::RankFacts> ranks, const health::RankFacts* root,
                        const store::Demand& demand, Reading& reading) {
  reading.sightings = sightings();
  if (!demand.with_health) return;
  const Clock::time_point ended = std::max(Clock::now(), demand.now);
  if (root != nullptr) monitor_.Share(*root, ranks);
  if (!demand.only || !Fit(*reading.sightings, ranks, *reading.config))
    reading.sightings = WatchServer(ranks, demand, reading);
  const health::Monitor::Occasion occasion{*reading.sightings, reading.config->health.stall_after, demand.now, ended};
  for (auto& [id, facts] : ranks) reading.health.emplace(id, monitor_.Judge(id, std::move(facts), occasion));
  if (!demand.only) monitor_.KeepOnly(reading.health);
}

std::shared_ptr<const health::Sightings> HealthJudge::sightings() {
  const std::lock_guard lock(sightings_mutex_);
  return sightings_;
}

std::shared_ptr<const health::Sightings> HealthJudge::WatchServer(const std::map<RankId, health::RankFacts>& ranks,
                                                                  const store::Demand& demand, const Reading& reading) {
  const config::Config& config = *reading.config;
  const auto is_running = [](const auto& rank) { return rank.second.roster->phase == roster::Phase::kRunning; };
  // No event tells of a server that starts to load.
  if (!config.server.commands_by_profile.empty() && std::ranges::none_of(ranks, is_running)) {
    if (demand.in_background) {
      host_.Doubt();
    } else {
      host_.Want(200ms);
    }
  }
  // Whether a new engine is still loading shows in its processes.
  if (LacksEngine(host_.latest().get(), ranks)) host_.Ask(NextSerial(), 1s);
  const std::lock_guard lock(watch_mutex_);
  const std::shared_ptr<const host::ProcessTable> table = host_.latest();
  std::shared_ptr<const health::Sightings> last = sightings();
  if (!table || (!demand.in_background && last->table == table && Fit(*last, ranks, config))) return last;
  if (!demand.only) rosters_.clear();
  for (const merge::MergedRank& rank : reading.ranks) rosters_[rank.id] = rank.roster;
  for (const auto& [id, roster] : reading.rosters) rosters_[id] = roster;

  health::ServerWatch::Scene scene{.settings = config.server,
                                   .table = *table,
                                   .run_command = config.layout.command,
                                   .discover = reading.status() ? std::nullopt : config.layout.discover,
                                   .expects_ranks = !config.layout.expected.empty(),
                                   .asks = asks_,
                                   .seeks_ports = demand.in_background};
  for (const auto& [id, roster] : rosters_) scene.rosters.emplace(id, roster.get());
  const auto found = std::make_shared<health::Sightings>(watch_.Look(scene));
  found->table = table;
  found->settings = {reading.config, &config.server};
  const std::lock_guard publishing(sightings_mutex_);
  return sightings_ = found;
}

}  // namespace multiproc::service
