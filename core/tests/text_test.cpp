#include "core/text/text.h"

#include "benchmarks/workloads.h"
#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

constexpr std::string_view kInputs =
    "input x: f32[M, N]\ninput i: i32[N]\ninput c: bool[N]\ninput h: f16[N]\ninput b: bf16[N]\nscalar s: f64\n";

std::string error_in(const std::string& text) {
  return error_of([&] { parse_fusion(text, "f"); });
}

std::string error_in_expression(const std::string& expression) {
  return error_in(fmt::format("{}y = {}\noutput y", kInputs, expression));
}

std::string type_of(const std::string& expression) {
  const Graph graph = parse_fusion(fmt::format("{}y = {}\noutput y", kInputs, expression));
  const Node& node = graph[graph.outputs[0].value];
  return std::string(name_of(node.dtype)) + to_string(node.shape);
}

TEST(Text, HowAFileIsSavedChangesNothing) {
  const std::string plain = to_string(parse_fusion("input x: f32[M, N]\ny = sum(x * 2, axes=[1])\noutput y\n"));
  for (const char* variant : {
           "input x: f32[M, N]\r\ny = sum(x * 2, axes=[1])\r\noutput y\r\n",
           "input x: f32[M, N]\ry = sum(x * 2, axes=[1])\routput y",
           "\xEF\xBB\xBFinput x: f32[M, N]\ny = sum(x * 2, axes=[1])\noutput y",
           "\tinput\tx\t:\tf32[M,N,]\n\n    y=sum(x*2,[-1])  \n  output y,",
           "# Größe 尺寸 (\ninput x: f32[M, N]  # é\ny = sum(  # open\n  axes=1,\n  x=x * 2,\n)\noutput y\n# \xff",
       }) {
    EXPECT_EQ(to_string(parse_fusion(variant)), plain) << variant;
  }
}

TEST(Text, ErrorsHaveALineAndAColumn) {
  EXPECT_EQ(error_in("input x: f32[N]\n\ty = x + z\noutput y"), "f:2:10: error: unknown name 'z'");
  EXPECT_EQ(error_in("input x: f32[N]\r\ny = sqr(x)\r\n"),
            "f:2:5: error: unknown function 'sqr'; did you mean 'sqrt'?");
  EXPECT_EQ(error_in("input x: f32[N]\ny = exp((x)\noutput y"), "f:2:8: error: this '(' is never closed");
  EXPECT_EQ(error_in("input x: f32[3]\ninput z: f32[4]\ny = x + z"),
            "f:3:7: error: the shapes [3] and [4] do not broadcast: 3 is not 4");
  EXPECT_THAT(error_in("input x: float[N]"), StartsWith("f:1:10: error: expected a type"));
  EXPECT_THAT(error_in("input x: f32[N]\nx = x + 1"), StartsWith("f:2:1: error: 'x' is already defined on line 1"));
  EXPECT_THAT(error_in("input x: f32[N]\ny = x − 1"), StartsWith("f:2:7: error: unexpected character '−'"));
  EXPECT_THAT(error_in("input x: f32[N]\ny = x +\noutput y"),
              StartsWith("f:2:8: error: expected a value, found the end of the line"));
  EXPECT_THAT(error_in("input x: f32[N]\ny = x"), HasSubstr("no 'output'"));
  EXPECT_THAT(error_in(""), StartsWith("f:1:1: error:"));
  EXPECT_THAT(error_in("\xFF\xFEi"), HasSubstr("UTF-16"));
  EXPECT_THAT(error_in("input x: f32[N]\ny = x\nupdate y = x\nupdate x = y"), HasSubstr("already updated"));
}

TEST(Text, WhatTheLanguageForbids) {
  for (const auto& [expression, complaint] : std::vector<std::pair<const char*, const char*>>{
           {"c + c", "not defined on bools"},
           {"-c", "not defined on bools"},
           {"x & x", "takes integers"},
           {"1 < x < 2", "do not chain"},
           {"where(x, 1, 2)", "must be bool"},
           {"sum(x, [2])", "from -2 to 1"},
           {"sum(x, [1, -1])", "named twice"},
           {"sum(x, dim=1)", "sum(x, axes, keepdim) has no parameter 'dim'"},
           {"sum(x, [1], axes=[1])", "given twice"},
           {"cast(x)", "needs 'dtype'"},
           {"exp(x, x)", "too many"},
           {"reshape(x, [-1, -1])", "only one"},
           {"reshape(x, [N / 2, -1])", "// divides integers"},
           {"permute(x, [0, 0])", "axes once"},
           {"slice(iota(4), 0, 1, 5)", "stops past the end"},
           {"max(iota(0))", "empty axis"},
           {"gather(x, 0, x)", "an index is an integer"},
           {"matmul(x, h)", "at least 2 axes, not 1; unsqueeze a vector first"},
           {"matmul(x, 2)", "at least 2 axes, not 0"},
           {"matmul(full([2, 3], 1, f32), full([4, 2], 1, f32))", "[2, 3] and [4, 2] do not multiply: 3 is not 4"},
           {"matmul(expand(x, [2, M, N]), expand(x, [3, M, N]))", "do not broadcast"},
           {"matmul(x > 0, x < 0)", "not defined on bools"},
           {"matmul(reshape(x, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, M, N]), x)", "at most 15 axes, not 16"},
           {"linear(x)", "needs 'weight'"},
           {"linear(x, h)", "at least 2 axes"},
           {"attention(x, x, x)", "needs 'scale'"},
           {"attention(x, x, x, 1, causal=2)", "true or false"},
           {"dot(x, x)", "unknown function 'dot'"},
           {"rand([N], 0.5)", "must be an integer"},
           {"99999999999999999999", "does not fit"},
           {"1.2.3", "is not a number"},
           {"[x]", "not a list"},
           {"full([4611686018427387904 * N * 4], 0, f32)", "overflows"},
       }) {
    EXPECT_THAT(error_in_expression(expression), testing::AllOf(StartsWith("f:7:"), HasSubstr(complaint)))
        << expression;
  }
}

TEST(Text, DeepNestingIsRefused) {
  EXPECT_THAT(error_in_expression(std::string(100000, '(') + "x" + std::string(100000, ')')),
              HasSubstr("nest at most"));
  EXPECT_THAT(error_in_expression(std::string(100000, '-') + "x"), HasSubstr("nest at most"));
}

TEST(Text, Promotion) {
  for (const auto& [expression, type] : std::vector<std::pair<const char*, const char*>>{
           {"h + b", "f32[N]"},
           {"h * s", "f16[N]"},
           {"h + i", "f16[N]"},
           {"i + N", "i32[N]"},
           {"i * 0.5", "f32[N]"},
           {"c + 1", "i64[N]"},
           {"c * i", "i32[N]"},
           {"i / i", "f32[N]"},
           {"exp(i)", "f32[N]"},
           {"floor(i)", "i32[N]"},
           {"x < h", "bool[M, N]"},
           {"sum(i)", "i64[]"},
           {"sum(h, ALL, true)", "f16[1]"},
           {"mean(c)", "f32[]"},
           {"where(c, 1, 2.5)", "f32[N]"},
           {"h * (1 / N)", "f16[N]"},
           {"h * sqrt(N)", "f32[N]"},
           {"argmin(x, 0)", "i64[N]"},
           {"reshape(x, [-1, M])", "f32[N, M]"},
           {"concat([h, b, h], 0)", "f32[3 * N]"},
           {"slice(h, 0, 1, -1)", "f16[N - 2]"},
           {"iota(N << 2)", "i64[4 * N]"},
           {"matmul(unsqueeze(h, 1), unsqueeze(b, 0))", "f32[N, N]"},
           {"matmul(unsqueeze(i, 0), unsqueeze(h, 1))", "f16[1, 1]"},
           {"linear(cast(x, f8e4m3), cast(x, f8e4m3))", "f32[M, M]"},
           {"linear(cast(x, i8), cast(x, u8))", "i16[M, M]"},
           {"linear(expand(x, [2, 1, M, N]), expand(x, [3, M, N]))", "f32[2, 3, M, M]"},
           {"attention(x, x, slice(x, 1, 0, 2), s, causal=true)", "f32[M, 2]"},
       }) {
    EXPECT_EQ(type_of(expression), type) << expression;
  }
}

TEST(Text, PrecedenceIsPythons) {
  const auto ops = [](const char* expression) {
    return to_string(parse_fusion(fmt::format("{}y = {}\noutput y", kInputs, expression)));
  };
  EXPECT_EQ(ops("-x ** -h ** x"), ops("-(x ** (-(h ** x)))"));
  EXPECT_EQ(ops("x - h - x / h * x"), ops("(x - h) - ((x / h) * x)"));
  EXPECT_EQ(ops("i | i ^ i & i << 1 + i == i"), ops("(i | (i ^ (i & (i << (1 + i))))) == i"));
  EXPECT_NE(ops("x - (h - x)"), ops("x - h - x"));
}

TEST(Text, PrintingAndParsingAgainGivesTheSameText) {
  std::vector<std::string> texts = {std::string(kInputs) +
                                    "k = 2 ** -1 - s * N\nt0 = pad(slice(x, 1, 1, N, 2), 0, -1, 2, k)\nz = t0\nupdate "
                                    "i = -9\noutput t0, z, k, x, N, s"};
  for (const bench::Workload& workload : bench::load_workloads()) texts.push_back(workload.text);
  for (const std::string& text : texts) {
    const std::string printed = to_string(parse_fusion(text));
    EXPECT_EQ(to_string(parse_fusion(printed)), printed);
  }
}

}  // namespace
}  // namespace kerf::test
