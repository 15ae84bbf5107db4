#pragma once

#include <functional>
#include <string>
#include <vector>

#include "multiproc/base/result.h"

namespace multiproc {

/// Another program, to be run with no shell and no input.
struct Program {
  std::vector<std::string> arguments;  ///< The first is looked for in `PATH`.
  std::vector<std::string> environment;
  std::function<bool()> is_overdue;  ///< It is asked many times a second.
  std::size_t limit = 0;             ///< On its output.
  bool takes_errors = false;         ///< Its standard error is part of its output.
};

struct ProgramRun {
  enum class Fate : std::uint8_t { kExited, kSignalled, kOverdue, kOverLimit };

  std::string output;
  Fate fate = Fate::kExited;
  int code = 0;  ///< Its exit status, or the signal.
};

/// Fails only if it cannot be started. Whatever is left of it and of its children afterwards is killed.
Result<ProgramRun> RunProgram(const Program& program);

/// Ours, each as `NAME=VALUE`.
std::vector<std::string> Environment();

}  // namespace multiproc
