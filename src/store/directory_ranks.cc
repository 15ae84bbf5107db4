#include "multiproc/store/directory_ranks.h"

namespace multiproc::store {

void DirectoryRanks::Configure(std::shared_ptr<const Options> options) {
  options_ = std::move(options);
  for (auto& [id, part] : parts_) part.places = {};
}

void DirectoryRanks::ForgetEngine(const FileId& shard) {
  for (auto& [id, part] : parts_) {
    if (!part.roster->memory.history.running.contains(shard)) continue;
    const auto roster = std::make_shared<roster::Roster>(*part.roster);
    roster->memory.history.running.erase(shard);
    part.roster = roster;
  }
}

bool DirectoryRanks::MayHaveUnrankedEngine() const {
  return may_split_ && options_->criteria->marker.IsDeclared(index_.catalog().MetricsOf(std::nullopt));
}

std::vector<TrackedShard*> DirectoryRanks::Split(const locate::DirectoryInfo& directory, const Overview& overview) {
  may_split_ = overview.may_split_root();
  // An engine with no rank shows a server without data parallelism, so any ranks are those of an earlier run.
  const bool splits = may_split_ && !(MayHaveUnrankedEngine() && options_->criteria->marker.IsSetWithout(
                                                                     options_->rank_label.name, index_.SnapshotOf({})));
  const std::size_t before = index_.label_ranks().size();
  std::vector<TrackedShard*> again = index_.SetRankLabel(splits ? options_->rank_label : RankLabel());
  // The engines that have gone to other ranks are not missed.
  if (index_.label_ranks().size() != before) parts_.clear();

  const auto& expected = options_->layout.expected;
  const bool is_rank_0 = may_split_ && index_.label_ranks().empty() && !index_.shards().empty() &&
                         expected.size() == 1 && expected.contains(0);
  rest_id_ = is_rank_0 ? 0 : directory.rank;
  return again;
}

std::vector<TrackedShard*> DirectoryRanks::LabelWriters() {
  const roster::Marker& marker = options_->criteria->marker;
  if (!marker.has_replicas() || labelled_at_ == index_.serial()) return {};
  roster::Marker::WriterLabels writers;
  for (const RankId part : PartsIn({}))
    marker.AddWriterLabels(index_.SnapshotOf(part), options_->rank_label.name, writers);
  std::vector<TrackedShard*> again = index_.SetWriterLabels(writers);
  labelled_at_ = index_.serial();
  return again;
}

std::vector<RankId> DirectoryRanks::PartsIn(const Scope& only) const {
  if (only) return Has(*only) ? std::vector{PartOf(*only)} : std::vector<RankId>();
  std::vector<RankId> parts(1);
  for (const auto& [number, group] : index_.label_ranks()) parts.emplace_back(number);
  return parts;
}

MetricPlaces& DirectoryRanks::PlacesOf(RankId part, Families families) {
  MetricPlaces& places = parts_[part].places.at(families == Families::kAll ? 0 : 1);
  places.only = families == Families::kAll ? nullptr : &options_->named;
  index_.Locate(part, places);
  return places;
}

bool DirectoryRanks::NeedsAllValues(RankId part) {
  return roster::NeedsAllValues(*parts_[part].roster, index_.SnapshotOf(part), *options_->criteria);
}

void DirectoryRanks::UpdateRosters(const locate::DirectoryInfo& directory, const Overview& overview, const Scope& only,
                                   const std::set<host::Identity>& running_on, const host::ProcessTable* table) {
  if (!only) std::erase_if(parts_, [this](const auto& part) { return !Exists(part.first); });
  const auto& label_ranks = index_.label_ranks();
  if (!label_ranks.empty()) rest_id_ = directory.rank;
  const snapshot::Snapshot whole = index_.SnapshotOf(std::nullopt);
  for (const RankId part : PartsIn(only)) {
    const snapshot::Snapshot own = index_.SnapshotOf(part);
    const RankId rank = part ? part : rest_id_;
    roster::Facts facts{own, whole, running_on, table, options_->criteria};
    facts.place = {.rank = rank,
                   .directory = directory.file,
                   .root = overview.directories.front().file,
                   .is_rank = rank || (label_ranks.empty() && !overview.has_ranks()),
                   .is_expected = rank && options_->layout.expected.contains(*rank),
                   .has_label_ranks = !label_ranks.empty()};
    if (facts.place.is_rank && own.shard_tally.MostAlive() == Liveness::kDead) {
      facts.place.other_ranks_run = std::ranges::any_of(
          label_ranks, [](const auto& other) { return other.second.shard_tally.MostAlive() != Liveness::kDead; });
      const auto status = !part && options_->probe_liveness && !directory.remote ? Stat(*directory.fd) : Error{};
      if (status) facts.place.status = *status;
    }
    std::shared_ptr<const roster::Roster>& roster = parts_[part].roster;
    if (!IsCurrent(*roster, facts)) roster = std::make_shared<const roster::Roster>(NextRoster(*roster, facts));
  }
}

void DirectoryRanks::ForEach(const locate::DirectoryInfo& directory, const Demand& demand, const Deletions& deletions,
                             const std::function<void(const RankShards&)>& visit) {
  for (const RankId part : PartsIn(demand.only)) {
    snapshot::Snapshot snapshot = index_.SnapshotOf(part);
    if (IsWhole(demand)) {
      snapshot.totals = index_.Totals();
    } else {
      MetricPlaces& places = PlacesOf(part, demand.families);
      snapshot.only = places.only;
      snapshot.totals = index_.Totals(part, places);
    }
    visit({directory, part ? part : rest_id_, snapshot, parts_[part].roster, part ? nullptr : &deletions});
  }
}

roster::Activity DirectoryRanks::activity() const {
  roster::Activity activity;
  for (const auto& [id, part] : parts_) activity += part.roster->activity;
  return activity;
}

}  // namespace multiproc::store
