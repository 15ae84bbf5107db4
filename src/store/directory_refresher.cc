#include "multiproc/store/directory_refresher.h"

#include <algorithm>

#include "multiproc/base/result.h"
#include "multiproc/roster/probe.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"
#include "multiproc/store/index.h"

namespace multiproc::store {
namespace {

ShardStep StepOf(const TrackedShard& shard, ShardEvent event) {
  const auto step = NextStep(shard.state, event);
  CHECK(step.has_value());
  return *step;
}

Indexing::From StartOf(ShardAction action) {
  if (action == ShardAction::kReadRest) return Indexing::From::kLastUsed;
  return action == ShardAction::kReadAfresh ? Indexing::From::kAfresh : Indexing::From::kStart;
}

}  // namespace

void DirectoryRefresher::Configure(const std::shared_ptr<const Options>& options) {
  if (options == options_) return;
  const auto old = std::exchange(options_, options);
  const bool reduces_otherwise = index_.Configure(options->limits, options->reducer);
  ranks_.Configure(options);
  if (!old || (!reduces_otherwise && old->limits.ReadsAlike(options->limits) &&
               old->probe_liveness == options->probe_liveness && old->keep_deleted == options->keep_deleted))
    return;
  for (const auto& [id, shard] : index_.shards()) Send(*shard, ShardEvent::kChanged);
}

void DirectoryRefresher::Apply(const locate::Move& move, DirectoryRefresher* from, DirectoryRefresher* to) {
  TrackedShard* known = from != nullptr ? from->index_.Find(move.file.id) : nullptr;
  CHECK((known != nullptr) == (from != nullptr));
  if (to == nullptr) {
    if (known != nullptr) from->Depart(*known, move.last);
    return;
  }
  auto name = shard::ParseName(move.name);
  CHECK(name.has_value());
  std::unique_ptr<TrackedShard> shard;
  snapshot::Entries carried;  // They stand in until the file is read again, and for whatever damage has cost.
  if (known == nullptr) {
    shard = std::make_unique<TrackedShard>();
    shard->file = move.file;
  } else {
    if (from == to && known->file_name == move.name) return;
    from->Send(*known, ShardEvent::kChanged);
    if (known->name.id != name->id) {
      from->Send(*known, roster::IdChanged{});
      known->writer_labels = {};
    }
    if (known->name.type == name->type) carried = Translate(*known, to->index_.catalog());
    if (from != to) from->ranks_.ForgetEngine(known->file.id);
    shard = from->Release(*known);
    Loader::Unmap(*shard);
  }
  shard->file_name = move.name;
  shard->name = std::move(*name);
  to->Adopt(std::move(shard), std::move(carried));
}

void DirectoryRefresher::Adopt(std::unique_ptr<TrackedShard> shard, snapshot::Entries entries) {
  CHECK(NeedsReading(shard->state));
  if (TrackedShard* kept = index_.Find(shard->file.id)) Release(*kept);
  deletions_.NoteArrival(shard->file.id);
  TrackedShard& adopted = index_.Add(std::move(shard));
  index_.Replace(adopted, std::move(entries), 0);
  to_read_.insert(&adopted);
  if (adopted.deleted) kept_.insert(&adopted);
  seals_.Add(adopted);
  writers_.Note(adopted);
}

std::unique_ptr<TrackedShard> DirectoryRefresher::Release(TrackedShard& shard) {
  to_read_.erase(&shard);
  to_probe_.erase(&shard);
  kept_.erase(&shard);
  seals_.Remove(shard);
  writers_.Remove(shard);
  return index_.Remove(shard);
}

/// Every change of either state goes through here.
void DirectoryRefresher::Set(TrackedShard& shard, ShardState state, const roster::WriterState& writer) {
  if (state != shard.state) {
    if (NeedsReading(shard.state)) to_read_.erase(&shard);
    if (NeedsProbe(shard.state)) to_probe_.erase(&shard);
    if (NeedsReading(state)) to_read_.insert(&shard);
    if (NeedsProbe(state)) to_probe_.insert(&shard);
    if (IsFixed(state)) {
      Loader::Unmap(shard);
      shard.held = {};
    }
  }
  if (writer.process != shard.writer.process) {
    writers_.NoteTurnover();
    if (writer.process && options_->keep_deleted) deletions_.NoteWriter(*writer.process);
  }
  index_.SetState(shard, state, writer);
  writers_.Note(shard);
}

void DirectoryRefresher::Send(TrackedShard& shard, ShardEvent event) {
  const ShardStep step = StepOf(shard, event);
  CHECK(step.action == ShardAction::kNone || step.action == ShardAction::kDropEntries);
  if (step.action == ShardAction::kDropEntries) index_.Replace(shard, {}, 0);
  Set(shard, step.next, shard.writer);
}

void DirectoryRefresher::Send(TrackedShard& shard, const roster::WriterEvent& event) {
  Set(shard, shard.state, roster::Next(shard.writer, event));
}

DirectoryRefresher::Outcome DirectoryRefresher::Refresh(const Task& task) {
  CHECK(options_ != nullptr);
  Pass pass{task, Loader(index_, *task.directory.fd, options_->limits)};
  const bool to_be_served = task.demand.families != Families::kNone;
  task.directory.watched() ? processes_.Advance(task.demand.now) : processes_.Restart(task.demand.now);
  const std::size_t allowance = memory_.Allowance();
  index_.catalog().SetAllowance(allowance - std::min(index_.shards().size() * kBytesPerShard, allowance / 2));
  ApplyTouches(task);
  SettleDeletions(pass);
  pass.outcome.may_have_new_writers = !to_read_.empty() || !task.touches.empty();
  ApplyScan(task);
  ReadAgain(ranks_.Split(task.directory, task.overview), pass);
  VisitAll(to_read_, pass);
  if (task.saved != nullptr) pass.outcome.resumed = Resume(*task.saved, pass);
  // The application's own collector opens every shard, so these probes wait until someone wants the result. But a
  // writer that takes over an id opens only a few, and they must be held at once if they are to outlast their names.
  constexpr std::size_t kShardsOfAWriter = 16;
  if (to_be_served || (options_->keep_deleted && to_probe_.size() <= kShardsOfAWriter)) VisitAll(to_probe_, pass);
  ReadRanks(pass);
  deletions_.FindMasters(std::array{task.directory.file, task.overview.directories.front().file});
  FoldKept();
  KeepWithinLimits(pass);
  ApplySeals(pass);
  RequestScan(pass);
  // A shard that is on its way elsewhere would pass for one that has gone.
  if (pass.outcome.misplaced.empty())
    ranks_.UpdateRosters(task.directory, task.overview, task.demand.only, deletions_.running_on(), task.table);
  return std::move(pass.outcome);
}

bool DirectoryRefresher::HasEngines() {
  return options_->criteria->marker.IsDeclared(index_.catalog().MetricsOf(std::nullopt)) ||
         std::ranges::any_of(index_.label_ranks(), [this](const auto& rank) {
           return options_->criteria->marker.IsDeclared(index_.catalog().MetricsOf(rank.first));
         });
}

bool DirectoryRefresher::ForksGoOn(const host::Identity& ended) {
  return !ended.forked && !HasEngines() && std::ranges::any_of(index_.unfixed(), [&](const snapshot::Shard* other) {
    return other->process && other->process != ended && other->process->image == ended.image;
  });
}

void DirectoryRefresher::ApplyTouches(const Task& task) {
  for (const auto& [file, touch] : task.touches) {
    TrackedShard* shard = index_.Find(file);
    if (shard == nullptr) continue;
    if (touch.changed) Send(*shard, touch.unlinked ? ShardEvent::kUnlinked : ShardEvent::kChanged);
    if (touch.closed) writers_.NoteClose(*shard, task.demand.now);
    if (!touch.opened) continue;
    Send(*shard, roster::Opened{});
    // Another open changes nothing for a shard that is read on every scrape, unless it puts a copy in its place.
    const bool may_be_copied = task.directory.layered && shard->liveness == Liveness::kUnknown;
    if (shard->dead() || may_be_copied) Send(*shard, ShardEvent::kOpened);
  }
}

void DirectoryRefresher::ApplyScan(const Task& task) {
  if (!writers_.needs_scan() || task.table == nullptr) return;
  for (const auto& [shard, event] : writers_.ReadScan(*task.table, HasEngines(), task.demand.now)) {
    Send(*shard, event);
    // Whoever opened it since the scan was asked for may have come too late to be in it.
    if (shard->dead() && shard->writer.opened) Send(*shard, ShardEvent::kOpened);
  }
}

void DirectoryRefresher::RequestScan(Pass& pass) {
  if (!writers_.needs_scan()) return;
  const std::uint64_t next = NextSerial();
  for (const auto& [shard, event] : writers_.RequestScan(next)) {
    Send(*shard, event);
    awaited_scan_ = next;
  }
  pass.outcome.awaited_table = awaited_scan_;
}

void DirectoryRefresher::KeepWithinLimits(Pass& pass) {
  constexpr int kMostRounds = 6;
  Catalog& catalog = index_.catalog();
  for (int round = 0; round < kMostRounds; ++round) {
    const std::pair state(index_.serial(), catalog.allowance());
    if (std::exchange(balanced_for_, state) == state || !NeedsRebalancing(index_)) break;
    ReadAgain(Rebalance(index_), pass);
  }
  index_.Shrink();
  memory_.SetUsed(catalog.bytes() + (index_.shards().size() * kBytesPerShard));
}

void DirectoryRefresher::ReadAgain(const std::vector<TrackedShard*>& shards, Pass& pass) {
  for (TrackedShard* shard : shards) Send(*shard, ShardEvent::kChanged);
  if (!shards.empty()) VisitAll(to_read_, pass);
}

void DirectoryRefresher::VisitAll(TrackedShards& queue, Pass& pass) {
  if (queue.empty()) return;
  std::vector<TrackedShard*> shards(queue.begin(), queue.end());
  SortByInode(shards);
  for (TrackedShard* shard : shards) Visit(*shard, VisitFor::kProbe, pass);
  if (queue.empty()) queue = TrackedShards();  // Walking a set costs as much as it once held.
}

void DirectoryRefresher::ApplySeals(Pass& pass) {
  for (const auto& [shard, event] : seals_.TakeEvents()) {
    Send(*shard, event);
    if (NeedsReading(shard->state)) Visit(*shard, VisitFor::kProbe, pass);
  }
}

// Our own open raises IN_OPEN, which the kernel may merge with a writer's. So the opens are forgotten between the open
// and the probe: each of them precedes the probe, which will see its writer, and every later one is somebody else's.
void DirectoryRefresher::Visit(TrackedShard& shard, VisitFor purpose, Pass& pass) {
  if (shard.deleted && !shard.held) {
    RestateKept(shard);
    return;
  }
  const UniqueFd file = Open(shard, pass);
  if (!file) return;
  if (pass.task.forget_opens(shard.file.id)) Send(shard, roster::Opened{});

  if (purpose == VisitFor::kProbe || shard.state != ShardState::kActive || shard.dead()) {
    const roster::WriterEvent probe = Probe(shard, file, pass);
    const roster::WriterState writer = roster::Next(shard.writer, probe);
    // Through another name, a writer could come without an event in this directory.
    const bool closed =
        writer.evidence == Evidence::kLeaseFree && pass.task.directory.watched() && shard.file.links <= 1;
    const ShardStep step = StepOf(shard, closed ? ShardEvent::kFoundClosed : ShardEvent::kFoundOpen);
    const bool reads = step.action != ShardAction::kNone;
    Set(shard, reads ? shard.state : step.next, writer);
    if (!IsFixed(step.next) && !pass.task.directory.remote) Hold(shard, file);
    if (reads) Read(shard, file, step, pass);
    if (reads || purpose == VisitFor::kProbe) return;
  }
  Read(shard, file, StepOf(shard, ShardEvent::kOutgrown), pass);
}

UniqueFd DirectoryRefresher::Open(TrackedShard& shard, Pass& pass) {
  const locate::DirectoryInfo& directory = pass.task.directory;
  auto file = shard.deleted ? Duplicate(shard.held) : OpenEntry(directory.fd->get(), shard.file_name);
  const auto status = file ? Stat(*file) : file.error();
  if (status && (shard.deleted || status->id == shard.file.id)) {
    shard.file.links = status->links;
    return std::move(*file);
  }
  if ((status || status.error().cause == Cause::kNotFound) && !directory.error) {
    pass.outcome.misplaced.push_back(shard.file_name);
  } else {
    Fail(shard, status ? Error{"its directory cannot be read", Cause::kDenied} : status.error(), pass);
  }
  return {};
}

roster::WriterEvent DirectoryRefresher::Probe(TrackedShard& shard, const UniqueFd& file, Pass& pass) {
  const bool archive = shard::IsArchive(shard.name);
  if (!options_->probe_liveness || pass.task.directory.remote) {
    const Evidence reason = options_->probe_liveness ? Evidence::kRemote : Evidence::kDisabled;
    return roster::ProbeSkipped{archive ? Evidence::kArchive : reason};
  }
  ++pass.outcome.probes;
  roster::Probed probe =
      roster::Probe(file, shard.file, shard.name.id, shard.writer.process, pass.task.directory.layered);
  // The kernel announces a writer's close before a probe can notice it, so this misses no writer that has just left.
  if (!NeedsReading(shard.state) && pass.task.has_changed(shard.file.id)) Send(shard, ShardEvent::kChanged);
  probe.never_closed = !NeedsReading(shard.state) && pass.task.directory.watched();
  probe.forks_go_on = shard.process && !probe.holder && ForksGoOn(*shard.process);
  if (archive && probe.lease != roster::Lease::kFree) return roster::ProbeSkipped{Evidence::kArchive};
  return probe;
}

void DirectoryRefresher::Read(TrackedShard& shard, const UniqueFd& file, ShardStep step, Pass& pass) {
  const std::uint32_t used = shard.used;
  const auto loaded = pass.loader.Load(shard, file, StartOf(step.action));
  if (!loaded) {
    Fail(shard, loaded.error(), pass);
    return;
  }
  Set(shard, step.next,
      roster::Next(shard.writer,
                   roster::ValuesRead{.any = shard.entries.size() > 0, .changed = loaded->values_changed}));
  // Only reads are sure to show another host's writes.
  if (!IsFixed(step.next) && !pass.task.directory.remote) Loader::Map(shard, file);
  seals_.NoteRead(shard);
  if (shard.deleted) return;
  // On a full disk a shard is renamed to be the archive, which then grows in place by shards that the tree may still
  // list. Its seal is no sign of that, as each addition overwrites it for a moment.
  const bool may_have_taken_others = shard::IsArchive(shard.name) && shard.used != used &&
                                     (!pass.task.directory.watched() || pass.task.has_changed(shard.file.id));
  if (may_have_taken_others || !loaded->has_its_name) pass.outcome.misplaced.push_back(shard.file_name);
}

/// The shard keeps its last values, and is tried again at the next refresh.
void DirectoryRefresher::Fail(TrackedShard& shard, const Error& error, Pass& pass) {
  snapshot::Troubles troubles = shard.troubles;
  troubles.access = error;
  index_.SetTroubles(shard, std::move(troubles));
  Send(shard, ShardEvent::kChanged);
  if (shard.state == ShardState::kNew && error.cause == Cause::kExhausted) pass.outcome.exhaustion = error;
}

}  // namespace multiproc::store
