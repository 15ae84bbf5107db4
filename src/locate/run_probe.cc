#include <sys/stat.h>

#include <algorithm>

#include "multiproc/locate/directory.h"
#include "multiproc/locate/root_chooser.h"
#include "multiproc/roster/probe.h"
#include "multiproc/shard/reader.h"

namespace multiproc::locate {
namespace {

using namespace std::chrono_literals;

/// A dead run comes back by creating shards, save for the rare writer that reuses an id.
constexpr auto kDeadRunInterval = 60s;
constexpr auto kLiveRunInterval = 1s;

/// Opens nothing but a regular file.
Result<UniqueFd> OpenShard(const UniqueFd& directory, const std::string& name) {
  const auto status = StatLink(name, directory.get());
  if (!status || !S_ISREG(status->mode)) return Error{name, Cause::kNotFound};
  return OpenEntry(directory.get(), name);
}

Liveness ProbeShard(const UniqueFd& directory, const std::string& name) {
  const auto file = OpenShard(directory, name);
  if (!file) return file.error().cause == Cause::kNotFound ? Liveness::kDead : Liveness::kUnknown;
  const roster::Lease lease = roster::ProbeLease(*file);
  if (!IsAnswer(lease)) return Liveness::kUnknown;
  return lease == roster::Lease::kHeld ? Liveness::kAlive : Liveness::kDead;
}

/// Whether a gauge shard has set `marker`; nothing if it has not declared it.
std::optional<bool> ReadMarker(const UniqueFd& file, const roster::Marker& marker) {
  // A server declares its marker as it starts, so a large shard need not be read to its end.
  constexpr std::uint32_t kMostRead = 1 << 20;
  shard::FileBytes bytes;
  bytes.Reset(file);
  const std::uint32_t end = std::min(shard::ReadUsed(bytes).value_or(0), kMostRead);
  bytes.ReadAheadTo(end);
  return marker.IsSetIn(bytes, end);
}

}  // namespace

std::optional<std::int64_t> ReliableModificationTime(const std::string& path) {
  constexpr std::int64_t kCoarseNs = 50'000'000;
  const auto status = Stat(path);
  if (!status) return 0;
  if (std::abs(WallNanoseconds() - status->modified_ns) < kCoarseNs) return std::nullopt;
  return status->modified_ns;
}

void RunProbe::Aim(std::vector<Site> directories) {
  std::optional<std::int64_t> modified = 0;
  for (const Site& directory : directories) {
    const auto own = ReliableModificationTime(directory.path);
    modified = own && modified ? std::max(own, modified) : std::nullopt;
  }
  if (!modified || modified != modified_ns_ || directories != directories_) writer_expiry_ = engine_expiry_ = {};
  modified_ns_ = modified;
  directories_ = std::move(directories);
}

void RunProbe::Accept(const roster::Activity& activity) {
  orphaned_ = activity.orphaned;
  writer_expiry_ = engine_expiry_ = {};
}

/// Calls `visit` with each shard's site, directory and file name until it returns false. Returns false if the shards
/// are not all known.
template <typename Visit>
bool RunProbe::ForEachShard(Visit visit) const {
  bool known = true;
  for (const Site& site : directories_) {
    const auto directory = OpenTrusted(site.path, site.owners);
    if (!directory && (directory.error().cause == Cause::kNotFound || directory.error().cause == Cause::kUntrusted))
      continue;
    bool goes_on = true;
    const auto look = [&](const DirectoryEntry& entry) {
      const auto name = shard::ParseName(entry.name);
      goes_on = !name || visit(site, *directory, entry.name, *name);
      return goes_on;
    };
    known = directory && ForEachEntry(*directory, look) && !IsRemote(*directory) && known;
    if (!goes_on) break;
  }
  return known;
}

bool RunProbe::IsStillHeld() const {
  if (!held_shard_) return false;
  const auto& [site, file_name] = *held_shard_;
  const auto directory = OpenTrusted(site.path, site.owners);
  return directory && ProbeShard(*directory, file_name) == writer_;
}

Liveness RunProbe::Writer(Clock::time_point now) {
  if (held_shard_ ? IsStillHeld() : now < writer_expiry_) return writer_;
  const Liveness before = writer_;
  writer_ = use_leases_ ? ProbeWriters() : Liveness::kUnknown;
  writer_expiry_ = now + kDeadRunInterval;
  if (writer_ != before) engine_expiry_ = {};
  return writer_;
}

Liveness RunProbe::ProbeWriters() {
  Liveness state = Liveness::kDead;
  const bool known = ForEachShard(
      [&](const Site& site, const UniqueFd& directory, const std::string& file_name, const shard::Name& /*name*/) {
        state = ProbeShard(directory, file_name);
        if (state != Liveness::kDead) held_shard_.emplace(site, file_name);
        return state == Liveness::kDead;
      });
  if (state == Liveness::kDead || !known) held_shard_.reset();
  return known ? state : Liveness::kUnknown;
}

std::optional<Liveness> RunProbe::Engine(Clock::time_point now) {
  const Liveness writer = Writer(now);
  if (marker_.names().empty() || (!may_gain_engine() && now < engine_expiry_)) return engine_;
  engine_ = ProbeEngines();
  engine_expiry_ = now + (writer == Liveness::kAlive ? kLiveRunInterval : kDeadRunInterval);
  return engine_;
}

std::optional<Liveness> RunProbe::ProbeEngines() {
  std::optional<Liveness> engine;
  declares_marker_ = false;
  ForEachShard(
      [&](const Site& /*site*/, const UniqueFd& directory, const std::string& file_name, const shard::Name& name) {
        if (name.type != Type::kGauge) return true;
        const auto file = OpenShard(directory, file_name);
        const auto set = file ? ReadMarker(*file, marker_) : std::nullopt;
        declares_marker_ = declares_marker_ || set.has_value();
        if (set.value_or(false)) engine = std::min(engine.value_or(Liveness::kDead), ProbeEngine(*file, name.id));
        // No engine is more alive than the run's most alive writer.
        return engine != writer_;
      });
  return engine;
}

Liveness RunProbe::ProbeEngine(const UniqueFd& file, const std::string& writer_id) const {
  const auto status = Stat(file);
  if (!status || writer_ != Liveness::kAlive) return writer_;
  const roster::WriterState writer = roster::Next({}, roster::Probe(file, *status, writer_id, std::nullopt));
  const bool orphaned = !writer.process && std::ranges::find(orphaned_, status->id) != orphaned_.end();
  return orphaned ? Liveness::kDead : writer.liveness();
}

bool RunProbe::HasChanged(Clock::time_point now) {
  const std::tuple before(modified_ns_, writer_, engine_);
  Aim(directories_);
  const auto engine = Engine(now);
  return !modified_ns_ || std::tuple(modified_ns_, writer_, engine) != before;
}

}  // namespace multiproc::locate
