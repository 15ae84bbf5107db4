#pragma once

#include <functional>

#include "multiproc/config/command_line.h"

namespace multiproc::daemon {

/// Serves until SIGTERM or SIGINT. Fails if it cannot start.
Status Serve(const config::Invocation& invocation, const config::Config& config,
             const std::function<void()>& on_listening);

}  // namespace multiproc::daemon
