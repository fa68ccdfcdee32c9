// Input for suites_test.cpp: $EDITED changes one kernel, and what two tests do.

#include <gtest/gtest.h>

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

}  // namespace
