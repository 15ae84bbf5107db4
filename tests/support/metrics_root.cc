#include "support/metrics_root.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "multiproc/base/file.h"
#include "multiproc/base/result.h"

namespace multiproc::testing {

namespace fs = std::filesystem;

MetricsRoot::MetricsRoot() { fs::create_directory(path_); }

std::string MetricsRoot::PathOf(const std::string& name) const { return (fs::path(path_) / name).lexically_normal(); }

void MetricsRoot::Write(const std::string& name, const std::vector<Entry>& entries) {
  constexpr std::size_t kSize = 1 << 16;
  std::shared_ptr<void>& mapping = mappings_[name];
  if (!mapping) {
    const fs::path file = PathOf(name);
    fs::create_directories(file.parent_path());
    const UniqueFd fd(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (fs::file_size(file) != kSize) fs::resize_file(file, kSize);
    mapping = {::mmap(nullptr, kSize, PROT_WRITE, MAP_SHARED, fd.get(), 0), [](void* data) { ::munmap(data, kSize); }};
  }
  const std::string bytes = ShardOf(entries);
  CHECK(mapping.get() != MAP_FAILED && bytes.size() <= kSize);
  std::ranges::copy(bytes, static_cast<char*>(mapping.get()));
}

std::string MetricsRoot::Save(const std::string& name, std::string_view bytes) const {
  const fs::path file = PathOf(name);
  fs::create_directories(file.parent_path());
  std::ofstream(file) << bytes;
  return file;
}

}  // namespace multiproc::testing
