#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kBiasRelu = "input x: f16[M, N]\ninput b: f16[N]\ny = relu(x + b)\noutput y";

TEST(Pointwise, BroadcastsAlongEitherAxis) {
  const Outcome outcome =
      check("input x: f32[M, N]\ninput r: f32[M, 1]\ninput c: f32[N]\ny = x * r + c\noutput y", "M=37 N=260");
  EXPECT_EQ(outcome.schedulers(), "pointwise");
  EXPECT_THAT(outcome.refusal("reduction"), HasSubstr("no reduction"));
}

TEST(Pointwise, RowsShareATableOfSeveralAxes) {
  const char* text =
      "input q: bf16[H, S, D]\ninput t: f32[S, D]\n"
      "y = q * t + concat([-slice(q, 2, D // 2, D), slice(q, 2, 0, D // 2)], 2)\noutput y";
  for (const char* call : {"H=5 S=70 D=64", "H=3 S=21 D=58"}) {
    const Outcome outcome = check(text, call, "unroll=2");
    EXPECT_EQ(outcome.kernel().scheduled.schedule.tiling.back().axes.size(), 2);
  }
  // The blocks step along the rows first, so that L2 need not keep the table.
  EXPECT_EQ(plan(text, "H=8 S=65536 D=128").kernel().scheduled.schedule.tiling.back().name, "row");
}

TEST(Pointwise, LongOddRowsLoadTheirOwnOperandsOnce) {
  const char* text = "input x: f16[M, N]\ninput r: f32[M, 1]\ny = x * r + (iota(N) == 7)\noutput y";
  for (const char* call : {"M=5 N=4099", "M=5 N=4099 x.offset=3"}) {
    const Outcome outcome = check(text, call);
    EXPECT_EQ(outcome.decision("tile"), "peeled");
    EXPECT_EQ(occurrences(outcome.kernel().source.text, " r[row]"), occurrences(outcome.kernel().source.text, " r["));
  }
}

TEST(Pointwise, OddChannelsNarrowTheVectorToWhatL1Serves) {
  const char* text = "input x: f16[M, N]\ninput a: f32[N]\ninput b: f32[N]\ny = cast(x * a + b, f16)\noutput y";
  EXPECT_LT(std::stoi(check(text, sizes(64, 315)).decision("vector width")), 8);
  EXPECT_EQ(check(text, sizes(64, 320)).decision("vector width"),
            plan("input x: f16[M, N]\ny = -x\noutput y", sizes(64, 320)).decision("vector width"));
}

TEST(Pointwise, DenseAxesBecomeOne) {
  const Outcome outcome = check("input x: f32[A, B, C]\ninput z: f32[A, B, C]\ny = x - z\noutput y", "A=4 B=5 C=7");
  EXPECT_EQ(outcome.kernel().scheduled.kernel.axes.size(), 1);
  EXPECT_THAT(outcome.kernel().source.text, Not(HasSubstr("Divisor")));
}

TEST(Pointwise, MisalignmentNarrowsOnlyTheLoad) {
  Fusion fusion(kBiasRelu);
  for (const auto& [layout, load] :
       {std::pair("x.offset=1", ", 1>(x + "), {"x.offset=2", ", 2>(x + "}, {"x.strides=66,1", ", 2>(x + "}})
    EXPECT_THAT(fusion.check(std::string("M=8 N=64 ") + layout).kernel().source.text,
                testing::AllOf(HasSubstr(load), HasSubstr(" store<")));
  EXPECT_EQ(fusion.check("M=7 N=9").decision("vector width"), "1");
}

TEST(Pointwise, ShiftedLoadsAreMadeOfAlignedVectors) {
  for (const char* type : {"f32", "bf16"}) {
    const std::string text = fmt::format(
        "input x: {}[M, N]\ny = pad(x, 1, 3, -3) - concat([slice(x, 1, 1, N), slice(x, 1, 0, 1)], 1)\noutput y", type);
    EXPECT_NE(check(text, sizes(7, 24)).decision("vector width"), "1");
    check(text, sizes(70, 24), "unroll=2");
  }
  // The second vector would reach past the input.
  EXPECT_THAT(check("input x: f32[N]\ny = slice(x, 0, 1, N) * 2\noutput y", "N=65").kernel().source.text,
              HasSubstr(", 1>(x + "));
}

TEST(Pointwise, AStencilsBlockHasSeveralRows) {
  Fusion fusion("input x: f32[M, N]\ny = x + pad(x, 0, 1, -1)\noutput y");
  EXPECT_EQ(fusion.check(sizes(19, 256)).decision("tile"), "rows");
  EXPECT_EQ(fusion.check(sizes(19, 301)).decision("tile"), "rows");
  EXPECT_EQ(fusion.check(sizes(19, 40)).decision("tile"), "flat");
}

TEST(Pointwise, LargeInputsUnroll) {
  const int64_t resident = int64_t{target().multiprocessors} * target().threads_per_sm;
  EXPECT_NE(plan(kBiasRelu, sizes(resident, 64)).decision("unroll"), "1");
  check(kBiasRelu, "M=77 N=136", "unroll=4,threads=64");
}

TEST(Pointwise, AnOddCountHasVectorsAndATail) {
  Fusion fusion("input x: f16[M, N]\ninput b: f16[N]\ny = x + b\noutput y");
  for (const char* call : {"M=7 N=33", "M=9 N=131", "M=7 N=33 x.offset=1"}) {
    const Group group = fusion.check(call).kernel().scheduled.schedule.tiling[0];
    EXPECT_TRUE(group.vector() >= 4 && group.is_peeled && !group.anchor) << call;
  }
  EXPECT_THAT(check("input x: f16[N]\nupdate x = x * 2", "N=1000 x.offset=3").kernel().source.text,
              HasSubstr(" store_where<"));
}

}  // namespace
}  // namespace kerf::test
