// Scatters: their forms, the memory that they write, and the walk through indices that may repeat.
#include "core/text/text.h"
#include "runtime/check/values.h"
#include "runtime/host/transfer.h"
#include "runtime/tests/calls.h"
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kForms[] = {"form=select", "form=in_order", "form=widened", "form=sorted"};

// Both ops, with an index for each element.
std::string along_rows(std::string_view type) {
  return fmt::format(
      "input x: {0}[M, N]\ninput at: i64[M, K]\ninput v: {0}[M, K]\n"
      "y = scatter(x, 1, at, v)\nz = scatter_add(x, 1, at, v)\noutput y, z",
      type);
}

// Rows are added to the rows of a table.
std::string table_text(std::string_view type, std::string_view result) {
  return fmt::format("input x: {0}[N, D]\ninput at: i32[K]\ninput v: {0}[K, D]\ny = index_add(x, 0, at, v * 3)\n{1}",
                     type, result);
}

constexpr const char* kCaches =
    "input keys: f16[B, S, D]\ninput values: f16[B, S, D]\ninput k: f16[B, T, D]\ninput t: i64[B, T, 1]\n"
    "at = expand(t, [B, T, D])\n";

// Whether every store into an input is a scatter's, and nothing else is as large as the input.
bool touches_little(const Outcome& outcome) {
  const int64_t whole = element_count(values_of(outcome.call.plan->program.inputs[0].shape));
  return std::ranges::all_of(outcome.call.plan->kernels, [&](const PlannedKernel& planned) {
    const Kernel& kernel = planned.scheduled.kernel;
    return kernel.elements(kernel.all_axes()) < whole;
  });
}

TEST(Scatter, EveryFormGivesTheSameValues) {
  for (const char* form : kForms) {
    SCOPED_TRACE(form);
    check(along_rows("f32"), "M=5 N=7 K=20", form);
    check(along_rows("bf16"), "M=3 N=1 K=5 x.offset=1 v.strides=1,3", form);
    check(table_text("f16", "output y"), "N=6 D=24 K=13", form);
    check(table_text("i32", "update x = y"), "N=6 D=3 K=13", form);
    check(table_text("f32", "update x = y"), "N=6 D=16 K=9 x.strides=16,-1 x.offset=15", form);
  }
}

TEST(Scatter, OfNarrowTypesAndOfNothing) {
  for (const char* type : {"u8", "i16", "f64"}) check(along_rows(type), "M=2 N=3 K=90");
  Fusion fusion(along_rows("f32"));
  for (const char* call : {"M=2 N=3 K=0", "M=0 N=3 K=2", "M=2 N=0 K=0", "M=1 N=1 K=1"}) fusion.check(call);
  EXPECT_THAT(error_of([&] { fusion.plan("M=2 N=0 K=2"); }), HasSubstr("the axis is empty"));
}

TEST(Scatter, FewIndicesFuseOnBothSides) {
  const Outcome outcome = check(
      "input at: i64[M, 2]\ninput w: f32[M, 2]\ny = softmax(scatter(full([M, 16], -3, f32), 1, at, w * 2))\noutput y",
      "M=40");
  EXPECT_EQ(outcome.decision("form"), "select");
  EXPECT_EQ(outcome.kernel_count(), 1);
}

TEST(Scatter, AnUpdateTouchesOnlyWhatItWrites) {
  Fusion caches(std::string(kCaches) +
                "update keys = scatter(keys, 1, at, k * 1.1)\nupdate values = scatter(values, 1, at, k)");
  for (const char* call : {"B=2 S=50 D=16 T=1", "B=3 S=50 D=7 T=5", "B=2 S=50 D=8 T=2 keys.strides=8,16,1"}) {
    const Outcome outcome = caches.check(call);
    EXPECT_TRUE(touches_little(outcome)) << call;
    EXPECT_EQ(outcome.kernel_count(), 1) << call;
  }
  for (const char* update :
       {"keys = scatter(scatter(keys, 1, at, k * 1.1), 1, S - 1 - at, k)", "keys = scatter_add(keys, 1, at, k * 1.1)",
        "keys = reshape(index_add(reshape(keys, [-1, D]), 0, reshape(t, [-1]), reshape(k, [-1, D])), [B, S, D])",
        "keys = permute(scatter(permute(keys, [1, 0, 2]), 0, permute(at, [1, 0, 2]), permute(k, [1, 0, 2])), [1, 0, "
        "2])"})
    EXPECT_TRUE(touches_little(check(std::string(kCaches) + "update " + update, "B=2 S=9 D=8 T=3"))) << update;
}

TEST(Scatter, ANormAndItsAppendAreOneKernel) {
  const Outcome outcome =
      check(std::string(kCaches) + "update keys = scatter(keys, 1, at, rms_norm(k))", "B=5 S=9 D=64 T=1");
  EXPECT_EQ(outcome.schedulers(), "inner_persistent");
}

TEST(Scatter, OldValuesAreReadBeforeTheUpdate) {
  for (const char* rest :
       {"update keys = scatter(keys, 1, at, gather(keys, 1, S - 1 - at) + k)",
        "update keys = scatter(keys, 1, at, k)\nold = gather(keys, 1, at)\noutput old",
        "update keys = scatter(keys, 1, at, gather(values, 1, at))\n"
        "update values = scatter(values, 1, at, gather(keys, 1, at))",
        "new = scatter(keys, 1, at, k)\nupdate keys = new\nchange = gather(new, 1, at) - gather(keys, 1, at)\n"
        "output change"})
    EXPECT_TRUE(touches_little(check(std::string(kCaches) + rest, "B=2 S=9 D=8 T=3"))) << rest;
  // These need a whole copy.
  for (const char* rest :
       {"new = scatter(keys, 1, at, k)\nupdate keys = new\nd = new - keys\nold = keys\noutput d, old, new",
        "update keys = scatter(values, 1, at, k)\nupdate values = scatter(keys * 2, 1, at, k)",
        "once = scatter(keys, 1, at, k)\nupdate keys = scatter(once, 1, S - 1 - at, k)\noutput once",
        "new = scatter(keys, 1, at, k * 1.1)\nupdate keys = new\nunrounded = cast(new, f32)\noutput unrounded",
        "update keys = permute(scatter(keys, 1, at, k), [0, 2, 1])"})
    check(std::string(kCaches) + rest, "B=2 S=9 D=9 T=3");
}

TEST(Scatter, SaysWhatCannotShareItsKernel) {
  const auto reasons = [](const std::string& rest) {
    const Outcome outcome = check("input x: f32[N]\ninput at: i64[N]\ninput v: f32[N]\n" + rest, "N=12");
    std::string text;
    for (const Cut& cut : outcome.call.plan->cuts) text += cut.why + "\n";
    return text;
  };
  EXPECT_THAT(reasons("y = scatter(x, 0, at, v)\noutput y"), HasSubstr("nothing else can touch it"));
  EXPECT_THAT(reasons("new = scatter(x, 0, at, v)\nupdate x = new\ny = new * v\noutput y"),
              HasSubstr("is complete only"));
  EXPECT_THAT(reasons("update x = scatter(x, 0, at, softmax(v))"), HasSubstr("are walked in order"));
  EXPECT_THAT(reasons("update x = scatter(x, 0, at, flip(cumsum(v, 0), 0))"), HasSubstr("in reverse"));
}

TEST(Scatter, IntoACacheOfEightBitFloats) {
  const std::string text =
      "input x: f8e4m3[N, D]\ninput at: i64[K, 1]\ninput v: f32[K, D]\n"
      "update x = scatter(x, 0, expand(at, [K, D]), cast(v, f8e4m3))";
  EXPECT_TRUE(touches_little(check(text, "N=9 D=32 K=3")));
  EXPECT_THAT(to_formulas(parse_fusion(text)), HasSubstr("scatter("));
}

TEST(Scatter, TheLastWriterWinsInAnyLayout) {
  const std::string text =
      "input x: f32[N, D]\ninput i: i64[A, B]\ninput v: f32[A, B, D]\n"
      "at = expand(reshape(flip(i, 0), [-1, 1]), [A * B, D])\ny = scatter(x, 0, at, reshape(v, [-1, D]))\noutput y";
  for (const char* call : {"N=3 D=8 A=4 B=5", "N=3 D=8 A=4 B=5 v.strides=1,4,20 i.strides=1,4"})
    EXPECT_THAT(check(text, call, "form=in_order").schedulers(), HasSubstr("scatter"));
  // No lane differs from the next.
  check("input x: f32[N]\ninput i: i64[1]\ny = index_add(x, 0, expand(i, [40]), full([40], 1, f32))\noutput y", "N=3",
        "form=in_order");
}

TEST(Scatter, LongSumsIntoOnePlaceStayAccurate) {
  const std::string equal = "# values: at = 1\n# values: v = 0.1\n";
  EXPECT_NE(check(equal + along_rows("f32"), "M=1 N=2 K=70001").decision("form"), "select");
  EXPECT_EQ(check(equal + table_text("f32", "update x = y"), "N=900 D=16 K=5000").decision("form"), "sorted");
  EXPECT_EQ(check(equal + table_text("f64", "update x = y"), "N=2 D=1 K=300001").decision("form"), "sorted");
  EXPECT_EQ(check(equal + table_text("bf16", "update x = y"), "N=500 D=2 K=100").decision("form"), "sorted");
}

TEST(Scatter, RunsOfEqualIndicesCrossChunks) {
  for (const char* at : {"sample", "1", "position // 8", "position // 20", "position % 41"}) {
    const std::string values = fmt::format("# values: at = {}\n", at);
    check(values + table_text("bf16", "update x = y"), "N=41 D=20 K=61", "form=sorted,chunk=8");
  }
  const Outcome outcome = check(
      "input x: f32[N, D]\ninput at: i64[K]\ninput v: f32[K, D]\ny = index_add(full([N, D], 2, f32), 0, at, v)\noutput "
      "y",
      "N=300 D=16 K=1024");
  EXPECT_GT(std::stoi(outcome.decision("chunk")), 1);
}

TEST(Scatter, ManyIndicesAreSortedUnlessThereAreManyColumns) {
  const std::string text = table_text("i32", "update x = y");
  EXPECT_EQ(plan(text, "N=9 D=1000000 K=100").decision("form"), "in_order");
  EXPECT_EQ(plan(text, "N=9 D=64 K=100").decision("form"), target().cpu ? "in_order" : "sorted");
}

TEST(Scatter, ABadIndexIsAnError) {
  for (const char* form : kForms) {
    for (const char* bad : {"-1", "7", "1 << 32"}) {
      const std::string text = fmt::format(
          "# values: at = where(position == 11, {}, 0)\ninput x: f32[M, N]\ninput at: i64[M, K]\ninput v: f32[M, K]\n"
          "y = slice(scatter_add(x, 1, at, v), 0, 0, M - 2)\noutput y",
          bad);
      Fusion fusion(text, form);
      for (const char* call : {"M=3 N=7 K=4", "M=2 N=7 K=6"}) {
        if (!runs_kernels()) continue;
        EXPECT_THAT(error_of([&] { fusion.check(call); }),
                    HasSubstr(":5:11: error: an index of 'scatter_add' is out of range; it must be from 0 to 6"))
            << form << " " << bad << " " << call;
      }
    }
  }
}

TEST(Scatter, ABadIndexOverwritesNothing) {
  if (!runs_kernels()) return;
  Fusion fusion("input x: i32[N]\ninput at: i32[K]\nupdate x = scatter(x, 0, at, at)");
  const Tensor x = counting(Layout::dense({4}), 0, DType::kI32);
  const Tensor at = counting(Layout::dense({2}), 0, DType::kI32, 4);
  EXPECT_THAT(error_of([&] { fusion.executor().run({x, at}, {}); }), HasSubstr("out of range"));
  EXPECT_EQ(download(x).values[0].integer, 0);
}

TEST(Scatter, HasGeneralKernels) {
  for (const std::string& text : {along_rows("f32"), along_rows("i32") + "\nupdate x = z"}) {
    Executor executor = executor_for(text, 0);
    std::set<std::string> ahead;
    for (const PlannedKernel& kernel : all_general_kernels(executor.graph(), target())) ahead.insert(kernel.source.key);
    for (const char* words : {"M=3 N=5 K=40", "M=1 N=1 K=1", "M=2 N=3 K=0", "M=9 N=4 K=3 x.strides=1,9"}) {
      const HostCall call = call_from_host(executor, parse_call_words(executor.graph(), words));
      EXPECT_THAT(kerf::check::against_reference(executor.graph(), call, std::nullopt), testing::IsEmpty()) << words;
      for (const PlannedKernel& kernel : call.plan->kernels)
        EXPECT_TRUE(ahead.contains(kernel.source.key)) << kernel.source.text;
    }
  }
}

TEST(Scatter, NoScheduleSharesOutIndicesThatMayRepeat) {
  const std::string schedule =
      target().cpu ? "tile i[$0] = task(2) serial(*) vector(4)" : "tile i[$0] = block(*) thread(32)";
  Fusion fusion("input x: f32[N]\ninput at: i64[K]\ninput v: f32[K]\nupdate x = scatter(x, 0, at, v)",
                by_hand(schedule));
  EXPECT_THAT(error_of([&] { fusion.plan("N=9 K=16"); }), HasSubstr("indices may repeat"));
}

TEST(CpuScatter, TasksTakeRowsOrRunsOfColumns) {
  EXPECT_EQ(check(along_rows("f32"), "M=6 N=9 K=21", "tasks=3").call.plan->kernels.back().launch.blocks, 3);
  const std::string text = table_text("f32", "update x = y");
  EXPECT_EQ(check(text, "N=5 D=777 K=9", "tasks=16").kernel().launch.blocks, 2);
  EXPECT_EQ(check(text, "N=5 D=3 K=29", "tasks=16").kernel().launch.blocks, 1);
}

TEST(CpuScatter, OnlySumsThatWouldLoseDigitsLeaveTheWalk) {
  const std::string rows = table_text("f32", "update x = y");
  EXPECT_EQ(plan(rows, "N=900 D=64 K=256").decision("form"), "in_order");
  EXPECT_EQ(plan(rows, "N=900 D=64 K=257").decision("form"), "sorted");
  EXPECT_EQ(plan(rows, "N=9 D=64 K=257").decision("form"), "widened");
  EXPECT_EQ(check(rows, "N=900 D=20 K=1100").decision("chunk"), "64");
}

TEST(CpuScatter, AHistogramHasSumsForEachTask) {
  for (const char* type : {"f32", "i64"}) {
    const std::string text =
        fmt::format("input h: {0}[N]\ninput at: i64[K]\ninput w: {0}[K]\nupdate h = index_add(h, 0, at, w)", type);
    EXPECT_EQ(check(text, "N=10 K=70001").decision("parts"), "2");
    check(text, "N=10 K=23", "form=widened,parts=4");
    EXPECT_TRUE(touches_little(check(text, "N=5000 K=300")));
  }
}

}  // namespace
}  // namespace kerf::test
