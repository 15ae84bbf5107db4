#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "multiproc/base/result.h"
#include "multiproc/report/terminal.h"

namespace multiproc::commands {

/// The whole terminal, for as long as this lives. There may be one.
class Screen {
 public:
  enum class Press : std::uint8_t { kNothing, kOther, kQuit, kUp, kDown, kPageUp, kPageDown, kHome, kEnd };

  /// Fails if the terminal is of no known kind, or cannot place its cursor.
  static Result<std::unique_ptr<Screen>> Take();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  static std::size_t width();
  static std::size_t height();
  /// Changes only what differs. What does not fit is cut off.
  void Show(const std::vector<report::Spans>& lines) const;
  /// A change of size is `kOther`, and the terminal's end is `kQuit`.
  static Press Await(std::chrono::milliseconds patience);

 private:
  explicit Screen(bool has_colour) : has_colour_(has_colour) {}

  bool has_colour_;
};

}  // namespace multiproc::commands
