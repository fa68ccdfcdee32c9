#include "runtime/check/oracle.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "core/reference/reference.h"
#include "core/reference/tolerance.h"
#include "core/text/text.h"
#include "runtime/check/resizing.h"
#include "runtime/device/device.h"
#include "schedulers/plan.h"
#include "tools/fuzz/draw.h"

namespace kerf::fuzz {
namespace {

check::Enclosure first_output(const std::string& text) {
  const Trial trial = parse_trial(text);
  return check::enclose(trial.graph, trial.inputs_of(trial.calls[0]), {})[trial.graph.outputs[0].value];
}

bool admits(const check::Enclosure& scalar, double value) {
  return !find_escape({scalar.dtype, {}, {{.real = value}}}, scalar);
}

TEST(Oracle, AnOpOnPointsOfRangesStaysInTheRangesResult) {
  Random random(1);
  const auto some = [&] {
    return random.percent(30) ? random.among<double>({0, 1, -1, 2, 0.5, INFINITY, -INFINITY})
                              : std::ldexp(random.between(-999, 999), -random.between(3, 14));
  };
  for (const OpInfo& op : all_ops()) {
    for (int round = 0; op.real.run != nullptr && round < 2000; ++round) {
      std::array<check::Range, 2> ranges;
      std::array<Element, 2> points;
      for (int at = 0; at < op.arity; ++at) {
        const double middle = some();
        const auto reach = [&] { return std::isinf(middle) || random.percent(40) ? 0 : std::abs(some()); };
        points[at] = points[1] = {.real = middle == 0 && random.percent(50) ? -0.0 : middle};
        ranges[at] = ranges[1] = {{.real = middle - reach()}, {.real = middle + reach()}};
      }
      const DType result = op.typing == Typing::kPredicate ? DType::kBool : DType::kF64;
      ASSERT_TRUE(contains(pointwise(op.op, DType::kF64, ranges[0], ranges[1]),
                           apply(op.op, DType::kF64, points[0], points[1]), result))
          << op.name << " of " << points[0].real << " and " << points[1].real;
    }
  }
}

TEST(Oracle, OnlyAnInfiniteFactorOfAllWeightsMayFollowTheProduct) {
  const auto product_of = [](const std::string& left) {
    return first_output(
        "# call: K=4\n# values: s = uniform\ninput s: f32[1, K]\nv = unsqueeze(iota(K, f32) - 1.5, 1)\ny = "
        "sum(matmul(" +
        left + ", v))\noutput y");
  };
  EXPECT_TRUE(admits(product_of("softmax(s) * inf"), INFINITY));
  EXPECT_TRUE(admits(product_of("softmax(s) * inf"), NAN));
  EXPECT_FALSE(admits(product_of("(s + 1) * inf"), INFINITY));
  EXPECT_FALSE(admits(product_of("softmax(s) * where(iota(K) % 3 == 0, inf, 1.0)"), INFINITY));
}

// The reference rounds otherwise, so it may differ where a fusion is ill-conditioned. Few drawn ones are.
TEST(Oracle, AgreesWithTheReferenceEvaluator) {
  int outputs = 0;
  int agreeing = 0;
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Trial trial = draw_fusion(random);
    const std::vector<HostTensor> inputs = trial.inputs_of(trial.calls[0]);
    const std::vector<Element> scalars = resolve(trial.graph, trial.calls[0]).scalars;
    const std::vector<check::Enclosure> nodes = check::enclose(trial.graph, inputs, scalars);
    const std::vector<HostTensor> wanted = evaluate(trial.graph, inputs, scalars);
    for (size_t at = 0; at < wanted.size(); ++at, ++outputs) {
      const check::Enclosure& enclosure = nodes[trial.graph.outputs[at].value];
      HostTensor nearest = wanted[at];
      for (size_t element = 0; element < nearest.values.size(); ++element) {
        Element& value = nearest.values[element];
        if (!contains(enclosure.ranges[element], value, nearest.dtype)) value = enclosure.ranges[element].low;
        value = convert(value, nearest.dtype, nearest.dtype);
      }
      agreeing += find_mismatch(nearest, wanted[at], 1e-4) ? 0 : 1;
    }
  }
  EXPECT_GE(agreeing, outputs * 97 / 100);
}

TEST(Oracle, ArithmeticIsJudgedToTheBit) {
  const check::Enclosure third = first_output("# values: x = 1\ninput x: f32[]\ny = x / 3 + x\noutput y");
  EXPECT_TRUE(admits(third, 1.F / 3 + 1));
  EXPECT_FALSE(admits(third, std::nextafter(1.F / 3 + 1, 2.F)));
}

TEST(Oracle, AProductMayFuse) {
  const check::Enclosure rest = first_output("# values: x = 0.1\ninput x: f32[]\ny = x * 10 - 1\noutput y");
  EXPECT_TRUE(admits(rest, 0));
  EXPECT_TRUE(admits(rest, std::fma(0.1F, 10.F, -1.F)));
  EXPECT_FALSE(admits(rest, 1e-6));
}

TEST(Oracle, ALongSumOfEighthsIsExact) {
  const check::Enclosure total =
      first_output("# values: x = position % 3 / 8\ninput x: f32[300000]\ny = sum(x)\noutput y");
  EXPECT_TRUE(admits(total, 37500));
  EXPECT_FALSE(admits(total, 37500.125));
}

// The first output is judged, and the second stands for what a kernel gave.
bool escapes(const std::string& text, check::Allowance allowance = check::Allowance::kPromised) {
  const Trial trial = parse_trial(text + "\noutput right, got");
  const std::vector<HostTensor> inputs = trial.inputs_of(trial.calls[0]);
  const check::Enclosure right = check::enclose(trial.graph, inputs, {}, allowance)[trial.graph.outputs[0].value];
  HostTensor got = evaluate(trial.graph, inputs, {})[1];
  got.dtype = right.dtype;
  for (Element& value : got.values) value = convert(value, got.dtype, got.dtype);
  return find_escape(got, right).has_value();
}

TEST(Oracle, AProductShowsWhatItLoses) {
  const auto losing = [](std::string_view type, int terms, int lost, std::string_view values) {
    return fmt::format(
        "# values: a = {3}\n# values: b = {3}\ninput a: {0}[4, {1}]\ninput b: {0}[{1}, 4]\n"
        "right = cast(matmul(a, b), f32)\ngot = matmul(slice(a, 1, {2}, {1}), slice(b, 0, {2}, {1}))",
        type, terms, lost, values);
  };
  for (const char* type : {"f32", "f16", "bf16"}) {
    EXPECT_FALSE(escapes(losing(type, 1000, 0, "sample"))) << type;
    EXPECT_TRUE(escapes(losing(type, 1000, 1, "sample"))) << type;
    EXPECT_TRUE(escapes(losing(type, 16384, 1, "round(8 * sample) / 8"))) << type;
    EXPECT_FALSE(escapes(losing(type, 16384, 0, "sample"), check::Allowance::kUsual)) << type;
    EXPECT_TRUE(escapes(losing(type, 16384, 1, "sample"), check::Allowance::kUsual)) << type;
    EXPECT_TRUE(escapes(losing(type, 16384, 16, "uniform"), check::Allowance::kUsual)) << type;
  }
  EXPECT_TRUE(escapes(losing("i8", 1000, 1, "sample")));
}

TEST(Oracle, WeightsMayBeRoundedBeforeTheyAreNormalised) {
  for (const char* type : {"f16", "bf16"}) {
    const auto seeing = [&](std::string_view visible) {
      return fmt::format(
          "input q: {0}[150, 16]\ninput k: {0}[150, 16]\ninput v: {0}[150, 16]\nright = attention(q, k, v, 0.25, "
          "true)\n"
          "key = iota(150)\nquery = unsqueeze(key, 1)\ns = where({1}, linear(q, k) * 0.25, -inf)\n"
          "e = exp(s - max(s, [1], true))\ngot = matmul(e, v) / sum(e, [1], true)",
          type, visible);
    };
    EXPECT_FALSE(escapes(seeing("key <= query"))) << type;
    EXPECT_TRUE(escapes(seeing("key <= minimum(query, 148) - (query > 140)"))) << type;
  }
}

TEST(Oracle, WhatAMaskHidesMayCountOrNot) {
  const std::string start =
      "# values: v = where(position == 2, nan, 1)\ninput q: f32[3, 1]\ninput v: f32[3, 1]\n"
      "finite = where(isnan(v), 1, v)\n";
  EXPECT_FALSE(escapes(start + "right = attention(q, q, v, 1, true)\ngot = v"));
  EXPECT_FALSE(escapes(start + "right = attention(q, q, v, 1, true)\ngot = v * nan"));
  EXPECT_TRUE(escapes(start + "right = attention(q, q, v, 1, true)\ngot = finite"));
  EXPECT_TRUE(escapes(start + "right = attention(q, q, v, 1)\ngot = v"));
}

TEST(Oracle, OnlyAJumpBesideARoundedValueIsLeftOpen) {
  const check::Enclosure steps =
      first_output("# values: x = 1 + position / 2\ninput x: f32[4]\ny = floor(exp(log(x)))\noutput y");
  EXPECT_EQ(sharpness_of(steps).loose, 2);
  EXPECT_EQ(sharpness_of(steps).exact, 2);
  EXPECT_EQ(sharpness_of(first_output("input x: f32[9]\ny = argmax(sin(x) ** 2 + cos(x) ** 2, 0)\noutput y")).loose, 1);
  EXPECT_EQ(sharpness_of(first_output("input x: f32[9]\ny = 1 / sum(x - mean(x))\noutput y")).loose, 1);
}

// Planning alone is quick, so this sees far more calls than trials can.
TEST(RandomFusions, GeneralKernelsDoNotDependOnTheCall) {
  const std::array<Target, 2> targets = {Device::open("cpu:avx2")->target(), Device::open("emu:tiny")->target()};
  for (int seed = 0; seed < 80; ++seed) {
    Random random(seed);
    const Trial trial = draw_fusion(random);
    const Target& target = targets[seed % 2];
    // An empty tensor can be reshaped by extents that do not divide its others, and no kernel is kept for that.
    const bool reshapes = std::ranges::any_of(
        trial.graph.checks, [](const ExtentCheck& check) { return check.complaint.starts_with("cannot reshape"); });
    std::set<std::string> ahead;
    for (const PlannedKernel& kernel : all_general_kernels(trial.graph, target)) ahead.insert(kernel.source.key);
    for (int round = 0; round < 6; ++round) {
      CallSpec call = round == 0 ? trial.calls[0] : CallSpec{.sizes = trial.calls[0].sizes};
      for (auto& [symbol, size] : call.sizes) {
        if (round > 0 && random.percent(50))
          size = random.among<int64_t>({reshapes ? 1 : 0, 1, 2, 8, size * 64, size * 1000});
      }
      std::vector<Layout> layouts;
      try {
        layouts = resolve(trial.graph, call).layouts;
        if (check::largest_tensor(specialize(trial.graph, layouts)) > int64_t{1} << 34) continue;
      } catch (const Error&) {
        continue;  // The sizes do not fit the fusion.
      }
      for (const PlannedKernel& kernel : make_general_plan(trial.graph, layouts, target).kernels)
        EXPECT_TRUE(ahead.contains(kernel.source.key))
            << seed << " " << to_string(Trial{.graph = trial.graph, .calls = {call}});
    }
  }
}

TEST(RandomFusions, PrintingAndParsingKeepsOpsAndValues) {
  for (int seed = 100; seed < 200; ++seed) {
    Random random(seed);
    const Trial trial = draw_fusion(random, seed % 5 == 0 ? Focus::kProducts : Focus::kAnything);
    SCOPED_TRACE(to_string(trial));
    const std::vector<HostTensor> inputs = trial.inputs_of(trial.calls[0]);
    const std::vector<Element> scalars = resolve(trial.graph, trial.calls[0]).scalars;
    const std::vector<HostTensor> wanted = evaluate(trial.graph, inputs, scalars);
    for (const auto print : {+[](const Graph& graph) { return to_string(graph); }, to_formulas}) {
      const Graph parsed = parse_fusion(print(trial.graph));
      ASSERT_EQ(print(parse_fusion(print(parsed))), print(parsed));
      const std::vector<HostTensor> got = evaluate(parsed, inputs, scalars);
      ASSERT_EQ(got.size(), wanted.size());
      for (size_t at = 0; at < got.size(); ++at) {
        ASSERT_EQ(std::tie(got[at].dtype, got[at].shape), std::tie(wanted[at].dtype, wanted[at].shape));
        const auto text = [&](Element value) {
          return is_float(got[at].dtype) && std::isnan(value.real) ? 0 : value.integer;
        };
        ASSERT_TRUE(std::ranges::equal(got[at].values, wanted[at].values, {}, text, text));
      }
    }
  }
}

TEST(TrialFile, ReadsItsCommentsHoweverTheFileWasSaved) {
  for (const char* text : {"\xEF\xBB\xBF# device: cpu:portable\r\n# call: N=3\r\ninput x: f32[N]\r\noutput x\r\n",
                           "# device: cpu:portable\r# call: N=3\rinput x: f32[N]\routput x",
                           "#device: cpu:portable\n\t#  call: N=3 \ninput x: f32[N]\noutput x\n"}) {
    const Trial trial = parse_trial(text);
    EXPECT_EQ(trial.device, "cpu:portable") << text;
    EXPECT_EQ(trial.calls.at(0).sizes, (SymbolValues{{"N", 3}})) << text;
  }
}

}  // namespace
}  // namespace kerf::fuzz
