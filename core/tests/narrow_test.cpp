// The narrow integers and the 8-bit floats. Expected values are spelt out, so that the reference is judged too.
#include <cmath>

#include "core/gradients/joint.h"
#include "core/reference/reference.h"
#include "core/text/text.h"
#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

std::vector<double> reals_of(const HostTensor& tensor) {
  std::vector<double> reals(tensor.values.size());
  std::ranges::transform(tensor.values, reals.begin(), &Element::real);
  return reals;
}

// `formula` of a tensor `x` of these values, as f64, on the device and in the reference.
void expect_values(std::string_view type, const std::vector<std::string>& x, std::string_view formula,
                   const std::vector<double>& wanted) {
  std::string values = x.back();
  for (size_t at = x.size() - 1; at-- > 0;)
    values = fmt::format("where(position == {}, cast({}, f64), {})", at, x[at], values);
  const Outcome outcome = check(
      fmt::format("# values: x = {}\ninput x: {}[{}]\ny = cast({}, f64)\noutput y", values, type, x.size(), formula));
  if (!runs_kernels()) return;
  EXPECT_THAT(reals_of(outcome.call.outputs[0]), testing::Pointwise(testing::NanSensitiveDoubleEq(), wanted))
      << formula << " of " << type;
}

DType type_of(std::string_view a, std::string_view b, std::string_view formula) {
  const Graph graph = parse_fusion(fmt::format("input a: {}[4]\ninput b: {}[4]\ny = {}\noutput y", a, b, formula), "");
  return graph[graph.outputs[0].value].dtype;
}

TEST(Narrow, IntegersPromote) {
  EXPECT_EQ(type_of("i8", "u8", "a + b"), DType::kI16);
  EXPECT_EQ(type_of("u8", "bool", "a * b + 300"), DType::kU8);
  EXPECT_EQ(type_of("i16", "f16", "a - b"), DType::kF16);
  EXPECT_EQ(type_of("u8", "u8", "a / b"), DType::kF32);
  EXPECT_EQ(type_of("i8", "i8", "sum(a)"), DType::kI64);
  EXPECT_EQ(type_of("i8", "i8", "max(a)"), DType::kI8);
}

TEST(Narrow, EveryStepWraps) {
  expect_values("u8", {"0", "100", "200", "255"}, "(x + x) // 2 + (~x >> 4)", {15, 109, 75, 127});
  expect_values("i8", {"-128", "-1", "100", "127"}, "maximum(abs(x), x * 2) + cast(x // -1, i32)", {-128, 2, 0, 0});
  expect_values("i16", {"-32768", "-3", "181", "182"}, "x ** 2 >> 1", {0, 4, 16380, -16206});
}

TEST(Narrow, ShiftsPastTheWidthLeaveNothing) {
  expect_values("i8", {"-1", "6", "7", "8"}, "(cast(-127, i8) << x >> 1) + cast(cast(-128, i8) >> x, f32)",
                {-1, 30, -65, -1});
}

TEST(Narrow, ANumberTakesTheTypeButInAComparison) {
  expect_values("u8", {"0", "44", "45", "255"}, "minimum(x, 300) + cast(x % -2, i32)", {0, 88, 89, 45});
  expect_values("u8", {"0", "44", "45", "255"}, "(x < 300) & (x > -1) & (x != 300) & (x < 1 << 40)", {1, 1, 1, 1});
  expect_values("i8", {"1", "2"}, "pad(x, 0, 1, 0, 200) + cast(iota(3, u8) - 1, i32)", {199, 1, 3});
  check("input x: u8[N]\nscalar s: i64\nscalar t: i8\na = x // s\nb = x < s\nc = x > t\noutput a, b, c",
        "N=40 s=258 t=-3");
}

TEST(Narrow, FloatsSaturateAndIntegersWrap) {
  const std::vector<std::string> x = {"nan", "-inf", "-128.9", "-0.9", "127.9", "255.5", "300", "1e10"};
  for (const char* type : {"f32", "f64"}) {
    expect_values(type, x, "cast(x, u8)", {0, 0, 0, 0, 127, 255, 255, 255});
    expect_values(type, x, "cast(x, i8)", {0, -128, -128, 0, 127, 127, 127, 127});
  }
  expect_values("i64", {"-129", "128", "32768", "(1 << 40) + 5"}, "cast(x, i8) + cast(cast(x, i16), i32)",
                {-2, 0, -32768, 10});
}

TEST(Narrow, EightBitFloatsRoundToEvenAndSaturate) {
  expect_values("f32", {"nan", "-inf", "465", "17", "19", "2.0 ** -10", "3 * 2.0 ** -10", "-0.0151"}, "cast(x, f8e4m3)",
                {NAN, -448, 448, 16, 20, 0, 0x1p-8, -0x1p-6});
  expect_values("f32", {"nan", "-inf", "61440", "9", "11", "2.0 ** -17", "3 * 2.0 ** -17", "1e-40"}, "cast(x, f8e5m2)",
                {NAN, -57344, 57344, 8, 12, 0, 0x1p-15, 0});
  expect_values("f8e4m3", {"1", "2"}, "pad(x, 0, 1, 0, 0.3)", {0.3125, 1, 2});
}

// Each value, each tie between two, and the neighbours of both.
TEST(Narrow, EightBitFloatsAgreeWithTheReferenceEverywhere) {
  const std::string values =
      "(1 - position % 2 * 2) * (1 + position // 2 % 16 / 16 + (position // 32 % 3 - 1) * 2.0 ** -22) * "
      "2.0 ** (position // 96 - 20)";
  for (const char* type : {"f8e4m3", "f8e5m2"}) {
    check(fmt::format("# values: x = {0}\n# values: q = {0}\n# tolerance: 0\ninput x: f32[N]\ninput q: {1}[N]\n"
                      "stored = cast(x, {1})\nrounded = cast(stored, f32)\nloaded = cast(q, f32)\n"
                      "output stored, rounded, loaded",
                      values, type),
          "N=3840");
  }
}

TEST(Narrow, ACopyKeepsAnInfinity) {
  if (!runs_kernels()) return;
  Fusion fusion(
      "input x: f8e5m2[4]\nupdate x = flip(concat([slice(x, 0, 0, 1), slice(x, 0, 1, 4)], 0), 0)\n"
      "y = cast(cast(x, f32), f8e5m2)\noutput y");
  const CallSpec spec{
      .tensors = {{"x", {DType::kF32, {4}, {{.real = INFINITY}, {.real = 1e9}, {.real = -INFINITY}, {.real = 2}}}}}};
  const HostCall call = call_from_host(fusion.executor(), spec);
  EXPECT_THAT(reals_of(call.outputs[0]), testing::ElementsAre(2, -INFINITY, 57344, INFINITY));
  EXPECT_THAT(reals_of(call.outputs[1]), testing::ElementsAre(57344, 57344, -57344, 2));
}

TEST(Narrow, EightBitFloatsAreOnlyForStorage) {
  for (const char* formula : {"a + 1", "b * a", "a < b", "exp(a)", "where(b > 0, a, a)", "sum(a)", "any(a)",
                              "softmax(a)", "cumsum(a, 0)", "sort(a)"}) {
    EXPECT_THAT(error_of([&] { type_of("f8e5m2", "f32", formula); }), HasSubstr("takes no f8e5m2")) << formula;
  }
  EXPECT_EQ(type_of("f8e4m3", "u8", "index_select(concat([a, flip(a, 0)], 0), 0, b)"), DType::kF8E4M3);
}

TEST(Narrow, AGradientPassesAnEightBitFloatAndEndsAtAnInteger) {
  const Graph fusion = parse_fusion(
      "input x: f32[2]\ninput w: f8e5m2[2]\nq = cast(x * 3, f8e4m3)\n"
      "y = cast(flip(q, 0), f32) * cast(w, f32) + cast(x, i8)\noutput q, y",
      "");
  const HostTensor pair{DType::kF32, {2}, {{.real = 1.5}, {.real = 2}}};
  const std::vector<HostTensor> results = evaluate(differentiate(fusion, {"x", "w"}).graph, std::vector(4, pair), {});
  EXPECT_THAT(reals_of(results[2]), testing::ElementsAre(16.5, 12.75));
  EXPECT_EQ(results[3].dtype, DType::kF8E5M2);
  EXPECT_THAT(reals_of(results[3]), testing::ElementsAre(8, 8));
}

// In f32 the product is the tie 0.5, and in the reference's f64 it is above it.
TEST(Narrow, TheCheckAllowsTheRoundingBeforeAQuantisation) {
  check("# values: x = 5\ninput x: f32[4]\nq = cast(round(x * 0.1), i8)\noutput q");
}

TEST(Narrow, AScatterRoundsItsSource) {
  check(
      "# tolerance: 0\ninput x: f8e5m2[M, N]\ninput at: u8[M, K]\ninput source: f32[M, K]\n"
      "update x = scatter(x, 1, at, source / (source > -1))",
      "M=3 N=40 K=24");
}

TEST(Narrow, IntegersAreIndices) {
  const std::string lookup =
      "input x: f32[N]\ninput at: i8[M]\ninput all: u8[M]\n"
      "y = index_select(x, 0, at) + gather(x, 0, all + 200)\noutput y";
  check(lookup, "N=300 M=64");
  if (!runs_kernels()) return;
  EXPECT_THAT(error_of([&] { check("# values: at = -1\n" + lookup, "N=300 M=64"); }), HasSubstr("out of range"));
}

TEST(Narrow, RowsOfEveryLengthAndAlignment) {
  for (const char* type : {"u8", "i16", "f8e4m3"}) {
    Fusion fusion(
        fmt::format("# values: x = 100 * normal\ninput x: {0}[M, N]\nwide = cast(x, f32)\n"
                    "y = cast(wide - max(wide, [1], true) + 100, {0})\noutput y",
                    type));
    for (const char* call : {"M=3 N=2048", "M=5 N=301 x.offset=1"}) fusion.check(call);
  }
}

TEST(Narrow, AnAccessOfBytesIsAsWideAsAny) {
  if (target().cpu) return;
  EXPECT_EQ(check("input a: u8[N]\ninput b: i8[N]\ny = cast(a + b, i8)\noutput y", "N=4096").decision("vector width"),
            "16");
}

TEST(Narrow, AValueMayHaveTheNameOfANewerType) {
  check("input x: f32[N]\nscalar i8: i64\nu8 = x * i8\ni16 = cast(u8, i16)\noutput u8, i16", "N=8 i8=3");
}

}  // namespace
}  // namespace kerf::test
