// Every op on the device, against the reference evaluator.
#include "core/graph/op.h"
#include "core/reference/reference.h"
#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

// Each of a list of awkward values meets each other.
std::string awkward_pairs(const std::string& type, const std::vector<std::string>& values) {
  const auto picked = [&](const std::string& index) {
    std::string formula = fmt::format("cast({}, {})", values[0], type);
    for (size_t at = 1; at < values.size(); ++at)
      formula = fmt::format("where({} == {}, {}, {})", index, at, values[at], formula);
    return formula;
  };
  return fmt::format("# values: a = {2}\n# values: b = {3}\ninput a: {0}[{1}]\ninput b: {0}[{1}]\n", type,
                     values.size() * values.size(), picked(fmt::format("position % {}", values.size())),
                     picked(fmt::format("position // {}", values.size())));
}

std::string applied(const OpInfo& op) {
  if (op.symbol.empty()) return fmt::format("{}({})", op.name, op.arity == 1 ? "a" : "a, b");
  return fmt::format("{}{} {}", op.arity == 1 ? "" : "a ", op.symbol, op.arity == 1 ? "a" : "b");
}

// An output for each op that takes the kind.
std::string every_op(Kind kind) {
  std::string text;
  for (const OpInfo& op : all_ops()) {
    if (op.typing == Typing::kOwn || (kind == Kind::kFloat ? op.real.run == nullptr : op.integer.run == nullptr))
      continue;
    if (kind == Kind::kBool && (op.typing == Typing::kArithmetic || op.typing == Typing::kShift)) continue;
    text += fmt::format("{0}_y = {1}\noutput {0}_y\n", op.name, applied(op));
  }
  return text;
}

TEST(Ops, OnAwkwardFloats) {
  for (const char* type : {"f64", "f32", "f16", "bf16"}) {
    check(awkward_pairs(type, {"0.0", "-0.0", "1.0", "-1.0", "0.5", "-2.5", "3.5", "7.0", "inf", "-inf", "nan"}) +
          every_op(Kind::kFloat));
  }
}

TEST(Ops, OnAwkwardIntegers) {
  const std::vector<std::string> small = {"0", "1", "-1", "2", "-7", "31", "32", "64"};
  std::vector<std::string> narrow = small;
  std::vector<std::string> wide = small;
  narrow.insert(narrow.end(), {"2147483647", "-2147483648"});
  wide.insert(wide.end(), {"9223372036854775807", "-9223372036854775807 - 1"});
  check(awkward_pairs("i32", narrow) + every_op(Kind::kInteger));
  check(awkward_pairs("i64", wide) + every_op(Kind::kInteger));
  for (const char* type : {"i8", "u8"})
    check(awkward_pairs(type, {"0", "1", "-1", "2", "-7", "7", "8", "127", "-128"}) + every_op(Kind::kInteger));
  check(awkward_pairs("bool", {"false", "true"}) + every_op(Kind::kBool));
}

// Element by element, which is stricter than the usual check.
TEST(Ops, FunctionsKeepTheirPromisedAccuracy) {
  for (const char* values :
       {"normal * 10.0 ** (position % 12 - 10)", "176 * uniform - 87.3", "1 + 0.001 * normal",
        "(1 + uniform) * 2.0 ** (position % 277 - 149) * (1 - position % 2 * 2)", "-87.3365402 + position * 2.0 ** -17",
        "88.7228317 - position * 2.0 ** -17", "-126 + position * 2.0 ** -17", "128 - position * 2.0 ** -17"}) {
    Fusion fusion(fmt::format("# values: a = {}\n# values: b = normal\ninput a: f32[2048]\ninput b: f32[2048]\n{}",
                              values, every_op(Kind::kFloat)));
    const HostCall call = fusion.check().call;
    if (!runs_kernels()) continue;
    const Graph& graph = fusion.executor().graph();
    const std::vector<HostTensor> exact = evaluate(graph, call.inputs, {});
    for (size_t output = 0; output < exact.size(); ++output) {
      const Op op = graph[graph.outputs[output].value].op;
      // A large quotient is found by roundings that may miss the integer.
      const bool rounds_correctly = !has(op, Trait::kApproximate) && op != Op::kFloorDiv;
      for (size_t at = 0; at < exact[output].values.size() && is_float(exact[output].dtype); ++at) {
        const double wanted = static_cast<float>(exact[output].values[at].real);
        if (!std::isnormal(static_cast<float>(wanted))) continue;
        const double argument = call.inputs[0].values[at].real;
        const double allowed =
            1e-5 * std::abs(wanted) + (has(op, Trait::kFarRoots) && std::abs(argument) > 0.5 ? 1e-7 : 0);
        ASSERT_NEAR(call.outputs[output].values[at].real, wanted, rounds_correctly ? 0 : allowed)
            << info(op).name << " of " << argument;
      }
    }
  }
}

TEST(Ops, EveryCast) {
  for (const char* from : {"f64", "f32", "f16", "bf16", "i64", "i32", "i16", "u8", "bool"}) {
    std::string text =
        awkward_pairs(from, {"0", "1.00048828126", "-2.7", "257", "2049", "70000", "-3e9", "1e19", "1e-7", "nan"});
    for (const char* to : {"f64", "f32", "f16", "bf16", "f8e5m2", "f8e4m3", "i64", "i32", "i16", "i8", "u8", "bool"})
      text += fmt::format("to_{0} = cast(a, {0})\noutput to_{0}\n", to);
    check(text);
  }
}

TEST(Ops, NumbersAreComputedOnTheHostInDoublePrecision) {
  check(
      "input x: f64[N]\ninput h: f16[N]\nscalar s: f64\nscalar k: i64\nscalar on: bool\n"
      "y = x * ((1 + s) - 1) / s + k // N\nz = where(on, h * 1e5 * 1e-5, -inf)\nn = N * N - 1\nq = cast(s, "
      "bf16)\noutput y, z, n, q",
      "N=10 s=1e-9 k=-31 on=true");
}

TEST(Ops, ACastOfANumberIsKept) {
  check(
      "input x: f64[N]\nscalar s: f64\ny = x * cast(N / 2, i64) + cast(s, i32) + full([N], s, bool) + cast(s, "
      "f32)\noutput y",
      "N=5 s=2.7");
}

TEST(Ops, ZerosKeepTheReferencesSign) {
  check("input x: f32[N]\nz = -abs(x) * 0\na = 1 / sum(z)\nb = 1 / relu(z)\noutput a, b", "N=32");
}

TEST(Ops, Sources) {
  check(
      "input x: f32[M, N]\nscalar seed: i64\nr = rand([M, N], seed)\nf = full([M, 1], 0.1, f16) + x\ni = iota(N, i32) "
      "* iota(N, f16)\noutput r, f, i",
      "M=7 N=24 seed=-5000000000");
}

TEST(Ops, RandDependsOnThePositionAlone) {
  const char* text =
      "input x: f16[M, N]\nr = rand([M, N], 3)\nt = permute(r, [1, 0])\ns = slice(r, 1, 1, N)\ny = softmax(x + "
      "r)\noutput t, s, y";
  check(text, "M=40 N=64");
  check(text, "M=5 N=13");
}

TEST(Ops, NamesThatCudaReserves) {
  check(
      "input int: f32[float, NULL]\ninput load: f32[NULL]\ninput __x: f32[float, row]\nscalar threadIdx: f32\n"
      "thread = exp(int)\nexp = thread + load * threadIdx\nSum = exp / sum(exp, [1], true) + __x * row\noutput Sum, "
      "thread",
      "float=3 NULL=40 row=40");
}

}  // namespace
}  // namespace kerf::test
