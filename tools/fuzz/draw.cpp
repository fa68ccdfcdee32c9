#include "tools/fuzz/draw.h"

#include <algorithm>
#include <set>

#include "runtime/check/oracle.h"
#include "tools/fuzz/layouts.h"
#include "tools/fuzz/random_ops.h"

namespace kerf::fuzz {
namespace {

// Values that repeat, within an input and between inputs; that cancel; and that lie at the ends of a range.
std::string hard_values(const std::string& usual, Random& random) {
  switch (random.below(8)) {
    case 0: return "0.1 + position / 7";
    case 1: return random.among({"0.1", "255", "-1 / 3", "0.1 * (1 + position % 3)"});
    case 2: return "(1 - position % 2 * 2) * (1000.1 + position // 2)";
    case 3: return "1 + sample * 2 ** -20";
    case 4: return random.among({"-87 + 0.3 * uniform", "88.7 - uniform", "-126 + uniform", "127 + uniform"});
    case 5: return fmt::format("({}) * 2.0 ** {}", usual, random.among({-146, -133, -124, -64, -24}));
    case 6: return fmt::format("({}) * 2.0 ** {}", usual, random.among({14, 33, 62, 110, 125}));
    default: return fmt::format("({}) * 2.0 ** (position * 37 % 270 - 145)", usual);
  }
}

// Sums of eighths are exact, so they show a single term that is lost, and eighths tie often.
Formulas draw_values(const Sketch& sketch, Random& random) {
  const bool is_exact = random.percent(45);
  Formulas formulas;
  for (const NodeId id : sketch.graph.inputs) {
    const Node& input = sketch.graph[id];
    if (std::ranges::count(sketch.index_inputs, input.name) > 0) continue;
    std::string formula = "sample";
    if (is_float(input.dtype)) {
      if (is_exact) formula = "round(8 * sample) / 8";
      // All of one sign, where a masked lane's zero would win; or far from zero; or over many magnitudes.
      formula += random.weighted<const char*>(
          {{"", 40}, {" - 6", 3}, {" + 6", 3}, {" + 100", 1}, {" * 32", 2}, {" * 2 ** round(12 * normal)", 2}});
      if (random.percent(25)) formula = hard_values(formula, random);
      if (random.percent(10)) {
        const auto special = random.among({"nan", "inf", "-inf", "-inf", "0"});
        formula = fmt::format("where(sample > {}, {}, {})", random.among({1.5, 2.5, 3.25}), special, formula);
      }
    } else if (input.dtype == DType::kBool) {
      formula = random.weighted<const char*>({{"sample", 4}, {"uniform < 0.01", 1}, {"uniform > 0.01", 1}});
    } else {
      formula = random.among({"sample", "sample - 4", "sample - 4", "-1 - sample", "30 * normal + sample",
                              "(cast(sample, i64) - 2) << (position % 2 * 32 + 31) | sample // 6 * -1",
                              "(cast(sample, i64) + 10 * position) * 7046029254386353131"});
    }
    if (formula != "sample") formulas[input.name] = formula;
  }
  return formulas;
}

bool has_product(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id] && graph[id].op == Op::kMatmul) return true;
  }
  return false;
}

// No range is close once attention has rounded its weights to a half type.
bool is_worth_checking(const check::Enclosure& enclosure, bool may_be_rough) {
  const check::Sharpness values = sharpness_of(enclosure);
  const auto all = std::ssize(enclosure.ranges);
  return (values.loose + (may_be_rough ? 0 : values.rough)) * 10 <= all && values.nan * 4 <= all * 3;
}

// The last values that are worth checking, and a few of those on their way.
void choose_results(Sketch& sketch, const std::vector<check::Enclosure>& enclosures, Random& random) {
  Graph& graph = sketch.graph;
  std::set<NodeId> taken;
  const auto first_product = std::ranges::find(graph.nodes, Op::kMatmul, &Node::op) - graph.nodes.begin();
  for (auto tensor = sketch.tensors.rbegin(); tensor != sketch.tensors.rend(); ++tensor) {
    const bool is_input = tensor->node().op == Op::kInput;
    const int chance = is_input ? 1 : live_nodes(graph)[tensor->id] ? 12 : 100;
    const bool follows_product = tensor->id >= first_product;
    if (!random.percent(chance) || !is_worth_checking(enclosures[tensor->id], follows_product) ||
        !taken.insert(tensor->id).second)
      continue;
    const bool can_be_in_place = is_scatter(tensor->node().op) && graph[tensor->node().operands[0]].op == Op::kInput;
    std::vector<NodeId> fitting = can_be_in_place ? std::vector{tensor->node().operands[0]} : graph.inputs;
    std::erase_if(fitting, [&](NodeId id) { return graph[id].shape != tensor->shape() || taken.contains(id); });
    if (!fitting.empty() && random.percent(can_be_in_place ? 60 : 15)) {
      update({&graph, *taken.insert(random.among(fitting)).first}, *tensor);
    } else {
      output(fmt::format("y{}", graph.outputs.size()), *tensor);
    }
  }
}

std::optional<Trial> try_drawing(Random& random, Focus focus) {
  Sketch sketch(random, focus);
  if (!add_random_ops(sketch)) return std::nullopt;
  Trial trial{.graph = sketch.graph, .values = draw_values(sketch, random), .calls = {{.sizes = sketch.sizes}}};
  CallSpec& call = trial.calls[0];
  std::erase_if(call.sizes, [&](const auto& size) { return std::ranges::count(trial.graph.symbols, size.first) == 0; });
  try {
    choose_results(sketch, check::enclose(trial.graph, trial.inputs_of(call), resolve(trial.graph, call).scalars),
                   random);
  } catch (const Error&) {
    // A lookup in an empty axis.
    return std::nullopt;
  }
  if (sketch.graph.outputs.empty() || (focus == Focus::kProducts && !has_product(sketch.graph))) return std::nullopt;
  trial.graph = sketch.graph;
  draw_layouts(trial.graph, call, random);
  return trial;
}

}  // namespace

Trial draw_fusion(Random& random, Focus focus) {
  while (true) {
    if (std::optional<Trial> trial = try_drawing(random, focus)) return std::move(*trial);
  }
}

}  // namespace kerf::fuzz
