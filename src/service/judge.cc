#include "multiproc/service/judge.h"

#include <algorithm>
#include <ranges>

namespace multiproc::service {

using namespace std::chrono_literals;

void HealthJudge::Judge(std::map<RankId, health::RankFacts> ranks, const health::RankFacts* root,
                        const store::Demand& demand, Reading& reading) {
  const Clock::time_point ended = std::max(Clock::now(), demand.now);
  if (root != nullptr) monitor_.Share(*root, ranks);
  if (!demand.only) WatchServer(ranks, demand, reading);
  std::unique_lock lock(sightings_mutex_);
  reading.sightings = sightings_;
  lock.unlock();
  const health::Monitor::Occasion occasion{*reading.sightings, reading.config->health.stall_after, demand.now, ended};
  for (auto& [id, facts] : ranks) reading.health.emplace(id, monitor_.Judge(id, std::move(facts), occasion));
  if (!demand.only) monitor_.KeepOnly(reading.health);
}

void HealthJudge::WatchServer(const std::map<RankId, health::RankFacts>& ranks, const store::Demand& demand,
                              const Reading& reading) {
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
  const std::shared_ptr<const host::ProcessTable> table = host_.latest();
  if (!table) return;
  const std::lock_guard lock(watch_mutex_);
  if (!demand.in_background && watched_table_.lock() == table && watched_config_.lock() == reading.config) return;
  watched_table_ = table;
  watched_config_ = reading.config;

  health::ServerWatch::Scene scene{.settings = config.server,
                                   .table = *table,
                                   .run_command = config.layout.command,
                                   .discover = reading.status() ? std::nullopt : config.layout.discover,
                                   .expects_ranks = !config.layout.expected.empty(),
                                   .asks = asks_,
                                   .seeks_ports = demand.in_background};
  for (const auto& [id, facts] : ranks) scene.rosters.emplace(id, facts.roster.get());
  for (const merge::MergedRank& rank : reading.ranks) scene.rosters.emplace(rank.id, rank.roster.get());
  auto sightings = std::make_shared<const health::Sightings>(watch_.Look(scene));
  const std::lock_guard publishing(sightings_mutex_);
  sightings_ = std::move(sightings);
}

}  // namespace multiproc::service
