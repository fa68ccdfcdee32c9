#include "schedulers/plan_text.h"
#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

Outcome check_with_schedule(const std::string& text, const std::string& call, const std::string& schedule) {
  return Fusion(text, by_hand(schedule)).check(call);
}

std::string rejection_of(const std::string& text, const std::string& schedule) {
  return error_of([&] { check_with_schedule(text, sizes(8, 256), schedule); });
}

TEST(Controls, ForceAScheduler) {
  EXPECT_EQ(check(sum_text(1), sizes(8, 100), "scheduler=inner_persistent").schedulers(), "inner_persistent");
  EXPECT_EQ(
      check("input x: f32[M, N]\ny = permute(x, [1, 0])\noutput y", sizes(40, 40), "scheduler=pointwise").schedulers(),
      "pointwise");
}

TEST(Controls, AnIllegalChoiceSaysWhatIsLegal) {
  const auto error = [](const char* settings) {
    return error_of([&] { plan(layer_norm_text(), sizes(8, 100), settings); });
  };
  EXPECT_THAT(error("scheduler=pointwise"), HasSubstr("the kernel has a reduction; inner_persistent would accept"));
  EXPECT_THAT(error("scheduler=fast"), HasSubstr("there are scatter, transpose, pointwise, grouped, reduction"));
  EXPECT_THAT(error("speed=9"), HasSubstr("vector_width"));
  EXPECT_THAT(error("pointwise.placement=shared"), HasSubstr("there is no parameter"));
  EXPECT_THAT(error("placement=disk"), HasSubstr("register or shared or reload"));
  EXPECT_THAT(error("threads=0"), HasSubstr("from 1 to"));
  EXPECT_THAT(error("vector_width=256,placement=register"), HasSubstr("1, 2, 4, 8 or 16"));
  EXPECT_THAT(error("threads=2048"), HasSubstr("multiple of 32 up to 1024"));
}

TEST(Controls, AnOverrideMayNameItsScheduler) {
  EXPECT_EQ(
      check(sum_text(1), sizes(8, 128), "reduction.vector_width=2,pointwise.vector_width=1").decision("vector width"),
      "2");
}

TEST(Controls, SchedulesPrintAndParseBack) {
  const std::string transposed = "input x: f32[M, N]\ny = exp(x)\nz = permute(y, [1, 0])\noutput y, z";
  const std::string both = "input x: f32[M, N]\nc = sum(softmax(x), [0])\noutput c";
  for (const std::string& text : {layer_norm_text(), softmax_text(0), sum_text(1), transposed, both}) {
    for (const int length : {96, 1 << 20}) {
      const Outcome outcome = plan(text, sizes(64, length));
      const std::vector<Schedule> parsed =
          parse_schedules(fmt::to_string(fmt::join(print_stage(*outcome.call.plan, Stage::kSchedule), "\n")), "")
              .schedules;
      ASSERT_EQ(parsed.size(), outcome.kernel_count());
      EXPECT_TRUE(parsed[0] == outcome.kernel().scheduled.schedule) << text;
    }
  }
}

TEST(Controls, AScheduleTextHasOneKnownFormat) {
  const std::string one = "scheduler by_hand\ntile all[$0] = block(*) thread(32)\n";
  const std::string two = "format 2\n" + one;
  EXPECT_EQ(parse_schedules(one + one, "").format, 1);
  const ScheduleText joined = parse_schedules(two + two + one, "");
  EXPECT_EQ(joined.format, 2);
  EXPECT_EQ(joined.schedules.size(), 3);
  EXPECT_THAT(error_of([&] { parse_schedules(one + two, ""); }), HasSubstr("the schedules above have format 1"));
  EXPECT_THAT(error_of([&] { parse_schedules("format 4\nwarp 2", ""); }), HasSubstr("format 4 needs a newer Kerf"));
  EXPECT_THAT(print_stage(*plan(sum_text(1), sizes(8, 256)).call.plan, Stage::kSchedule)[0], StartsWith("format 3\n"));
}

// The first release had %5 = w * e and fused the quotient into the sum. Today it is the other way round.
TEST(Controls, AKeepOfFormat1FindsItsValueOrAnOperand) {
  const std::string text =
      "input x: f32[M, N]\ninput w: f32[N]\ne = exp(x)\ny = x / sum(e, [1], true) + w * e\noutput y";
  const auto kept = [&](const std::string& keeps) {
    Controls controls;
    controls.read_schedules("scheduler old\ntile r[$0] = block(*)\ntile c[$1] = thread(256)\nsweep c\n" + keeps, "");
    const Outcome outcome = Fusion(text, controls).check(sizes(8, 256));
    const Scheduled& scheduled = outcome.kernel().scheduled;
    std::string list;
    for (const Keep& keep : scheduled.schedule.keeps)
      list += fmt::format("{} {};", scheduled.kernel[keep.value].name, name_of(keep.space()));
    return list;
  };
  EXPECT_EQ(kept("keep %5 shared"), "e shared;");
  EXPECT_EQ(kept("keep %5 shared\nkeep %1 register"), "e register;");
  EXPECT_THAT(error_of([&] { kept("keep %7 shared"); }), HasSubstr("values end at %6"));
  EXPECT_THAT(error_of([&] { kept("scheduler second"); }), HasSubstr("there are 2 schedules of format 1"));
}

// Lowering knows no scheduler, so tilings that none would choose work as well.
TEST(Controls, SchedulesByHand) {
  const std::string norm = layer_norm_text();
  check_with_schedule(norm, sizes(21, 200),
                      "tile r[$0] = serial(*) block(2) unroll(2) thread(4)\ntile c[$1] = unroll(4) thread(8) "
                      "vector(8)\nsweep c\nkeep %0 register");
  check_with_schedule(
      norm, sizes(20, 200),
      "tile c[$1] = serial(*) thread(24)\ntile r[$0] = block(*) thread(4) vector(2)\nsweep c\nkeep %0 shared");
  check_with_schedule(norm, sizes(21, 200),
                      "blocks_per_sm 1\ntile c[$1] = block(2) unroll(4) thread(32)\ntile r[$0] = serial(*) "
                      "thread(3)\nsweep c\nkeep %0 register");
  check_with_schedule(
      "input x: f32[M, N]\ninput b: f32[N]\ny = x + b\noutput y", sizes(21, 200),
      "index i64\ntile r[$0] = serial(*) unroll(2) thread(2)\ntile c[$1] = serial(*) block(2) thread(16) vector(4)");
}

TEST(Controls, TheVerifierRejects) {
  const std::string norm = layer_norm_text();
  const std::string rows = "tile r[$0] = block(*)\n";
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = thread(128)\nsweep c"), HasSubstr("reach 128 of its 256"));
  EXPECT_THAT(rejection_of(norm, "tile c[$1] = thread(256)\nsweep c"), HasSubstr("each of the kernel's 2 axes"));
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = thread(256)\nsweep r"), HasSubstr("no reduction is over"));
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = thread(256)"), HasSubstr("must sweep a group that it reduces"));
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = serial(*) thread(32)\nsweep c\nkeep %0 register"),
              HasSubstr("across the serial loop"));
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = block(8) thread(32)\nsweep c"),
              HasSubstr("all must be resident"));
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = thread(256)\nsweep c\nkeep %999 shared"),
              HasSubstr("there is no %999"));
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = vector(8) thread(32)"), HasSubstr("must be the last digit"));
  EXPECT_THAT(rejection_of(norm, rows + "tile c[$1] = thread(8) lane(32)"), StartsWith("test.schedule:4:24: error:"));
}

}  // namespace
}  // namespace kerf::test
