#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "core/text/text.h"

namespace kerf {
namespace {

// A nested op is at most this long; a longer one gets a line of its own.
constexpr size_t kMaxNestedLength = 56;

// An update casts and expands by itself.
NodeId before_update(const Graph& graph, NodeId id) {
  if (graph[id].op == Op::kExpand) id = graph[id].operands[0];
  // An 8-bit float is not cast to its own type.
  return graph[id].op == Op::kCast ? graph[id].operands[0] : id;
}

// A symbol or a scalar that is an output casts by itself too.
bool names_a_number(const Graph& graph, const Output& output) {
  return std::ranges::count(graph.symbols, output.name) > 0 ||
         std::ranges::count(graph.scalars, output.name, &ScalarInput::name) > 0;
}

// The node whose text stands for a result.
NodeId shown_value(const Graph& graph, const Output& output) {
  return output.updates >= 0 || names_a_number(graph, output) ? before_update(graph, output.value) : output.value;
}

// One operand of a matmul may lose an expand that only gives it the other's batches.
std::vector<NodeId> unexpanded_matrices(const Graph& graph, std::vector<NodeId> operands) {
  const Shape& batches = graph[operands[0]].shape;
  if (!std::equal(batches.begin(), batches.end() - 2, graph[operands[1]].shape.begin())) return operands;
  for (NodeId& id : std::views::reverse(operands)) {
    const Node& wide = graph[id];
    if (wide.op != Op::kExpand || !wide.name.empty()) continue;
    const Shape& own = graph[wide.operands[0]].shape;
    const auto spreads = [](const Size& from, const Size& to) { return from == to || from == 1; };
    if (own.size() >= 2 && std::equal(own.end() - 2, own.end(), wide.shape.end() - 2) &&
        std::equal(own.rbegin(), own.rend(), wide.shape.rbegin(), spreads)) {
      id = wide.operands[0];
      break;
    }
  }
  return operands;
}

// A node's operands without their expands, if it would broadcast them to the same shape by itself.
std::vector<NodeId> unexpanded_operands(const Graph& graph, const Node& node) {
  if (node.op == Op::kMatmul) return unexpanded_matrices(graph, node.operands);
  if (!is_pointwise(node.op)) return node.operands;
  std::vector<NodeId> operands = node.operands;
  Shape reached;
  for (NodeId& id : operands) {
    if (graph[id].op == Op::kExpand && graph[id].name.empty()) id = graph[id].operands[0];
    const Shape& shape = graph[id].shape;
    if (shape.size() > reached.size()) reached.insert(reached.begin(), shape.size() - reached.size(), 1);
    for (int axis = -1; axis >= -std::ssize(shape); --axis) {
      if (shape.end()[axis] == 1) continue;
      if (shape.end()[axis] != node.shape.end()[axis]) return node.operands;
      reached.end()[axis] = shape.end()[axis];
    }
  }
  return reached == node.shape ? operands : node.operands;
}

enum class Style : uint8_t { kEveryNode, kLiveOps, kFormulas };

class Printer {
 public:
  Printer(const Graph& graph, Style style)
      : graph_(graph),
        style_(style),
        uses_(graph.nodes.size(), style == Style::kEveryNode ? 1 : 0),
        names_(graph.nodes.size()),
        nested_(graph.nodes.size()) {
    // A result counts twice, so that it is never nested.
    for (const Output& output : graph.outputs) uses_[shown_value(graph, output)] += 2;
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      if (uses_[id] == 0) continue;
      for (const NodeId operand : operands_of(graph[id])) ++uses_[operand];
    }
    assign_names();
  }

  bool has_statement(NodeId id) const {
    return graph_[id].op != Op::kLiteral && graph_[id].op != Op::kSize && nested_[id].empty();
  }

  std::string file() const {
    std::string declarations;
    std::string body;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].op == Op::kInput || graph_[id].op == Op::kScalar) {
        declarations += statement(id);
      } else if (uses_[id] > 0 && has_statement(id)) {
        body += statement(id);
      }
    }
    return declarations + body + results();
  }

  std::string statement(NodeId id) const {
    const Node& node = graph_[id];
    const std::string type = std::string(name_of(node.dtype)) + to_string(node.shape);
    if (node.op == Op::kInput) {
      const bool unread = style_ == Style::kFormulas && uses_[id] == 0;
      return fmt::format("input {}: {}{}\n", names_[id], type, unread ? "  # its values are not read" : "");
    }
    if (node.op == Op::kScalar) {
      return fmt::format("scalar {}: {}\n", names_[id], name_of(graph_.scalars[node.position()].dtype));
    }
    return fmt::format("{:<63} # {}\n", names_[id] + " = " + expression(node), node.is_number ? "number" : type);
  }

 private:
  std::vector<NodeId> operands_of(const Node& node) const {
    return style_ == Style::kFormulas ? unexpanded_operands(graph_, node) : node.operands;
  }

  void assign_names() {
    std::unordered_set<std::string> taken(graph_.symbols.begin(), graph_.symbols.end());
    const auto claim = [&](NodeId id, const std::string& name) {
      if (!name.empty() && taken.insert(name).second && names_[id].empty()) names_[id] = name;
    };
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].op == Op::kInput || graph_[id].op == Op::kScalar) claim(id, graph_[id].name);
    }
    for (const Output& output : graph_.outputs) claim(output.value, output.name);
    for (NodeId id = 0; id < graph_.size(); ++id) claim(id, graph_[id].name);
    int unnamed = 0;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (uses_[id] == 0 || !names_[id].empty() || !has_statement(id)) continue;
      if (style_ == Style::kFormulas && uses_[id] == 1) {
        if (std::string text = expression(graph_[id]); text.size() <= kMaxNestedLength) nested_[id] = std::move(text);
      }
      while (names_[id].empty() && has_statement(id)) claim(id, fmt::format("t{}", unnamed++));
    }
  }

  std::string results() const {
    std::string text;
    for (const Output& output : graph_.outputs) {
      const NodeId value = output.value;
      if (output.updates >= 0) {
        text += fmt::format("update {} = {}\n", output.name, operand(before_update(graph_, value)));
        continue;
      }
      if (names_[value] != output.name && !names_a_number(graph_, output))
        text += fmt::format("{} = {}\n", output.name, names_[value]);
      text += fmt::format("output {}\n", output.name);
    }
    return text;
  }

  // In brackets, if it is an operator that binds less tightly than `tightness`.
  std::string operand(NodeId id, Precedence tightness = Precedence::kComparison) const {
    if (has_statement(id)) return names_[id];
    const Node& node = graph_[id];
    if (!nested_[id].empty()) return info(node.op).precedence < tightness ? "(" + nested_[id] + ")" : nested_[id];
    if (node.op == Op::kSize)
      return node.extent().is_symbol() ? node.extent().text() : "(" + node.extent().text() + ")";
    const std::string text = to_string(node.literal(), node.dtype);
    if (!is_float(node.dtype) && node.literal().integer == INT64_MIN) return fmt::format("({} - 1)", INT64_MIN + 1);
    return text[0] == '-' ? "(" + text + ")" : text;
  }

  std::string expression(const Node& node) const {
    const OpInfo& op = info(node.op);
    const std::vector<NodeId> ids = operands_of(node);
    if (!op.symbol.empty()) {
      const Precedence level = op.precedence;
      const std::string last = operand(ids.back(), tighter(level));
      if (op.arity == 1) return std::string(op.symbol) + last;
      const bool chains = level != Precedence::kPower && level != Precedence::kComparison;
      return fmt::format("{} {} {}", operand(ids[0], chains ? level : tighter(level)), op.symbol, last);
    }
    std::vector<std::string> operands;
    operands.reserve(ids.size());
    for (const NodeId id : ids) operands.push_back(operand(id));
    if (node.is_clamp())
      return fmt::format("clamp({}, {}={})", operands[0], node.op == Op::kMaximum ? "min" : "max", operands[1]);
    return fmt::format("{}({})", op.name, arguments(node, operands));
  }

  std::string arguments(const Node& node, const std::vector<std::string>& operands) const {
    const std::string shape = to_string(node.shape);
    const std::string_view dtype = name_of(node.dtype);
    if (is_reduction(node.op)) {
      const std::string axes = fmt::to_string(fmt::join(node.reduced_axes(), ", "));
      const bool keepdim = !axes.empty() && node.shape.size() == graph_[node.operands[0]].shape.size();
      const bool position = finds_position(node.op);
      return fmt::format("{}, {}{}", fmt::join(operands, " * "), position ? "axis=" + axes : "axes=[" + axes + "]",
                         keepdim ? ", keepdim=true" : "");
    }
    if (is_scan(node.op) || is_sort(node.op) || node.op == Op::kFlip) {
      return fmt::format("{}, {}{}", fmt::join(operands, ", "), node.axis(),
                         is_sort(node.op) && node.is_descending() ? ", descending=true" : "");
    }
    if (is_lookup(node.op) || is_scatter(node.op))
      return fmt::format("{}, {}, {}", operands[0], node.axis(), fmt::join(operands.begin() + 1, operands.end(), ", "));
    switch (node.op) {
      case Op::kFull: return fmt::format("{}, {}, {}", shape, operands[0], dtype);
      case Op::kIota: return fmt::format("{}, {}", node.shape[0].text(), dtype);
      case Op::kRand: return fmt::format("{}, {}", shape, operands[0]);
      case Op::kCast: return fmt::format("{}, {}", operands[0], dtype);
      case Op::kReshape:
      case Op::kExpand: return fmt::format("{}, {}", operands[0], shape);
      case Op::kPermute: return fmt::format("{}, [{}]", operands[0], fmt::join(node.permutation(), ", "));
      case Op::kSlice:
        return fmt::format("{}, {}, {}, {}, step={}", operands[0], node.axis(), node.slice().start.text(),
                           node.slice().stop.text(), node.slice().step.text());
      case Op::kPad:
        return fmt::format("{}, {}, {}, {}, value={}", operands[0], node.axis(), node.pad().before.text(),
                           node.pad().after.text(), operands[1]);
      case Op::kConcat: return fmt::format("[{}], {}", fmt::join(operands, ", "), node.axis());
      default: return fmt::to_string(fmt::join(operands, ", "));
    }
  }

  const Graph& graph_;
  Style style_;
  std::vector<int> uses_;
  std::vector<std::string> names_;
  // The text of an op that stands inside its one user.
  std::vector<std::string> nested_;
};

}  // namespace

std::string to_string(const Graph& graph) { return Printer(graph, Style::kLiveOps).file(); }

std::string to_formulas(const Graph& graph) { return Printer(graph, Style::kFormulas).file(); }

std::vector<std::string> statements_of(const Graph& graph) {
  const Printer printer(graph, Style::kEveryNode);
  std::vector<std::string> statements(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (printer.has_statement(id)) statements[id] = printer.statement(id);
  }
  return statements;
}

}  // namespace kerf
