#pragma once

#include <optional>
#include <string>

#include "multiproc/report/terminal.h"

namespace multiproc::report {

/// What `top` has from a daemon. The three reports are null until it has answered.
struct Dashboard {
  std::string address;
  std::string trouble;  ///< Why they are not current, if they are not.
  json::value status;
  json::value history;
  json::value incidents;
};

/// The room that there is to show it in.
struct Viewport {
  std::size_t width = 80;
  std::optional<std::size_t> height;  ///< Nothing where there is room for all of it.
  bool is_ascii = false;
  std::size_t first_rank = 0;   ///< How far the ranks are scrolled. Rendering brings it within bounds.
  std::size_t ranks_shown = 0;  ///< Rendering sets it.
};

/// Throws if a report is not as this version gives it.
void RenderDashboard(const Dashboard& dashboard, Viewport& viewport, Terminal& out);

}  // namespace multiproc::report
