// The other tests trust the reference evaluator and the tolerances. These compare them with values worked out by hand.
#include "core/reference/reference.h"

#include "core/graph/layers.h"
#include "core/reference/philox.h"
#include "core/reference/tolerance.h"
#include "core/text/text.h"
#include "runtime/host/sample_data.h"
#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

std::string values_of(const std::string& expression) {
  const HostTensor result = evaluate(
      parse_fusion("m = reshape(iota(6), [2, 3])\nn = iota(5) - 2\ny = " + expression + "\noutput y"), {}, {})[0];
  std::string text;
  for (const Element value : result.values) text += (text.empty() ? "" : " ") + to_string(value, result.dtype);
  return text;
}

TEST(Reference, ByHand) {
  for (const auto& [expression, values] : std::vector<std::pair<const char*, const char*>>{
           {"7 // n", "-4 -7 0 7 3"},
           {"7 % n", "-1 0 0 0 1"},
           {"div_trunc(7, n)", "-3 -7 0 7 3"},
           {"fmod(-7, n)", "-1 0 0 0 -1"},
           {"n * 1.5 % 2", "1.0 0.5 0.0 1.5 1.0"},
           {"n * 1.5 // 2", "-2.0 -1.0 0.0 0.0 1.0"},
           {"n ** 3 + n ** -1", "-8 -2 0 2 8"},
           {"10 ** (1 - 3) + 10 ** 20 / 10 ** 19", "10.01"},
           {"slice(n, 0, 1, 5, 9223372036854775807)", "-1"},
           {"round(n + 0.5)", "-2.0 -0.0 0.0 2.0 2.0"},
           {"cast(n * 1.9, i32)", "-3 -1 0 1 3"},
           {"cast(n, i32) << 31", "0 -2147483648 0 -2147483648 0"},
           {"clamp(n / (n != 0), -1, 1.5)", "-1.0 -1.0 nan 1.0 1.5"},
           {"cast(2049 + n, f16)", "2047.0 2048.0 2048.0 2050.0 2052.0"},
           {"cast(65520 + n * 8, f16)", "65504.0 65504.0 inf inf inf"},
           {"cast((n + 2) * 2.0 ** -25, f16) * 2 ** 24", "0.0 0.0 1.0 2.0 2.0"},
           {"cast(257 + n, bf16)", "255.0 256.0 256.0 258.0 260.0"},
           {"sum(m, [0])", "3 5 7"},
           {"prod(m + 1, [1])", "6 120"},
           {"var(m, [1])", "1.0 1.0"},
           {"var(n, correction=5)", "inf"},
           {"mean(iota(0))", "nan"},
           {"argmax(m % 2, 1)", "1 0"},
           {"permute(m, [1, 0])", "0 3 1 4 2 5"},
           {"slice(n, 0, -4, 5, step=2)", "-1 1"},
           {"pad(m, 1, -1, 1, value=9)", "1 2 9 4 5 9"},
           {"concat([m, slice(m, 1, 0, 1)], -1)", "0 1 2 0 3 4 5 3"},
           {"index_select(m, 1, 2 - iota(2))", "2 1 5 4"},
           {"gather(m, 0, m // 2 % 2)", "0 1 5 3 1 2"},
           {"softmax(log(m + 1), 0)", "0.2 0.2857143 0.33333334 0.8 0.71428573 0.6666667"},
           {"matmul(m, permute(m, [1, 0]))", "5 14 14 50"},
           {"matmul(reshape(m, [3, 1, 2]), m)", "3 4 5 9 14 19 15 24 33"},
           {"linear(slice(m, 1, 0, 0), slice(m, 1, 0, 0) * 0.5)", "0.0 0.0 0.0 0.0"},
           {"linear(cast(m * 4, i8), cast(m, i8), cast(iota(2), i8))", "20 57 56 -55"},
           {"linear(cast(m, bf16) + 256, cast(m == 1, bf16))", "256.0 0.0 260.0 0.0"},
           {"attention(m * 0.0, m * 1.0, m * 1.0, 1, causal=true)", "0.0 1.0 2.0 1.5 2.5 3.5"},
           {"cast(gelu(n) * 1000, i32)", "-45 -158 0 841 1954"},
           {"cast(gelu(n, true) * 10000, i32)", "-454 -1588 0 8411 19545"},
           {"cast(rms_norm(n, eps=2) * 10, i32)", "-10 -5 0 5 10"},
           {"group_norm(reshape(iota(4), [1, 4]), 2, eps=0)", "-1.0 1.0 -1.0 1.0"},
       }) {
    EXPECT_EQ(values_of(expression), values) << expression;
  }
}

// The known-answer vectors of the Random123 library.
TEST(Reference, PhiloxIsThePublishedOne) {
  EXPECT_THAT(philox({0, 0, 0, 0}, {0, 0}), testing::ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
              testing::ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
}

TEST(Builder, MakesTheSameGraphAsTheText) {
  Graph graph;
  const Value x = input(graph, "x", DType::kF16, {Size::symbol("M"), 8});
  const Value eps = scalar(graph, "eps", DType::kF64);
  output("y", layer_norm(2 * x, {}, eps));
  EXPECT_EQ(to_string(graph),
            to_string(parse_fusion("input x: f16[M, 8]\nscalar eps: f64\ny = layer_norm(2 * x, eps=eps)\noutput y")));
  Graph other;
  EXPECT_THAT(error_of([&] { x + iota(other, 8); }), HasSubstr("different graphs"));
}

// The complaint about `wrong`, taken as the device's result for `right`.
std::string complaint(const std::string& type, const std::string& right, const std::string& wrong) {
  const Graph graph = parse_fusion(fmt::format(
      "input x: {0}[16, 4096]\nright = {1}\nwrong = cast({2}, {0})\noutput right, wrong", type, right, wrong));
  const std::vector<HostTensor> results = evaluate(graph, std::vector{sample_tensor(graph, graph.inputs[0], {})}, {});
  return find_mismatch(results[1], results[0], tolerances_of(graph)[0]).value_or("none");
}

TEST(Tolerance, AcceptsRounding) {
  if (!runs_kernels()) return;
  for (const char* type : {"f32", "f16", "bf16"})
    EXPECT_EQ(complaint(type, "softmax(x)", "softmax(x) * 1.000002"), "none");
}

TEST(Tolerance, RejectsADroppedElement) {
  if (!runs_kernels()) return;
  for (const char* type : {"f32", "f16", "bf16"}) {
    EXPECT_THAT(complaint(type, "sum(x, [1])", "sum(slice(x, 1, 1, 4096), [1])"), HasSubstr("wrong values"));
    // Every output is far below 1, where an absolute tolerance would accept anything.
    EXPECT_THAT(complaint(type, "softmax(x)", "exp(x) / sum(exp(slice(x, 1, 1, 4096)), [1], true)"),
                HasSubstr("wrong values"));
  }
}

TEST(Tolerance, RejectsAHalfPrecisionAccumulator) {
  if (!runs_kernels()) return;
  // The mildest kind: exact sums of 8, rounded to the half type before they are added up.
  for (const std::string type : {"f16", "bf16"}) {
    EXPECT_THAT(complaint(type, "sum(x, [1])", "sum(cast(sum(reshape(x, [16, 512, 8]), [2]), " + type + "), [1])"),
                HasSubstr("wrong values"));
  }
}

TEST(Tolerance, RejectsAProductWithoutItsLastTerm) {
  if (!runs_kernels()) return;
  for (const char* type : {"f32", "f16", "bf16"}) {
    EXPECT_THAT(complaint(type, "linear(x, flip(x, 1))", "linear(slice(x, 1, 0, 4095), slice(flip(x, 1), 1, 0, 4095))"),
                HasSubstr("wrong values"));
  }
}

TEST(Tolerance, RejectsAnF32ProductOfRoundedOperands) {
  if (!runs_kernels()) return;
  EXPECT_THAT(complaint("f32", "linear(x, flip(x, 1))", "linear(cast(x, f16), flip(x, 1))"), HasSubstr("wrong values"));
}

TEST(Tolerance, NanAndInfinityMustMatch) {
  EXPECT_THAT(complaint("f32", "x", "where(x > 3, nan, x)"), HasSubstr("is nan"));
  EXPECT_THAT(complaint("f32", "where(x > 3, inf, x)", "where(x > 3, 3e38, x)"), HasSubstr("not inf"));
}

}  // namespace
}  // namespace kerf::test
