#include "multiproc/base/result.h"

#include <cerrno>
#include <system_error>

namespace multiproc {

std::string DescribeErrno(int code) { return std::generic_category().message(code); }

Error SystemError(std::string_view subject) {
  const int code = errno;
  return {std::string(subject) + ": " + DescribeErrno(code), code};
}

}  // namespace multiproc
