#include "multiproc/store/run_probe.h"

#include <sys/stat.h>

#include <algorithm>

#include "multiproc/store/file_bytes.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;
using liveness::State;

/// A dead run comes back by creating shards, save for the rare writer that reuses an id.
constexpr auto kDeadRunInterval = 60s;
constexpr auto kLiveRunInterval = 1s;

/// Opens nothing but a regular file.
Result<UniqueFd> OpenShard(const std::string& path) {
  const auto status = StatLink(path);
  if (!status || !S_ISREG(status->mode)) return Error{path, ENOENT};
  return OpenEntry(AT_FDCWD, path);
}

State ProbeShard(const std::string& path) {
  const auto file = OpenShard(path);
  if (!file) return IsAbsence(file.error()) ? State::kDead : State::kUnknown;
  const liveness::Lease lease = liveness::ProbeLease(*file);
  if (lease == liveness::Lease::kRefused) return State::kUnknown;
  return lease == liveness::Lease::kHeld ? State::kAlive : State::kDead;
}

/// Whether a gauge shard has set `marker`; nothing if it has not declared it.
std::optional<bool> ReadMarker(const UniqueFd& file, const std::string& marker) {
  // A server declares its marker as it starts, so a large shard need not be read to its end.
  constexpr std::uint32_t kMostRead = 1 << 20;
  FileBytes bytes;
  bytes.Reset(file);
  const std::uint32_t end = std::min(shard::ReadUsed(bytes).value_or(0), kMostRead);
  bytes.ReadAheadTo(end);
  std::optional<bool> set;
  shard::Walk(bytes, {.end = end}, shard::DetectWidth(bytes, end), end, [&](const shard::Entry& entry) {
    const auto key = shard::ParseKey(entry.key, shard::Type::kGauge);
    if (key && key->metric == marker) set = set.value_or(false) || entry.value != 0;
  });
  return set;
}

}  // namespace

std::optional<std::int64_t> SettledModification(const std::string& path) {
  constexpr std::int64_t kCoarseNs = 50'000'000;
  const auto status = Stat(path);
  if (!status) return 0;
  if (std::abs(WallNanoseconds() - status->modified_ns) < kCoarseNs) return std::nullopt;
  return status->modified_ns;
}

void RunProbe::Aim(std::vector<std::string> directories) {
  std::optional<std::int64_t> modified = 0;
  for (const std::string& directory : directories) {
    const auto own = SettledModification(directory);
    modified = own && modified ? std::max(own, modified) : std::nullopt;
  }
  if (!modified || modified != modified_ns_ || directories != directories_) writer_expiry_ = engine_expiry_ = {};
  modified_ns_ = modified;
  directories_ = std::move(directories);
}

void RunProbe::Accept(const Activity& activity) {
  orphaned_ = activity.orphaned;
  writer_expiry_ = engine_expiry_ = {};
}

/// Calls `visit` with each shard's path and name until it returns false. Returns false if the shards are not all known.
template <typename Visit>
bool RunProbe::ForEachShard(Visit visit) const {
  bool known = true;
  for (const std::string& path : directories_) {
    const auto directory = OpenDirectory(path);
    if (!directory && IsAbsence(directory.error())) continue;
    const auto entries = directory ? ListDirectory(*directory) : directory.error();
    known = known && entries && !watch::IsRemote(*directory);
    if (!entries) continue;
    for (const DirectoryEntry& entry : *entries) {
      const auto name = shard::ParseName(entry.name);
      if (name && !visit(path + '/' + entry.name, *name)) return known;
    }
  }
  return known;
}

State RunProbe::Writer() {
  const bool holds = witness_.empty() ? Clock::now() < writer_expiry_ : ProbeShard(witness_) == writer_;
  if (holds) return writer_;
  const State before = writer_;
  writer_ = use_leases_ ? ProbeWriters() : State::kUnknown;
  writer_expiry_ = Clock::now() + kDeadRunInterval;
  if (writer_ != before) engine_expiry_ = {};
  return writer_;
}

State RunProbe::ProbeWriters() {
  State state = State::kDead;
  const bool known = ForEachShard([&](const std::string& path, const shard::Name& /*name*/) {
    witness_ = path;
    state = ProbeShard(path);
    return state == State::kDead;
  });
  if (state == State::kDead || !known) witness_.clear();
  return known ? state : State::kUnknown;
}

std::optional<State> RunProbe::Engine() {
  const State writer = Writer();
  if (marker_.empty() || (!may_gain_engine() && Clock::now() < engine_expiry_)) return engine_;
  engine_ = ProbeEngines();
  engine_expiry_ = Clock::now() + (writer == State::kAlive ? kLiveRunInterval : kDeadRunInterval);
  return engine_;
}

std::optional<State> RunProbe::ProbeEngines() {
  std::optional<State> engine;
  declares_marker_ = false;
  ForEachShard([&](const std::string& path, const shard::Name& name) {
    if (name.type != shard::Type::kGauge) return true;
    const auto file = OpenShard(path);
    const auto set = file ? ReadMarker(*file, marker_) : std::nullopt;
    declares_marker_ = declares_marker_ || set.has_value();
    if (set.value_or(false)) engine = std::min(engine.value_or(State::kDead), ProbeEngine(*file, name.id));
    // No engine is more alive than the run's most alive writer.
    return engine != writer_;
  });
  return engine;
}

State RunProbe::ProbeEngine(const UniqueFd& file, const std::string& writer_id) const {
  const auto status = Stat(file);
  if (!status || writer_ != State::kAlive) return writer_;
  liveness::Writer writer;
  writer.ObserveLease(liveness::ProbeLease(file), status->id, writer_id);
  const bool orphaned = !writer.process() && std::ranges::find(orphaned_, status->id) != orphaned_.end();
  return orphaned ? State::kDead : writer.state();
}

bool RunProbe::HasChanged() {
  const std::tuple before(modified_ns_, writer_, engine_);
  Aim(directories_);
  const auto engine = Engine();
  return !modified_ns_ || std::tuple(modified_ns_, writer_, engine) != before;
}

}  // namespace multiproc::store
