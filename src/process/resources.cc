#include "multiproc/process/resources.h"

#include <sys/resource.h>

#include <cstdint>

namespace multiproc::process {
namespace {

std::size_t SoftLimit(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

}  // namespace

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

std::size_t DescriptorLimit() { return SoftLimit(RLIMIT_NOFILE); }

}  // namespace multiproc::process
