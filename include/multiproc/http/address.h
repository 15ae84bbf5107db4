#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "multiproc/base/result.h"

namespace multiproc::http {

struct Address {
  std::string host;  ///< Without brackets. Empty for every interface.
  std::uint16_t port = 0;

  auto operator<=>(const Address&) const = default;
};

/// `host:port`, `:port` or `[::1]:port`.
Result<Address> ParseAddress(std::string_view text);
std::string ToString(const Address& address);

}  // namespace multiproc::http
