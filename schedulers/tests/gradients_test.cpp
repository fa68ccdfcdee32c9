// The gradient of each op, against finite differences and under every policy.
#include <random>

#include "core/gradients/products.h"
#include "core/gradients/rules.h"
#include "schedulers/tests/training_problem.h"

namespace kerf::test {
namespace {

constexpr std::string_view kInputs =
    "input x: f64[M, N]\ninput z: f64[M, N]\ninput row: f64[N]\ninput column: f64[M, 1]\ninput other: f64[K]\n"
    "input i: i64[M, 2]\ninput j: i32[3]\nscalar s: f64\n";
const Names kFloats = {"x", "z", "row", "column", "other", "s"};
const Names kPlain = {"M=3 N=4 K=4", "M=1 N=1 K=1", "M=0 N=5 K=5"};
const Names kAlsoEmpty = {"M=3 N=4 K=4", "M=1 N=1 K=1", "M=0 N=5 K=5", "M=2 N=0 K=0"};

void check_formulas(const Names& formulas, const Names& calls = kAlsoEmpty) {
  for (const std::string& formula : formulas)
    check_against_differences(fmt::format("{}y = {}\noutput y", kInputs, formula), kFloats, calls);
}

TEST(Gradients, EveryOpOfTheLanguageHasARule) {
  for (const OpInfo& entry : all_ops())
    EXPECT_NE(has_gradient_rule(entry.op), has(entry.op, Trait::kInternal)) << entry.name;

  Graph graph = parse_fusion("input x: f32[N]\ny = sum(x)\noutput y", "f");
  graph.nodes[graph.outputs[0].value].op = Op::kShiftedExpSum;
  EXPECT_THAT(error_of([&] {
                plan_training(graph, {{"N", 2}}, {{"x"}});
              }),
              StartsWith("f:2:5: error: cannot differentiate 'shifted_exp_sum'"));
}

TEST(Gradients, OfEveryPointwiseOp) {
  for (const OpInfo& entry : all_ops()) {
    if (entry.real.run == nullptr) continue;
    const auto applied = [&](std::string_view a, std::string_view b) {
      const std::string text = entry.arity == 1
                                   ? fmt::format("{}({})", entry.symbol.empty() ? entry.name : entry.symbol, a)
                               : entry.symbol.empty() ? fmt::format("{}({}, {})", entry.name, a, b)
                                                      : fmt::format("({}) {} ({})", a, entry.symbol, b);
      return fmt::format("({}) * z", text);
    };
    const bool positive = !std::isfinite(entry.real.run(-1.5, 0.5));
    const std::string x = positive ? "x * x + 0.5" : "x";
    check_formulas({applied(x, "z"), applied(x, "row"), applied(x, "s"), applied(x, "3"), applied("1.7", "x + s")});
    if (!entry.symbol.empty()) check_formulas({applied("s", "2 - s")});
  }
  check_formulas({"x ** 0 + x ** 1 + x ** 2 + x ** -2", "x ** cast(row > 0, i32)", "where(x > 0, row, s * z)", "x * x",
                  "clamp(x, -0.5, 0.5)", "clamp(x, row, column)", "x / column", "x * (z > 0) / (iota(N) + 1)",
                  "x * other", "full([M, N], s * s, f64) * x", "materialize(exp(x)) * cast(z, f64)",
                  "dropout(x * z, 0.4, 7)"});
}

TEST(Gradients, OfReductions) {
  for (const char* op : {"sum", "prod", "max", "min"}) {
    for (const char* axes : {"[1]", "[0]", "[1], true", "ALL", "[]"}) {
      const Names calls = op[0] == 'm' ? Names{kPlain[0], kPlain[1]} : kAlsoEmpty;
      check_formulas({fmt::format("sin({}(x * row, {}))", op, axes), fmt::format("{}(x, {})", op, axes)}, calls);
    }
  }
  check_formulas({"mean(x, [1])", "var(x, [1])", "var(x * z, [1], true, 0)", "x * argmax(z, 1, true) + any(x > 0)",
                  "prod(x * (iota(N) > 0), [1])", "prod(x - (iota(N) < 2) * floor(x), [1])"},
                 {"M=3 N=4 K=1", "M=0 N=2 K=1", "M=1 N=2 K=1"});
}

TEST(Gradients, OfProducts) {
  check_formulas({"linear(x, z)", "sin(linear(x, x, squeeze(column, 1)))", "matmul(column, unsqueeze(other, 0))",
                  "matmul(expand(column, [M, N]), permute(z, [1, 0]))", "linear(x, cast(z > 0, i8))"});
  const std::string inputs = "input a: f64[B, 1, M, K]\ninput b: f64[H, K, N]\ninput w: f64[K, K]\n";
  for (const char* formula : {"matmul(a, b)", "sin(matmul(matmul(a, w), b))", "matmul(w, b)", "linear(a, a)"}) {
    check_against_differences(fmt::format("{}y = {}\noutput y", inputs, formula), {"a", "b", "w"},
                              {"B=2 H=3 M=2 K=3 N=2", "B=1 H=1 M=1 K=1 N=1", "B=0 H=2 M=2 K=2 N=1"});
  }
}

TEST(Gradients, AnOperandIsRoundedBeneathAnyNumberOfViews) {
  Graph graph;
  const Value w = input(graph, "w", DType::kF16, {4, 4});
  Value x = w + 1;
  for (int view = 0; view < 40000; ++view) x = transposed(x);
  output("y", matmul(x, w));
  EXPECT_EQ(std::ranges::count(with_operands_rounded(graph).nodes, Op::kCast, &Node::op), 1);
}

TEST(Gradients, OfAttentionAndOfWhatOnlyResemblesIt) {
  const std::string start =
      "input q: f64[H, M, D]\ninput k: f64[1, N, D]\ninput v: f64[H, N, 2]\ninput bias: f64[M, N]\nscalar s: f64\n"
      "z = linear(q, k) * s + bias\ne = exp(z - max(z, [2], true))\ntotal = sum(e, [2], true)\np = e / total\n";
  for (const char* formula :
       {"attention(q, k, v, s)", "attention(q, k, v, 0.5, causal=true)", "matmul(p, v) * log(total)",
        "matmul(dropout(softmax(z), 0.3, 1), v)", "matmul(cast(p, f64) * bias / s, v)", "matmul(p * p, v)",
        "matmul(p * z, v)", "matmul(p, v) + sum(p * z, [2], true)", "matmul(where(z > 0, p, 1), v)",
        "matmul(softmax(z, 1), v)", "matmul(total / e, v)", "matmul(e / sum(e, [0, 2], true), v)"}) {
    check_against_differences(fmt::format("{}y = {}\noutput y", start, formula), {"q", "k", "v", "bias", "s"},
                              {"H=2 M=3 N=4 D=2", "H=1 M=1 N=1 D=1"});
  }
}

TEST(Gradients, OfScans) {
  for (const char* op : {"cumsum", "cumprod", "cummax", "cummin"})
    check_formulas({fmt::format("sin({}(x * row, 1))", op), fmt::format("{}(x, 0) * z", op)});
  check_formulas({"cumprod(x * (iota(N) != 1), 1)", "cumprod(x - (iota(N) > 0) * floor(x), 1)", "flip(x * z, 1) * x"},
                 kPlain);
}

TEST(Gradients, OfSorts) {
  check_formulas({"sin(sort(x * row, 1)) * z", "sort(x, 0, true) * z + argsort(z)", "sin(topk(x * z, N // 2))",
                  "exp(slice(sort(x), 1, N // 3, N, 2))"});
}

TEST(Gradients, OfLayoutOps) {
  check_formulas({"sin(reshape(x * z, [-1]))", "permute(reshape(x, [M, 1, N]) * unsqueeze(column, 2), [2, 0, 1])",
                  "expand(column, [2, M, K]) * expand(row, [M, N])", "squeeze(column, 1)",
                  "exp(slice(x, 1, 0, N // 2))", "exp(slice(x * z, 1, N // 3, N, 2))", "slice(x, 0, 0, M, 5)",
                  "slice(x, 1, 0, N, K + 1)", "slice(x, 1, N // 2, N, 1 << 60)", "sin(pad(x, 1, 2, 1, s))",
                  "pad(x, 0, -1, 3)", "pad(x, 1, 9, -7, s)", "tanh(concat([x, column, x * z], 1))",
                  "concat([x, expand(other, [2, K])], 0)"});
  check_formulas({"index_select(x, 1, j)", "sin(index_select(row, 0, i))", "index_select(x * z, 1, i)",
                  "index_select(permute(x, [1, 0]), 0, i)", "index_select(x, 1, N - 1)", "exp(gather(x * z, 1, i))",
                  "gather(permute(x, [1, 0]), 0, permute(i, [1, 0]))", "gather(x, 1, argmax(z, 1, true))",
                  "gather(permute(x, [1, 0]), 0, unsqueeze(argmax(z, 1), 0))"},
                 kPlain);
}

TEST(Gradients, OfScatters) {
  check_formulas({"sin(scatter(x, 1, i, slice(concat([z, column], 1), 1, 0, 2)))",
                  "scatter(x * z, 1, i * 0, expand(column, [M, 2]) * iota(2)) * z",
                  "exp(scatter(x, 1, argmax(z, 1, true), column))", "sin(scatter_add(x, 1, i, gather(z, 1, i)))",
                  "tanh(index_add(row, 0, j, full([3], s, f64)))"},
                 kPlain);
}

TEST(Gradients, OfLayersAndOfWhatOnlyResemblesThem) {
  check_formulas({"softmax(x * z)", "log_softmax(x + row)", "layer_norm(gelu(x), row, other)", "rms_norm(silu(x), row)",
                  "log(sum(exp(x - max(x, [1], true)), [1])) + squeeze(max(x, [1], true), 1)",
                  "exp(x - max(x, [1], true))", "log(sum(exp(x - max(x, [1], true)), [1], true)) - max(x, [1], true)",
                  "exp(x - max(x, [1], true)) / sum(exp(x - max(x, [1], true)), [0], true)",
                  "exp(x - max(x, [1], true)) / (1 + sum(exp(x - max(x, [1], true)), [1], true))",
                  "sum((x - sum(x, [1], true) / M) ** 2, [1])", "sum((x - mean(x, [1], true)) ** 2, [0])",
                  "sum((x - mean(z, [1], true)) ** 2, [1])"},
                 {kPlain[0], kPlain[1]});
  check_against_differences("input x: f64[N, N]\nm = max(x, [1])\ny = x - m + unsqueeze(m, 1)\noutput y", {"x"},
                            {"N=3"});
}

TEST(Gradients, OfRandomFusions) {
  const Names steps = {"{0} * {1}",
                       "{0} - tanh({1})",
                       "{0} / (2 + sin({1}))",
                       "where({0} > 0.1, {1}, row)",
                       "softmax({0}, 0) + column",
                       "{0} - max({1} + x, [1], true)",
                       "{0} * mean({1}, [0])",
                       "layer_norm({0} + z, row, eps=0.5)",
                       "pad({0}, 1, 1, -1, s)",
                       "concat([slice({0}, 1, N // 2, N), slice({1}, 1, 0, N // 2)], 1)",
                       "reshape(permute({0}, [1, 0]), [M, N])",
                       "{0} + sum(gather({1}, 1, i), [1], true)"};
  std::mt19937 random(3);
  for (int trial = 0; trial < 40; ++trial) {
    std::string text = std::string(kInputs) + "v0 = x\nv1 = z\n";
    for (int at = 2; at < 9; ++at) {
      const std::string& step = steps[random() % steps.size()];
      const std::string other = fmt::format("v{}", random() % at);
      text += fmt::format("v{} = {}\n", at, fmt::format(fmt::runtime(step), fmt::format("v{}", at - 1), other));
    }
    check_against_differences(text + "output v8, v5", kFloats, {"M=3 N=4 K=1", "M=2 N=3 K=0"});
  }
}

TEST(Gradients, OfOddInterfaces) {
  const auto check_text = [](const std::string& text, const Names& wrt, const std::string& sizes = "") {
    check_against_differences("input x: f64[N]\ninput w: f64[N]\n" + text, wrt, {"N=3" + sizes, "N=0" + sizes});
  };
  check_text("y = x * w\noutput x, y", {"x", "w"});
  check_text("y = exp(x)\nsame = y\nk = x > w\noutput y, same, k", {"x", "w"});
  check_text("y = sin(x) * w\nupdate x = x * 2\nupdate w = y\noutput y", {"w", "x"});
  check_text("grad_x = exp(x)\ngrad_y = grad_x * w\ny = sin(grad_y)\noutput y, grad_x", {"x"});
  check_text("input saved_sum: f64[E0]\nt0 = sum(x) * saved_sum\ny = sin(concat([t0, x], 0))\noutput y",
             {"x", "saved_sum"}, " E0=2");
}

std::vector<double> slopes_at(const std::string& formula, const std::vector<double>& x) {
  Problem problem(fmt::format("input x: f64[N]\ny = sum({})\noutput y", formula), fmt::format("N={}", x.size()));
  for (size_t at = 0; at < x.size(); ++at) problem.given["x"].values[at].real = x[at];
  problem.given["grad_y"].values[0].real = 1;
  const HostTensor gradient = problem.gradients(problem.plan({{"x"}}))[0];
  std::vector<double> slopes;
  slopes.reserve(gradient.values.size());
  for (const Element slope : gradient.values) slopes.push_back(slope.real);
  return slopes;
}

TEST(Gradients, AtTiesZerosAndKinks) {
  using testing::ElementsAre;
  EXPECT_THAT(slopes_at("relu(x)", {-1, 0, 1}), ElementsAre(0, 0, 1));
  EXPECT_THAT(slopes_at("abs(x)", {-1, 0, 1}), ElementsAre(-1, 0, 1));
  EXPECT_THAT(slopes_at("maximum(x, 0)", {-1, 0, 1, NAN}), ElementsAre(0, 0.5, 1, 1));
  EXPECT_THAT(slopes_at("minimum(0, x)", {-1, 0, 1}), ElementsAre(1, 0.5, 0));
  EXPECT_THAT(slopes_at("clamp(x, 0, 1)", {-1, 0, 1, 2, NAN}), ElementsAre(0, 1, 1, 0, 0));
  EXPECT_THAT(slopes_at("max(x)", {2, 1, 2}), ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(slopes_at("prod(x)", {2, 0, 3}), ElementsAre(0, 6, 0));
  EXPECT_THAT(slopes_at("prod(x)", {0, 0, 3}), ElementsAre(0, 0, 0));
  EXPECT_THAT(slopes_at("x ** 0 + 0 ** (x + 1) + x ** floor(x)", {0}), ElementsAre(0));
  EXPECT_THAT(slopes_at("atan2(x, x)", {0}), ElementsAre(0));
  EXPECT_THAT(slopes_at("softmax(x) * iota(N)", {0, 0, -INFINITY}), ElementsAre(-0.25, 0.25, 0));
}

TEST(Gradients, CanBeTakenOfABackwardPass) {
  const Problem first("input x: f64[M, N]\ny = softmax(clamp(x, -1, 1)) * prod(x)\noutput y", "M=2 N=3");
  check_against_differences(first.plan({{"x"}, Policy::kRecomputeAll}).backward, {"x", "grad_y"}, {"M=2 N=3"});
}

TEST(Gradients, BadRequestsAreErrorsThatSayWhy) {
  const auto error_for = [](const std::string& body, const TrainingOptions& options) {
    return error_of([&] { Problem("input x: f32[N]\ninput k: i32[N]\n" + body, "N=4").plan(options); });
  };
  const std::string plain = "y = exp(x) * sum(x)\noutput y";
  EXPECT_EQ(error_for(plain, {{"y"}}), "'y' is no input of the fusion; its float inputs are x");
  EXPECT_THAT(error_for(plain, {{"k"}}), HasSubstr("'k' is no float"));
  EXPECT_THAT(error_for(plain, {{"x", "x"}}), HasSubstr("twice"));
  EXPECT_THAT(error_for(plain, {.wrt = {"x"}, .allowed = {"summ"}}), HasSubstr("did you mean 'sum'?"));
  EXPECT_THAT(error_for(plain, {.wrt = {"x"}, .allowed = {"sum"}, .banned = {"sum"}}), HasSubstr("both"));
  EXPECT_THAT(error_for(plain, {.wrt = {"x"}, .banned = {"sum"}, .budget = 3}), HasSubstr("need 4 saved bytes"));
  EXPECT_THAT(error_for("update x = x * 2", {{"x"}}), HasSubstr("no float output"));
  EXPECT_THAT(error_for("y = x\ngrad_y = -x\noutput y, grad_y", {{"x"}}), HasSubstr("rename its 'grad_y'"));
  EXPECT_THAT(error_for("scalar grad_x: f64\n" + plain, {{"x"}}), HasSubstr("rename its 'grad_x'"));
}

TEST(Formulas, ParseToTheSameOps) {
  for (const char* formula :
       {"(x - z) - (x - row) / (2 / s)", "(-x) ** 2 + -(z ** row) + (x ** z) ** s + x ** (z ** s)",
        "((x < z) == (z < x)) & ~(i > 1 | 2)", "-(-x) * -3", "clamp(x, 0, row) + maximum(x, 0)",
        "expand(row, [M, N]) * s", "column * row + other"}) {
    const std::string inputs = std::string(kInputs).replace(kInputs.find("[M, 2]"), 6, "[M, N]");
    const Graph graph = parse_fusion(fmt::format("{}y = {}\noutput y", inputs, formula));
    EXPECT_EQ(to_string(parse_fusion(to_formulas(graph))), to_string(graph)) << to_formulas(graph);
  }
}

}  // namespace
}  // namespace kerf::test
