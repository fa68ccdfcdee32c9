#include "harness/tests/fake_compiler.h"

namespace kerf::harness {
namespace {

using Determinism = FakeCompiler;

// The body of a case that does `deviation` in its run number `when`, and in no other.
std::string once(const std::string& deviation, int when) {
  return R"(echo >>"$TOP/calls-$name"; [ $(wc -l <"$TOP/calls-$name") != )" + std::to_string(when) + " ] || " +
         deviation;
}

TEST_F(Determinism, AnyVariationOfTheRawTextIsUnstable) {
  start({{"count", once("kernel", 3)},
         {"launch", once("block=32", 1)},
         {"name", once("pointer=q", 6)},
         {"skips", once("outcome=skipped", 2)},
         {"steady", ""}});
  const Result result = kerf("determinism");
  EXPECT_EQ(result.exit_status, 1);
  EXPECT_EQ(result.statuses, (Statuses{{"count", "unstable"},
                                       {"launch", "unstable"},
                                       {"name", "unstable"},
                                       {"skips", "unstable"},
                                       {"steady", "identical"}}));
  for (const char* finding : {"repeat 2: kernels 1 -> 2", "repeat 1: the launch of k differs",
                              "repeat 5: line 1 of k differs", "+ extern \"C\" void k(int* q)"}) {
    EXPECT_CONTAINS(result.output, finding);
  }
}

TEST_F(Determinism, TakesNothingFromTheCache) {
  start({{"a", once("value=2", 6)}});
  shell("\"$KERF\" capture");
  EXPECT_EQ(kerf("determinism", "--repeats 2").exit_status, 0);
  EXPECT_EQ(kerf("determinism", "--repeats 2").exit_status, 1);
  EXPECT_CANNOT_TELL(kerf("determinism", "--repeats 0"), "above 0");
  EXPECT_CANNOT_TELL(kerf("determinism", "--filter absent"), "nothing to compare");
}

TEST_F(Determinism, AComparisonRepeatsWhatLiesBetweenTheCasesToo) {
  write("prologue", "");
  start({{"a", ""}});
  write("prologue", "value=2");
  EXPECT_EQ(kerf("compare").statuses, (Statuses{{"(outside any case)", "changed"}, {"a", "identical"}}));
}

}  // namespace
}  // namespace kerf::harness
