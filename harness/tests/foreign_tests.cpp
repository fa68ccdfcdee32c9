// Input for suites_test.cpp: $EDITED changes one kernel, and what two tests do.

#include <gtest/gtest.h>

#include <array>

#include "foreign_dump.h"

namespace {

class Sized : public testing::TestWithParam<int> {};

TEST_P(Sized, Fills) { dump_kernel(GetParam() == 2 ? setting("EDITED") : ""); }
INSTANTIATE_TEST_SUITE_P(Small, Sized, testing::Values(1, 2));

TEST(Plain, Skips) {
  dump_kernel("");
  if (!setting("EDITED").empty()) GTEST_SKIP();
}

TEST(Plain, Fails) { EXPECT_EQ(setting("EDITED"), ""); }

TEST(Plain, DISABLED_NeverRuns) { FAIL(); }

// Nothing restricts the names of types, so they may hold what a filter or a listing gives a meaning to.
template <typename Index>
class Typed : public testing::Test {};

struct AwkwardNames {
  template <typename Index>
  static std::string GetName(int index) {  // NOLINT(readability-identifier-naming)
    return std::array{"x-1", "x+1", "std::pair *"}.at(index);
  }
};

using Indices =
    testing::Types<std::integral_constant<int, 0>, std::integral_constant<int, 1>, std::integral_constant<int, 2>>;
TYPED_TEST_SUITE(Typed, Indices, AwkwardNames);
TYPED_TEST(Typed, Fills) { dump_kernel(TypeParam::value == 1 ? setting("EDITED") : ""); }

}  // namespace
