#include "core/gradients/split.h"

#include <algorithm>
#include <set>
#include <span>

#include "core/graph/builder_checks.h"
#include "core/support/names.h"
#include "core/text/text.h"

namespace kerf {
namespace {

// Copies nodes into a graph of their own, back to those that it has been given.
class Excerpt {
 public:
  explicit Excerpt(const Graph& source) : source_(source), copies_(source.nodes.size(), -1) {}

  void give(NodeId id, Value value) { copies_[id] = value.id; }
  Value operator[](NodeId id) { return {&graph, copies_[id]}; }

  // The copies of `settled` nodes end in a cast, which keeps their rounding from fusing into a later op.
  void copy_for(std::span<const Output> results, const std::set<NodeId>& settled = {}) {
    std::vector<bool> needed(source_.nodes.size());
    for (const Output& result : results) needed[result.value] = true;
    for (NodeId id = source_.size() - 1; id >= 0; --id) {
      needed[id] = needed[id] && copies_[id] < 0;
      for (const NodeId operand : source_[id].operands) needed[operand] = needed[operand] || needed[id];
    }
    for (NodeId id = 0; id < source_.size(); ++id) {
      if (!needed[id]) continue;
      copy(id);
      if (!settled.contains(id)) continue;
      const Value unsettled = (*this)[id];
      give(id, cast(unsettled, evaluated_as(unsettled.dtype())));
      std::swap(graph.nodes[unsettled.id].name, graph.nodes.back().name);
    }
  }

  void copy(NodeId id) {
    Node node = source_[id];
    for (NodeId& operand : node.operands) operand = copies_[operand];
    give(id, node.op == Op::kInput    ? input(graph, node.name, node.dtype, node.shape)
             : node.op == Op::kScalar ? scalar(graph, node.name, source_.scalars[node.position()].dtype)
                                      : add_node(graph, node));
  }

  Graph graph;

 private:
  const Graph& source_;
  std::vector<NodeId> copies_;
};

// With the maximum saved, z = x * k has one use left. It would fuse into z - max(z), which is then far from 0 for a
// large z, and its exponential infinite.
std::set<NodeId> operands_of_extremes(const Graph& graph) {
  std::set<NodeId> operands;
  for (const Node& node : graph.nodes) {
    if ((node.op != Op::kMax && node.op != Op::kMin) || !is_float(node.dtype)) continue;
    const Op op = graph[node.operands[0]].op;
    if (is_pointwise(op) && op != Op::kCast) operands.insert(node.operands[0]);
  }
  return operands;
}

std::set<std::string> symbols_in(const Graph& graph) {
  std::set<std::string> words;
  for (const Node& node : graph.nodes) {
    Shape sizes = node.shape;
    map_sizes(node.attributes, [&](const Size& size) { return sizes.emplace_back(size); });
    std::string word;
    for (const char letter : to_string(sizes)) {
      if (is_identifier_char(letter)) {
        word += letter;
      } else {
        words.insert(word);
        word.clear();
      }
    }
  }
  return words;
}

// Parsed once more, since a half value that is read as an f32 changes the types of what follows, if not the values.
std::string text_of(const Graph& graph) { return to_formulas(parse_fusion(to_formulas(graph), "<generated>")); }

class Splitter {
 public:
  Splitter(const JointGraph& joint, const std::vector<bool>& kept) : joint_(joint), graph_(joint.graph) {
    taken_.insert(graph_.symbols.begin(), graph_.symbols.end());
    for (const ScalarInput& scalar : graph_.scalars) taken_.insert(scalar.name);
    for (const NodeId id : graph_.inputs) taken_.insert(graph_[id].name);
    for (const Output& output : graph_.outputs) taken_.insert(output.name);
    const std::set<std::string> interface = taken_;
    for (const Node& node : graph_.nodes) taken_.insert(node.name);

    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!kept[id]) continue;
      const Node& node = graph_[id];
      std::string& name = passes_.names[id] = joint.homes[id];
      if (!name.empty()) continue;
      const bool keeps_name = !node.name.empty() && !interface.contains(node.name) && is_exact(id);
      name =
          keeps_name ? node.name : fresh(fmt::format("saved_{}", node.name.empty() ? info(node.op).name : node.name));
    }
  }

  Passes run() {
    passes_.forward = "# The forward pass: the fusion's own results, then the values that it saves.\n" + forward();
    const std::string body = backward();
    passes_.backward = "# The backward pass. It reads inputs and outputs of the forward pass by name.\n";
    for (const auto& [symbol, extent] : passes_.extents)
      passes_.backward += fmt::format("# {} is {}.\n", symbol, extent.text());
    passes_.backward += body;
    return passes_;
  }

 private:
  bool is_exact(NodeId id) const { return joint_.stored_types[id] == graph_[id].dtype; }

  std::string fresh(const std::string& wish) {
    std::string name = wish;
    for (int suffix = 2; !taken_.insert(name).second; ++suffix) name = fmt::format("{}_{}", wish, suffix);
    return name;
  }

  std::string forward() const {
    Excerpt pass(graph_);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      const bool own = node.op == Op::kInput && static_cast<size_t>(node.position()) < joint_.forward_inputs;
      if (own || node.op == Op::kScalar) pass.copy(id);
    }
    std::vector<Output> results(graph_.outputs.begin(), graph_.outputs.begin() + joint_.forward_outputs);
    for (const auto& [id, name] : passes_.names) {
      if (joint_.homes[id].empty()) results.push_back({name, id});
    }
    pass.copy_for(results);
    for (Output result : results) {
      const bool widens = pass.graph.outputs.size() >= joint_.forward_outputs && !is_exact(result.value);
      result.value = (widens ? cast(pass[result.value], DType::kF32) : pass[result.value]).id;
      pass.graph.outputs.push_back(result);
    }
    return text_of(pass.graph);
  }

  Size symbol_for(const Size& extent) {
    if (extent.is_constant() || extent.is_symbol()) return extent;
    for (const auto& [symbol, known] : passes_.extents) {
      if (known == extent) return Size::symbol(symbol);
    }
    const std::string symbol = fresh(fmt::format("E{}", passes_.extents.size()));
    passes_.extents[symbol] = extent;
    return Size::symbol(symbol);
  }

  Value read(Excerpt& pass, NodeId id, const std::string& name) {
    const Shape& shape = graph_[id].shape;
    Shape declared;
    for (const Size& extent : shape) declared.push_back(symbol_for(extent));
    const Value tensor = input(pass.graph, name, joint_.stored_types[id], declared);
    pass.give(id, declared == shape ? tensor : reshape(tensor, shape));
    return tensor;
  }

  // Only an input can declare a symbol. The one with the fewest axes is likely the smallest to keep around.
  void declare_missing_symbols(Graph& pass) const {
    std::vector<NodeId> inputs(graph_.inputs.begin(), graph_.inputs.begin() + joint_.forward_inputs);
    std::ranges::stable_sort(inputs, {}, [&](NodeId id) { return graph_[id].shape.size(); });
    const std::set<std::string> used = symbols_in(pass);
    const auto is_missing = [&](const Size& extent) {
      return extent.is_symbol() && used.contains(extent.text()) && std::ranges::count(pass.symbols, extent.text()) == 0;
    };
    for (const NodeId id : inputs) {
      const Node& node = graph_[id];
      if (std::ranges::any_of(node.shape, is_missing)) input(pass, node.name, node.dtype, node.shape);
    }
  }

  std::string backward() {
    Excerpt pass(graph_);
    std::map<std::string, Value> incoming;
    for (const NodeId id : std::span(graph_.inputs).subspan(joint_.forward_inputs))
      incoming[graph_[id].name] = read(pass, id, graph_[id].name);
    for (const auto& [id, name] : passes_.names) read(pass, id, name);
    const auto results = std::span(graph_.outputs).subspan(joint_.forward_outputs);
    pass.copy_for(results, operands_of_extremes(graph_));
    for (const Output& result : results) {
      // The gradient of an input that is also an output comes in and goes out under one name.
      const auto both = incoming.find(result.name);
      both == incoming.end() ? output(result.name, pass[result.value]) : update(both->second, pass[result.value]);
    }
    declare_missing_symbols(pass.graph);
    return text_of(pass.graph);
  }

  const JointGraph& joint_;
  const Graph& graph_;
  std::set<std::string> taken_;
  Passes passes_;
};

}  // namespace

Passes split_passes(const JointGraph& joint, const std::vector<bool>& kept) { return Splitter(joint, kept).run(); }

}  // namespace kerf
