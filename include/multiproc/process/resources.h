#pragma once

#include <cstddef>

/// What this process may use.
namespace multiproc::process {

/// As far as the hard limit allows.
void RaiseDescriptorLimit();
std::size_t DescriptorLimit();

}  // namespace multiproc::process
