#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kChannelsLast =
    "input x: f16[M, N]\ninput w: f16[N]\ninput b: f16[N]\ny = batch_norm(x, w, b)\noutput y";

// The tallest columns that the scheduler still takes.
int64_t tallest_accepted() {
  Fusion fusion(kChannelsLast);
  int64_t low = 2;
  for (int64_t step = 1 << 22; step > 0; step /= 2) {
    // Not through the executor, which would record every probe as a kernel of the test.
    const std::vector<Layout> layouts = {Layout::dense({low + step, 16}), Layout::dense({16}), Layout::dense({16})};
    if (make_plan(fusion.executor().graph(), layouts, target()).kernels.size() == 1) low += step;
  }
  return low;
}

TEST(OuterPersistent, WithinABlock) {
  Fusion fusion(kChannelsLast);
  for (const auto& [height, width] : {std::pair(2, 1000), {7, 33}, {196, 48}, {1000, 3}}) {
    const Outcome outcome = fusion.check(sizes(height, width));
    EXPECT_EQ(outcome.schedulers(), "outer_persistent");
    EXPECT_FALSE(outcome.kernel().launch.cooperative);
  }
}

TEST(OuterPersistent, AcrossACooperativeGrid) {
  Fusion fusion(kChannelsLast, "exchange=grid,blocks_per_row=3");
  const Outcome outcome = fusion.check(sizes(5000, 16));
  EXPECT_EQ(outcome.schedulers(), "outer_persistent");
  EXPECT_TRUE(outcome.kernel().launch.cooperative);
  fusion.check(sizes(5000, 16));
}

TEST(OuterPersistent, TallColumnsStayInSharedMemory) {
  Fusion fusion(kChannelsLast);
  for (const auto& [height, width] : {std::pair(6000, 16), {2700, 40}, {7000, 3}}) {
    const Outcome outcome = fusion.check(sizes(height, width));
    EXPECT_EQ(outcome.decision("placement"), "shared") << width;
  }
  // With so many results to a tile, each has owners.
  EXPECT_EQ(occurrences(plan(kChannelsLast, sizes(2700, 40), "statistics=online").kernel().source.text, "_results = "),
            2);
}

TEST(OuterPersistent, ANarrowerStripSparesAGridSync) {
  if (target().blocks_per_cluster() < 8) GTEST_SKIP() << "it needs clusters";
  const Outcome outcome = plan(softmax_text(0), sizes(16384, 128));
  EXPECT_EQ(outcome.decision("column threads"), "4");
  EXPECT_EQ(outcome.decision("exchange"), "cluster");
}

TEST(OuterPersistent, MoreStripsThanFitTakeTurns) {
  const Outcome outcome = check(softmax_text(0), sizes(40, 8 * target().multiprocessors + 4),
                                "blocks_per_row=2,exchange=grid,column_threads=2,threads=16");
  EXPECT_TRUE(outcome.kernel().scheduled.schedule.tiling[1].loops());
}

TEST(OuterPersistent, AVectorMustDivideTheColumns) {
  EXPECT_THAT(error_of([] { plan(softmax_text(0), sizes(64, 100), "vector_width=8"); }),
              HasSubstr("divide the extent 100"));
}

TEST(OuterPersistent, KeptAxesOnBothSides) {
  EXPECT_EQ(check("input x: f32[N, H, W, C]\ny = instance_norm(x, channel_axis=-1)\noutput y", "N=3 H=6 W=5 C=20")
                .schedulers(),
            "outer_persistent");
}

TEST(OuterPersistent, RefusesAStripThatTheDeviceCannotHold) {
  const int64_t tallest = tallest_accepted();
  const Outcome fits = plan(kChannelsLast, sizes(tallest, 16));
  EXPECT_EQ(fits.schedulers(), "outer_persistent");
  EXPECT_GE(fits.kernel().launch.blocks, target().multiprocessors);

  const Outcome cut = plan(kChannelsLast, sizes(tallest * 5 / 4, 16));
  EXPECT_EQ(cut.schedulers(), "reduction pointwise");
  EXPECT_THAT(cut.call.plan->cuts.at(0).why, HasSubstr("more than the device's shared memory"));
}

}  // namespace
}  // namespace kerf::test
