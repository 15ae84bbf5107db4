#include "multiproc/health/presence.h"

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::health {
namespace {

bool HasWorked(const RankFacts& facts) { return facts.signals && ValueOf(*facts.signals, kProgress) > 0; }

Verdict OfNoEngine(const RankFacts& facts, std::size_t expected) {
  const bool has_writers = facts.shards.MostAlive() != Liveness::kDead;
  if (facts.history.restarted && has_writers) return {Health::kStarting, "it has new writers, and no engine yet"};
  if (facts.engines.down)
    return {Health::kDown, facts.engines.marked ? "every engine is dead" : "every writer is dead"};
  // It may be a server that works without ever setting the marker.
  if (expected == 0 && !facts.engines.ids.empty() && HasWorked(facts))
    return {Health::kUnknown, "no engine has set the marker, though work has been done here"};
  return {Health::kStarting, "no engine has set the marker yet"};
}

}  // namespace

Presence OfRemains(RankFacts::Remains remains, bool expected) {
  using enum RankFacts::Remains;
  if (remains == kOfThisRun) return {RankState::kDown, Verdict{Health::kDown, "every writer is dead"}};
  if (remains == kBeforeRestart || expected)
    return {RankState::kDown, Verdict{Health::kStarting, "the server has new writers, and none for this rank yet"}};
  return {RankState::kDown, Verdict{Health::kUnknown, "it has only the series of an earlier run"}};
}

bool MayHaveUnmarkedEngine(const RankFacts& facts) {
  return facts.declares_marker && !facts.engines.marked && !facts.engines.down && HasWorked(facts);
}

bool IsRunByEngines(const RankFacts& facts, std::size_t expected) {
  return expected > 0 || facts.declares_marker || facts.engines.marked;
}

Presence OfEngines(const RankFacts& facts, std::size_t expected) {
  Presence presence{.state = facts.engines.down ? RankState::kDown : RankState::kUp};
  const std::vector<std::string>& lost = facts.history.lost;
  const std::size_t seen = facts.living_engines + lost.size();
  const std::size_t wanted = expected > 0 && !facts.needs_every_engine ? expected : std::max(expected, seen);
  if (facts.living_engines == 0) {
    presence.verdict = OfNoEngine(facts, expected);
    presence.may_have_lost_engine = !facts.engines.down && !facts.history.restarted && HasWorked(facts);
  } else if (facts.living_engines < wanted) {
    const std::vector<std::string>& dead = lost.empty() && !facts.history.restarted ? facts.dead_engines : lost;
    presence.missing_engines = fmt::format("it has {} of {} engines", facts.living_engines, wanted);
    if (!dead.empty()) presence.missing_engines += "; dead: " + Join(dead, ", ");
    presence.verdict = {dead.empty() ? Health::kStarting : Health::kDown, presence.missing_engines};
  } else if (facts.inherited) {
    presence.verdict = {Health::kUnknown, "an earlier run left its engine's gauges, and none has changed since"};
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
