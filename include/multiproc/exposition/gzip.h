#pragma once

#include <string_view>

#include "multiproc/base/buffer.h"

namespace multiproc::exposition {

/// At the fastest level: exposition is so repetitive that higher ones gain little.
Buffer Gzip(std::string_view bytes);

}  // namespace multiproc::exposition
