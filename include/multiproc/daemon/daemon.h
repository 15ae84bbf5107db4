#pragma once

#include "multiproc/config/command_line.h"

namespace multiproc::daemon {

/// Serves until SIGTERM or SIGINT. Fails with `config::kBadUsage` or `config::kFailure` as the error's code.
Status Serve(const config::Invocation& invocation, const config::Config& config);

}  // namespace multiproc::daemon
