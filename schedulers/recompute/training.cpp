#include "schedulers/recompute/training.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/gradients/rules.h"
#include "core/gradients/split.h"
#include "core/graph/call.h"
#include "core/text/functions.h"
#include "schedulers/recompute/scores.h"

namespace kerf {
namespace {

using recompute::Fate;
using recompute::OpClass;
using recompute::Permission;

// Peak f32 instructions over bandwidth, from NVIDIA's data sheets: 5 for an A100 and a B200, and 10 for an H100, which
// is taken for all three as arithmetic overlaps their loads; 53 for an L40S.
constexpr double kInstructionsPerHbmByte = 10;
constexpr double kInstructionsPerGddrByte = 50;
// For one element. Fitted to benchmarks/training/ on two cores of Zen 3, where saving an exponential takes a fifth off
// a bf16 step and ties in f32. AVX-512 is not measured; it has fewer units, so it gets no discount.
constexpr double kCpuBytesPerInstruction = 0.625;
// Of a product's terms, in the time of one f32 instruction on an element: 16 on the tensor cores of an A100 or an H100,
// by the same data sheets. A CPU's product does 16 multiply-adds a cycle, and a pointwise kernel is far from that.
constexpr double kTermsPerInstruction = 16;

std::map<Op, Permission> permissions_of(const TrainingOptions& options) {
  std::vector<std::string_view> known;
  for (const OpInfo& entry : all_ops()) {
    if (entry.kind != OpKind::kGiven && has_gradient_rule(entry.op)) known.push_back(entry.name);
  }
  std::map<Op, Permission> permissions;
  const auto set = [&](const std::string& name, Permission permission) {
    if (std::ranges::count(known, name) == 0) {
      const std::string guess = suggestion(name, known);
      fail("'{}' is no op{}", name,
           guess.empty() ? "; for a layer such as mean or softmax, name the ops that it is made of" : guess);
    }
    const Op op = std::ranges::find(all_ops(), name, &OpInfo::name)->op;
    if (permissions.emplace(op, permission).first->second != permission) fail("'{}' is both allowed and banned", name);
  };
  for (const std::string& name : options.allowed) set(name, Permission::kAllowed);
  for (const std::string& name : options.banned) set(name, Permission::kBanned);
  return permissions;
}

// Whether the result is the same in every kernel and at every precision, if the operands are.
bool is_reproducible(Op op) {
  const OpKind kind = info(op).kind;
  return kind == OpKind::kGiven || kind == OpKind::kSource || moves_elements(op) || has(op, Trait::kSelects);
}

// The bytes that a device moves in the time that it takes for one element of an op.
double price_of(const OpInfo& op, const Target& target) {
  // A CPU has no unit for functions, so the length of their chains tells more than a GPU's count.
  if (target.cpu) return op.cost == 0 ? 0 : std::max(op.cost, op.cpu_latency / kPlainLatency) * kCpuBytesPerInstruction;
  const int capability = target.compute_capability;
  const bool has_hbm = capability == 80 || capability == 90 || capability / 10 == 10;
  return op.cost / (has_hbm ? kInstructionsPerHbmByte : kInstructionsPerGddrByte);
}

double price_of(const Graph& graph, const Node& node, const SymbolValues& symbols, const Target& target) {
  const double price = price_of(info(node.op), target);
  if (node.op != Op::kMatmul) return price;
  const auto terms = static_cast<double>(graph[node.operands[0]].shape.back().bind(symbols).value());
  return price * terms / (target.cpu || is_narrow(operand_type(graph, node)) ? kTermsPerInstruction : 1);
}

// The planner's view of a joint graph: a value for each node. The host computes numbers, so they stay unconnected.
class Abstraction {
 public:
  Abstraction(const JointGraph& joint, const SymbolValues& symbols, const TrainingOptions& options)
      : joint_(joint), graph_(joint.graph) {
    const std::map<Op, Permission> permissions = permissions_of(options);
    const std::vector<bool> scores = recompute::find_scores(graph_, symbols);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      Permission permission = permissions.contains(node.op) ? permissions.at(node.op) : Permission::kByClass;
      if (scores[id] && options.policy == recompute::Policy::kMinCut && permission != Permission::kBanned &&
          extremes_compared_by(node).empty())
        permission = Permission::kRequired;
      may_differ_.push_back(is_float(node.dtype) && !node.is_number &&
                            (!is_reproducible(node.op) ||
                             std::ranges::any_of(node.operands, [&](NodeId operand) { return may_differ_[operand]; })));
      // The files serve other sizes too, and with an empty batch every choice would cost the same.
      std::vector<int64_t> shape = values_of(bind_all(node.shape, symbols));
      std::ranges::replace(shape, 0, 1);
      const int64_t elements = element_count(shape);
      const double price = options.target && !node.is_number ? price_of(graph_, node, symbols, *options.target) : 0;
      values.push_back({.op_class = class_of(node, permission),
                        .bytes = node.is_number ? 0 : elements * size_of(joint.stored_types[id]),
                        .operands = node.operands,
                        .is_in_memory = !joint.homes[id].empty(),
                        .permission = permission,
                        .computed_with = extremes_compared_by(node),
                        .arithmetic = std::llround(std::min(price * static_cast<double>(elements), 0x1p62)),
                        .has_prologue = node.op == Op::kMatmul});
      std::erase_if(values.back().operands, [&](NodeId operand) { return graph_[operand].is_number; });
    }
    for (size_t at = 0; at < graph_.outputs.size(); ++at) {
      recompute::Value& result = values[graph_.outputs[at].value];
      (at < joint.forward_outputs ? result.is_forward_result : result.is_backward_result) = true;
    }
  }

  std::vector<recompute::Value> values;

 private:
  OpClass class_of(const Node& node, Permission permission) const {
    if (spans_rows(node.op) || is_scatter(node.op)) return OpClass::kReduction;
    if (is_lookup(node.op) || node.op == Op::kFlip) return OpClass::kMovement;
    // Outputs are dense, so a saved view is a copy. That is never the better choice, unless there is no other.
    const OpClass view = permission == Permission::kBanned ? OpClass::kMovement : OpClass::kView;
    switch (node.op) {
      case Op::kInput:
        return static_cast<size_t>(node.position()) < joint_.forward_inputs ? OpClass::kInput : OpClass::kGradient;
      case Op::kReshape:
      case Op::kExpand: return view;
      case Op::kPermute:
      case Op::kSlice: return shows_memory(node.operands[0]) ? view : OpClass::kMovement;
      case Op::kRand: return OpClass::kRandom;
      case Op::kMatmul:
      case Op::kMaterialize: return OpClass::kOpaque;
      default: return OpClass::kPointwise;
    }
  }

  bool shows_memory(NodeId id) const {
    while (!values[id].is_in_memory && values[id].op_class == OpClass::kView) id = values[id].operands[0];
    return values[id].is_in_memory;
  }

  // x == max(x) may hold nowhere if the maximum is saved, and x is computed again and rounds otherwise.
  std::vector<NodeId> extremes_compared_by(const Node& node) const {
    std::vector<NodeId> found;
    if (info(node.op).typing != Typing::kPredicate || node.operands.size() != 2 ||
        !std::ranges::all_of(node.operands, [&](NodeId operand) { return may_differ_[operand]; })) {
      return found;
    }
    for (NodeId id : node.operands) {
      std::vector<NodeId> path = {id};
      while (moves_elements(graph_[id].op) || graph_[id].op == Op::kCast) path.push_back(id = graph_[id].operands[0]);
      if (graph_[id].op == Op::kMax || graph_[id].op == Op::kMin) found.insert(found.end(), path.begin(), path.end());
    }
    return found;
  }

  const JointGraph& joint_;
  const Graph& graph_;
  // Whether a node may round otherwise when it is computed again.
  std::vector<bool> may_differ_;
};

std::string explain(const JointGraph& joint, const std::vector<recompute::Value>& values,
                    const recompute::Choice& choice, const Passes& passes) {
  constexpr std::array kFates = {"dropped", "saved", "read", "recomputed"};
  using Row = std::array<std::string, 7>;
  std::vector<Row> rows = {{"line", "value", "op", "type", "bytes", "fate", "why"}};
  const Graph& graph = joint.graph;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const recompute::Verdict& verdict = choice.verdicts[id];
    const auto kept = passes.names.find(id);
    const std::string name = kept != passes.names.end() ? kept->second : node.name;
    if (node.is_number || verdict.fate == Fate::kBackward || (node.op == Op::kExpand && name.empty())) continue;
    rows.push_back(
        {fmt::format("{}:{}", node.location.line, node.location.column), name, std::string(info(node.op).name),
         std::string(name_of(joint.stored_types[id])) + to_string(node.shape), std::to_string(values[id].bytes),
         kFates.at(static_cast<int>(verdict.fate)), std::string(verdict.why)});
  }
  std::array<size_t, 7> widths{};
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column)
      text += fmt::format("{:<{}}  ", row[column], widths[column]);
    text += row.back() + "\n";
  }
  return text;
}

}  // namespace

recompute::Policy policy_named(std::string_view name) {
  const auto* const found = std::ranges::find(kPolicyNames, name);
  if (found == std::end(kPolicyNames)) fail("'{}' is no policy; there are {}", name, fmt::join(kPolicyNames, ", "));
  return static_cast<recompute::Policy>(found - std::begin(kPolicyNames));
}

TrainingStep plan_training(const Graph& fusion, const SymbolValues& symbols, const TrainingOptions& options) {
  const JointGraph joint = differentiate(fusion, options.wrt);
  const std::vector<recompute::Value> values = Abstraction(joint, symbols, options).values;
  const recompute::Choice choice = recompute::choose(values, options.policy, options.budget);

  std::vector<bool> kept(values.size());
  for (size_t id = 0; id < kept.size(); ++id)
    kept[id] = choice.verdicts[id].fate == Fate::kSaved || choice.verdicts[id].fate == Fate::kRead;
  Passes passes = split_passes(joint, kept);

  TrainingStep step{.symbols = symbols, .saved_bytes = choice.saved_bytes};
  for (const auto& [symbol, extent] : passes.extents) step.symbols[symbol] = extent.bind(symbols).value();
  step.explanation = explain(joint, values, choice, passes);
  step.forward = std::move(passes.forward);
  step.backward = std::move(passes.backward);
  return step;
}

}  // namespace kerf
