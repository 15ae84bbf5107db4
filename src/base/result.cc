#include "multiproc/base/result.h"

#include <cerrno>
#include <system_error>

namespace multiproc {
namespace {

Cause CauseOf(int error_number) {
  switch (error_number) {
    case ENOENT:
    case ENOTDIR:
    case ELOOP:
    case ESTALE:
    case ESRCH:
      return Cause::kNotFound;
    case EACCES:
    case EPERM:
      return Cause::kDenied;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Cause::kExhausted;
    default:
      return Cause::kOther;
  }
}

}  // namespace

std::string Error::Reason() const {
  return error_number != 0 ? std::generic_category().message(error_number) : message;
}

Error SystemError(std::string_view subject) { return SystemError(subject, errno); }

Error SystemError(std::string_view subject, int error_number) {
  const Error error{.cause = CauseOf(error_number), .error_number = error_number};
  return error.About(subject);
}

}  // namespace multiproc
