#include "multiproc/base/exact_sum.h"

#include <gtest/gtest.h>

namespace multiproc {
namespace {

ExactSum SumOf(std::initializer_list<double> terms) {
  ExactSum sum;
  for (const double term : terms) sum.Add(term);
  return sum;
}

TEST(ExactSum, KeepsWhatPlainAdditionLoses) {
  EXPECT_EQ(SumOf({0x1p53, 1, 1}).Value(), 0x1p53 + 2);
  EXPECT_EQ(SumOf({0.1, 0.2, 0.3}).Value(), SumOf({0.3, 0.2, 0.1}).Value());
}

TEST(ExactSum, TheCeilingIsNeverBelowTheSum) {
  EXPECT_EQ(SumOf({0x1p53, 0.5}).Ceiling(), 0x1p53 + 2);
  EXPECT_EQ(SumOf({0x1p53, 2}).Ceiling(), 0x1p53 + 2);
}

TEST(ExactSum, InfinitiesAddAsUsual) {
  EXPECT_EQ(SumOf({1, INFINITY, 1}).Value(), INFINITY);
  EXPECT_TRUE(std::isnan(SumOf({INFINITY, -INFINITY}).Value()));
}

}  // namespace
}  // namespace multiproc
