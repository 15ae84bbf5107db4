#pragma once

#include <string>

namespace multiproc::testing {

/// bcrypt of "secret", at the lowest cost.
inline const std::string kHashOfSecret = "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW";

}  // namespace multiproc::testing
