#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace multiproc {

// Stops the program, in every build, if an invariant does not hold: a crash is better than a wrong number.
// It is for mistakes in the code. Nothing that comes from a file or a client may make one fail.
#define CHECK(condition) ((condition) ? void() : ::multiproc::FailCheck(#condition, __FILE_NAME__, __LINE__))

[[noreturn]] void FailCheck(const char* condition, const char* file, int line);

/// What callers tell failures apart by.
enum class Cause : std::uint8_t {
  kOther,
  kNotFound,   ///< There is no such thing, as opposed to one that cannot be reached.
  kDenied,     ///< A permission is lacking.
  kUntrusted,  ///< It could be read, but its owner is not one that we read for.
  kExhausted,  ///< Descriptors or memory have run out.
  kTooLarge,   ///< It is over a limit.
  kInUse,      ///< Another process has it.
  kTimedOut,
  kKeepsChanging,  ///< It changed every time that it was read.
  kBadConfiguration,
};

struct Error {
  std::string message;
  Cause cause = Cause::kOther;
  int error_number = 0;  ///< The errno, if a system call failed.

  /// The same failure in other words.
  Error Reworded(std::string words) const { return {std::move(words), cause, error_number}; }
  /// What went wrong, without the subject of a system call.
  std::string Reason() const;
  /// The same failure as "`subject`: reason".
  Error About(std::string_view subject) const { return Reworded(std::string(subject) + ": " + Reason()); }
};

/// "`subject`: <what the errno says>". The first takes the present `errno`.
Error SystemError(std::string_view subject);
Error SystemError(std::string_view subject, int error_number);

/// A value, or the reason that there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

using Status = Result<std::monostate>;

}  // namespace multiproc
