#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

TEST(Reduction, InnerRowsOfEveryLength) {
  Fusion fusion(sum_text(1));
  for (const int length : {2, 3, 17, 96, 1000, 4100}) {
    const Outcome outcome = fusion.check(sizes(19, length));
    EXPECT_EQ(outcome.schedulers(), "reduction");
    EXPECT_EQ(outcome.decision("reduced axis"), "inner");
  }
}

TEST(Reduction, OuterColumnsOfEveryShape) {
  Fusion fusion(sum_text(0, "bf16"));
  for (const auto& [height, width] : {std::pair(2, 3000), {17, 130}, {300, 8}, {1000, 3}}) {
    EXPECT_EQ(fusion.check(sizes(height, width)).decision("reduced axis"), "outer");
  }
}

TEST(Reduction, FewLongRowsAreSharedByBlocks) {
  for (const int axis : {0, 1}) {
    Fusion fusion(sum_text(axis));
    const std::string call = axis == 1 ? sizes(2, 100000) : sizes(50000, 4);
    const Outcome first = fusion.check(call);
    EXPECT_NE(first.decision("blocks per row"), "1");
    EXPECT_FALSE(first.kernel().launch.cooperative);
    // The counters are ready again.
    EXPECT_EQ(fusion.check(call).call.allocations, runs_kernels() ? 0 : first.call.allocations);
  }
}

TEST(Reduction, MemoryOrderDecidesInnerOrOuter) {
  EXPECT_EQ(check(sum_text(1), "M=64 N=50 x.strides=1,64").decision("reduced axis"), "outer");
}

TEST(Reduction, AxesOnBothSidesOfAKeptOne) {
  check("input x: f16[A, B, C, D]\ny = sum(x, [0, 2, 3])\noutput y", "A=5 B=6 C=4 D=6");
  check("input x: f16[A, B, C, D]\ny = max(x, [0, 2])\noutput y", "A=5 B=6 C=7 D=8");
}

TEST(Reduction, EveryOpInEveryDirectionAcrossBlocks) {
  for (const int axis : {0, 1}) {
    check(
        fmt::format("# values: x = 1 + 0.01 * normal\n# values: c = uniform < 0.002\n"
                    "input x: f32[M, N]\ninput d: f64[M, N]\ninput i: i32[M, N]\ninput c: bool[M, N]\n"
                    "a = prod(x, [{0}])\nb = min(d, [{0}])\ne = sum(i, [{0}])\nf = max(-i, [{0}])\ng = any(c, [{0}])\n"
                    "h = all(~c, [{0}])\nj = argmax(i, {0})\nk = argmin(d, {0})\nl = var(d, [{0}])\nm = sum(c, [{0}])\n"
                    "output a, b, e, f, g, h, j, k, l, m",
                    axis),
        axis == 0 ? sizes(300, 6) : sizes(6, 300), "blocks_per_row=3");
  }
}

TEST(Reduction, ArgMaxTakesTheFirstNanOrTheFirstTie) {
  check(
      "# values: x = where(position % 97 == 50, nan, round(normal))\n# values: low = -inf\n"
      "input x: f32[M, N]\ninput low: f32[M, N]\na = argmax(x, 1)\nb = argmin(x, 1)\nc = argmax(low, 1)\noutput a, b, "
      "c",
      "M=30 N=70");
}

TEST(Reduction, VarianceReadsOnceAndDoesNotCancel) {
  const Outcome outcome = check(
      "# values: x = 1000 + normal\n# tolerance: 2e-4\ninput x: f32[M, N]\nv = var(x, [1])\noutput v", "M=3 N=20000");
  EXPECT_EQ(outcome.schedulers(), "reduction");
  EXPECT_EQ(outcome.decision("statistics"), "online");
}

TEST(Reduction, VarianceOfHugeEqualValuesIsZero) {
  check("# values: x = 2.0 ** 100\ninput x: f32[M, N]\nv = var(x, [1])\noutput v", "M=2 N=100");
}

TEST(Reduction, LogSumExpReadsOnceAndKeepsInfinities) {
  const Outcome outcome = check(
      "# values: x = where((position % 3 == 0) | (position < 100), -inf, where(position == 250, inf, 30 * normal))\n"
      "input x: f32[M, N]\nm = max(x, [1], true)\ny = log(sum(exp(x - m), [1], true)) + m\noutput y",
      "M=6 N=100");
  EXPECT_EQ(outcome.decision("statistics"), "online");
}

TEST(Reduction, PrologueOutputsAndEpilogueInputs) {
  const char* text = "input x: f16[M, N]\ninput c: f32[M]\nh = exp(x)\ny = sqrt(sum(h, [1])) + c\noutput h, y";
  EXPECT_EQ(check(text, "M=21 N=520").schedulers(), "reduction");
  check(text, "M=2 N=9000", "blocks_per_row=2");
}

TEST(Reduction, CountsABroadcastAsOftenAsItIsRepeated) {
  check("input v: f32[M, 1]\ninput x: f32[M, N]\ny = sum(expand(v, [M, N]), [1])\nz = sum(x)\noutput y, z", "M=9 N=70");
}

TEST(Reduction, RefusesANormalisation) {
  EXPECT_THAT(plan(softmax_text(1), sizes(8, 64)).refusal("reduction"), HasSubstr("is used along"));
}

TEST(Reduction, OddAndMisalignedRowsGetVectorsByPeeling) {
  Fusion fusion("input x: f16[M, N]\ninput w: f16[N]\ny = sum(cast(x, f32) * w, [1])\ni = argmin(x, 1)\noutput y, i");
  for (const char* call : {"M=37 N=133", "M=37 N=136 x.offset=5", "M=9 N=1001 x.offset=2", "M=9 N=200 x.strides=203,1",
                           "M=2 N=70001 x.offset=7"})
    EXPECT_THAT(fusion.check(call).kernel().source.text, HasSubstr("load<8>(x + ")) << call;
  EXPECT_EQ(fusion.check("M=37 N=67").decision("vector width"), "1");
}

TEST(Reduction, ThreadsFollowARowsBytes) {
  EXPECT_EQ(plan(sum_text(1, "f16"), sizes(100000, 1023)).decision("threads"),
            plan(sum_text(1, "f16"), sizes(100000, 1024)).decision("threads"));
}

TEST(Reduction, NoThreadIdlesBesideAFewOddColumns) {
  for (const int columns : {5, 9, 11})
    EXPECT_EQ(check(sum_text(0), sizes(4099, columns)).decision("column threads"), std::to_string(columns));
}

TEST(Reduction, AThreadTakesSeveralTinyRows) {
  EXPECT_EQ(plan(sum_text(1, "f16"), sizes(1 << 24, 2)).decision("rows per thread"), "8");
  check(sum_text(1, "f16"), sizes(1001, 2), "rows_per_thread=8");
}

}  // namespace
}  // namespace kerf::test
