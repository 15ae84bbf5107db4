#include "multiproc/compaction/transaction.h"

#include <cerrno>
#include <random>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/shard/archive.h"

namespace multiproc::compaction {
namespace {

constexpr const char* kTakenUp = "in use or changed since the plan";

std::string NewBatchId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

std::string OriginalId(const Source& source) {
  const auto earlier = shard::ParseRetiredId(source.name.id);
  return earlier ? earlier->original_id : source.name.id;
}

std::string RetiredName(const Source& source, const std::string& batch) {
  return shard::FormatName({source.name.type, source.name.mode, shard::RetiredId({batch, OriginalId(source)})});
}

/// A shard that was empty when the plan was made may have had a writer since.
bool IsUnchanged(const UniqueFd& file, const Source& source) {
  store::FileBytes bytes;
  bytes.Reset(file);
  return shard::ReadUsed(bytes) == source.used && !bytes.error();
}

}  // namespace

Transaction::Transaction(const Workspace& workspace, Batch batch, Summary& summary, std::function<void()> step)
    : workspace_(workspace), batch_(std::move(batch)), summary_(summary), step_(std::move(step)), id_(NewBatchId()) {}

Status Transaction::Retire() {
  for (const Source& source : batch_.sources) {
    step_();
    if (!workspace_.OpenUnused(source.file_name, source.file.id)) {
      ++summary_.left_alone[kTakenUp];
      continue;
    }
    const Status renamed = workspace_.Rename(source.file_name, RetiredName(source, id_));
    if (renamed) {
      retired_.push_back(source);
    } else if (const int code = renamed.error().error_number;
               code == ENOENT || code == EEXIST || code == ENAMETOOLONG) {
      ++summary_.left_alone[code == ENAMETOOLONG ? "the name is too long" : kTakenUp];
    } else {
      return renamed;
    }
  }
  return {};
}

/// It must leave the batch, or the seal would hide it; if a new writer has its name, for a batch of its own.
Status Transaction::GiveBack(const Source& source) {
  const std::string name = RetiredName(source, id_);
  Status renamed = workspace_.Rename(name, source.file_name);
  if (!renamed && renamed.error().error_number == EEXIST)
    renamed = workspace_.Rename(name, RetiredName(source, NewBatchId()));
  return !renamed && renamed.error().error_number == ENOENT ? Status() : renamed;
}

void Transaction::Abandon() {
  // One that keeps its retired name is still counted, and the next run takes it up.
  for (const Source& source : std::exchange(retired_, {})) std::ignore = GiveBack(source);
}

Status Transaction::Complete(const Limits& limits, const process::MappingScan* mappings) {
  const bool folding = !batch_.archive_name.empty();
  const auto no_room = [&] {
    return Error{fmt::format("{}/{} cannot be made within limits.memory", workspace_.path(), batch_.archive_name)};
  };
  ArchiveBuilder builder(batch_.sources.front().name, batch_.width, limits.memory);
  if (const auto& old = batch_.old_archive) {
    const UniqueFd file = workspace_.OpenUnused(old->file_name, old->file.id);
    if (!file || !builder.Add(file, *old))
      return builder.is_full() ? no_room()
                               : Error{fmt::format("something else is using {}/{}", workspace_.path(), old->file_name)};
  }
  std::vector<Source> taken;
  for (const Source& source : retired_) {
    step_();
    const std::string name = RetiredName(source, id_);
    const bool mapped = mappings != nullptr && mappings->MayBeMapped(source.file, name, ParseIndex(OriginalId(source)));
    const UniqueFd file = mapped ? UniqueFd() : workspace_.OpenUnused(name, source.file.id);
    if (file && (folding ? builder.Add(file, source) : IsUnchanged(file, source))) {
      taken.push_back(source);
      continue;
    }
    if (builder.is_full()) return no_room();
    if (Status given = GiveBack(source); !given) return given;
    ++summary_.left_alone[mapped ? "on overlayfs, and a process may have it mapped" : kTakenUp];
  }
  retired_ = std::move(taken);

  if (Status written = folding && !retired_.empty() ? WriteArchive(builder, limits) : Status(); !written)
    return written;
  return RemoveSources(folding);
}

Status Transaction::WriteArchive(const ArchiveBuilder& builder, const Limits& limits) {
  const std::string bytes = builder.Build(id_);
  if (bytes.size() > limits.bytes_per_shard)
    return Error{fmt::format("{}/{} would exceed limits.bytes_per_shard", workspace_.path(), batch_.archive_name)};
  const auto allocated = workspace_.Commit(batch_, bytes);
  if (!allocated) return allocated.error();
  ++summary_.archives_written;
  summary_.archives_created += batch_.old_archive ? 0 : 1;
  summary_.bytes_freed -=
      static_cast<std::int64_t>(*allocated - (batch_.old_archive ? batch_.old_archive->file.allocated : 0));
  return {};
}

Status Transaction::RemoveSources(bool folded) {
  const std::vector<Source> sources = std::exchange(retired_, {});
  (folded ? summary_.folded : summary_.removed) += sources.size();
  // The archive must reach the disk before its sources leave it.
  if (Status synced = folded ? workspace_.Sync() : Status(); !synced) return synced;
  for (const Source& source : sources) {
    step_();
    if (Status removed = workspace_.Remove(RetiredName(source, id_)); !removed) return removed;
    summary_.bytes_freed += static_cast<std::int64_t>(source.file.allocated);
  }
  return {};
}

}  // namespace multiproc::compaction
