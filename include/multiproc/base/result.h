#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace multiproc {

struct Error {
  std::string message;
  int code = 0;  ///< The errno behind it, if any.
};

/// "`subject`: <what errno says>".
Error SystemError(std::string_view subject);
std::string DescribeErrno(int code);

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
