#pragma once

/// Stops the program, in every build, if an invariant does not hold: a crash is better than a wrong number.
/// It is for mistakes in the code. Nothing that comes from a file or a client may make one fail.
#define CHECK(condition) ((condition) ? void() : ::multiproc::FailCheck(#condition, __FILE_NAME__, __LINE__))

namespace multiproc {

[[noreturn]] void FailCheck(const char* condition, const char* file, int line);

}  // namespace multiproc
