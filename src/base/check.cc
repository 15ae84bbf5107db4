#include "multiproc/base/check.h"

#include <cstdlib>

#include <fmt/format.h>

#include "multiproc/base/log.h"

namespace multiproc {

void FailCheck(const char* condition, const char* file, int line) {
  log::Error("an invariant does not hold; this is a bug",
             {{"check", condition}, {"at", fmt::format("{}:{}", file, line)}});
  std::abort();
}

}  // namespace multiproc
