#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <stdexcept>

#include "fuzz/targets.h"

namespace multiproc::testing {
namespace {

double CpuSecondsFor(FuzzTarget target, std::string_view input) {
  const std::clock_t start = std::clock();
  RunWithinMemory(target, input);
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

/// Eight times the copies may take three times as long for each. A cost that grows with the square takes eight.
void Run(FuzzTarget target, std::string_view input) {
  RunWithinMemory(target, input);
  const std::string few = Expand(input, 100);
  if (few == input) return;
  const double allowed = 0.1 + (24 * CpuSecondsFor(target, few));
  const std::string many = Expand(input, 800);
  if (CpuSecondsFor(target, many) > allowed && CpuSecondsFor(target, many) > allowed)
    throw std::logic_error("time is in proportion to size");
}

}  // namespace
}  // namespace multiproc::testing

/// Runs the target that FUZZ_TARGET names.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const name = std::getenv("FUZZ_TARGET");
  static const auto target = multiproc::testing::FuzzTargets().at(name != nullptr ? name : "");
  multiproc::testing::Run(target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
