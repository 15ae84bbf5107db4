#include "multiproc/host/resources.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include <fmt/core.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc::host {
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

void AllowThreads() {
  if (::syscall(SYS_clone3, nullptr, 0) == 0 || errno != EPERM) return;
  // Of two filters that give an error, the later one's counts.
  auto steps = std::to_array<sock_filter>({{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                           {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_clone3},
                                           {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | ENOSYS},
                                           {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}});
  const sock_fprog filter{steps.size(), steps.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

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

}  // namespace multiproc::host
