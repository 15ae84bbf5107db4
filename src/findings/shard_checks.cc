#include <algorithm>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"
#include "multiproc/base/users.h"

namespace multiproc::findings {
namespace {

void CheckTroubles(const snapshot::Snapshot& snapshot, const std::string& directory, const Limits& limits,
                   Findings& out) {
  for (const snapshot::Shard* shard : snapshot.troubled) {
    const std::string path = directory + '/' + shard->file_name;
    const snapshot::Troubles& troubles = shard->troubles;
    if (troubles.access)
      out.push_back(
          AccessFinding(path, "cannot read it: " + troubles.access->Reason(), *troubles.access, "shard_damaged"));
    if (!troubles.damage.empty()) out.push_back({"shard_damaged", path, troubles.damage});
    if (!troubles.excess.empty()) out.push_back({"limit_exceeded", path, troubles.excess});
    if (troubles.crowded_out) {
      out.push_back({"limit_exceeded", path,
                     fmt::format("it has families for which limits.families ({}) or limits.memory ({}) leaves no room",
                                 limits.families, HumanBytes(limits.memory))});
    }
  }
  if (IsNear(snapshot.metrics.size(), limits.families)) {
    out.push_back(
        {"limit_near", directory, fmt::format("{} of limits.families ({})", snapshot.metrics.size(), limits.families)});
  }
  if (!IsNear(snapshot.used_bytes, limits.bytes_per_shard)) return;
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->troubles.any() || !IsNear(shard->used, limits.bytes_per_shard)) continue;
    out.push_back({"limit_near", directory + '/' + shard->file_name,
                   fmt::format("{} of limits.bytes_per_shard ({})", HumanBytes(shard->used),
                               HumanBytes(limits.bytes_per_shard))});
  }
}

void CheckLiveness(const snapshot::Snapshot& snapshot, const std::string& directory, Findings& out) {
  const std::size_t unknown = snapshot.shard_tally[Liveness::kUnknown];
  if (unknown == 0) return;
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->evidence == Evidence::kDisabled) return;
    if (shard->liveness != Liveness::kUnknown || shard->evidence == Evidence::kNotProbed) continue;
    Finding finding{"liveness_unknown", directory};
    if (shard->evidence == Evidence::kRemote) {
      finding.seen = "it is on a network or FUSE file system, where writers may be on other hosts";
      finding.special_remedy = "Move the root to a local file system, such as a tmpfs under /run.";
    } else if (shard->leases_unsupported) {
      finding.seen =
          "the kernel or the file system has no leases, as under gVisor, and /proc does not show every writer";
      finding.special_remedy =
          "Use a kernel that has leases, with fs.leases-enable set to 1, or set liveness to none and have the "
          "application call mark_process_dead.";
    } else {
      finding.seen = fmt::format("no lease is allowed on {}, which belong to {}; the exporter runs as {}",
                                 Counted(unknown, "shard"), UserName(shard->file.owner), UserName(::geteuid()));
    }
    out.push_back(std::move(finding));
    return;
  }
}

}  // namespace

void CheckShards(const service::RankInHand& seen, Findings& out) {
  CheckTroubles(seen.snapshot, seen.directory.path, seen.config.limits, out);
  CheckLiveness(seen.snapshot, seen.directory.path, out);
}

}  // namespace multiproc::findings
