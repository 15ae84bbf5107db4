#include "multiproc/store/keeper.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>

#include "multiproc/shard/archive.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;
using liveness::Evidence;

/// No event tells of a death while a forked child still holds the file.
constexpr auto kWriterCheckInterval = 400ms;
/// For verdicts that only a census can confirm, and that a write would overturn anyway.
constexpr auto kSlowCensusInterval = 10s;
/// File and process times are both coarse.
constexpr std::int64_t kClockSlackNs = 20'000'000;

/// Between scrapes the writers push all of it out of the cache: first the shards, then what they point to.
void PrefetchAhead(std::span<Shard* const> shards) {
  if (shards.size() <= 2) return;
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t offset = 0; offset < sizeof(Shard); offset += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(shards[2]) + offset);
  shards[1]->mapping.Prefetch();
  __builtin_prefetch(shards[1]->entries.offsets.data());
  __builtin_prefetch(shards[1]->entries.values.data());
}

/// Files that were made together lie together: on the disk, in the kernel's caches and then in our memory.
std::vector<Shard*> InInodeOrder(const Directory::Shards& shards) {
  std::vector<Shard*> ordered(shards.begin(), shards.end());
  std::ranges::sort(ordered, {}, [](const Shard* shard) { return shard->file.id.inode; });
  return ordered;
}

}  // namespace

void Keeper::Configure(const Capacity& capacity, bool probe, bool reload) {
  directory_.SetCapacity(capacity);
  probe_ = probe;
  if (!reload) return;
  for (Shard* shard : directory_.shards()) Touch(*shard, watch::Touch::kChanged);
}

void Keeper::Adopt(Shard& shard) {
  directory_.Add(shard);
  if (shard::IsArchive(shard.name)) archives_.insert(&shard);
  if (const auto retirement = shard::ParseRetiredId(shard.name.id)) retired_.emplace(&shard, retirement->batch);
  ids_are_pids_ = ids_are_pids_ || shard.writer.process();
  Touch(shard, watch::Touch::kChanged);
}

void Keeper::Release(Shard& shard) {
  directory_.Remove(shard);
  changed_.erase(&shard);
  opened_.erase(&shard);
  retired_.erase(&shard);
  if (archives_.erase(&shard) > 0) seals_changed_ = true;
  shard.superseded = false;
}

void Keeper::Touch(Shard& shard, watch::Touch touch) {
  if (touch == watch::Touch::kOpened) {
    if (&shard == visited_) return;
    shard.writer.ObserveOpen();
    // Another open changes nothing for a shard that is read on every scrape, unless it puts a copy in its place.
    const bool may_be_copied = directory_.folder().layered && shard.state == liveness::State::kUnknown;
    if (shard.dead() || may_be_copied) opened_.insert(&shard);
    return;
  }
  shard.replaced = shard.replaced || touch == watch::Touch::kReplaced;
  changed_.insert(&shard);
}

Result<bool> Keeper::Update(Depth depth) {
  misplaced_ = false;
  exhaustion_.reset();
  if (!directory_.troubled().empty() && depth != Depth::kEvents) RetryClipped();
  VisitAll(changed_);
  if (depth != Depth::kEvents) {
    VisitAll(opened_);
    CheckWriters();
    ReadUnfrozen(depth);
  }
  if (seals_changed_) ApplySeals();
  if (exhaustion_) return *exhaustion_;
  return !misplaced_;
}

void Keeper::VisitAll(Directory::Shards& queue) {
  if (queue.empty()) return;
  for (Shard* shard : InInodeOrder(queue)) Visit(*shard, Purpose::kProbe);
  if (queue.empty()) queue = Directory::Shards();  // Walking a set costs as much as it once held.
}

// Our own open raises IN_OPEN, which the kernel may merge with a writer's. So the queue is drained
// between the open and the probe: every open reported so far precedes the probe, which will see its
// writer, and every later one is somebody else's.
void Keeper::Visit(Shard& shard, Purpose purpose) {
  const UniqueFd file = Open(shard);
  if (!file) return;
  visited_ = &shard;
  tree_.Drain();
  visited_ = nullptr;
  const bool opened = opened_.erase(&shard) > 0;
  const bool changed = changed_.erase(&shard) > 0;

  if (changed || opened || purpose == Purpose::kProbe) Probe(shard, file);
  // Through another name, a writer could come without an event in this directory.
  const bool freeze =
      shard.writer.evidence() == Evidence::kLeaseFree && directory_.folder().watched() && shard.file.links <= 1;
  if (shard.superseded || (purpose == Purpose::kProbe && !changed && (!freeze || shard.frozen))) {
    Publish(shard, freeze);
    return;
  }

  Publish(shard, false);
  if (freeze || changed) shard.mapping = {};
  if (const Status loaded = loader_.Load(shard, file, changed); !loaded) {
    Fail(shard, loaded.error());
    return;
  }
  shard.replaced = false;
  Publish(shard, freeze);
  if (!freeze) Map(shard, file);
  if (archives_.contains(&shard) || retired_.contains(&shard)) seals_changed_ = true;
}

UniqueFd Keeper::Open(Shard& shard) {
  const watch::Folder& folder = directory_.folder();
  auto file = OpenEntry(folder.fd.get(), shard.file_name);
  const auto status = file ? Stat(*file) : file.error();
  if (status && status->id == shard.file.id) {
    shard.file.links = status->links;
    return std::move(*file);
  }
  if ((status || IsAbsence(status.error())) && !folder.error) {
    tree_.Doubt(folder, shard.file_name);
    misplaced_ = true;
  } else {
    Fail(shard, status ? Error{"its directory cannot be read", EACCES} : status.error());
  }
  return {};
}

/// The shard keeps its last values, and is tried again at the next update.
void Keeper::Fail(Shard& shard, const Error& error) {
  Troubles troubles = shard.troubles;
  troubles.access = error;
  directory_.SetTroubles(shard, std::move(troubles));
  Touch(shard, watch::Touch::kChanged);
  if (!shard.loaded && IsExhaustion(error)) exhaustion_ = error;
}

void Keeper::Probe(Shard& shard, const UniqueFd& file) {
  const bool archive = shard::IsArchive(shard.name);
  if (!probe_ || directory_.folder().remote) {
    const Evidence why_not = probe_ ? Evidence::kRemote : Evidence::kDisabled;
    shard.writer = liveness::Writer(archive ? Evidence::kArchive : why_not);
    return;
  }
  ++probes_;
  const liveness::Lease lease = liveness::ProbeLease(file);
  if (archive && lease != liveness::Lease::kFree) {
    shard.writer = liveness::Writer(Evidence::kArchive);
    return;
  }
  const auto previous = shard.writer.process();
  shard.writer.ObserveLease(lease, shard.file.id, shard.name.id);
  if (shard.writer.process() != previous) NoteProcess(shard);
}

void Keeper::NoteProcess(Shard& shard) {
  const auto& process = shard.writer.process();
  if (!process) return;
  if (liveness::StartTime(*process) > shard.file.born_ns() + kClockSlackNs) shard.inherited = true;
  if (std::exchange(ids_are_pids_, true)) return;
  // Now /proc may overrule a lease here.
  for (Shard* other : directory_.unfrozen()) {
    if (other->writer.evidence() == Evidence::kOtherProcessHolds) other->writer.RequestCensus();
  }
  wants_census_ = true;
}

/// Makes the writer's verdict the shard's state.
void Keeper::Publish(Shard& shard, bool frozen) {
  const bool was_dead = shard.dead();
  directory_.SetState(shard, shard.writer.state(), frozen);
  if (was_dead && !shard.dead()) {
    shard.inherited = shard.entries.size() > 0 && shard.writer.evidence() != Evidence::kStillWritten;
    shard.read_since_death = false;
  }
  wants_census_ = wants_census_ || shard.writer.wants_census();
}

void Keeper::Map(Shard& shard, const UniqueFd& file) {
  // Only reads are sure to show another host's writes.
  if (directory_.folder().remote || shard.file.size < shard::kHeaderBytes) {
    shard.mapping = {};
    return;
  }
  const std::size_t needed = shard.readable == 0
                                 ? shard::kHeaderBytes
                                 : shard.entries.offsets[shard.readable - 1] + static_cast<std::size_t>(shard.width);
  if (shard.mapping.size() >= needed) return;
  shard.mapping = {};
  shard.mapping = Mapping::Map(file, std::min<std::size_t>(shard.file.size, (2 * needed) + (64 << 10)));
}

/// A copy, which visits to its shards leave as it is.
std::span<Shard* const> Keeper::Unfrozen() {
  if (std::exchange(unfrozen_version_, directory_.version()) != directory_.version())
    unfrozen_ = InInodeOrder(directory_.unfrozen());
  return unfrozen_;
}

void Keeper::CheckWriters() {
  const auto now = Clock::now();
  const bool watched = directory_.folder().watched();
  if (!probe_ || (watched && now - writers_checked_ < kWriterCheckInterval)) return;
  writers_checked_ = now;
  std::map<liveness::Process, bool> ended;
  for (Shard* shard : Unfrozen()) {
    liveness::Writer& writer = shard->writer;
    if (const auto& process = writer.process()) {
      const auto [known, is_new] = ended.try_emplace(*process);
      if (is_new) known->second = liveness::HasEnded(*process);
      if (known->second) Visit(*shard, Purpose::kProbe);
    } else if (writer.lease_usable()) {
      Visit(*shard, Purpose::kProbe);
    } else if (writer.evidence() == Evidence::kOtherProcessHolds) {
      writer.RequestCensus();
    }
    if (writer.may_be_reopened() && now - census_taken_ > kSlowCensusInterval) writer.RequestCensus();
    wants_census_ = wants_census_ || writer.wants_census();
  }
}

void Keeper::ReadUnfrozen(Depth depth) {
  const std::span<Shard* const> shards = Unfrozen();
  for (std::size_t i = 0; i < shards.size(); ++i) {
    Shard* const shard = shards[i];
    PrefetchAhead(shards.subspan(i));
    if (shard->superseded) continue;
    const bool wants_values = depth == Depth::kValues || shard->is_gauge();
    if (!wants_values && !shard->mapping) continue;
    const auto outcome = wants_values ? loader_.ReadMapped(*shard) : Loader::CheckMapped(*shard);
    if (outcome == Loader::Outcome::kNeedsReload) {
      shard->mapping = {};
      changed_.insert(shard);
    }
    if (outcome != Loader::Outcome::kRead) Visit(*shard, Purpose::kRead);
    if (shard->writer.state() != shard->state) Publish(*shard, false);
  }
}

bool Keeper::WantsCensus() {
  wants_census_ = wants_census_ && std::ranges::any_of(directory_.unfrozen(),
                                                       [](const Shard* shard) { return shard->writer.wants_census(); });
  return wants_census_;
}

void Keeper::TakeIn(const liveness::Census& census) {
  census_taken_ = Clock::now();
  for (Shard* shard : directory_.unfrozen()) {
    if (!shard->writer.wants_census()) continue;
    shard->writer.ObserveHolders(census, shard->file.id, shard->name.id);
    NoteProcess(*shard);
    Publish(*shard, false);
  }
  for (Shard* shard : directory_.unfrozen()) {
    if (!shard->writer.wants_census()) continue;
    shard->writer.Conclude(census, shard->file.id, shard->name.id, ids_are_pids_);
    Publish(*shard, false);
  }
}

void Keeper::ApplySeals() {
  std::set<std::string> sealed;
  for (const Shard* archive : archives_) sealed.insert(archive->seal);
  for (const auto& [shard, batch] : retired_) {
    const bool superseded = sealed.contains(batch);
    if (std::exchange(shard->superseded, superseded) == superseded) continue;
    if (superseded) {
      directory_.Replace(*shard, {}, 0);
    } else {
      changed_.insert(shard);
      Visit(*shard, Purpose::kRead);
    }
  }
  seals_changed_ = false;
}

void Keeper::RetryClipped() {
  const auto has_room = [this](const Catalog::MetricId& id) { return directory_.catalog().HasRoom(id); };
  for (Shard* shard : directory_.troubled()) {
    if (std::ranges::any_of(shard->troubles.clipped, has_room)) changed_.insert(shard);
  }
}

}  // namespace multiproc::store
