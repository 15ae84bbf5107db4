#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace multiproc {

/// Such as "uid 1000", for one that has no name.
std::string UserName(uid_t user);
/// It may wait for a directory service.
std::optional<uid_t> FindUser(const std::string& name);

}  // namespace multiproc
