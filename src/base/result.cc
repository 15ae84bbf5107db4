#include "multiproc/base/result.h"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fmt/format.h>

#include "multiproc/base/log.h"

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

void FailCheck(const char* condition, const char* file, int line) {
  log::Error("an invariant does not hold; this is a bug",
             {{"check", condition}, {"at", fmt::format("{}:{}", file, line)}});
  std::abort();
}

std::string Error::Reason() const {
  return error_number != 0 ? std::generic_category().message(error_number) : message;
}

Error SystemError(std::string_view subject) { return SystemError(subject, errno); }

Error SystemError(std::string_view subject, int error_number) {
  const Error error{.cause = CauseOf(error_number), .error_number = error_number};
  return error.About(subject);
}

}  // namespace multiproc
