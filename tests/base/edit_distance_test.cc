#include <gtest/gtest.h>

#include "multiproc/base/text.h"

namespace multiproc {
namespace {

TEST(EditDistance, CountsInsertionsDeletionsAndChanges) {
  EXPECT_EQ(EditDistance("kitten", "sitting"), 3);
  EXPECT_EQ(EditDistance("intention", "execution"), 5);
  EXPECT_EQ(EditDistance("Serve", "sERVE"), 0);
  EXPECT_EQ(EditDistance("", "abc"), 3);
  EXPECT_EQ(EditDistance("abc", ""), 3);
  EXPECT_EQ(EditDistance("lost" + std::string(64, 'a'), 'b' + std::string(62, 'a')), 2);
}

}  // namespace
}  // namespace multiproc
