#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "multiproc/base/clock.h"

namespace multiproc::health {

/// What the server has said of a rank.
struct Testimony {
  /// What the latest round of `GET`s came to.
  enum class Word : std::uint8_t {
    kUnasked,  ///< It cannot be asked, or its answers tell nothing.
    kAwaited,  ///< The first round is not over.
    kClosed,   ///< It refuses connections.
    kReady,
    kPaused,
    kFailing,  ///< It says that it cannot serve.
    kSilent,   ///< It takes connections, and does not say whether it is ready.
    kMute,     ///< It is ready, and does not say whether it is paused. That question may go through the engine.
  };

  /// A request for one token. Whether it passed is for the rank's counters to show.
  struct TestRequest {
    enum class Ending : std::uint8_t { kNone, kAnswered, kUnanswered, kRefused };

    Ending ending = Ending::kNone;
    Clock::time_point began;
    std::string answer;  ///< In words.
  };

  Word word = Word::kUnasked;
  std::string detail;       ///< For any word but `kReady`. Empty where there is no server to ask.
  Clock::time_point since;  ///< When the first round with this word began.
  Clock::time_point asked;  ///< When the latest did.
  TestRequest test;         ///< The last to have ended.
  std::optional<Clock::time_point> testing_since;  ///< While a test is under way.
  std::optional<Clock::time_point> last_testing;   ///< When a test of another rank of the server was last under way.

  bool is_stuck() const { return word >= Word::kFailing; }
};

}  // namespace multiproc::health
