#include <gtest/gtest.h>

#include "multiproc/http/message.h"

namespace multiproc::http {
namespace {

TEST(Address, IsWrittenAsItWasRead) {
  for (const char* text : {":80", "localhost:0", "10.0.0.1:65535", "[::1]:9", "[fe80::1%eth0]:9"}) {
    const auto address = ParseAddress(text);
    EXPECT_EQ(address ? ToString(*address) : address.error().message, text);
  }
}

TEST(Address, RefusesWhatIsNotOne) {
  for (const char* text :
       {"", "80", "host", "host:", ":65536", ":-1", "[::1]", "::1:80", "1.2.3:80", "a b:80", "[x]:1"})
    EXPECT_FALSE(ParseAddress(text)) << text;
}

}  // namespace
}  // namespace multiproc::http
