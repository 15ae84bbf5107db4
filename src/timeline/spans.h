#pragma once

#include <chrono>

namespace multiproc::timeline {

/// How far back the history goes.
inline constexpr std::chrono::seconds kSpan(600);
/// The least time between the points that are kept, and the time that tokens and CPU are counted over.
inline constexpr std::chrono::seconds kStep(4);
/// The time that latency is taken over, and that a rank must stand out in.
inline constexpr std::chrono::seconds kWindow(60);

}  // namespace multiproc::timeline
