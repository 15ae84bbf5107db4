#include "multiproc/daemon/state_format.h"

#include <algorithm>
#include <stdexcept>

#include <boost/crc.hpp>

namespace multiproc::daemon {
namespace {

constexpr std::string_view kName = "multiproc-exporter state ";
constexpr std::string_view kVersion = "1\n";

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// `T`, whether it is being written or read.
template <typename T, typename Wanted>
concept Either = std::same_as<std::remove_const_t<T>, Wanted>;

// Each record's fields, in their order on disk.
void Fields(auto& io, Either<FileId> auto& id) { io(id.device, id.inode, id.birth_ns); }
void Fields(auto& io, Either<host::Identity> auto& process) { io(process.pid, process.start_ticks); }
void Fields(auto& io, Either<store::SavedShard::SavedEntry> auto& entry) { io(entry.key, entry.offset, entry.value); }
void Fields(auto& io, Either<store::SavedShard> auto& shard) {
  io(shard.kind, shard.name, shard.file, shard.modified_ns, shard.writer, shard.entries);
}
void Fields(auto& io, Either<store::SavedDirectory> auto& directory) {
  io(directory.file, directory.keys, directory.shards, directory.masters);
}
void Fields(auto& io, Either<host::CpuAccounts::Account> auto& member) {
  io(member.rank, member.parent, member.own_seconds, member.reaped_seconds);
}
void Fields(auto& io, Either<host::CpuAccounts> auto& cpu) { io(cpu.seconds, cpu.members, cpu.parents); }

class FieldWriter {
 public:
  void operator()(const auto&... values) { (Put(values), ...); }

  std::string bytes;

 private:
  template <typename T>
  void Put(const T& value) {
    if constexpr (Scalar<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      Put(std::uint64_t{value.size()});
      bytes += value;
    } else if constexpr (requires { value.has_value(); }) {
      Put(std::uint8_t{value.has_value()});
      if (value) Put(*value);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (std::ranges::range<T>) {
      Put(std::uint64_t{value.size()});
      for (const auto& item : value) Put(item);
    } else {
      Fields(*this, value);
    }
  }
};

/// Throws `std::out_of_range` at the end of the bytes.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  void operator()(auto&... values) { (Get(values), ...); }

 private:
  std::string_view Take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_ = rest_.substr(size);
    return taken;
  }

  template <typename T>
  T Next() {
    T value{};
    Get(value);
    return value;
  }

  template <typename T>
  void Get(T& value) {
    if constexpr (Scalar<T>) {
      Take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else if constexpr (std::same_as<T, std::string>) {
      value = Take(Next<std::uint64_t>());
    } else if constexpr (requires { value.has_value(); }) {
      if (Next<std::uint8_t>() != 0) value = Next<typename T::value_type>();
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (auto left = Next<std::uint64_t>(); left > 0; --left) Get(value[Next<typename T::key_type>()]);
    } else if constexpr (std::ranges::range<T>) {
      for (auto left = Next<std::uint64_t>(); left > 0; --left)
        value.insert(value.end(), Next<typename T::value_type>());
    } else {
      Fields(*this, value);
    }
  }

  std::string_view rest_;
};

std::string EncodeFile(const auto& content, std::string_view boot) {
  FieldWriter writer{std::string(kName).append(kVersion)};
  writer(boot, content);
  writer(Checksum(writer.bytes));
  return std::move(writer.bytes);
}

template <typename T>
Result<T> DecodeFile(std::string_view bytes, std::string_view boot) {
  const Error damaged{"it is damaged"};
  const std::size_t header = kName.size() + kVersion.size();
  std::uint32_t checksum = 0;
  if (!bytes.starts_with(kName) || bytes.size() < header + sizeof checksum) return damaged;
  if (!bytes.substr(kName.size()).starts_with(kVersion)) return Error{"it is of a later version"};
  Reader(bytes.substr(bytes.size() - sizeof checksum))(checksum);
  bytes.remove_suffix(sizeof checksum);
  if (checksum != Checksum(bytes)) return damaged;
  try {
    std::string written_in;
    T content;
    Reader(bytes.substr(header))(written_in, content);
    return written_in == boot ? std::move(content) : T();
  } catch (const std::out_of_range&) {
    return damaged;
  }
}

}  // namespace

std::uint32_t Checksum(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

std::string Encode(const store::SavedCounts& counts, std::string_view boot) { return EncodeFile(counts, boot); }

std::string Encode(const host::CpuAccounts& cpu, std::string_view boot) { return EncodeFile(cpu, boot); }

Result<store::SavedCounts> DecodeCounts(std::string_view bytes, std::string_view boot) {
  auto counts = DecodeFile<store::SavedCounts>(bytes, boot);
  if (!counts) return counts;
  for (const store::SavedDirectory& directory : *counts) {
    for (const store::SavedShard& shard : directory.shards) {
      if (std::ranges::any_of(shard.entries, [&](const auto& entry) { return entry.key >= directory.keys.size(); }))
        return Error{"it is damaged"};
    }
  }
  return counts;
}

Result<host::CpuAccounts> DecodeCpu(std::string_view bytes, std::string_view boot) {
  return DecodeFile<host::CpuAccounts>(bytes, boot);
}

}  // namespace multiproc::daemon
