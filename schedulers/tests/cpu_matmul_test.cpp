// A CPU's products and attention. Small tiles take small calls across every kind of edge.
#include <bit>

#include "runtime/compile/host_compiler.h"
#include "schedulers/plan_text.h"
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kTinyTiles = "tile_rows=6,tile_columns=16,tile_depth=16";

std::string cpu_product(std::string_view type = "f32") {
  return fmt::format("input a: {0}[M, K]\ninput b: {0}[K, N]\ny = matmul(a, b)\noutput y", type);
}

std::string cpu_linear(std::string_view type = "f32") {
  return fmt::format("input a: {0}[M, K]\ninput b: {0}[N, K]\ny = linear(a, b)\noutput y", type);
}

// `body` has the scores `s` of query `i` and key `j`.
std::string cpu_scores(std::string_view body) {
  return fmt::format(R"(
input q: f32[B, M, D]
input k: f32[B, N, D]
input v: f32[B, N, E]
s = matmul(q, permute(k, [0, 2, 1]))
i = unsqueeze(iota(M), 1)
j = iota(N)
{})",
                     body);
}

std::string cpu_masked(std::string_view sees) {
  return cpu_scores(fmt::format(R"(t = where({}, s, -inf)
y = matmul(softmax(t, -1), v)
m = max(t, [2], true)
l = m + log(sum(exp(t - m), [2], true))
output y, l)",
                                sees));
}

constexpr const char* kOddHeads = "B=2 M=50 N=77 D=20 E=11";

bool has_in_source(const Outcome& outcome, std::string_view text) {
  return outcome.kernel().source.text.find(text) != std::string::npos;
}

TEST(CpuMatmul, TakesAnyExtentsAndLayouts) {
  Fusion fusion(cpu_product(), kTinyTiles);
  for (const char* layouts : {"", "a.strides=1,37 b.strides=1,50", "a.offset=1 b.strides=-71,-1 b.offset=3549",
                              "a.strides=1,1 b.strides=142,2"})
    EXPECT_EQ(fusion.check(fmt::format("M=37 K=50 N=71 {}", layouts)).schedulers(), "matmul");
}

TEST(CpuMatmul, MultipliesEveryKindOfType) {
  for (const char* type : {"f64", "bf16", "f8e4m3", "i8", "i64"}) {
    check(cpu_linear(type), "M=19 K=30 N=23");
    EXPECT_EQ(check(cpu_linear(type), "M=3 K=30 N=23").decision("lanes"), "along");
  }
}

TEST(CpuMatmul, FewRowsReadTheRightOperandInPlace) {
  for (const std::string& text : {cpu_product(), cpu_linear(), cpu_linear("bf16")}) {
    const Outcome outcome = check(text, "M=7 K=2100 N=29");
    EXPECT_EQ(outcome.decision("right operand"), "in_place");
    EXPECT_FALSE(has_in_source(outcome, "b_packed"));
  }
  const char* widened = "input x: f16[M, K]\ninput w: i8[N, K]\ny = linear(x, cast(w, f16))\noutput y";
  EXPECT_EQ(check(widened, "M=1 K=270 N=260").kernel().scheduled.schedule.keeps.size(), 0);
  EXPECT_EQ(check(widened, "M=2 K=70 N=40").kernel().scheduled.schedule.keeps.size(), 1);
}

TEST(CpuMatmul, OnlyALargeMatrixTimesAVectorIsTiled) {
  EXPECT_EQ(check(cpu_linear(), "M=1 K=260 N=263").schedulers(), "matmul");
  EXPECT_EQ(check(cpu_product(), "M=1 K=260 N=263").schedulers(), "matmul");
  EXPECT_EQ(check(cpu_product(), "M=263 K=260 N=1").schedulers(), "matmul");
  EXPECT_EQ(plan(cpu_linear(), "M=1 K=64 N=64").schedulers(), "reduction");
}

TEST(CpuMatmul, FewColumnsSwapTheSides) {
  EXPECT_EQ(check(cpu_product(), "M=70 K=50 N=3").decision("wide side"), "rows");
}

TEST(CpuMatmul, ComputesProloguesWhilePacking) {
  const Outcome outcome = check(R"(
input x: f32[M, K]
input z: f16[M, 5]
input w: f32[10, N]
input at: i64[L]
y = matmul(concat([exp(sin(x)), cast(z, f32)], 1), pad(index_select(w, 0, at), 1, 2, 1))
output y)",
                                "M=20 K=13 L=18 N=19", kTinyTiles);
  EXPECT_EQ(outcome.schedulers(), "matmul");
}

TEST(CpuMatmul, SharesALeftOperandThatManyTilesWouldCompute) {
  EXPECT_EQ(check(cpu_product("bf16"), "M=101 K=270 N=260").decision("left operand"), "shared");
  EXPECT_EQ(
      check(cpu_product(), "M=101 K=270 N=260 a.strides=1,101", "splits=2,tile_depth=64").decision("left operand"),
      "shared");
  EXPECT_EQ(plan(cpu_product("bf16"), "M=100000 K=4096 N=4096").decision("left operand"), "packed");
  EXPECT_EQ(plan(cpu_product(), "M=512 K=512 N=512").decision("left operand"), "in_place");
}

TEST(CpuMatmul, HasSeveralDotsAndStores) {
  const Outcome outcome = check(R"(
input x: f32[B, M, K]
input g: f32[B, K, N]
input u: f32[B, N, K]
input c: f32[B, M, N]
h = matmul(x, g)
y = permute(h * sigmoid(h) * matmul(x, permute(u, [0, 2, 1])), [0, 2, 1])
update c = c + h
output y)",
                                "B=3 M=31 K=40 N=35", fmt::format("{},splits=3", kTinyTiles));
  EXPECT_EQ(outcome.schedulers(), "matmul");
}

TEST(CpuMatmul, FetchesTheNextTileOfWeightsForFewTilesOfRows) {
  EXPECT_EQ(plan(cpu_linear(), "M=128 K=768 N=3072").decision("prefetch"), "on");
  EXPECT_EQ(plan(cpu_linear(), "M=1024 K=768 N=3072").decision("prefetch"), "off");
  EXPECT_TRUE(
      has_in_source(check(cpu_linear(), "M=20 K=70 N=40", fmt::format("{},prefetch=on", kTinyTiles)), "goes_on"));
}

// Added one by one, these would be off by several times the tolerance.
TEST(CpuMatmul, LongSumsStayAccurate) {
  for (const char* settings : {"tasks=1", "tasks=1,right_operand=packed", "tasks=1,lanes=along"}) {
    const std::string text = "# values: a = 0.1\n# values: b = 1\n" + cpu_product();
    EXPECT_EQ(check(text, "M=2 K=100000 N=17", settings).schedulers(), "matmul");
  }
}

TEST(CpuAttention, NeverStoresTheScores) {
  const std::string text = cpu_scores("y = matmul(softmax(s * 0.3, -1), v)\noutput y");
  EXPECT_EQ(check(text, kOddHeads, "tile_rows=6,tile_columns=8,tile_depth=16").schedulers(), "matmul");
  EXPECT_EQ(check(cpu_scores("y = matmul(relu(s), v)\noutput y"), kOddHeads, kTinyTiles).schedulers(), "matmul");
  const Outcome decoding = check(text, "B=2 M=1 N=1100 D=64 E=64");
  EXPECT_EQ(decoding.schedulers(), "matmul");
  EXPECT_EQ(decoding.decision("lanes"), "along");
}

// Some rows see nothing in their first tiles or parts, and the last ones see nothing at all.
TEST(CpuAttention, SkipsWhatAMaskHides) {
  for (const char* splits : {"splits=1", "splits=3"}) {
    const Outcome window =
        check(cpu_masked("(j > i + 30) & (j < i + 40)"), kOddHeads, fmt::format("{},{}", kTinyTiles, splits));
    EXPECT_EQ(window.schedulers(), "matmul");
    EXPECT_TRUE(has_in_source(window, "skipped") && has_in_source(window, "seen"));
  }
  EXPECT_TRUE(has_in_source(check(cpu_masked("j + i < 20"), kOddHeads, kTinyTiles), "seen"));
  EXPECT_TRUE(has_in_source(check(cpu_masked("abs(j - i) < 9"), kOddHeads, kTinyTiles), "skipped"));
}

TEST(CpuAttention, AMaximumMayStayInfiniteOrRiseFar) {
  // No index tells of this mask, so its tiles are computed.
  EXPECT_EQ(check(cpu_masked("j * j > i * 130"), kOddHeads, kTinyTiles).schedulers(), "matmul");
  check(cpu_scores("y = matmul(softmax(s + cast(j / 16 > 2, f32) * 200, -1), v)\noutput y"), kOddHeads,
        fmt::format("{},splits=2", kTinyTiles));
}

TEST(CpuAttention, TakesTheFormsOfTheBackwardPass) {
  const Outcome outcome = check(cpu_scores(R"(input g: f32[B, M, E]
input l: f32[B, M, 1]
p = exp(where(j <= i, s * 0.1, -inf) - l)
d = p * (matmul(g, permute(v, [0, 2, 1])) - l)
dq = matmul(d, k)
dk = matmul(permute(d, [0, 2, 1]), q)
dv = matmul(permute(p, [0, 2, 1]), g)
output dq, dk, dv)"),
                                "B=2 M=50 N=77 D=20 E=20", kTinyTiles);
  EXPECT_EQ(outcome.schedulers(), "matmul matmul");
}

TEST(CpuAttention, MayHaveOnlyStatistics) {
  const std::string text =
      cpu_scores("m = max(s, [2], true)\nl = m + log(sum(exp(s - m), [2], true))\nn = min(s, [2])\noutput l, n");
  EXPECT_EQ(check(text, kOddHeads, "tile_rows=6,tile_depth=16,splits=2").schedulers(), "matmul");
}

TEST(CpuMatmul, ResultsDoNotDependOnTheThreads) {
  if (!runs_kernels()) return;
  for (const auto& [text, call] : {std::pair(cpu_product(), "M=37 K=50 N=71"), {cpu_masked("j <= i"), kOddHeads}}) {
    Fusion fusion(text, fmt::format("{},splits=2", kTinyTiles));
    std::vector<std::vector<int64_t>> results;
    for (const int threads : {1, 2, 7}) {
      fusion.executor().set_threads(threads);
      const Outcome outcome = fusion.check(call);
      EXPECT_GT(outcome.kernel().launch.blocks, 5);
      std::vector<int64_t>& bits = results.emplace_back();
      for (const Element value : outcome.call.outputs[0].values) bits.push_back(std::bit_cast<int64_t>(value));
    }
    EXPECT_THAT(results, testing::Each(results[0]));
  }
}

TEST(CpuMatmul, OneSourceServesOtherLengths) {
  Fusion fusion(cpu_linear());
  EXPECT_EQ(fusion.plan("M=300 K=768 N=768").kernel().source.text,
            fusion.plan("M=411 K=768 N=3072").kernel().source.text);
}

TEST(CpuMatmul, SchedulesPrintAndParseBack) {
  for (const auto& [text, call] :
       {std::pair(cpu_linear("bf16"), "M=600 K=768 N=768"), {cpu_masked("j <= i"), kOddHeads}}) {
    const Outcome outcome = plan(text, call);
    const std::string printed = print_stage(*outcome.call.plan, Stage::kSchedule)[0];
    EXPECT_TRUE(parse_schedules(printed, "").schedules[0] == outcome.kernel().scheduled.schedule) << printed;
  }
}

TEST(CpuMatmul, AnIllegalScheduleSaysWhatIsLegal) {
  const auto error_with = [](std::string_view terms, std::string_view lines, const char* call = "M=40 K=64 N=48") {
    const std::string schedule = fmt::format(
        "tile b[] = serial(1)\ntile m[$1] = task(*) strip(2) unroll(3)\ntile k[$0] = {}\n"
        "tile n[$2] = task(*) unroll(2) vector(4)\nsweep k\n{}",
        terms, lines);
    return error_of([&] { Fusion(cpu_product(), by_hand(schedule)).check(call); });
  };
  const char* terms = "serial(*) strip(16)";
  EXPECT_EQ(error_with(terms, "keep %1 stack"), "(no error)");
  EXPECT_THAT(error_with("serial(*) strip(6)", ""), HasSubstr("whole vectors"));
  EXPECT_THAT(error_with("serial(*) thread(16)", ""), HasSubstr("task(N) serial(*) strip(N) vector(N)"));
  EXPECT_THAT(error_with("strip(16)", ""), HasSubstr("needs serial(*)"));
  EXPECT_THAT(error_with("task(3) serial(*) strip(16)", ""), HasSubstr("would have no tile"));
  EXPECT_THAT(error_with("serial(*) strip(4) vector(4)", ""), HasSubstr("must be kept"));
  EXPECT_THAT(error_with(terms, "keep %1 shared"), HasSubstr("only the left operand"));
  EXPECT_THAT(error_with(terms, "keep %2 stack"), HasSubstr("only an operand"));
  EXPECT_THAT(error_with(terms, "keep %0 stack[k, m]"), HasSubstr("must then be whole vectors"));
  EXPECT_THAT(error_with("serial(*) strip(65536)", "keep %1 stack"), HasSubstr("bytes of stack"));
  EXPECT_THAT(error_with(terms, "", "M=40 K=5000 N=48"), HasSubstr("for accuracy"));
}

#ifdef __x86_64__
// Few hosts can run it.
TEST(CpuMatmul, CompilesForAvx512) {
  if (!runs_kernels()) return;
  const Target wide{.cpu = InstructionSet::kAvx512};
  for (const auto& [text, call] : {std::pair(cpu_linear("f64"), "M=2 K=70 N=40"), {cpu_masked("j <= i"), kOddHeads}}) {
    Plan widened = schedule_program(plan(text, call).call.plan->program, wide, {});
    generate_source(widened.kernels[0], wide);
    EXPECT_NE(load_shared_object("dots", widened.kernels[0].source.text, *wide.cpu), nullptr);
  }
}
#endif

}  // namespace
}  // namespace kerf::test
