#include <exception>
#include <new>

#include "multiproc/base/heap.h"
#include "multiproc/commands/commands.h"

int main(int argc, char** argv) {
  using namespace multiproc;
  heap::Configure();
  try {
    const auto parsed = config::ParseCommandLine(argc, argv);
    if (const auto* status = std::get_if<config::ExitStatus>(&parsed)) return *status;
    return commands::Run(std::get<config::Invocation>(parsed));
  } catch (const std::bad_alloc&) {
    return commands::Fail(config::kFailure, "out of memory; see limits.memory");
  } catch (const std::exception& error) {
    return commands::Fail(config::kFailure, error.what());
  }
}
