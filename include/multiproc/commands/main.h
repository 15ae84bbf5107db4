#pragma once

namespace multiproc::commands {

/// Runs the command, and gives its exit status. Data goes to standard output, and all else to standard error.
int Main(int argc, char** argv);

}  // namespace multiproc::commands
