#include "multiproc/health/presence.h"

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::health {
namespace {

Verdict OfNoEngine(const RankFacts& facts) {
  const bool has_writers = facts.shards.MostAlive() != Liveness::kDead;
  if (facts.history.restarted && has_writers) return {Health::kStarting, "it has new writers, and no engine yet"};
  if (facts.engines.down)
    return {Health::kDown, facts.engines.marked ? "every engine is dead" : "every writer is dead"};
  return {Health::kStarting, "no engine has set the marker yet"};
}

/// A server that works without ever setting the marker is not starting.
bool WorksUnmarked(const RankFacts& facts) {
  return !facts.engines.ids.empty() && (!facts.signals || ValueOf(*facts.signals, kProgress) > 0);
}

}  // namespace

bool IsRunByEngines(const RankFacts& facts, std::size_t expected) {
  return expected > 0 || facts.declares_marker || facts.engines.marked;
}

Presence OfEngines(const RankFacts& facts, std::size_t expected) {
  Presence presence{.state = facts.engines.down ? RankState::kDown : RankState::kUp};
  const std::vector<std::string>& lost = facts.history.lost;
  const std::size_t wanted = expected > 0 ? expected : facts.living_engines + lost.size();
  if (facts.living_engines == 0) {
    if (!WorksUnmarked(facts)) presence.verdict = OfNoEngine(facts);
  } else if (facts.living_engines < wanted) {
    const std::vector<std::string>& dead = lost.empty() && !facts.history.restarted ? facts.dead_engines : lost;
    presence.missing_engines = fmt::format("it has {} of {} engines", facts.living_engines, wanted);
    if (!dead.empty()) presence.missing_engines += "; dead: " + Join(dead, ", ");
    presence.verdict = {dead.empty() ? Health::kStarting : Health::kDown, presence.missing_engines};
  }
  if (presence.verdict && !facts.unreadable.empty()) presence.verdict = {Health::kUnknown, facts.unreadable};
  return presence;
}

Presence OfApplication(const Sighting& sighting, bool had_shards) {
  if (sighting.process) {
    return {RankState::kUp,
            Verdict{Health::kAlive,
                    fmt::format("its process {} is running, and has written nothing yet", sighting.process->pid)}};
  }
  const std::string seen = had_shards ? "every writer is dead" : "it has no shards";
  if (sighting.doubt.empty())
    return {RankState::kDown, Verdict{Health::kDown, seen + ", and no Python process was started with its directory"}};
  return {had_shards ? RankState::kDown : RankState::kUp, Verdict{Health::kUnknown, seen + ", but " + sighting.doubt}};
}

}  // namespace multiproc::health
