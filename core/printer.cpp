#include <algorithm>
#include <unordered_set>

#include "core/text.h"

namespace kerf {
namespace {

// An update casts and expands by itself.
NodeId before_update(const Graph& graph, NodeId id) {
  if (graph[id].op == Op::kExpand) id = graph[id].operands[0];
  return graph[id].operands[0];
}

// A symbol or a scalar that is an output casts by itself too.
bool names_a_number(const Graph& graph, const Output& output) {
  return std::ranges::count(graph.symbols, output.name) > 0 ||
         std::ranges::count(graph.scalars, output.name, &ScalarInput::name) > 0;
}

class Printer {
 public:
  Printer(const Graph& graph, const std::vector<bool>& shown) : graph_(graph), names_(graph.nodes.size()) {
    std::unordered_set<std::string> taken(graph.symbols.begin(), graph.symbols.end());
    const auto claim = [&](NodeId id, const std::string& name) {
      if (!name.empty() && taken.insert(name).second && names_[id].empty()) names_[id] = name;
    };
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].op == Op::kInput || graph[id].op == Op::kScalar) claim(id, graph[id].name);
    }
    for (const Output& output : graph.outputs) claim(output.value, output.name);
    for (NodeId id = 0; id < graph.size(); ++id) claim(id, graph[id].name);
    int unnamed = 0;
    for (NodeId id = 0; id < graph.size(); ++id) {
      while (names_[id].empty() && has_statement(id) && shown[id]) claim(id, fmt::format("t{}", unnamed++));
    }
  }

  bool has_statement(NodeId id) const { return graph_[id].op != Op::kLiteral && graph_[id].op != Op::kSize; }

  std::string statement(NodeId id) const {
    const Node& node = graph_[id];
    const std::string type = std::string(name_of(node.dtype)) + to_string(node.shape);
    if (node.op == Op::kInput) return fmt::format("input {}: {}\n", names_[id], type);
    if (node.op == Op::kScalar) {
      return fmt::format("scalar {}: {}\n", names_[id], name_of(graph_.scalars[node.constant.integer].dtype));
    }
    return fmt::format("{:<63} # {}\n", names_[id] + " = " + expression(node), node.is_number ? "number" : type);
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

 private:
  std::string operand(NodeId id) const {
    if (has_statement(id)) return names_[id];
    const Node& node = graph_[id];
    if (node.op == Op::kSize)
      return node.sizes[0].is_symbol() ? node.sizes[0].text() : "(" + node.sizes[0].text() + ")";
    const std::string text = to_string(node.constant, node.dtype);
    if (!is_float(node.dtype) && node.constant.integer == INT64_MIN) return fmt::format("({} - 1)", INT64_MIN + 1);
    return text[0] == '-' ? "(" + text + ")" : text;
  }

  std::string expression(const Node& node) const {
    const OpInfo& op = info(node.op);
    std::vector<std::string> operands;
    operands.reserve(node.operands.size());
    for (const NodeId id : node.operands) operands.push_back(operand(id));
    if (op.symbol.empty()) return fmt::format("{}({})", op.name, arguments(node, operands));
    if (op.arity == 1) return std::string(op.symbol) + operands[0];
    return fmt::format("{} {} {}", operands[0], op.symbol, operands[1]);
  }

  std::string arguments(const Node& node, const std::vector<std::string>& operands) const {
    const std::string shape = to_string(node.shape);
    const std::string_view dtype = name_of(node.dtype);
    const std::string axes = fmt::to_string(fmt::join(node.axes, ", "));
    if (is_reduction(node.op)) {
      const bool keepdim = !node.axes.empty() && node.shape.size() == graph_[node.operands[0]].shape.size();
      const bool position = node.op == Op::kArgMax || node.op == Op::kArgMin;
      return fmt::format("{}, {}{}", fmt::join(operands, " * "), position ? "axis=" + axes : "axes=[" + axes + "]",
                         keepdim ? ", keepdim=true" : "");
    }
    switch (node.op) {
      case Op::kFull: return fmt::format("{}, {}, {}", shape, operands[0], dtype);
      case Op::kIota: return fmt::format("{}, {}", node.shape[0].text(), dtype);
      case Op::kRand: return fmt::format("{}, {}", shape, operands[0]);
      case Op::kCast: return fmt::format("{}, {}", operands[0], dtype);
      case Op::kReshape:
      case Op::kExpand: return fmt::format("{}, {}", operands[0], shape);
      case Op::kPermute: return fmt::format("{}, [{}]", operands[0], axes);
      case Op::kSlice:
        return fmt::format("{}, {}, {}, {}, step={}", operands[0], axes, node.sizes[0].text(), node.sizes[2].text(),
                           node.sizes[1].text());
      case Op::kPad:
        return fmt::format("{}, {}, {}, {}, value={}", operands[0], axes, node.sizes[0].text(), node.sizes[1].text(),
                           operands[1]);
      case Op::kConcat: return fmt::format("[{}], {}", fmt::join(operands, ", "), axes);
      case Op::kIndexSelect:
      case Op::kGather: return fmt::format("{}, {}, {}", operands[0], axes, operands[1]);
      default: return fmt::to_string(fmt::join(operands, ", "));
    }
  }

  const Graph& graph_;
  std::vector<std::string> names_;
};

}  // namespace

std::string to_string(const Graph& graph) {
  std::vector<bool> shown = live_nodes(graph);
  for (const Output& output : graph.outputs) {
    if (output.updates < 0 && !names_a_number(graph, output)) continue;
    for (NodeId id = output.value; id != before_update(graph, output.value); id = graph[id].operands[0])
      shown[id] = false;
  }
  const Printer printer(graph, shown);
  std::string declarations;
  std::string body;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::kInput || graph[id].op == Op::kScalar) {
      declarations += printer.statement(id);
    } else if (shown[id] && printer.has_statement(id)) {
      body += printer.statement(id);
    }
  }
  return declarations + body + printer.results();
}

std::vector<std::string> statements_of(const Graph& graph) {
  const Printer printer(graph, std::vector<bool>(graph.nodes.size(), true));
  std::vector<std::string> statements(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (printer.has_statement(id)) statements[id] = printer.statement(id);
  }
  return statements;
}

}  // namespace kerf
