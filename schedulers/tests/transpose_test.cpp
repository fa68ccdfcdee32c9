#include "runtime/capture/profile.h"
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

std::string transposed_sum(std::string_view type) {
  return fmt::format("input a: {0}[M, N]\ninput b: {0}[N, M]\ny = permute(a, [1, 0]) + b\noutput y", type);
}

TEST(Transpose, SquareTilesOfEveryType) {
  for (const char* type : {"f32", "f16", "f64", "i32"})
    EXPECT_EQ(check(transposed_sum(type), sizes(72, 104)).schedulers(), "transpose");
  EXPECT_EQ(check("input a: bool[M, N]\ny = permute(a, [1, 0])\noutput y", sizes(72, 104)).schedulers(), "transpose");
}

TEST(Transpose, OddExtents) { EXPECT_EQ(check(transposed_sum("f16"), sizes(67, 45)).schedulers(), "transpose"); }

TEST(Transpose, ShortInnerAxisOnEitherSide) {
  Fusion fusion(transposed_sum("f32"));
  for (const int side : {2, 3, 6, 16}) {
    EXPECT_EQ(fusion.check(sizes(side, 300)).decision("tile"), "strip");
    EXPECT_EQ(fusion.check(sizes(300, side)).decision("tile"), "strip");
  }
}

TEST(Transpose, AThreadTakesAllOfAFewNarrowChannels) {
  Fusion fusion(transposed_sum("f16"));
  for (const int side : {2, 3, 4}) {
    EXPECT_EQ(fusion.check(sizes(side, 296)).decision("tile"), "registers");
    EXPECT_EQ(fusion.check(sizes(300, side)).decision("tile"), "registers");
  }
  EXPECT_EQ(fusion.check(sizes(301, 3)).decision("tile"), "strip");
}

TEST(Transpose, ShortAxesJoinTheirNeighbours) {
  const Outcome outcome = check("input x: f32[A, B, C, D]\ny = permute(x, [3, 2, 1, 0])\noutput y", "A=6 B=7 C=9 D=5");
  EXPECT_EQ(outcome.decision("tile"), "square");
}

TEST(Transpose, OutputsOnBothSides) {
  const Outcome outcome =
      check("input x: f32[B, M, N]\ny = exp(x)\nz = permute(y, [0, 2, 1])\noutput y, z", "B=3 M=40 N=52");
  EXPECT_EQ(outcome.kernel().scheduled.schedule.tiled_stores.size(), 1);
}

TEST(Transpose, OfAStridedInput) {
  EXPECT_EQ(check("input x: f32[M, N]\ny = x + 1\noutput y", "M=64 N=48 x.strides=1,64").schedulers(), "transpose");
}

TEST(Transpose, OneTensorBothWays) {
  EXPECT_EQ(check("input x: f32[N, N]\ny = x + permute(x, [1, 0])\noutput y", "N=70").schedulers(), "transpose");
}

TEST(Transpose, BothSidesAreCoalescedWithoutBankConflicts) {
  if (!runs_kernels() || !device()->is_emulated()) return;
  for (const char* type : {"f32", "f16", "f64"}) {
    for (const auto& [m, n] : {std::pair(128, 256), {6, 1024}, {1024, 3}, {16, 512}}) {
      Fusion fusion(transposed_sum(type), n == 3 ? "tile=strip" : "");
      Executor& executor = fusion.executor();
      const Profile profile =
          profile_call(executor, resolve(executor.graph(), parse_call_words(executor.graph(), sizes(m, n))));
      const std::map<std::string, double>& counted = profile.kernels.at(0).metrics;
      EXPECT_EQ(counted.at("bank_conflicts"), 0) << type << " " << sizes(m, n);
      EXPECT_EQ(32 * (counted.at("global_load_sectors") + counted.at("global_store_sectors")), profile.ideal_bytes)
          << type << " " << sizes(m, n);
    }
  }
}

TEST(Transpose, RefusesWhenTheInnermostAxisStays) {
  const Outcome outcome = check("input x: f16[A, B, C]\ny = permute(x, [1, 0, 2])\noutput y", "A=9 B=12 C=64");
  EXPECT_THAT(outcome.refusal("transpose"), HasSubstr("agree"));
}

TEST(Transpose, RefusesTwoShortAxes) {
  EXPECT_THAT(check("input x: f32[B, 3, 4]\ny = permute(x, [0, 2, 1])\noutput y", "B=100").refusal("transpose"),
              HasSubstr("only 4 and 3"));
}

TEST(Transpose, LargeTensorsGetLargeTiles) {
  const char* text = "input x: f16[M, N]\ny = permute(x, [1, 0])\noutput y";
  EXPECT_EQ(plan(text, sizes(4096, 4096)).decision("tile side"), "64");
  EXPECT_EQ(plan(text, sizes(128, 128)).decision("tile side"), "32");
  for (const auto& [m, n] : {std::pair(128, 192), {521, 40}, {96, 530}}) check(text, sizes(m, n), "tile_side=64");
}

}  // namespace
}  // namespace kerf::test
