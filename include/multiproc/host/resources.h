#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <string>

/// What this process may use.
namespace multiproc::host {

/// Raises it as far as the hard limit allows, for as long as this lives.
class RaisedDescriptorLimit {
 public:
  RaisedDescriptorLimit();
  ~RaisedDescriptorLimit();
  RaisedDescriptorLimit(const RaisedDescriptorLimit&) = delete;
  RaisedDescriptorLimit& operator=(const RaisedDescriptorLimit&) = delete;

 private:
  rlimit before_{};
};

/// Old seccomp filters, as in Docker before 20.10.10, refuse `clone3` in a way that the C library takes as final. This
/// has it fall back on `clone`. There, the process and its children can gain no privileges afterwards.
void AllowThreads();

std::size_t DescriptorLimit();
/// On its address space or its data, whichever is lower.
std::size_t AddressLimit();
/// The lowest of the machine's memory and the limits of its cgroups. The arguments are for tests.
std::size_t ResidentLimit(const std::string& memberships = "/proc/self/cgroup",
                          const std::string& mounts = "/sys/fs/cgroup");

}  // namespace multiproc::host
