// The CPU's schedulers, and the loops that they ask for. Overrides take small calls down the paths of large ones.
#include <bit>

#include "schedulers/plan_text.h"
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kBiasGelu = "input x: bf16[M, N]\ninput b: bf16[N]\ny = gelu(x + b, approximate=true)\noutput y";
constexpr const char* kNormBackward = R"(
input dy: bf16[M, N]
input x: bf16[M, N]
input w: f32[N]
g = dy * w
dx = g - x * mean(g * x, axes=[1], keepdim=true)
dw = sum(cast(dy, f32) * x, axes=[0])
output dx, dw
)";

std::string source_of(const Outcome& outcome) { return outcome.kernel().source.text; }

std::string error_with_schedule(const std::string& text, const std::string& schedule) {
  return error_of([&] { Fusion(text, by_hand(schedule)).plan(sizes(40, 64)); });
}

TEST(CpuPointwise, TakesAnyLengthAndLayout) {
  Fusion fusion("input x: f16[M, N]\ninput b: f32[N]\ny = x + b\nflags = y > 0\noutput y, flags");
  for (const char* call : {"M=1 N=1", "M=7 N=3", "M=3 N=109", "M=3 N=109 x.offset=1 b.strides=2",
                           "M=3 N=45 x.strides=-45,-1 x.offset=134"})
    EXPECT_EQ(fusion.check(call).schedulers(), "pointwise");
}

TEST(CpuPointwise, SharesRowsAndThenColumnsAmongTasks) {
  EXPECT_EQ(plan(kBiasGelu, sizes(4, 64)).kernel().launch.blocks, 1);
  EXPECT_THAT(source_of(plan(kBiasGelu, sizes(4, 64))), Not(HasSubstr("omp")));
  EXPECT_EQ(check(kBiasGelu, sizes(2, 1003), "tasks=8").kernel().launch.blocks, 8);
  check(kBiasGelu, sizes(2, 1003), "tasks=8,stages=off");
}

TEST(CpuPointwise, CutsOnlyLongChainsIntoStages) {
  EXPECT_EQ(check(kBiasGelu, sizes(3, 256)).decision("stages"), "on");
  EXPECT_EQ(plan("input x: f32[N]\ny = exp(x)\noutput y", "N=4096").decision("stages"), "");
}

TEST(CpuPointwise, StreamsWhatTheCachesCannotKeep) {
  EXPECT_EQ(plan(kBiasGelu, sizes(1024, 1024)).decision("stores"), "cached");
  EXPECT_EQ(plan(kBiasGelu, sizes(65536, 1024)).decision("stores"), "streaming");
  EXPECT_THAT(
      source_of(check("input x: f32[M, N]\ninput b: f32[N]\ny = x * b\noutput y", sizes(5, 100), "stores=streaming")),
      HasSubstr("stream(y"));
  // Every other row is misaligned.
  EXPECT_THAT(source_of(check(kBiasGelu, sizes(5, 100), "stores=streaming")), Not(HasSubstr("stream(y")));
}

TEST(CpuPointwise, StreamsSeveralOutputsOneAtATime) {
  const Outcome outcome =
      check("input x: f32[M, N]\ny = x * 2\nz = y + 1\noutput y, z", sizes(3, 204), "stores=streaming");
  EXPECT_EQ(outcome.decision("stages"), "on");
  const std::string source = source_of(outcome);
  const size_t first = source.find("stream(y");
  EXPECT_THAT(source.substr(first, source.find("stream(z") - first), HasSubstr("for ("));
}

TEST(CpuPointwise, ComparesPositionsWithAnyInteger) {
  const Outcome outcome = check(R"(
# values: k = where(position % 2 == 0, position * 3, (position - 4) * 4294967296 + 5)
input x: f32[M, N]
input k: i64[M, 1]
i = iota(N)
same = expand(i == k, [M, N])
y = where(i < k, x, 0)
output same, y)",
                                sizes(8, 21));
  EXPECT_THAT(source_of(outcome), Not(HasSubstr("order(")));
}

TEST(CpuPointwise, OneSourceServesOtherSizes) {
  Fusion fusion(kBiasGelu);
  EXPECT_EQ(source_of(fusion.plan(sizes(1000, 1024))), source_of(fusion.plan(sizes(777, 3072))));
}

TEST(CpuReduction, OneStripHasBothHalvesOfASplitsGradient) {
  const char* text =
      "input g: f32[M, 1, N]\nd = pad(g * 2, 1, 1, 0) + pad(g * g, 1, 0, 1)\nb = sum(d, [0])\noutput d, b";
  EXPECT_EQ(check(text, sizes(70, 64)).kernel().scheduled.schedule.tiling.back().axes.size(), 2);
  EXPECT_EQ(check(text, sizes(70, 67)).kernel().scheduled.schedule.tiling.back().axes.size(), 1);
}

TEST(CpuTranspose, TurnsLoadsAndStoresOfEachWidth) {
  for (const char* type : {"bool", "bf16", "f32", "f64"}) {
    const std::string text = fmt::format("input x: {0}[B, M, N]\ny = permute(x, [0, 2, 1])\nz = x\noutput y, z", type);
    EXPECT_EQ(check(text, "B=2 M=70 N=37").schedulers(), "transpose");
  }
  check("input a: f32[M, N]\ninput b: f16[N, M]\ny = permute(a, [1, 0]) + b\noutput y", sizes(133, 300),
        "stores=streaming");
}

// Squares have 4 to 16 elements a side, two share a register, and the last ones overlap.
TEST(CpuTranspose, TurnsTilesOfAnySides) {
  for (const char* type : {"bool", "bf16", "f32"}) {
    Fusion fusion(fmt::format("input x: {}[M, N]\ny = permute(x, [1, 0])\nz = x\noutput y, z", type));
    for (const auto& [rows, columns] : {std::pair{5, 7}, {9, 17}, {19, 13}, {31, 33}, {129, 141}})
      EXPECT_EQ(fusion.check(sizes(rows, columns)).schedulers(), "transpose");
  }
}

TEST(CpuTranspose, FetchesTheNextTileFromBeyondACoresCache) {
  const char* text = "input a: bf16[M, N]\ninput b: bf16[N, M]\ny = permute(a, [1, 0]) + b\noutput y";
  EXPECT_EQ(plan(text, sizes(64, 64)).decision("prefetch"), "off");
  const Outcome near = check(text, sizes(300, 260));
  EXPECT_EQ(near.decision("tile width"), "128");
  EXPECT_THAT(source_of(near), AllOf(HasSubstr("prefetch<128>(a"), HasSubstr("prefetch<128>(b")));
  EXPECT_EQ(plan(text, sizes(8192, 8192)).decision("tile width"), "256");
  check(text, sizes(300, 260), "tile_height=256,tile_width=256");
  EXPECT_THAT(
      error_with_schedule("input x: f32[M, N]\ny = x + 1\noutput y", "tile c[$0] = serial(*) vector(4)\nprefetch 0"),
      HasSubstr("no sweep"));
}

TEST(CpuTranspose, LeavesShortAxesToGathers) {
  const Outcome outcome = check("input x: f32[M, N]\ny = permute(x, [1, 0])\noutput y", sizes(100, 3));
  EXPECT_THAT(outcome.refusal("transpose"), HasSubstr("only 3 long"));
}

TEST(CpuRows, PutsTheLanesAlongLongRowsAndAcrossShortOnes) {
  EXPECT_EQ(check(softmax_text(1), sizes(9, 109)).decision("lanes"), "along");
  EXPECT_EQ(check(softmax_text(1), sizes(109, 3)).decision("lanes"), "across");
  EXPECT_EQ(check(softmax_text(0), sizes(9, 109)).decision("lanes"), "across");
  check(softmax_text(0), sizes(109, 3), "lanes=along");
}

TEST(CpuRows, KeepsDearValuesWhileTheyFit) {
  const Outcome kept = plan(softmax_text(1), sizes(8192, 1024));
  EXPECT_EQ(kept.decision("placement"), "shared");
  // In one sweep: in its tiles, and in what they leave.
  EXPECT_EQ(occurrences(source_of(kept), "= exp(x"), 2);
  EXPECT_EQ(kept.decision("prefetch"), "on");
  const Outcome reloaded = plan(softmax_text(1), sizes(64, 1 << 18));
  EXPECT_EQ(reloaded.decision("placement"), "reload");
  EXPECT_EQ(reloaded.decision("prefetch"), "off");
  check(softmax_text(1, "bf16"), sizes(5, 333), "placement=reload,prefetch=on");
}

TEST(CpuRows, SplitsFewLongRows) {
  const Outcome large = plan(layer_norm_text("f32"), sizes(2, 1 << 23));
  EXPECT_NE(large.decision("blocks per row"), "1");
  EXPECT_EQ(large.decision("statistics"), "online");
  for (const std::string& text : {layer_norm_text(), softmax_text(1), softmax_text(0)}) {
    check(text, sizes(75, 333), "blocks_per_row=3");
    check(text, sizes(75, 333), "blocks_per_row=3,statistics=online");
  }
}

TEST(CpuRows, ReducesAxesOnBothSidesOfAKeptOne) {
  const char* text = R"(
input x: f32[N, C, L]
input running: f32[C]
mu = mean(x, axes=[0, 2], keepdim=true)
y = x - mu
update running = running + reshape(mu, [C])
best = argmax(reshape(permute(x, [1, 0, 2]), [C, N * L]), 1)
output y, best
)";
  check(text, "N=5 C=3 L=49");
  check(text, "N=5 C=3 L=49", "blocks_per_row=10");
}

TEST(CpuRows, FetchesTheNextRunOfARowWithGaps) {
  const auto centred = [](const char* axes) {
    return fmt::format("input x: bf16[N, C, L]\ninput w: f32[C, 1]\ny = x * w - mean(x, {}, true)\noutput y", axes);
  };
  const auto fetches = [](const Outcome& outcome) { return occurrences(source_of(outcome), ">(x + "); };
  // Once in each sweep, and for the next row too if that fits the cache. Runs that follow each other need nothing.
  EXPECT_EQ(fetches(plan(centred("[0, 2]"), "N=512 C=256 L=1024")), 2);
  EXPECT_EQ(fetches(plan(centred("[0, 2]"), "N=32 C=256 L=1024")), 3);
  EXPECT_EQ(fetches(plan(centred("[1, 2]"), "N=512 C=32 L=1024")), 1);
  check(centred("[0, 2]"), "N=5 C=3 L=149", "prefetch=on");
  check(centred("[0, 2]"), "N=5 C=3 L=149", "prefetch=on,blocks_per_row=10");
}

TEST(CpuRows, NarrowsAStripUntilItsRowsStayInTheCache) {
  EXPECT_LT(std::stoi(plan(softmax_text(0), sizes(128, 65536)).decision("strip")),
            std::stoi(plan(softmax_text(0), sizes(65536, 65536)).decision("strip")));
  check(softmax_text(0, "f16"), sizes(22, 333), "strip=16");
  check(softmax_text(0, "f16"), sizes(20, 37), "strip=1,unroll=1");
}

// Added one by one, these would be off by a few percent.
TEST(CpuRows, LongSumsStayAccurate) {
  check("# values: x = 0.1\ninput x: f32[1]\ny = sum(expand(x, [2000000]) + iota(2000000) * 0)\noutput y", "",
        "tasks=1");
  check("# values: x = 0.1\n" + sum_text(0), sizes(100000, 8), "tasks=1");
}

TEST(CpuRows, SumsColumnsBesideRows) {
  EXPECT_EQ(check(kNormBackward, sizes(200, 173), "blocks=3").schedulers(), "inner_outer_persistent");
  EXPECT_GT(plan(kNormBackward, sizes(64, 1 << 20)).kernel_count(), 1);
}

TEST(CpuTarget, ResultsDoNotDependOnTheThreads) {
  if (!runs_kernels()) return;
  for (const std::string& text : {sum_text(0), softmax_text(1), std::string(kNormBackward)}) {
    Fusion fusion(text, "tasks=16");
    std::vector<std::vector<int64_t>> results;
    for (const int threads : {1, 2, 7}) {
      fusion.executor().set_threads(threads);
      const Outcome outcome = fusion.check(text == softmax_text(1) ? sizes(2, 5000) : sizes(600, 40));
      EXPECT_GT(outcome.kernel().launch.blocks, 7);
      std::vector<int64_t>& bits = results.emplace_back();
      for (const Element value : outcome.call.outputs.back().values) bits.push_back(std::bit_cast<int64_t>(value));
    }
    EXPECT_THAT(results, testing::Each(results[0]));
  }
}

TEST(CpuTarget, SchedulesPrintAndParseBack) {
  for (const std::string& text :
       {softmax_text(1, "bf16"), softmax_text(0), std::string(kBiasGelu), std::string(kNormBackward)}) {
    const Outcome outcome = plan(text, sizes(65536, 1000));
    const std::string printed = print_stage(*outcome.call.plan, Stage::kSchedule)[0];
    EXPECT_TRUE(parse_schedules(printed, "").schedules[0] == outcome.kernel().scheduled.schedule) << printed;
    EXPECT_THAT(print_stage(*outcome.call.plan, Stage::kLoops)[0], HasSubstr("for any block below"));
  }
}

TEST(CpuTarget, AnIllegalScheduleSaysWhatIsLegal) {
  const std::string rows = "tile r[$0] = serial(*)\n";
  const std::string softmax = softmax_text(1);
  EXPECT_THAT(error_with_schedule(softmax, rows + "tile c[$1] = serial(*) vector(4)\nsweep c"), "(no error)");
  EXPECT_THAT(error_with_schedule(softmax, rows + "tile c[$1] = serial(*) vector(3)\nsweep c"), HasSubstr("it is 4"));
  EXPECT_THAT(error_with_schedule(softmax, rows + "tile c[$1] = serial(*) thread(32) vector(4)\nsweep c"),
              HasSubstr("threads take tasks"));
  EXPECT_THAT(error_with_schedule(softmax, rows + "tile c[$1] = strip(16) vector(4)\nsweep c"),
              HasSubstr("must be serial"));
  EXPECT_THAT(error_with_schedule(softmax, rows + "tile c[$1] = task(2) serial(*) vector(4)\nsweep c\nkeep %0 stack"),
              HasSubstr("without a task digit"));
  EXPECT_THAT(error_with_schedule(softmax, rows + "tile c[$1] = serial(*) vector(4)\nsweep c\nprefetch 3"),
              HasSubstr("a sweep below 3"));
  EXPECT_THAT(error_with_schedule(softmax, "tile c[$1] = serial(*)\ntile r[$0] = strip(99999) vector(4)\nsweep c"),
              HasSubstr("bytes of stack"));
}

}  // namespace
}  // namespace kerf::test
