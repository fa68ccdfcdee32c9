#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

TEST(InnerPersistent, RowsInRegisters) {
  Fusion fusion(layer_norm_text());
  for (const int length : {2, 7, 33, 96, 768, 1031, 5140}) {
    const Outcome outcome = fusion.check(sizes(length < 1000 ? 150 : 5, length));
    EXPECT_EQ(outcome.schedulers(), "inner_persistent");
    EXPECT_EQ(outcome.decision("placement"), "register");
  }
}

TEST(InnerPersistent, ShortRowsNeedNoBarrier) {
  EXPECT_THAT(plan(layer_norm_text(), sizes(8192, 768)).kernel().source.text, Not(HasSubstr("__syncthreads")));
}

TEST(InnerPersistent, RowsInSharedMemory) {
  const int64_t length = (target().shared_per_block - 4096) / 16 * 4;
  EXPECT_EQ(plan(softmax_text(1), sizes(1000, length)).decision("placement"), "shared");
  const Outcome outcome = check(softmax_text(1), sizes(2, length), "placement=shared,blocks_per_row=1");
  EXPECT_GE(outcome.kernel().launch.shared_bytes, 4 * length);
}

TEST(InnerPersistent, LongRowsMeetInAClusterIfThereAreAny) {
  for (const std::string& text : {softmax_text(1, "f16"), layer_norm_text()}) {
    const Outcome outcome = plan(text, sizes(1000, 131072));
    const bool has_clusters = target().blocks_per_cluster() > 1;
    EXPECT_EQ(outcome.decision("exchange"), has_clusters ? "cluster" : "grid");
    EXPECT_EQ(outcome.kernel().launch.cooperative, !has_clusters);
    EXPECT_EQ(reads_of(outcome, "x"), 1);
    // Online statistics are worth their instructions only to save a grid sync.
    EXPECT_EQ(occurrences(outcome.kernel().source.text, has_clusters ? "  cluster_sync()" : " grid_sync(counters"),
              has_clusters ? 2 : 1);
    check(text, sizes(2, 40008));
  }
}

TEST(InnerPersistent, ALongRowIsCopiedWithoutRegisters) {
  // Whole vectors; heads and tails; gaps between the rows, which must not be read.
  for (const char* call : {"M=3 N=8200", "M=5 N=8203", "M=3 N=8200 x.strides=8208,1"})
    EXPECT_EQ(check(softmax_text(1, "f16"), call, "placement=shared,blocks_per_row=1").decision("prefetch"), "on");
  // Another block may be writing the next row, so a vector at an end is copied lane by lane.
  const char* in_place = "input x: f32[M, N]\nupdate x = softmax(x)";
  EXPECT_EQ(check(in_place, sizes(5, 4099), "placement=shared,blocks_per_row=1").decision("prefetch"), "on");
  EXPECT_EQ(check(in_place, "M=5 N=4099 x.offset=1", "placement=shared,blocks_per_row=1").decision("prefetch"), "");
}

TEST(InnerPersistent, ShortOddRowsAreStoredAsOneRun) {
  const char* text =
      "input x: bf16[M, N]\nscalar seed: i64\np = softmax(x)\nkept = rand([M, N], seed) >= 0.25\n"
      "y = where(kept, p, 0)\ntop = max(x, [1])\noutput y, kept, top";
  const int64_t elements = int64_t{target().multiprocessors} * target().threads_per_sm * 8;
  for (const int length : {3, 5, 42, 155, 511}) {
    const Outcome outcome = plan(text, sizes(elements / length + 1, length) + " seed=3");
    EXPECT_EQ(outcome.decision("stores"), "flat");
    EXPECT_EQ(outcome.kernel().scheduled.schedule.tiled_stores.size(), 2);
    EXPECT_THAT(outcome.kernel().source.text, HasSubstr("uniform(seed, i >> 2, v)"));
  }
  EXPECT_EQ(plan(text, sizes(64, 5) + " seed=3").decision("stores"), "direct");
  // The last block has a row or two, and the last vector is partial.
  for (const auto& [rows, length] : {std::pair(1025, 3), {130, 7}, {17, 42}, {6, 155}, {5, 511}})
    EXPECT_EQ(check(text, sizes(rows, length) + " seed=3", "stores=flat").decision("stores"), "flat");
  check("input x: f64[M, N]\nupdate x = softmax(x)", sizes(131, 9), "stores=flat");
}

TEST(InnerPersistent, EveryWayToShareARowAgrees) {
  for (const std::string exchange : {"grid", "cluster"}) {
    if (exchange == "cluster" && target().blocks_per_cluster() == 1) continue;
    for (const char* settings :
         {"placement=register,blocks_per_row=2,threads=64", "placement=reload,blocks_per_row=3,threads=32",
          "placement=shared,blocks_per_row=3,threads=96,statistics=two_pass"}) {
      check(layer_norm_text(), sizes(5, 4104), fmt::format("{},exchange={}", settings, exchange));
    }
  }
}

TEST(InnerPersistent, RowsThatNeedSeveralBlocksTakeTurns) {
  const Outcome outcome = plan(softmax_text(1), sizes(1000, int64_t{target().shared_per_block} * 5 / 2));
  EXPECT_EQ(outcome.decision("placement"), target().multiprocessors > 10 ? "shared" : "reload");
  EXPECT_EQ(outcome.kernel().scheduled.schedule.tiling[0].loops(), target().multiprocessors > 10);
  const char* settings = "placement=shared,blocks_per_row=2,exchange=grid,threads=512";
  EXPECT_TRUE(check(softmax_text(1), sizes(target().multiprocessors + 3, 2304), settings)
                  .kernel()
                  .scheduled.schedule.tiling[0]
                  .loops());
}

TEST(InnerPersistent, LongOddRowsArePeeled) {
  Fusion fusion(layer_norm_text());
  for (const char* call :
       {"M=9 N=4099", "M=9 N=4102 x.offset=3", "M=5 N=5001 x.strides=5003,1 w.offset=1", "M=3 N=40001"}) {
    const Outcome outcome = fusion.check(call);
    EXPECT_EQ(outcome.decision("vector width"), "8") << call;
    EXPECT_EQ(outcome.kernel().scheduled.schedule.tiling[1].anchor, (Anchor{0, true})) << call;
  }
}

TEST(InnerPersistent, ShortOddRowsArePeeledOnlyForAStoreOfBytes) {
  const char* text = "input x: f16[M, N]\ny = x > mean(x, [1], true)\noutput y";
  EXPECT_EQ(check(text, sizes(37, 197)).decision("vector width"), "8");
  EXPECT_EQ(plan(softmax_text(1, "f16"), sizes(37, 197)).decision("vector width"), "1");
}

TEST(InnerPersistent, AMisalignedInputLeavesTheOutputItsVectors) {
  const Outcome outcome = check(layer_norm_text(), "M=9 N=512 x.offset=1");
  EXPECT_THAT(outcome.kernel().source.text, HasSubstr("load<8, 1>(x + "));
  EXPECT_THAT(outcome.kernel().source.text, HasSubstr("store<8>(y + "));
}

TEST(InnerPersistent, AThreadTakesSeveralTinyRows) {
  EXPECT_EQ(plan(softmax_text(1, "f16"), sizes(1 << 24, 3)).decision("rows per thread"), "4");
  check(softmax_text(1, "f16"), sizes(1001, 3), "rows_per_thread=4");
}

TEST(InnerPersistent, FewRowsLoadTheirWeightsBeforeTheBarriers) {
  const std::string few = check(layer_norm_text(), sizes(3, 4096)).kernel().source.text;
  EXPECT_LT(few.find("(w + "), few.find("__syncthreads"));
  const std::string many = plan(layer_norm_text(), sizes(65536, 4096)).kernel().source.text;
  EXPECT_GT(many.find("(w + "), many.rfind("__syncthreads"));
}

TEST(InnerPersistent, RowsTooLongToHoldAreReadTwice) {
  const int64_t length = 1 << 24;
  for (const std::string& text : {softmax_text(1), layer_norm_text()}) {
    check(text, sizes(2, 70001), "placement=reload");
    const Outcome outcome = plan(text, sizes(2, length));
    EXPECT_EQ(outcome.decision("placement"), "reload");
    EXPECT_NE(outcome.decision("blocks per row"), "1");
    EXPECT_EQ(reads_of(outcome, "x"), 2);
    EXPECT_EQ(plan(text, sizes(target().multiprocessors, length)).decision("blocks per row"), "1");
  }
}

TEST(InnerPersistent, EveryPlacementAgrees) {
  for (const char* settings :
       {"placement=shared", "placement=reload", "placement=reload,statistics=two_pass,blocks_per_row=2,threads=32",
        "projection=on", "projection=on,threads=8", "projection=on,placement=shared", "threads=96",
        "threads=4,rows_per_block=16"}) {
    check(layer_norm_text(), sizes(2, 400), settings);
  }
}

TEST(InnerPersistent, ReducedAxesOnBothSidesOfAKeptOne) {
  const char* text = "input x: f32[N, C, H, W]\ninput w: f32[C]\ny = batch_norm(x, w)\noutput y";
  EXPECT_EQ(check(text, "N=6 C=5 H=8 W=6").schedulers(), "inner_persistent");
  EXPECT_EQ(check(text, "N=8 C=5 H=7 W=7", "placement=shared").schedulers(), "inner_persistent");
}

TEST(InnerPersistent, OneRow) {
  EXPECT_EQ(check("input x: f32[M, N]\ny = x - mean(x)\noutput y", sizes(3, 5)).schedulers(), "inner_persistent");
}

TEST(InnerPersistent, AResultThatIsOnlyBroadcast) {
  EXPECT_EQ(check("input x: f32[M, N]\ny = expand(max(x, [1], true), [M, N])\noutput y", sizes(9, 40)).kernel_count(),
            1);
}

TEST(InnerPersistent, ANormalisationOfATensorThatWasNotReduced) {
  EXPECT_EQ(check("input a: f32[M, N]\ninput b: f32[M, N]\ny = b * sum(a, [1], true)\noutput y", sizes(40, 40))
                .kernel_count(),
            1);
}

TEST(InnerPersistent, RefusesAnOuterNormalisation) {
  EXPECT_THAT(plan(softmax_text(0), sizes(64, 64)).refusal("inner_persistent"), HasSubstr("not reduced"));
}

}  // namespace
}  // namespace kerf::test
