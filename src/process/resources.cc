#include "multiproc/process/resources.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include <fmt/core.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc::process {
namespace {

std::size_t SoftLimit(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

}  // namespace

RaisedDescriptorLimit::RaisedDescriptorLimit() {
  ::getrlimit(RLIMIT_NOFILE, &before_);
  const rlimit raised{.rlim_cur = before_.rlim_max, .rlim_max = before_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

RaisedDescriptorLimit::~RaisedDescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }

std::size_t DescriptorLimit() { return SoftLimit(RLIMIT_NOFILE); }

std::size_t AddressLimit() { return std::min(SoftLimit(RLIMIT_AS), SoftLimit(RLIMIT_DATA)); }

std::size_t ResidentLimit(const std::string& memberships, const std::string& mounts) {
  std::size_t lowest = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const auto text = ReadFile(memberships);
  if (!text) return lowest;
  for (const std::string_view line : Split(*text, '\n')) {
    const std::size_t path_start = line.find('/');
    if (path_start == std::string_view::npos) continue;
    const bool unified = line.starts_with("0::");
    if (!unified && !line.substr(0, path_start).ends_with(":memory:")) continue;
    // In a container only the top of the path may exist, and it is then the container's own group.
    for (std::string path = std::string(line.substr(path_start)) + '/'; !path.empty();) {
      path.resize(path.rfind('/'));
      for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        const auto value = ReadFile(fmt::format("{}{}{}/{}", mounts, unified ? "" : "/memory", path, name));
        if (value) lowest = std::min(lowest, ParseNumber<std::size_t>(Trim(*value)).value_or(SIZE_MAX));
      }
    }
  }
  return lowest;
}

}  // namespace multiproc::process
