// Kernels run only in workers here, since this process must open no device before it forks.
#include <gtest/gtest.h>

#include <csignal>

#include "core/text/text.h"
#include "runtime/check/forwarding_device.h"
#include "schedulers/plan.h"
#include "tools/fuzz/aim.h"
#include "tools/fuzz/draw.h"
#include "tools/fuzz/reduce.h"
#include "tools/fuzz/workers.h"

namespace kerf::fuzz {
namespace {

struct Miscompilation {
  const char* name;
  const char* device;
  std::string right;
  std::string wrong;
  const char* symptom;
  Focus focus = Focus::kAnything;
};

class MiscompilingDevice : public check::ForwardingDevice {
 public:
  explicit MiscompilingDevice(const Miscompilation& fault) : ForwardingDevice(open(fault.device)), fault_(fault) {}

  std::unique_ptr<DeviceKernel> load(const std::string& name, const std::string& source) const override {
    std::string text = source;
    for (size_t at = 0; (at = text.find(fault_.right, at)) != std::string::npos; at += fault_.wrong.size())
      text.replace(at, fault_.right.size(), fault_.wrong);
    return check::ForwardingDevice::load(name, text);
  }

 private:
  const Miscompilation& fault_;
};

class Planted : public testing::TestWithParam<Miscompilation> {};

// Only the fusions that get the wrong text are run.
TEST_P(Planted, IsFound) {
  const Miscompilation& fault = GetParam();
  const auto work = [&](int64_t seed, const Announce& announce) {
    static const auto kDevice = std::make_shared<MiscompilingDevice>(fault);
    Random random(seed);
    Trial trial = draw_fusion(random, fault.focus);
    aim(trial, kDevice->target(), random, announce);
    const Plan plan =
        make_plan(trial.graph, resolve(trial.graph, trial.calls[0]).layouts, kDevice->target(), trial.controls());
    const bool is_hit = plan.kernels.size() == 1 && plan.kernels[0].source.text.find(fault.right) != std::string::npos;
    return is_hit ? attempt(trial, kDevice) : Verdict();
  };
  bool is_found = false;
  in_workers(1000, 1, work, [&](const Outcome& outcome) {
    EXPECT_EQ(outcome.error, "");
    is_found = outcome.verdict.fault.find(fault.symptom) != std::string::npos;
    if (is_found) RecordProperty("seed", static_cast<int>(outcome.item));
    return !is_found;
  });
  EXPECT_TRUE(is_found);
}

const Miscompilation kMiscompilations[] = {
    {"NoBarrier", "emu:tiny", "__syncthreads();", "", "shared read"},
    {"NoFence", "emu:tiny", "__threadfence();", "", "global read"},
    {"HalvesAreTruncated", "emu:tiny", "cvt.rn.f16", "cvt.rz.f16", "wrong values"},
    {"ExpLacksDigits", "emu:tiny", "x * 1.44269504f", "x * 1.4426f", "wrong values"},
    {"ATailHasALaneTooMany", "cpu:portable", "ramp(0, 1) < count", "ramp(0, 1) <= count", "wrong values"},
    {"AMaximumStartsAtZero", "cpu:portable", "Greatest ? lowest<V>() : highest<V>()", "V()", "wrong values"},
    {"ATailReadsPastTheEnd", "cpu:portable", "v < count ? read_at(from, v) : T()", "((volatile const T*)from)[v]",
     "crash"},
    {"AttentionIsNotRescaled", "emu:tiny", "  sums.value *= factor;", "", "wrong values", Focus::kProducts},
    {"AProductForgetsEarlierTiles", "cpu:portable", "earlier > 0", "false", "wrong values", Focus::kProducts},
};

INSTANTIATE_TEST_SUITE_P(, Planted, testing::ValuesIn(kMiscompilations),
                         [](const auto& instance) { return instance.param.name; });

TEST(Workers, ACrashCostsOneItemAndKeepsItsTrial) {
  std::map<int64_t, Outcome> outcomes;
  const auto work = [](int64_t item, const Announce& announce) {
    announce({.device = std::string(100'000, 'x')});
    if (item == 2) raise(SIGKILL);
    return Verdict{.tally = {{"some items/done", item}}};
  };
  in_workers(6, 2, work, [&](const Outcome& outcome) { return outcomes.emplace(outcome.item, outcome).second; });
  ASSERT_EQ(outcomes.size(), 6);
  EXPECT_EQ(outcomes[2].verdict.fault, "crash: Killed");
  EXPECT_GT(outcomes[2].trial.size(), 100'000);
  EXPECT_EQ(outcomes[5].verdict.fault, "");
  EXPECT_EQ(outcomes[5].verdict.tally.at("some items/done"), 5);
}

TEST(Reduce, LeavesOnlyWhatTheFaultNeeds) {
  const Trial trial = parse_trial(R"(# device: cpu
# set: unroll=2, tasks=3
# shuffle: 77
# call: M=300 N=4099 w.offset=3 x.strides=1,300
# call: M=7 N=2
# values: w = sample + 1
input x: f16[M, N]
input w: bf16[N]
scalar eps: f64
h = tanh(layer_norm(x, w, eps=eps) * 3) + x
y = softmax(permute(h, [1, 0]))
z = sum(x)
output z, y
)");
  const Trial least = reduce(trial, [](const Trial& smaller) {
    const SymbolValues& sizes = smaller.calls[0].sizes;
    return std::ranges::count(smaller.graph.nodes, Op::kTanh, &Node::op) > 0 &&
           std::ranges::count(smaller.settings, "tasks=3") > 0 && sizes.contains("N") && sizes.at("N") >= 37;
  });
  const std::string text = to_string(least);
  EXPECT_TRUE(text.starts_with("# device: cpu\n# set: tasks=3\n# call: M=1 N=37\ninput x0: f32[M, N]\ny = tanh(x0) "))
      << text;
  EXPECT_EQ(least.graph.outputs.size(), 1);
}

}  // namespace
}  // namespace kerf::fuzz
