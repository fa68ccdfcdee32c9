#include "schedulers/plan_text.h"
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

TEST(Segmenter, SaysWhyItCuts) {
  const Outcome outcome = check("input x: f32[N, N]\ny = softmax(softmax(x, 0), 1)\noutput y", "N=50");
  // Reading x again is cheaper than storing the first softmax.
  EXPECT_EQ(outcome.schedulers(), "reduction inner_persistent");
  EXPECT_THAT(explain(*outcome.call.plan), HasSubstr("from kernel 0 to 1: no scheduler takes it"));
}

TEST(Segmenter, MaterializeIsABoundary) {
  const Outcome outcome = check("input x: f16[N]\nh = materialize(x * 1e6)\ny = h * 1e-6\noutput y", "N=100");
  EXPECT_EQ(outcome.kernel_count(), 2);
  EXPECT_THAT(outcome.call.plan->cuts.at(0).why, HasSubstr("'h' is materialized"));
}

TEST(Segmenter, ACheapProducerIsDuplicated) {
  const Outcome outcome = check(
      "input x: f16[M, N]\nh = cast(x, f32) * 2\ns = materialize(sum(h, [0]))\ny = h - s\noutput y", sizes(60, 70));
  ASSERT_EQ(outcome.kernel_count(), 2);
  ASSERT_EQ(outcome.call.plan->cuts.size(), 1);
  EXPECT_EQ(outcome.call.plan->program.elements(outcome.call.plan->cuts[0].value), 70);
}

TEST(Segmenter, AProducerOfManyInputsIsStored) {
  const Outcome outcome = check(
      "input a: f32[M, N]\ninput b: f32[M, N]\ninput c: f32[M, N]\n"
      "h = a + b + c\ns = materialize(sum(h, [0]))\ny = h - s\noutput y",
      sizes(60, 70));
  ASSERT_EQ(outcome.kernel_count(), 2);
  EXPECT_EQ(outcome.call.plan->kernels[1].segment.loads.size(), 2);
}

TEST(Segmenter, StatisticsAreFinishedWhereTheyAreReduced) {
  const Outcome outcome = plan("input x: f32[M, N]\ny = batch_norm(x)\noutput y", sizes(1 << 22, 32));
  ASSERT_EQ(outcome.schedulers(), "reduction pointwise");
  EXPECT_THAT(outcome.call.plan->kernels[1].source.text, Not(HasSubstr("rsqrt(")));
}

TEST(Segmenter, ADuplicatedProductRoundsAlikeEverywhere) {
  check("# values: x = 2 * uniform - 1\ninput x: f32[25]\nz = x * 1e14\ne = exp(z - materialize(max(z)))\noutput e");
}

TEST(Segmenter, ALaterKernelDoesNotReadARoundedOutput) {
  check(
      "input x: f16[N]\nh = tanh(x) + sin(x) + 1000\ny = h - materialize(mean(h)) + 0\noutput h, y\n# tolerance: 1e-3",
      "N=500");
}

TEST(Segmenter, AReductionReadElsewhereIsCut) {
  const Outcome outcome =
      check("input x: f32[N, N]\ns = sum(x, [1])\ny = unsqueeze(s, 0) * unsqueeze(s, 1)\noutput y", "N=40");
  EXPECT_EQ(outcome.schedulers(), "reduction pointwise");
}

TEST(Segmenter, UnrelatedOutputsOfOtherShapes) {
  EXPECT_EQ(check("input a: f32[M]\ninput b: f32[N]\ny = a + 1\nz = b + 1\noutput y, z", sizes(64, 64)).kernel_count(),
            2);
}

TEST(Segmenter, AStencilChainDoesNotExplode) {
  std::string text = "input v0: f32[N]\n";
  for (int step = 0; step < 24; ++step)
    text += fmt::format("v{0} = (pad(v{1}, 0, 1, -1) + pad(v{1}, 0, -{2}, {2})) / 2\n", step + 1, step, step % 3 + 1);
  const Outcome outcome = check(text + "output v24", "N=200");
  EXPECT_GT(outcome.kernel_count(), 1);
  EXPECT_LT(outcome.kernel_count(), 12);
}

TEST(Segmenter, ManyTensorsAreSpreadOverKernels) {
  std::string text;
  std::string parts;
  for (int part = 0; part < 300; ++part) {
    text += fmt::format("input x{}: f32[{}]\n", part, part % 3 + 1);
    parts += fmt::format("x{}, ", part);
  }
  EXPECT_GT(check(text + "y = concat([" + parts + "], 0)\noutput y").kernel_count(), 1);
}

TEST(Segmenter, OneValueUnderManyNames) {
  std::string text = "input x: f32[N]\nz = x * 2\n";
  for (int name = 0; name < 300; ++name) text += fmt::format("z{0} = z\noutput z{0}\n", name);
  EXPECT_GT(plan(text, "N=8").kernel_count(), 1);
}

TEST(Segmenter, ALongChainOfNormsIsCutByItsSweeps) {
  std::string text = "input v0: f32[M, N]\n";
  for (int layer = 0; layer < 20; ++layer) text += fmt::format("v{0} = layer_norm(v{1}) + v{1}\n", layer + 1, layer);
  EXPECT_LE(check(text + "output v20", sizes(3, 32)).kernel_count(), 4);
}

TEST(Update, InPlaceWhereEachThreadReadsItsOwn) {
  const char* text =
      "input p: f16[M, N]\ninput m: f32[M, N]\ninput g: f32[M, N]\nnext = 0.9 * m + g\nupdate m = next\nupdate p = p - "
      "next - m";
  EXPECT_EQ(check(text, sizes(30, 40)).kernel_count(), 1);
  EXPECT_EQ(check(text, "M=30 N=40 p.strides=1,32 m.offset=3").kernel_count(), 1);
}

TEST(Update, AfterEveryReadOfAnotherThread) {
  const Outcome outcome = check("input x: f32[N, N]\nupdate x = permute(x, [1, 0])", "N=70");
  EXPECT_EQ(outcome.kernel_count(), 2);
  EXPECT_THAT(outcome.call.plan->cuts.at(0).why, HasSubstr("read by other threads"));
}

TEST(Update, AfterEveryReadOfALaterKernel) {
  check("input x: f32[N]\nupdate x = x + 1\ny = x * materialize(sum(x + 1))\nold = x\noutput y, old", "N=300");
}

TEST(Update, WaitsForALaterKernelThatReadsTheOldValue) {
  const Outcome outcome =
      check("input x: f32[M]\ninput m: f32[M, N]\ns = sum(m, [1])\nupdate x = s\ny = x * materialize(max(s))\noutput y",
            sizes(30, 40));
  EXPECT_EQ(outcome.call.plan->cuts.back().why, "a later kernel still reads 'x'");
}

TEST(Update, Swap) { check("input a: f32[N]\ninput b: f16[N]\nupdate a = b\nupdate b = a", "N=300"); }

TEST(Update, ARowThatIsReadAgain) {
  EXPECT_EQ(check("input x: f32[M, N]\ny = softmax(x)\nupdate x = x * 2\noutput y", sizes(3, 3000), "placement=reload")
                .kernel_count(),
            1);
}

TEST(Update, RunningStatisticsThatTheRowAlsoUses) {
  check("input x: f32[M, N]\ninput r: f32[M, 1]\nm = mean(x, [1], true)\ny = x - m - r\nupdate r = r + m\noutput y",
        sizes(5, 3000));
}

TEST(Update, ANumberFillsTheInput) { check("input x: i32[M, N]\ny = x + 0\nupdate x = 7\noutput y", sizes(5, 6)); }

}  // namespace
}  // namespace kerf::test
