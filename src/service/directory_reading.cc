#include "directory_reading.h"

#include "multiproc/merge/rank_splitter.h"
#include "writer_finder.h"

namespace multiproc::service {
namespace {

struct Merging {
  merge::RankMerger merger;
  merge::RankSplitter splitter;
  health::SignalCache signals;
};

/// The named metrics have plans of their own, so that no other metric costs them anything.
struct Memo {
  explicit Memo(const std::shared_ptr<const config::Config>& config)
      : names(NamedMetrics(*config)),
        all{merge::RankMerger({config, &config->rules}, config->limits)},
        named{merge::RankMerger({config, &config->rules}, config->limits, &names)} {}

  snapshot::Names names;
  Merging all;
  Merging named;
  findings::Examiner examiner;
  WriterFinder writers;
};

Memo& MemoIn(std::any& memo, const std::shared_ptr<const config::Config>& config) {
  using Kept = std::shared_ptr<Memo>;
  const Kept* kept = std::any_cast<Kept>(&memo);
  if (kept != nullptr && (*kept)->all.merger.rules().get() == &config->rules) return **kept;
  return *memo.emplace<Kept>(std::make_shared<Memo>(config));
}

std::optional<Liveness> FindServer(const snapshot::Snapshot& snapshot, std::string_view server) {
  // A server's first few metrics tell, so the cost does not grow with the rest.
  constexpr int kMostLookedAt = 32;
  const std::string prefix = std::string(server) + ':';
  std::optional<Liveness> found;
  auto metric = snapshot.metrics.lower_bound({prefix, Type{}});
  for (int i = 0; i < kMostLookedAt && found != Liveness::kAlive; ++i, ++metric) {
    if (metric == snapshot.metrics.end() || !metric->second.name.starts_with(prefix)) break;
    found = std::min(found.value_or(Liveness::kDead), snapshot.LeaderOf(metric->second).liveness);
  }
  return found;
}

/// Then the server has no data parallelism, and any ranks are those of an earlier run.
bool HasUnrankedEngine(const snapshot::Snapshot& snapshot, const std::string& marker) {
  const snapshot::Metric* metric = snapshot.Find(marker, Type::kGauge);
  if (metric == nullptr || metric->overflow) return false;
  bool found = false;
  snapshot.ForEachHolderNotDead(*metric, [&](const snapshot::Shard& shard, const snapshot::HeldEntries& holding) {
    found = found || std::ranges::any_of(holding.entries, [&](std::uint32_t entry) {
              const Labels& labels = shard.entries.labels(entry);
              return snapshot.rank_label.ValueIn(labels).empty() && shard.HasSet(entry);
            });
  });
  return found;
}

}  // namespace

snapshot::Names NamedMetrics(const config::Config& config) {
  snapshot::Names names;
  for (const auto& [name, signal] : config.health.signals) {
    for (const std::string_view family : signal.Families()) names.emplace(family);
  }
  for (const auto& [name, view] : config.views) {
    for (const std::string_view family : view.Families()) names.emplace(family);
  }
  return config.rules.WithInputs(std::move(names));
}

DirectoryReading ReadDirectory(const DirectoryRequest& asked, const locate::DirectoryInfo& directory,
                               const snapshot::Snapshot& snapshot, std::any& memo) {
  const config::Config& config = *asked.config;
  const store::Scope& only = asked.request.only;
  const bool is_named = asked.request.depth == store::Depth::kNamed;
  Memo& kept = MemoIn(memo, asked.config);
  auto& [merger, splitter, signals] = is_named ? kept.named : kept.all;

  DirectoryReading reading{.whole = merger.Merge(snapshot, directory.rank, directory.path, WallSeconds())};
  if (!directory.rank && !config.ranks_from_label.empty()) {
    const auto& expected = config.layout.expected;
    const bool is_rank_0 = expected.size() == 1 && expected.contains(0) && !snapshot.shards.empty();
    if (snapshot.ranks.empty() ? is_rank_0 : HasUnrankedEngine(snapshot, config.rules.engine_marker)) {
      merge::MergedRank& alone = reading.parts.emplace_back(reading.whole);
      if (is_rank_0) reading.labelled = {alone.id.emplace(0)};
    } else {
      reading.parts = splitter.Split(snapshot, reading.whole, only);
      for (const auto& [rank, shards] : snapshot.ranks) reading.labelled.insert(rank);
    }
    for (const merge::MergedRank& part : reading.parts) {
      if (part.id || reading.labelled.empty())
        reading.facts.emplace(part.id, health::Examine(snapshot, part, config.health, signals));
    }
  } else {
    reading.facts.emplace(directory.rank, health::Examine(snapshot, reading.whole, config.health, signals));
  }
  if (!only && !is_named)
    reading.report = kept.examiner.Examine(snapshot, reading.whole, directory, asked.store.scanner().latest_holders(),
                                           config.limits, asked.request.is_scrape);
  if (asked.finds_writers)
    reading.writers = kept.writers.Find(snapshot, directory.rank, asked.store.scanner(), asked.store.awaits_scans());
  if (!only || config.profile_is_picked)
    std::ranges::transform(merge::kServers, reading.servers.begin(), std::bind_front(FindServer, std::cref(snapshot)));
  if (asked.inspect) asked.inspect({config, directory, snapshot, merger, reading.whole, reading.parts});
  return reading;
}

}  // namespace multiproc::service
