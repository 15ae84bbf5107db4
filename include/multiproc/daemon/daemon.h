#pragma once

#include "multiproc/config/command_line.h"

namespace multiproc::daemon {

/// Serves until SIGTERM or SIGINT. Fails if it cannot start.
Status Serve(const config::Invocation& invocation, const config::Config& config);

}  // namespace multiproc::daemon
