#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kGroupNormChannelsLast =
    "input x: f16[N, P, C]\ninput w: f16[C]\ny = group_norm(x, 8, w, channel_axis=-1)\noutput y";

constexpr const char* kForced = "scheduler=grouped";

// The statistics are over `row`, and the weights' gradients over `column`.
std::string backward_text(std::string_view shape, std::string_view row, std::string_view column) {
  return fmt::format(
      "input dy: f16[{0}]\ninput x: f16[{0}]\ndx = dy - mean(dy, {1}, true) - x * mean(dy * x, {1}, true)\n"
      "dw = sum(cast(dy, f32) * x, {2})\ndb = max(dy, {2})\noutput dx, dw, db",
      shape, row, column);
}
const std::string kGroupNormBackward = backward_text("N, G, C, P", "[2, 3]", "[0, 3]");

TEST(Grouped, ChannelsLastRunsOfEveryWidth) {
  Fusion fusion(kGroupNormChannelsLast, kForced);
  for (const int run : {2, 3, 10, 40, 63})
    EXPECT_EQ(fusion.check(fmt::format("N=3 P=37 C={}", 8 * run)).schedulers(), "grouped") << run;
  EXPECT_EQ(plan(kGroupNormChannelsLast, "N=32 P=4096 C=80").schedulers(), "grouped");
  for (const char* call : {"N=32 P=4096 C=512", "N=3 P=37 C=80"})
    EXPECT_EQ(plan(kGroupNormChannelsLast, call).schedulers(), "inner_persistent") << call;
}

TEST(Grouped, ABlockTakesWholeSectors) {
  for (const int run : {2, 3, 10, 20}) {
    const Tiling tiling =
        plan(kGroupNormChannelsLast, fmt::format("N=512 P=256 C={}", 8 * run)).kernel().scheduled.schedule.tiling;
    EXPECT_EQ(tiling[find_group(tiling, "row")].tile() * run * 2 % 32, 0) << run;
  }
}

TEST(Grouped, AClusterReadsAGroupAgainThatOnlyL2Holds) {
  check(kGroupNormBackward, "N=2 G=2 C=2 P=17000", "scheduler=grouped,placement=reload");
  if (device()->name() != "emu:h100") return;
  const Outcome outcome = plan(kGroupNormBackward, "N=4 G=32 C=4 P=131072");
  EXPECT_EQ(outcome.schedulers(), "grouped");
  EXPECT_EQ(outcome.decision("placement"), "reload");
  EXPECT_EQ(outcome.decision("exchange"), "cluster");
}

TEST(Grouped, ImagesOnSeveralBlocks) {
  check(kGroupNormChannelsLast, "N=2 P=1500 C=80", kForced);
  check(kGroupNormChannelsLast, "N=2 P=300 C=80", "scheduler=grouped,blocks_per_row=2,exchange=grid");
  check(kGroupNormChannelsLast, "N=2 P=300 C=80", "scheduler=grouped,placement=reload,blocks_per_row=3");
  EXPECT_EQ(plan(kGroupNormChannelsLast, "N=2 P=4000000 C=80").decision("placement"), "reload");
}

TEST(Grouped, SmallImagesOfABatchNorm) {
  EXPECT_EQ(
      check("input x: f16[N, C, H, W]\ninput w: f16[C]\ny = batch_norm(x, w)\noutput y", "N=9 C=7 H=7 W=7", kForced)
          .schedulers(),
      "grouped");
  EXPECT_EQ(
      check("input x: f32[N, C, P]\ny = argmax(sum(x, [0, 2]), 0)\noutput y", "N=50 C=7 P=6", kForced).schedulers(),
      "grouped reduction");
}

TEST(Grouped, BackwardPassesReadTheirInputsOnce) {
  const std::string channels_last = backward_text("N, P, G, C", "[1, 3]", "[0, 1]");
  for (const std::string& text : {kGroupNormBackward, channels_last}) {
    for (const char* call : {"N=3 G=4 C=10 P=64", "N=5 G=3 C=3 P=49", "N=2 G=2 C=4 P=5000"}) {
      const Outcome outcome = check(text, call);
      if (target().blocks_per_cluster() == 1 && outcome.kernel_count() > 1) continue;
      EXPECT_EQ(outcome.schedulers(), "grouped") << call;
      EXPECT_EQ(reads_of(outcome, "x"), 1) << call;
    }
  }
}

TEST(Grouped, AnInstanceNormsBackwardPass) {
  EXPECT_EQ(check(backward_text("N, C, P", "[2]", "[0, 2]"), "N=3 C=5 P=200").schedulers(), "grouped");
}

TEST(Grouped, ASecondCallFindsItsCountersAtZero) {
  Fusion fusion(kGroupNormBackward);
  fusion.check("N=3 G=4 C=2 P=64");
  fusion.check("N=3 G=4 C=2 P=64");
}

TEST(Grouped, RefusesMoreChannelsThanThreads) {
  EXPECT_EQ(check(kGroupNormBackward, "N=2 G=2 C=300 P=8").kernel_count(), 2);
}

TEST(Grouped, RefusesSumsThatCostMoreThanASecondRead) {
  const char* text = "input x: f32[M, N]\ny = softmax(x)\ns = sum(x * y)\noutput y, s";
  EXPECT_EQ(plan(text, sizes(1000000, 16)).kernel_count(), 2);
  EXPECT_EQ(plan(text, sizes(4096, 4096)).schedulers(), "grouped");
}

TEST(Grouped, AnUpdateDoesNotOvertakeAnOuterReductionThatReadsIt) {
  check("input x: f32[M, N]\ninput m: f32[]\ns = sum(x, [1])\nt = sum(x) * m\nupdate m = m + 1\noutput s, t",
        sizes(8, 64));
  check(
      "input x: f32[A, B, C]\ninput m: f32[C]\ns = sum(x, [1])\nt = mean(x, [0, 1]) - m\nupdate m = m * 0.5\noutput s, "
      "t",
      "A=4 B=64 C=8");
}

TEST(Grouped, SchedulesOfTheFirstReleaseKeepTheirTwoKernels) {
  Controls controls;
  controls.read_schedules(R"(scheduler inner_persistent
tile row[$0] = block(*)
tile col[$1] = thread(32) vector(8)
sweep col
scheduler reduction
tile row[$1] = block(*)
tile col[$0, $2] = serial(*) thread(32) vector(8)
sweep col
)",
                          "stored.schedule");
  EXPECT_EQ(Fusion(kGroupNormBackward, controls).check("N=3 G=4 C=2 P=64").schedulers(), "inner_persistent reduction");
}

}  // namespace
}  // namespace kerf::test
