#include "multiproc/daemon/state_files.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include <boost/crc.hpp>
#include <fmt/format.h>

#include "multiproc/locate/layout.h"

namespace multiproc::daemon {
namespace {

constexpr std::size_t kMostUnused = 16;
/// One that was in use more lately than this may be that of an exporter which is being restarted.
constexpr std::chrono::nanoseconds kShortestUnused = std::chrono::hours(2);
constexpr std::chrono::nanoseconds kLongestUnused = std::chrono::days(30);

Status MakePrivatePath(const std::filesystem::path& path) {
  if (Stat(path)) return {};
  if (path.has_relative_path()) {
    if (Status made = MakePrivatePath(path.parent_path()); !made) return made;
  }
  return ::mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST ? Status() : SystemError(path.native());
}

/// Fails with `kInUse` if another process has it, and with `kUntrusted` if it is not this user's directory.
Result<UniqueFd> Lock(const std::string& path) {
  const auto status = StatLink(path);
  if (!status) return status.error();
  if (!S_ISDIR(status->mode) || status->owner != ::geteuid()) return Error{path, Cause::kUntrusted};
  auto folder = OpenEntry(AT_FDCWD, path);
  const auto opened = folder ? Stat(*folder) : folder.error();
  if (!opened) return opened.error();
  if (opened->id != status->id) return Error{path, Cause::kUntrusted};
  if (::flock(folder->get(), LOCK_EX | LOCK_NB) == 0) return folder;
  return errno == EWOULDBLOCK ? Error{path, Cause::kInUse} : SystemError(path);
}

std::vector<std::string> FoldersIn(const std::string& directory) {
  return ExpandGlob(locate::EscapeGlob(directory) + "/exporter-[0-9a-f]*-[0-9]*");
}

void RemoveUnused(const std::string& directory, std::string_view spared) {
  std::vector<std::pair<std::int64_t, std::string>> folders;
  for (std::string& path : FoldersIn(directory)) {
    if (const auto status = StatLink(path)) folders.emplace_back(status->modified_ns, std::move(path));
  }
  std::ranges::sort(folders, std::greater());
  for (std::size_t i = 0; i < folders.size(); ++i) {
    const auto& [used_ns, path] = folders[i];
    const bool is_surplus = i >= kMostUnused && !path.starts_with(spared);
    if (WallNanoseconds() - used_ns < (is_surplus ? kShortestUnused : kLongestUnused).count()) continue;
    if (std::error_code ignored; const auto unused = Lock(path)) std::filesystem::remove_all(path, ignored);
  }
}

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
void Fields(auto& io, Either<merge::SavedChange> auto& change) { io(change.key, change.value, change.time); }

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

Result<StateFolder> StateFolder::Claim(const std::string& directory, std::string_view exporter,
                                       Clock::time_point patience) {
  constexpr int kMostAlike = 256;
  if (const Status made = MakePrivatePath(directory); !made) return made.error();
  const std::string stem = fmt::format("{}/exporter-{:08x}-", directory, Checksum(exporter));
  RemoveUnused(directory, stem);
  for (int number = 0; number < kMostAlike;) {
    const std::string path = stem + std::to_string(number);
    if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return SystemError(path);
    auto folder = Lock(path);
    if (folder && ::fchmod(folder->get(), S_IRWXU) != 0) return SystemError(path);
    if (folder) return StateFolder(std::move(*folder), path);
    const Cause cause = folder.error().cause;
    if (cause != Cause::kInUse && cause != Cause::kUntrusted) return folder.error();
    if (cause == Cause::kInUse && Clock::now() < patience) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } else {
      ++number;
    }
  }
  return Error{fmt::format("{} other exporters of this root use {}", kMostAlike, directory)};
}

std::vector<Result<StateFolder>> StateFolder::AllIn(const std::string& directory) {
  std::vector<Result<StateFolder>> folders;
  if (const auto top = OpenDirectory(directory); !top && top.error().cause != Cause::kNotFound)
    folders.emplace_back(top.error());
  for (const std::string& path : FoldersIn(directory)) {
    auto folder = OpenDirectory(path);
    folders.push_back(folder ? StateFolder(std::move(*folder), path) : Result<StateFolder>(folder.error()));
  }
  return folders;
}

Result<std::string> StateFolder::Read(const std::string& name) const {
  const auto file = OpenEntry(folder_.get(), name);
  return file ? ReadToEnd(file->get(), kMostBytesPerFile, std::nullopt) : file.error();
}

Status StateFolder::Replace(const std::string& name, std::string_view bytes, bool syncs) const {
  const std::string draft = name + ".draft";
  const UniqueFd file(
      ::openat(folder_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
  Status written = file ? WriteAll(file.get(), bytes) : SystemError(draft);
  if (written && syncs && ::fdatasync(file.get()) != 0) written = SystemError(draft);
  if (written && ::renameat(folder_.get(), draft.c_str(), folder_.get(), name.c_str()) != 0)
    written = SystemError(name);
  if (written && syncs) ::fsync(folder_.get());
  if (written) return {};
  ::unlinkat(folder_.get(), draft.c_str(), 0);
  return written.error().About(path_ + '/' + name);
}

void StateFolder::RemoveIf(const std::function<bool(const std::string&)>& is_unwanted) const {
  const auto entries = ListDirectory(PathTo(folder_));
  for (const DirectoryEntry& entry : entries ? *entries : std::vector<DirectoryEntry>()) {
    if (is_unwanted(entry.name)) ::unlinkat(folder_.get(), entry.name.c_str(), 0);
  }
}

void StateFolder::SetAside(const std::string& name) const {
  ::renameat(folder_.get(), name.c_str(), folder_.get(), (name + kSetAsideSuffix).c_str());
}

bool StateFolder::Touch() const {
  constexpr std::chrono::nanoseconds kOftenEnough = std::chrono::hours(1);
  const auto status = Stat(folder_);
  if (!status || status->links == 0) return false;
  if (WallNanoseconds() - status->modified_ns > kOftenEnough.count()) ::futimens(folder_.get(), nullptr);
  return true;
}

std::uint32_t Checksum(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

std::string Encode(const store::SavedCounts& counts, std::string_view boot) { return EncodeFile(counts, boot); }

std::string Encode(const host::CpuAccounts& cpu, std::string_view boot) { return EncodeFile(cpu, boot); }

std::string Encode(const std::vector<merge::SavedChange>& changes) { return EncodeFile(changes, ""); }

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

Result<std::vector<merge::SavedChange>> DecodeChanges(std::string_view bytes) {
  return DecodeFile<std::vector<merge::SavedChange>>(bytes, "");
}

}  // namespace multiproc::daemon
