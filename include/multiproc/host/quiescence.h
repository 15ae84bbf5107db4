#pragma once

#include <stop_token>

#include "multiproc/base/result.h"

namespace multiproc::host {

/// Waits until every `open` that was under way at the call has taken its file or failed.
///
/// `open` first resolves the name, and only then takes the write access that a lease can see. In between,
/// a thread is running or in uninterruptible sleep. So it is past that point once it has been seen in any
/// other state, or has used far more CPU time than the step takes. Where /proc does not show every
/// thread, a fixed wait stands in for those that it hides.
Status AwaitQuiescence(const std::stop_token& stop);

}  // namespace multiproc::host
