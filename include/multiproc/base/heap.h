#pragma once

#include <cstddef>

/// Counts what `new` has given out, so that work can be stopped at a limit that the kernel would enforce by killing.
namespace multiproc::heap {

/// Gives all threads one malloc arena and small stacks, so that the process's memory follows what it uses. Call it
/// before starting threads.
void Configure();

/// To within 64 KiB for each thread.
std::size_t InUse();

/// While one exists, `new` on its thread throws `std::bad_alloc` rather than take `InUse` past `bytes`. Put one only
/// around work whose state is thrown away if it fails.
class Ceiling {
 public:
  explicit Ceiling(std::size_t bytes);
  ~Ceiling();
  Ceiling(const Ceiling&) = delete;
  Ceiling& operator=(const Ceiling&) = delete;

 private:
  std::size_t outer_;
};

/// Gives free memory back to the kernel, if much has been freed since the last time.
void Trim();

}  // namespace multiproc::heap
