// The GPU's `matmul` scheduler on plain products. attention_test.cpp has the nested ones.
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

bool has_wgmma() { return target().compute_capability == 90; }

std::string product(std::string_view type, std::string_view formula = "matmul(a, b)") {
  return fmt::format("input a: {0}[M, K]\ninput b: {0}[K, N]\ninput c: {0}[N]\ny = {1}\noutput y", type, formula);
}

TEST(Matmul, EveryTypeHasItsInstruction) {
  for (const auto& [type, instruction] : {std::pair("f16", "mma"),
                                          {"bf16", "mma"},
                                          {"f8e4m3", "mma"},
                                          {"f8e5m2", "mma"},
                                          {"i8", "mma"},
                                          {"u8", "mma"},
                                          {"f32", "fma"},
                                          {"f64", "fma"},
                                          {"i16", "fma"},
                                          {"i64", "fma"}}) {
    EXPECT_EQ(check(product(type), "M=20 K=96 N=40").decision("instruction"), instruction) << type;
  }
}

// The sums are then wider than the operands, and the tensor cores still exact.
TEST(Matmul, WidenedOperandsKeepTheTensorCores) {
  EXPECT_EQ(check(product("i8", "matmul(cast(a, i32), cast(b, i32))"), "M=20 K=96 N=40").decision("instruction"),
            "mma");
  EXPECT_EQ(check(product("f16", "matmul(cast(a, f32), cast(b, f32))"), "M=20 K=96 N=40").decision("instruction"),
            "mma");
  EXPECT_EQ(plan(product("f16", "matmul(cast(a, f32) * 3, b)"), "M=20 K=96 N=40").decision("instruction"), "fma");
}

TEST(Matmul, AnyLayoutAndAlignment) {
  for (const char* type : {"f16", "f32", "i8"}) {
    Fusion fusion(product(type));
    fusion.check("M=48 K=80 N=32 a.strides=1,48 b.strides=1,80");
    fusion.check("M=37 K=51 N=23 a.offset=1 b.strides=50,2");
  }
  Fusion fusion(product("bf16"));
  fusion.check("M=18 K=50 N=22");
  fusion.check("M=40 K=32 N=24 a.strides=-32,1 a.offset=1248 b.strides=1,0");
}

TEST(Matmul, AnyDepthOfPipeline) {
  for (const int stages : {1, 2, 3, 5}) {
    Fusion fusion(product("f16"), fmt::format("instruction=mma,tile_depth=16,splits=1,stages={}", stages));
    // With more turns than stages, and with fewer.
    for (const int terms : {104, 16}) fusion.check(fmt::format("M=20 K={} N=24", terms));
  }
}

TEST(Matmul, WarpgroupsTakeEitherLayoutByEitherCopy) {
  if (!has_wgmma()) GTEST_SKIP();
  for (const char* copies : {"tensor,stages=4", "thread,stages=4", "thread,stages=1", "tensor,stages=2"}) {
    Fusion fusion(product("bf16"),
                  fmt::format("instruction=wgmma,tile_columns=96,tile_depth=32,splits=1,copies={}", copies));
    fusion.check("M=72 K=168 N=104");
    fusion.check("M=72 K=168 N=104 a.strides=1,72 b.strides=1,168");
  }
  check(product("i8"), "M=70 K=160 N=48 b.strides=1,160", "instruction=wgmma,copies=tensor");
  check(product("f16", "matmul(relu(a), b)"), "M=70 K=90 N=41", "instruction=wgmma,tile_depth=32");
}

TEST(Matmul, ALargeProductGetsTheBestInstructions) {
  const Outcome outcome = plan(product("bf16"), "M=4096 K=4096 N=4096");
  EXPECT_EQ(outcome.decision("instruction"), has_wgmma() ? "wgmma" : "mma");
  EXPECT_EQ(outcome.decision("copies"), has_wgmma() ? "tensor" : "thread");
  EXPECT_EQ(outcome.decision("splits"), "1");
  EXPECT_EQ(outcome.decision("index"), "i32");
  EXPECT_NE(plan(product("bf16"), "M=8192 K=8192 N=16384").decision("band"), "1");
}

TEST(Matmul, LengthsShareKernels) {
  Fusion fusion(product("f16"));
  std::set<std::string> kernels;
  for (int rows = 1025; rows < 1280; rows += 9)
    kernels.insert(fusion.plan(fmt::format("M={} K=768 N=768", rows)).kernel().source.key);
  // With and without a guard on the rows.
  EXPECT_LE(kernels.size(), 2);
}

TEST(Matmul, BandsReachEveryTile) {
  check("input a: f16[B, M, K]\ninput b: f16[B, K, N]\ny = matmul(a, b)\noutput y", "B=2 M=110 K=64 N=48",
        "instruction=mma,tile_rows=16,tile_columns=16,tile_depth=16,splits=2,band=3");
}

TEST(Matmul, BlocksShareALongSum) {
  Fusion fusion("# values: a = uniform\n# values: b = uniform\n" + product("f16", "matmul(a, b) + c"));
  // The second call finds the counters as the first has left them.
  for (int call = 0; call < 2; ++call) EXPECT_NE(fusion.check("M=16 K=4096 N=16").decision("splits"), "1");
  // The last block has no terms.
  check(product("f32"), "M=9 K=40 N=12", "tile_depth=16,splits=4");
}

TEST(Matmul, WarpsShareTheTermsOfFewTiles) {
  if (target().multiprocessors > 48) {
    const Outcome outcome =
        plan("input x: f16[M, K]\ninput w: f16[N, K]\ny = linear(x, w)\noutput y", "M=4 K=768 N=768");
    EXPECT_NE(outcome.decision("term warps"), "1");
    EXPECT_EQ(outcome.decision("splits"), "1");
  }
  // The last warps have no terms in the last turn.
  for (const char* type : {"f16", "f32", "f64", "i8"}) {
    for (const char* layout : {"", " b.strides=1,160"})
      check(product(type, "matmul(a, b) + c"), fmt::format("M=19 K=160 N=45{}", layout), "term_warps=4,tile_depth=128");
  }
  check(product("f16", "silu(matmul(a, b)) * matmul(a, b + 1)"), "M=40 K=72 N=64",
        "term_warps=2,column_warps=2,warps=8");
  // Only one warp may read and write an element.
  check("input a: f16[M, M]\ninput c: f16[M, M]\nupdate c = c + matmul(a, a)", "M=80", "term_warps=4");
}

TEST(Matmul, AnOverrideGetsOtherDecisionsThatFitIt) {
  for (const auto& [set, name, value] : {std::tuple("term_warps=1", "term warps", "1"),
                                         {"splits=3", "splits", "3"},
                                         {"column_warps=4", "column warps", "4"},
                                         {"stages=8", "stages", "8"}})
    EXPECT_EQ(plan(product("f16"), "M=8 K=768 N=768", set).decision(name), value);
  EXPECT_THAT(error_of([&] { plan(product("f16"), "M=8 K=768 N=768", "term_warps=2,splits=2"); }),
              HasSubstr("no shape of the dots that fits has that 'splits'"));
  if (!has_wgmma()) return;
  EXPECT_EQ(plan(product("f16"), "M=8 K=768 N=768", "copies=tensor").decision("instruction"), "wgmma");
  EXPECT_THAT(
      error_of([&] { plan(product("f16"), "M=256 K=64 N=256", "instruction=wgmma,tile_columns=128,blocks_per_sm=6"); }),
      HasSubstr("must leave a thread 90 registers"));
}

TEST(Matmul, NeighboursFuse) {
  for (const char* formula :
       {"dropout(gelu(matmul(a, b) + c), 0.3, 5)", "cast(clamp(matmul(a, b) * 9, -127, 127), i8)",
        "matmul(relu(a) * 2, b * c)", "silu(matmul(a, b)) * matmul(a, b + 1)", "permute(matmul(a, b), [1, 0])",
        "matmul(concat([a, exp(a / 9)], 1), pad(b, 0, 3, K - 3, value=1))",
        "matmul(index_select(a, 0, M - 1 - iota(M)), b)"}) {
    EXPECT_EQ(check(product("f16", formula), "M=40 K=56 N=64").schedulers(), "matmul") << formula;
  }
}

// What a prologue makes of the zeros beyond the last term must not be added.
TEST(Matmul, ATailStaysOutOfTheSum) {
  check("# values: a = 1 + uniform\n# values: b = 1 + uniform\n" + product("f16", "matmul(1 / a, log(b))"),
        "M=20 K=24 N=24", "tile_depth=32");
}

TEST(Matmul, FewRowsWidenTheirWeightsInRegisters) {
  for (const char* type : {"i8", "u8", "f8e4m3", "f8e5m2"}) {
    for (const auto& [call, helper] : {std::pair("M=4 K=96 N=80", "widen_fragment<bf16"),
                                       {"M=4 K=48 N=21", "widen_fragment<bf16"},
                                       {"M=4 K=77 N=80 w.strides=1,80", "widen_transposed<bf16"}}) {
      const Outcome outcome =
          check(fmt::format("# values: w = uniform * 255 - {}\ninput x: bf16[M, K]\ninput w: {}[N, K]\n"
                            "y = linear(x, w)\noutput y",
                            type[0] == 'u' ? 0 : 128, type),
                call);
      EXPECT_THAT(outcome.kernel().source.text, HasSubstr(helper)) << type << " " << call;
    }
  }
}

TEST(Matmul, BytesAcrossTheTermsAreWidenedOnEitherSideUnderEverySwizzle) {
  for (const auto& [orientation, extent] : {std::pair("plain", "columns"), {"transposed", "rows"}}) {
    for (const int tile : {16, 32, 64, 128, 256}) {
      const Outcome outcome =
          check("# values: w = uniform * 255 - 128\ninput x: f16[M, K]\ninput w: i8[K, N]\ny = matmul(x, w)\noutput y",
                "M=5 K=72 N=272", fmt::format("orientation={},tile_{}={}", orientation, extent, tile));
      EXPECT_THAT(outcome.kernel().source.text, HasSubstr("widen_transposed<f16")) << orientation << " " << tile;
    }
  }
}

TEST(Matmul, RowsAndColumnsMayChangePlaces) {
  EXPECT_EQ(check(product("f32", "matmul(a, b) + c"), "M=3 K=72 N=70 b.strides=1,72").decision("orientation"),
            "transposed");
  check(product("f16", "matmul(a, b) + c"), "M=21 K=72 N=70", "orientation=transposed");
}

TEST(Matmul, ACostlyOperandIsComputedOnce) {
  EXPECT_EQ(plan(product("f16", "matmul(erf(a), b)"), "M=8192 K=1024 N=4096").schedulers(), "pointwise matmul");
  EXPECT_EQ(plan(product("f16", "matmul(layer_norm(a), b)"), "M=8192 K=768 N=2304").schedulers(),
            "inner_persistent matmul");
  // The activation belongs to the first, which rounds it as it stores.
  const Outcome two = plan(product("f16", "linear(gelu(matmul(a, b) + c), b)"), "M=2048 K=768 N=3072");
  EXPECT_EQ(two.schedulers(), "matmul matmul");
  EXPECT_EQ(two.kernel().segment.stores[0].second.dtype, DType::kF16);
}

TEST(Matmul, ThinProductsAreReductions) {
  EXPECT_EQ(check(product("f16"), "M=1 K=300 N=72").schedulers(), "reduction");
  EXPECT_EQ(check("input a: f32[B, 3, 3]\ny = matmul(a, a)\noutput y", "B=500").schedulers(), "reduction");
}

TEST(Matmul, OneRowTakesTilesOfASmallMatrixThatLiesAlongItsColumns) {
  EXPECT_EQ(check(product("f16", "gelu(matmul(a, b) + c)"), "M=1 K=264 N=250").schedulers(), "matmul");
  EXPECT_EQ(check(product("f32"), "M=250 K=264 N=1 a.strides=1,250").schedulers(), "matmul");
  EXPECT_EQ(plan(product("f16"), "M=1 K=264 N=250 b.strides=1,264").schedulers(), "reduction");
  EXPECT_EQ(plan(product("f16"), "M=1 K=4096 N=4096").schedulers(), "reduction");
}

TEST(Matmul, AnUpdateWaitsForAllReaders) {
  EXPECT_EQ(check("input a: f16[M, M]\nupdate a = matmul(a, a)", "M=80").schedulers(), "matmul pointwise");
  EXPECT_EQ(check("input a: f16[M, M]\ninput c: f16[M, M]\nupdate c = c + matmul(a, a)", "M=80").schedulers(),
            "matmul");
}

TEST(Matmul, WhatDoesNotFitTheSweepIsCut) {
  std::string many = "matmul(a, b)";
  for (int more = 1; more < 32; ++more) many += fmt::format(" + matmul(a, b + {})", more);
  for (const std::string& formula : std::vector<std::string>{
           "cumsum(matmul(a, b), 1)", "matmul(a, b) + matmul(a, cast(b, f32) / 3)",
           "matmul(relu(matmul(a, b)), b) + matmul(b, a)", "matmul(matmul(cast(a, i32), cast(b, i32)), cast(b, i32))",
           "matmul(matmul(a, b), b) + max(unsqueeze(matmul(a, b), 2) * b, 1)"}) {
    EXPECT_GT(
        check(fmt::format("input a: f16[M, M]\ninput b: f16[M, M]\ny = {}\noutput y", formula), "M=24").kernel_count(),
        1)
        << formula;
  }
  EXPECT_GT(plan(product("f16", many), "M=24 K=24 N=24").kernel_count(), 1);
}

TEST(Matmul, ACutBetweenProductsSaysWhy) {
  for (const auto& [formula, why] : {std::pair("matmul(cast(linear(i, j), i32), u)", "are integers"),
                                     {"matmul(linear(a, b), v) + matmul(cast(iota(N) + unsqueeze(iota(M), 1), f16), v)",
                                      "is not known when the sweep needs it"}}) {
    const Outcome outcome =
        check(fmt::format("input a: f16[M, K]\ninput b: f16[N, K]\ninput v: f16[N, K]\ninput i: i8[M, K]\n"
                          "input j: i8[N, K]\ninput u: i32[N, K]\ny = {}\noutput y",
                          formula),
              "M=48 N=64 K=16");
    EXPECT_THAT(outcome.call.plan->cuts.at(0).why, HasSubstr(why));
  }
}

TEST(Matmul, IllegalSchedulesAreNamed) {
  const std::string legal =
      "tile batch[] = block(*)\ntile m[$1] = block(*) unroll(2) thread(8)\ntile k[$0] = serial(*) unroll(16)\n"
      "tile n[$2] = block(*) unroll(2) thread(4) vector(2)\nsweep k\nmultiply mma\nstages 2\n"
      "layout a: m = thread(16), k = thread(2) vector(8)\nlayout b: k = thread(16), n = thread(2) vector(8)\n"
      "keep %0 shared swizzle(32) by a\nkeep %1 shared swizzle(32) by b\n";
  const std::string call = "M=32 K=64 N=48";
  Fusion(product("f16"), by_hand(legal)).check(call);
  for (const auto& [right, wrong, complaint] : {
           std::tuple("multiply mma", "multiply fma", "fma does not multiply f16"),
           {"multiply mma", "multiply wgmma", "wgmma"},
           {"stages 2", "copies tensor", "tensor copies feed only wgmma"},
           {"serial(*) unroll(16)", "serial(*) block(2) warp(2) unroll(8)", "only if no blocks do"},
           {"serial(*) unroll(16)", "serial(*) warp(2) unroll(8)", "no whole number of steps"},
           {"stages 2", "stages 99", "at most 16 stages"},
           {"swizzle(32) by a", "swizzle(64) by a", "divide its rows of 32 bytes"},
           {"swizzle(32) by a", "pad(8) by a", "no pad or skew"},
           {"keep %0 shared swizzle(32) by a\n", "", "must be kept in shared"},
           {"unroll(2) thread(8)", "thread(8) unroll(2)", "must be block warp unroll thread(8)"},
           {"m = thread(16)", "m = thread(8)", "cover its tile"},
           {"sweep k", "sweep n", "the dots sweep 'k'"},
       }) {
    std::string schedule = legal;
    schedule.replace(schedule.find(right), std::string_view(right).size(), wrong);
    EXPECT_THAT(error_of([&] { Fusion(product("f16"), by_hand(schedule)).plan(call); }), HasSubstr(complaint));
  }
  EXPECT_THAT(error_of([&] { plan(product("f16"), call, "tile_rows=24"); }),
              HasSubstr("no shape of the dots that fits"));
}

}  // namespace
}  // namespace kerf::test
