#include "multiproc/shard/archive.h"

#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::shard {
namespace {

constexpr std::string_view kArchive = "archive";
constexpr std::string_view kRetired = "retired-";
constexpr std::string_view kSealVersion1 = "multiproc-exporter archive 1 ";

}  // namespace

std::string ArchiveId(int ordinal) {
  return ordinal == 1 ? std::string(kArchive) : fmt::format("{}-{}", kArchive, ordinal);
}

bool IsArchive(const Name& name) {
  if (name.mode.live || !name.id.starts_with(kArchive)) return false;
  const std::string_view rest = std::string_view(name.id).substr(kArchive.size());
  return rest.empty() || (rest.starts_with('-') && ParseIndex(rest.substr(1)));
}

std::string RetiredId(const Retirement& retirement) {
  return fmt::format("{}{}-{}", kRetired, retirement.batch, retirement.original_id);
}

std::optional<Retirement> ParseRetiredId(std::string_view id) {
  if (!id.starts_with(kRetired)) return std::nullopt;
  id.remove_prefix(kRetired.size());
  if (id.find('-') != kBatchLength) return std::nullopt;
  return Retirement{std::string(id.substr(0, kBatchLength)), std::string(id.substr(kBatchLength + 1))};
}

std::string Seal(std::string_view batch) { return fmt::format("{}{}\n", kSealVersion1, batch); }

std::string ReadSeal(Bytes& bytes, std::uint32_t used) {
  constexpr std::size_t kLength = kSealVersion1.size() + kBatchLength + 1;
  const std::string_view seal = bytes.Read(used, kLength);
  if (seal.size() != kLength || !seal.starts_with(kSealVersion1) || !seal.ends_with('\n')) return {};
  return std::string(seal.substr(kSealVersion1.size(), kBatchLength));
}

}  // namespace multiproc::shard
