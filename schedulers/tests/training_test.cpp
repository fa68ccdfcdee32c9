// What training steps save, and that they run.
#include "benchmarks/workloads.h"
#include "runtime/capture/capturing_executor.h"
#include "runtime/check/values.h"
#include "schedulers/tests/training_problem.h"

namespace kerf::test {
namespace {

HostCall call_on_device(const Graph& graph, const Tensors& given) {
  CallSpec spec;
  for (const NodeId id : graph.inputs) spec.tensors[graph[id].name] = given.at(graph[id].name);
  for (const auto& [name, dtype] : graph.scalars) spec.scalars[name] = to_string(given.at(name).values[0], dtype);
  Executor executor = capturing_executor(graph, device(), {});
  return call_from_host(executor, spec);
}

std::vector<HostTensor> on_device(const Graph& graph, const Tensors& given) {
  return call_on_device(graph, given).outputs;
}

// A product's operand may round the other way on a device, and a later pass would magnify that. So each pass is judged
// alone, and the next one gets the reference's values.
std::vector<HostTensor> judged_alone(const Graph& graph, const Tensors& given) {
  EXPECT_THAT(check::against_reference(graph, call_on_device(graph, given)), testing::IsEmpty()) << to_formulas(graph);
  return by_reference(graph, given);
}

// The types and shapes of the values that a step saves.
std::string saved_by(const Problem& problem, const TrainingStep& step) {
  const Graph forward = parse_fusion(step.forward);
  Names saved;
  for (size_t at = problem.fusion.outputs.size(); at < forward.outputs.size(); ++at) {
    const Node& node = forward[forward.outputs[at].value];
    saved.push_back(std::string(name_of(node.dtype)) + to_string(node.shape));
  }
  return fmt::to_string(fmt::join(saved, " "));
}

// The reductions of a backward pass that need no gradient, so that the forward pass could have done them.
int repeated_reductions(const TrainingStep& step) {
  const Graph graph = parse_fusion(step.backward);
  std::vector<bool> needs_gradient;
  int count = 0;
  for (const Node& node : graph.nodes) {
    needs_gradient.push_back((node.op == Op::kInput && node.name.starts_with("grad_")) ||
                             std::ranges::any_of(node.operands, [&](NodeId id) { return needs_gradient[id]; }));
    count += is_reduction(node.op) && !needs_gradient.back() ? 1 : 0;
  }
  return count;
}

TEST(Training, GeluAndLayerNormSaveOnlyTwoValuesARow) {
  for (const char* type : {"f32", "f16"}) {
    for (const int64_t width : {2, 1024}) {
      const Problem problem(
          fmt::format("input x: {0}[M, N]\ninput w: {0}[N]\ninput b: {0}[N]\ny = layer_norm(gelu(x), w, b)\noutput y",
                      type),
          fmt::format("M=8 N={}", width));
      const TrainingStep step = problem.plan({{"x", "w", "b"}});
      EXPECT_EQ(repeated_reductions(step), 0);
      if (width == 2) continue;
      EXPECT_EQ(saved_by(problem, step), "f32[M, 1] f32[M, 1]");
      EXPECT_EQ(step.saved_bytes, 2 * 8 * 4);
      EXPECT_EQ(plan(step.backward, "M=8192 N=1024").schedulers(), "inner_outer_persistent");
      EXPECT_EQ(repeated_reductions(problem.plan({.wrt = {"x"}, .allowed = {"sum"}})), 2);
      EXPECT_EQ(repeated_reductions(problem.plan({.wrt = {"x"}, .budget = 32})), 1);
    }
  }
}

TEST(Training, NoReductionIsRecomputedHoweverShort) {
  for (const char* op : {"sum", "prod", "max", "min", "mean", "var", "any", "all", "argmax"}) {
    const Problem problem(fmt::format("input x: f32[M, N]\ny = sin(x * {}(x, 1, keepdim=true))\noutput y", op),
                          "M=8 N=1");
    EXPECT_EQ(repeated_reductions(problem.plan({{"x"}})), 0) << op;
    EXPECT_GT(repeated_reductions(problem.plan({{"x"}, Policy::kRecomputeAll})), 0) << op;
  }
}

TEST(Training, WhatIsSaved) {
  const auto saved = [](const std::string& formula, const Names& banned = {}, const Names& allowed = {}) {
    const Problem problem(fmt::format("input x: f16[M, N]\ninput i: i64[4]\ny = {}\noutput y", formula), "M=8 N=64");
    return saved_by(problem, problem.plan({.wrt = {"x"}, .allowed = allowed, .banned = banned}));
  };
  // Neither the maximum's gradient nor the mean's through the variance is spelt out.
  EXPECT_EQ(saved("softmax(x * 0.3)"), "f32[M, 1] f32[M, 1]");
  EXPECT_EQ(saved("sin(slice(x, 1, 0, 2))"), "");
  EXPECT_EQ(saved("sin(index_select(x, 1, i))"), "");
  EXPECT_EQ(saved("sin(slice(sum(x, [0]), 0, 0, 2))"), "f32[2]");
  EXPECT_EQ(saved("dropout(x, 0.5, 1)"), "bool[M, N]");
  EXPECT_EQ(saved("dropout(x, 0.5, 1)", {}, {"rand"}), "");
  EXPECT_EQ(saved("x * rand([M, N], 1)"), "");
  // The half output is rounded, so it cannot stand in for the value.
  EXPECT_EQ(saved("exp(x)", {"exp"}), "f32[M, N]");
  EXPECT_EQ(saved("sin(cast(x + 1, f16))", {"add"}), "f16[M, N]");
  // Which elements are the maximum is saved, if they might round otherwise.
  EXPECT_EQ(saved("max(abs(x), [1])"), "f32[M] f32[M]");
  EXPECT_EQ(saved("max(x * 0.3 + x, [1])"), "bool[M, N] f32[M]");
}

TEST(Training, ArithmeticHasTheDevicesPrice) {
  const auto saved = [](const std::string& formula, const Target& target) {
    const Problem problem(fmt::format("input x: bf16[M, N]\ninput g: bf16[M, N]\ny = {}\noutput y", formula),
                          "M=8 N=64");
    return saved_by(problem, problem.plan({.wrt = {"x"}, .target = target}));
  };
  const Target cpu{.cpu = InstructionSet::kAvx2};
  const Target h100{.compute_capability = 90};
  const Target l40s{.compute_capability = 89};
  EXPECT_EQ(saved("silu(x) * g", cpu), "f32[M, N]");
  EXPECT_EQ(saved("silu(x) * g", h100), "");
  EXPECT_EQ(saved("softmax(x * 0.3)", cpu), "f32[M, N] f32[M, 1]");
  EXPECT_EQ(saved("softmax(x * 0.3)", h100), "f32[M, 1] f32[M, 1]");
  EXPECT_EQ(saved("layer_norm(x * 0.3 + g)", cpu), "f32[M, 1] f32[M, 1]");
  EXPECT_EQ(saved("x * atan2(g ** g, sin(g))", h100), "f32[M, N]");
  EXPECT_EQ(saved("x * atan2(g ** g, sin(g))", l40s), "");
}

// Of the products of a pass, in order.
std::string product_types(const std::string& pass) {
  const Graph graph = parse_fusion(pass);
  Names types;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kMatmul)
      types.push_back(std::string(name_of(operand_type(graph, node))) + to_string(node.shape));
  }
  return fmt::to_string(fmt::join(types, " "));
}

TEST(Training, AProductIsSavedAndItsGradientsKeepItsType) {
  const Problem problem(
      "input x: bf16[B, M, K]\ninput w: bf16[N, K]\ninput v: i8[N, K]\ny = matmul(sin(linear(x, w)), v)\noutput y",
      "B=2 M=8 K=4 N=64");
  const TrainingStep step = problem.plan({{"x", "w"}});
  EXPECT_EQ(saved_by(problem, step), "f32[B, M, N]");
  EXPECT_EQ(product_types(step.backward), "bf16[B, M, N] bf16[K, N] bf16[B, M, K]");
  const TrainingStep frugal = problem.plan({.wrt = {"x", "w"}, .budget = 0});
  EXPECT_EQ(product_types(frugal.backward), "bf16[B, M, N] " + product_types(step.backward));
}

TEST(Training, AttentionSavesTwoValuesARowAndNoScores) {
  const Target cpu{.cpu = InstructionSet::kAvx2};
  for (const char* type : {"f32", "bf16"}) {
    for (const char* formula :
         {"attention(q, k, v, 0.125, true)", "matmul(dropout(softmax(tanh(linear(q, k)) + bias), 0.1, 7), v)",
          "matmul(softmax(where(abs(iota(S) - unsqueeze(iota(S), 1)) < 9, linear(q, k), -inf)), v)"}) {
      for (const char* sizes : {"H=2 S=3 D=64", "H=2 S=512 D=512"}) {
        const Problem problem(fmt::format("input q: {0}[H, S, D]\ninput k: {0}[H, S, D]\ninput v: {0}[H, S, D]\n"
                                          "input bias: {0}[S]\ny = {1}\noutput y",
                                          type, formula),
                              sizes);
        const TrainingStep step = problem.plan({.wrt = {"q", "k", "v"}, .target = cpu});
        EXPECT_EQ(saved_by(problem, step), "f32[H, S, 1] f32[H, S, 1]") << formula << " " << sizes;
        // The one sum is over the output's rows.
        EXPECT_EQ(occurrences(step.backward, "sum(grad_y * y,"), occurrences(step.backward, "sum(")) << step.backward;
      }
    }
  }
}

TEST(Training, ABanKeepsScoresFromBeingRecomputed) {
  const Problem problem("input q: f16[S, D]\ny = attention(q, q, q, 0.125)\noutput y", "S=8 D=4");
  EXPECT_THAT(saved_by(problem, problem.plan({.wrt = {"q"}, .banned = {"matmul"}})), HasSubstr("f32[S, S]"));
}

// The reference computes every policy alike, as long as nothing is rounded on the way.
void check_on_device(const std::string& text, const Names& wrt, const std::string& call) {
  const Problem problem(text, call);
  const std::vector<HostTensor> wanted = problem.gradients(problem.plan({wrt, Policy::kRecomputeAll}));
  for (const Policy policy : {Policy::kMinCut, Policy::kSaveAll}) {
    const TrainingStep step = problem.plan({.wrt = wrt, .policy = policy, .target = device()->target()});
    const std::vector<HostTensor> got =
        problem.gradients(step, product_types(step.forward).empty() ? on_device : judged_alone);
    for (size_t at = 0; at < wrt.size(); ++at) {
      EXPECT_EQ(got[at].dtype, problem.given.at(wrt[at]).dtype);
      EXPECT_EQ(find_mismatch(got[at], wanted[at], 2e-5), std::nullopt) << wrt[at] << " of\n" << step.backward;
    }
  }
}

TEST(Training, ScattersTiesAndMixedTypesRunOnTheDevice) {
  if (!runs_kernels()) GTEST_SKIP() << "the backward pass needs the forward pass's values";
  check_on_device(
      "input x: f16[M, N]\ninput w: bf16[N]\ninput table: f32[V, N]\ninput i: i32[M]\nscalar s: f32\n"
      "z = x * w * s + index_select(table, 0, i)\ny = max(z / sum(z * z, [1], true), [1])\n"
      "odd = exp(slice(x, 1, 1, N, 2))\noutput y, odd, x",
      {"x", "w", "table", "s"}, "M=6 N=9 V=4");
}

TEST(Training, ARecomputedValueStillCancelsItsSavedMaximum) {
  if (!runs_kernels()) GTEST_SKIP() << "the backward pass needs the forward pass's values";
  check_on_device("input x: f32[N]\ny = log(sum(exp(x * 1e14 - max(x * 1e14)))) + max(x * 1e14)\noutput y", {"x"},
                  "N=25");
}

TEST(Training, TheStepsOfTheSuiteAreRight) {
  for (const bench::Workload& workload : bench::load_workloads("training")) {
    SCOPED_TRACE(workload.name);
    const std::string call = workload.checks[0] + " " + workload.scalars;
    const Problem problem(workload.text, call);
    EXPECT_LT(problem.plan({workload.wrt}).saved_bytes, problem.plan({workload.wrt, Policy::kSaveAll}).saved_bytes);
    if (!workload.name.ends_with("/f32")) {
      if (runs_kernels()) check_on_device(workload.text, workload.wrt, call);
      continue;
    }
    std::string in_f64 = workload.text;
    for (size_t at = 0; (at = in_f64.find("f32", at)) != std::string::npos;) in_f64.replace(at, 3, "f64");
    check_against_differences(in_f64, workload.wrt, {call});
  }
}

}  // namespace
}  // namespace kerf::test
