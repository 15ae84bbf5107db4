#pragma once

#include <sys/types.h>

#include <string>

#include "multiproc/base/result.h"

namespace multiproc {

/// Such as "uid 1000", for one that is not in /etc/passwd. It never waits for a directory service.
std::string UserName(uid_t user);
/// It waits up to 5 s for a directory service.
Result<uid_t> FindUser(const std::string& name);

}  // namespace multiproc
