#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "multiproc/shard/format.h"
#include "multiproc/shard/reader.h"

/// The two marks that compaction leaves on disk, both invisible to the Python collector: a batch in the
/// names of the shards being folded, and the same batch in a seal after an archive's last entry. A shard
/// whose batch is sealed in an archive beside it is already counted there. See src/compaction/README.md.
namespace multiproc::shard {

/// `archive`, `archive-2`, …: the id of the `ordinal`th archive of a kind, from 1.
std::string ArchiveId(int ordinal);
/// True of other tools' archives too.
bool IsArchive(const Name& name);

struct Retirement {
  std::string batch;
  std::string original_id;
};

inline constexpr std::size_t kBatchLength = 16;

std::string RetiredId(const Retirement& retirement);
std::optional<Retirement> ParseRetiredId(std::string_view id);

std::string Seal(std::string_view batch);
/// The batch sealed at `used`. Empty for another tool's archive, and for a seal of a later version.
std::string ReadSeal(Bytes& bytes, std::uint32_t used);

}  // namespace multiproc::shard
