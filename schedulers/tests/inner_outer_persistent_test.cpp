#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kRmsBackward = R"(
# values: rstd = 0.5 + uniform
input dy: bf16[M, N]
input x: bf16[M, N]
input w: bf16[N]
input rstd: f32[M, 1]
xhat = x * rstd
g = cast(dy, f32) * w
dx = cast(rstd * (g - xhat * mean(g * xhat, [1], true)), bf16)
dw = cast(sum(dy * xhat, [0]), bf16)
output dx, dw
)";

TEST(InnerOuterPersistent, RowsOfEveryLength) {
  Fusion fusion(kRmsBackward);
  for (const auto& [rows, length] : {std::pair(300, 6), {75, 33}, {100, 256}, {21, 1600}, {9, 4096}}) {
    EXPECT_EQ(fusion.check(sizes(rows, length)).schedulers(), "inner_outer_persistent");
  }
}

TEST(InnerOuterPersistent, ReadsEachInputOnce) {
  const Outcome outcome = plan(kRmsBackward, sizes(8192, 1024));
  EXPECT_EQ(occurrences(outcome.kernel().source.text, "(x + "), 1);
  EXPECT_EQ(occurrences(outcome.kernel().source.text, "(dy + "), 1);
  EXPECT_TRUE(outcome.kernel().launch.cooperative);
}

TEST(InnerOuterPersistent, BuffersInSharedMemory) { check(kRmsBackward, sizes(19, 1024), "placement=shared"); }

TEST(InnerOuterPersistent, LongRowsLeaveTheRegistersToTheSumsAndAreFetchedAhead) {
  const Outcome outcome = plan(kRmsBackward, sizes(4096, 20480));
  EXPECT_EQ(outcome.decision("placement"), "shared");
  EXPECT_EQ(occurrences(outcome.kernel().source.text, "copy_async<8>("), 4);
  check(kRmsBackward, sizes(5, 20480), "scheduler=inner_outer_persistent");
}

TEST(InnerOuterPersistent, TheLastTurnsFetchNothing) {
  for (const char* call : {"M=1 N=512", "M=2 N=512", "M=23 N=516", "M=24 N=1000"})
    check(kRmsBackward, call, "placement=shared,blocks=2,threads=32,rows_per_block=4");
}

TEST(InnerOuterPersistent, OddRowsAreNotFetchedAhead) {
  EXPECT_EQ(check(kRmsBackward, sizes(19, 1001), "placement=shared").decision("prefetch"), "");
}

TEST(InnerOuterPersistent, LongOddRowsHaveOneHeadInEachBlock) {
  if (target().multiprocessors < 8) GTEST_SKIP() << "the rows of a block must lie eight apart";
  const Outcome outcome = plan(kRmsBackward, sizes(4096, 15183));
  EXPECT_EQ(outcome.schedulers(), "inner_outer_persistent");
  EXPECT_EQ(outcome.decision("vector width"), "8");
  EXPECT_EQ(outcome.decision("prefetch"), "on");
  for (const char* call : {"M=19 N=8195", "M=3 N=8199", "M=9 N=8197 x.strides=8200,1", "M=9 N=8197 dy.offset=3"})
    EXPECT_EQ(check(kRmsBackward, call, "scheduler=inner_outer_persistent").decision("vector width"), "8");
  EXPECT_THAT(error_of([] { plan(kRmsBackward, sizes(4096, 15183), "blocks=12"); }), HasSubstr("the head of 'col'"));
}

TEST(InnerOuterPersistent, BlocksShareARowWhoseSumsOutgrowOne) {
  // With less shared memory, two blocks have no room for the row ahead.
  if (target().shared_per_block >= 200 << 10) {
    const Outcome outcome = plan(kRmsBackward, sizes(4096, 65536));
    EXPECT_EQ(outcome.schedulers(), "inner_outer_persistent");
    EXPECT_EQ(outcome.decision("blocks per row"), "2");
  }
  // The last of three blocks has a part of its share, and the two sets of blocks take different numbers of turns.
  for (const char* settings : {"blocks_per_row=3,blocks=1", "blocks_per_row=2,blocks=2,threads=32"})
    check(kRmsBackward, sizes(19, 1000), std::string("scheduler=inner_outer_persistent,") + settings);
  if (target().multiprocessors >= 16)
    check(kRmsBackward, sizes(19, 8195), "scheduler=inner_outer_persistent,blocks_per_row=2");
}

TEST(InnerOuterPersistent, FewLongRowsAreReadAgain) {
  EXPECT_EQ(plan(kRmsBackward, sizes(3, 20480)).kernel_count(), 2);
}

TEST(InnerOuterPersistent, BuffersThatOutgrowSharedMemoryLeadToACut) {
  std::string text = "input x: f32[M, N]\nc = sum(x, [0])\nr = sum(x, [1], true)\noutput c\n";
  std::string total = "r";
  for (int at = 0; at < 4; ++at) {
    text += fmt::format("input x{0}: f32[M, N]\n", at);
    total += fmt::format(" + sum(x{0}, [1], true)", at);
  }
  const Outcome outcome = plan(text + "y = (" + total + ") * x * x0 * x1 * x2 * x3\noutput y", sizes(4096, 16384));
  EXPECT_GT(outcome.kernel_count(), 1);
  EXPECT_THAT(outcome.call.plan->refusals,
              testing::Contains(testing::Field(&Site::file, testing::StrEq("core/schedule/requirements.h"))));
}

// That release counted its scratch and its rows per block too, so the first of these was cut although a row fits.
TEST(InnerOuterPersistent, SchedulesOfTheFirstReleaseKeepTheirCutsAtTheLimitOfSharedMemory) {
  if (target().shared_per_block != 232448 || target().multiprocessors != 132) GTEST_SKIP() << "the sizes are an H100's";
  const char* text =
      "input x: f32[M, N]\ninput g: f32[M, N]\ninput w: f32[N]\nh = (x - mean(x, [1], true)) * rsqrt(var(x, [1], "
      "true))\n"
      "y = g * w - mean(g * h, [1], true) * h\nd = sum(g * h, [0])\ne = sum(g, [0])\noutput y, d, e";
  Controls three;
  three.read_schedules("scheduler a\nscheduler b\nscheduler c\n", "stored.schedule");
  EXPECT_THAT(error_of([&] { Fusion(text, three).plan(sizes(1024, 14336)); }), HasSubstr("has 2 kernels"));
  EXPECT_THAT(error_of([&] { Fusion(text, three).plan(sizes(1024, 12288)); }), HasSubstr("has 1 kernels"));
}

TEST(InnerOuterPersistent, MoreBlocksThanRows) { check(kRmsBackward, sizes(2, 4096), "blocks=4"); }

TEST(InnerOuterPersistent, RowAndColumnSumsAlone) {
  EXPECT_EQ(check("input x: f32[M, N]\nr = max(x, [1])\nc = sum(x, [0]) / M\noutput r, c", sizes(70, 100)).schedulers(),
            "inner_outer_persistent");
}

TEST(InnerOuterPersistent, AColumnSumOfNormalisedRows) {
  EXPECT_EQ(check("input x: f32[M, N]\nc = sum(softmax(x), [0])\noutput c", sizes(70, 100)).schedulers(),
            "inner_outer_persistent");
}

TEST(InnerOuterPersistent, RefusesColumnSumsThatOutgrowTheRegisters) {
  const Outcome outcome = plan(kRmsBackward, sizes(512, 1 << 23));
  EXPECT_EQ(outcome.kernel_count(), 2);
  EXPECT_THAT(outcome.schedulers(), Not(HasSubstr("inner_outer")));
}

}  // namespace
}  // namespace kerf::test
