// Dots whose operand is made of another dot: on a GPU, and what any device must do with a softmax's weights.
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

// `s` are the scores, and `i` and `j` their positions.
std::string attending(std::string_view formula, std::string_view type = "f16") {
  return fmt::format(
      "input q: {0}[B, S, D]\ninput k: {0}[B, T, D]\ninput v: {0}[B, T, E]\ninput mask: f32[B, 1, T]\n"
      "s = matmul(q, permute(k, [0, 2, 1])) * 0.2\ni = unsqueeze(iota(S), 1)\nj = iota(T)\ny = {1}\noutput y",
      type, formula);
}

constexpr const char* kCall = "B=2 S=70 T=90 D=16 E=16";
constexpr const char* kManyTurns = "tile_depth=16,splits=1";

TEST(Attention, AnyExtents) {
  for (const char* type : {"bf16", "f32"}) {
    Fusion fusion(attending("attention(q, k, v, 0.2, causal=true)", type));
    for (const char* call : {"B=2 S=64 T=64 D=32 E=32", "B=1 S=1 T=301 D=24 E=7", "B=2 S=45 T=19 D=40 E=1"})
      EXPECT_EQ(fusion.check(call).schedulers(), "matmul") << type << " " << call;
  }
  check(attending("attention(q, k, v, 0.2)", "f64"), "B=1 S=9 T=40 D=6 E=10");
}

TEST(Attention, InTheUsersOwnWords) {
  for (const char* formula : {"matmul(softmax(tanh(s) * 5 + mask), v)", "matmul(dropout(softmax(s), 0.25, 9), v)",
                              "matmul(exp(s - max(s, -1, true)) / sum(exp(s - max(s, -1, true)), -1, true), v)",
                              "matmul(softmax(s - abs(i - j) / 8), v)", "matmul(relu(s), v)",
                              "matmul(softmax(s) * cast(slice(mask, 2, 0, 1), f16), v)"}) {
    EXPECT_EQ(check(attending(formula), kCall, kManyTurns).schedulers(), "matmul") << formula;
  }
}

TEST(Attention, WarpgroupsToo) {
  if (target().compute_capability != 90) GTEST_SKIP();
  for (const char* copies : {"tensor", "thread"}) {
    check(attending("attention(q, k, v, 0.2, causal=true)"), "B=2 S=100 T=100 D=48 E=80",
          fmt::format("instruction=wgmma,tile_depth=32,splits=2,copies={}", copies));
  }
}

// Each tile outgrows the shift of those before it, or stays far below it.
TEST(Attention, TheMaximumMayComeAnywhere) {
  for (const char* trend : {"j * 0.21", "j * 40", "j * -40", "where(j < 50, -inf, 0)", "where(j < 50, -3e38, 3e38)"}) {
    for (const char* settings : {kManyTurns, "tile_depth=16,splits=3"})
      check(attending(fmt::format("matmul(softmax(s + {}), v)", trend)), "B=1 S=20 T=90 D=16 E=16", settings);
  }
}

// As the formula has it.
TEST(Attention, ARowThatSeesNothingIsNan) {
  for (const char* settings : {"tile_rows=16,tile_depth=16,splits=1", "tile_rows=16,tile_depth=16,splits=2"})
    check(attending("matmul(softmax(where(j + 20 < i, s, -inf)), v)"), kCall, settings);
}

TEST(Attention, EmptyTilesAreSkipped) {
  for (const auto& [mask, bounds] : {std::pair("where(j <= i, s, -inf)", 1),
                                     {"where(j > i + T - S, -inf, s)", 1},
                                     {"s + where(j >= i, 0, -inf)", 1},
                                     {"where((j <= i) & (i - j < 24), s, -inf)", 2},
                                     {"where(where(j <= i, 1, 0) == 0, -inf, s)", 1},
                                     {"where(j > i, -inf, s) / sqrt(D)", 1},
                                     {"where(abs(i - j) <= 17, s, -inf)", 2},
                                     {"where(16 <= abs(j - i), -inf, s)", 2},
                                     {"where(abs(i - j) > 17, s, -inf)", 0},
                                     {"where(abs(i - j) < j, s, -inf)", 0},
                                     {"where(j <= i, s, -9)", 0},
                                     {"where((j <= i) | (j > 80), s, -inf)", 0}}) {
    const Outcome outcome =
        check(attending(fmt::format("matmul(softmax({}), v)", mask)), kCall, "tile_rows=16,tile_depth=16,splits=1");
    EXPECT_EQ(occurrences(outcome.kernel().source.text, "const int visible_"), bounds) << mask;
  }
}

TEST(Attention, AnIndexThatNoRowSeesIsStillChecked) {
  if (!runs_kernels()) GTEST_SKIP();
  const std::string text =
      "# values: page = where(position == 85, 999, position)\ninput q: f16[S, 16]\ninput pool: f16[T, 16]\n"
      "input page: i32[T]\nk = index_select(pool, 0, page)\ny = attention(q, k, k, 0.2, causal=true)\noutput y";
  EXPECT_THAT(error_of([&] { check(text, "S=20 T=90", kManyTurns); }), HasSubstr("out of range"));
}

TEST(Attention, HeadsMayShareTheirKeysOrOneTensor) {
  EXPECT_EQ(check("input q: f16[G, 3, S, 16]\ninput k: f16[G, 1, S, 16]\ny = attention(q, k, k, 0.2, true)\noutput y",
                  "G=2 S=40")
                .schedulers(),
            "matmul");
  EXPECT_EQ(
      check("input x: f16[S, 48]\ny = attention(slice(x, 1, 0, 16), slice(x, 1, 16, 32), slice(x, 1, 32, 48), 0.2)\n"
            "output y",
            "S=40")
          .schedulers(),
      "matmul");
}

TEST(Attention, ACacheOfBytesIsWidenedInRegisters) {
  for (const char* call : {"B=2 S=4 T=77 D=32 E=48", "B=1 S=20 T=80 D=32 E=32 k.strides=1,1,80 v.strides=1,1,80"}) {
    const Outcome outcome = check(
        "input q: f16[B, S, D]\ninput k: f8e4m3[B, T, D]\ninput v: f8e4m3[B, T, E]\n"
        "y = attention(q, cast(k, f16), cast(v, f16), 0.2)\noutput y",
        call);
    EXPECT_THAT(outcome.kernel().source.text, HasSubstr("widen_transposed<f16")) << call;
  }
}

TEST(Attention, StatisticsComeAlong) {
  const std::string text =
      attending("matmul(softmax(s), v)") +
      "\ntop = max(s, -1, true)\nlse = cast(top + log(sum(exp(s - top), -1, true)), f32)\noutput lse";
  EXPECT_EQ(check(text, kCall, kManyTurns).schedulers(), "matmul");
}

TEST(Attention, NoScoresAreStoredWithinALayer) {
  const Outcome outcome = plan(
      "input x: f16[B, S, 128]\ninput w: f16[128, 128]\nh = permute(reshape(linear(x, w), [B, S, 2, 64]), [0, 2, 1, "
      "3])\n"
      "a = reshape(permute(attention(h, h, h, 0.125), [0, 2, 1, 3]), [B, S, 128])\ny = layer_norm(linear(a, "
      "w))\noutput y",
      "B=8 S=2048");
  for (const PlannedKernel& kernel : outcome.call.plan->kernels) {
    for (const auto& [node, buffer] : kernel.segment.stores)
      EXPECT_LE(buffer.bytes(), 8 * 2048 * 128 * 4) << buffer.name;
  }
}

TEST(Attention, LayersComputeTheMaskThatTheyShare) {
  const Outcome outcome = plan(
      "input x: f16[S, 64]\ninput w: f16[64, 64]\nm = cast(where(iota(S) <= unsqueeze(iota(S), 1), 0, -inf), f16)\n"
      "h = matmul(softmax(linear(x, x) + m), linear(x, w))\ny = matmul(softmax(linear(h, h) + m), h)\noutput y",
      "S=2048");
  EXPECT_EQ(outcome.schedulers(), "matmul matmul matmul");
  EXPECT_THAT(outcome.call.plan->kernels.back().source.text, HasSubstr("visible_end"));
}

TEST(Attention, ATowerOfScoresIsPlannedOnce) {
  std::string text = "input x: f16[S, 64]\ns0 = linear(x, x)\n";
  for (int level = 0; level < 40; ++level) text += fmt::format("s{0} = s{1} + relu(s{1})\n", level + 1, level);
  EXPECT_EQ(plan(text + "y = matmul(s40, x)\noutput y", "S=128").schedulers(), "matmul");
}

TEST(Attention, AComputedScaleKeepsTheType) {
  EXPECT_EQ(check(attending("attention(q, k, v, 1 / sqrt(D))"), kCall).kernel().segment.stores[0].second.dtype,
            DType::kF16);
}

TEST(Attention, ScoresThatAreWantedAreStored) {
  EXPECT_GT(check(attending("matmul(softmax(s), v)") + "\np = softmax(s)\noutput p", kCall).kernel_count(), 1);
  EXPECT_GT(plan(attending("attention(q, k, v, 0.2)"), "B=2 S=70 T=90 D=300 E=16").kernel_count(), 1);
}

std::string on_a_gpu(const char* settings) { return target().cpu ? "" : settings; }

TEST(Weights, ARowThatKeepsNoneIsZero) {
  const std::string hidden = "where(j + 20 < i, s, -inf)";
  for (const std::string& weights : {fmt::format("where(j + 20 < i, softmax({}), 0)", hidden),
                                     fmt::format("where(all({0} == -inf, -1, true), 0, softmax({0}))", hidden),
                                     std::string("dropout(softmax(s), 1, 3)")}) {
    EXPECT_EQ(
        check(attending(fmt::format("matmul({}, v)", weights)), kCall, on_a_gpu("tile_rows=16,tile_depth=16,splits=2"))
            .schedulers(),
        "matmul")
        << weights;
  }
}

// Before they are normalised, these weights would be too large for f16.
TEST(Weights, LargeFactorsDoNotOverflow) {
  for (const char* weights :
       {"softmax(s / 99) / 0.00001", "dropout(softmax(s / 99), 0.5, 1) * 4 * 32768", "softmax(s / 99) * c",
        "exp(s + j - max(s + j, -1, true)) * cast(where(j < 30, 60000, 1), f16) * 9"}) {
    check("scalar c: f32\n" + attending(fmt::format("matmul({}, v / 100)", weights)),
          "B=1 S=20 T=90 D=16 E=16 c=100000", on_a_gpu(kManyTurns));
  }
}

}  // namespace
}  // namespace kerf::test
