#include "core/gradients/joint.h"

#include <algorithm>
#include <set>

#include "core/gradients/cancellation.h"
#include "core/gradients/products.h"
#include "core/gradients/rules.h"
#include "core/graph/program.h"

namespace kerf {
namespace {

std::string gradient_name(const std::string& name) { return "grad_" + name; }
bool is_declared(const Node& node) { return node.op == Op::kInput || node.op == Op::kScalar; }

bool takes_gradient(const Graph& graph, const Output& output) {
  return output.updates < 0 && is_float(graph[output.value].dtype);
}

// Without repeated and unused ops, so that no value is saved twice and the rules can repeat themselves freely.
Graph condensed(const Graph& source) {
  Graph graph = source;
  graph.nodes.clear();
  const std::vector<bool> live = live_nodes(source);
  std::vector<NodeId> renamed(source.nodes.size());
  NodeTable known;
  for (NodeId id = 0; id < source.size(); ++id) {
    if (!live[id] && !is_declared(source[id])) continue;
    Node node = source[id];
    for (NodeId& operand : node.operands) operand = renamed[operand];
    renamed[id] = known.try_emplace(node, graph.size()).first->second;
    if (renamed[id] == graph.size()) graph.append(std::move(node));
  }
  for (NodeId& input : graph.inputs) input = renamed[input];
  for (Output& output : graph.outputs) output.value = renamed[output.value];
  return graph;
}

NodeId variable_named(const Graph& graph, const std::string& name) {
  std::vector<std::string_view> floats;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_declared(node)) continue;
    if (node.name == name && is_float(node.dtype)) return id;
    if (node.name == name) fail("'{}' is no float, so it has no gradient", name);
    if (is_float(node.dtype)) floats.emplace_back(node.name);
  }
  fail("'{}' is no input of the fusion; {}", name,
       floats.empty() ? "none of them is a float" : fmt::format("its float inputs are {}", fmt::join(floats, ", ")));
}

// What the backward pass may read by name, but for outputs.
std::set<std::string> declared_names(const Graph& graph) {
  std::set<std::string> names(graph.symbols.begin(), graph.symbols.end());
  for (const Node& node : graph.nodes) {
    if (is_declared(node)) names.insert(node.name);
  }
  return names;
}

void check_gradient_names(const Graph& fusion, const std::vector<std::string>& wrt) {
  std::set<std::string> taken = declared_names(fusion);
  const auto check = [&](const std::string& name) {
    if (taken.contains(gradient_name(name)))
      fail("the gradient of '{0}' is called '{1}', but the fusion has that name too; rename its '{1}'", name,
           gradient_name(name));
  };
  std::ranges::for_each(wrt, check);
  // The backward pass can do without an output that one of its results hides, but a caller must know what to pass in.
  for (const Output& output : fusion.outputs) taken.insert(output.name);
  for (const Output& output : fusion.outputs) {
    if (takes_gradient(fusion, output)) check(output.name);
  }
}

class Differentiator {
 public:
  Differentiator(Graph& graph, const std::vector<NodeId>& variables)
      : graph_(graph),
        normalisations_(find_normalisations(graph)),
        varies_(graph.nodes.size()),
        gradients_(graph.nodes.size()) {
    for (const NodeId id : variables) varies_[id] = true;
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const NodeId operand : graph[id].operands)
        varies_[id] = varies_[id] || (varies_[operand] && is_float(graph[id].dtype));
    }
  }

  void run() {
    const NodeId last = graph_.size() - 1;
    std::vector<NodeId> results;
    for (const Output& output : graph_.outputs) {
      if (!takes_gradient(graph_, output)) continue;
      const Value result{&graph_, output.value};
      add({result, incoming(gradient_name(output.name), result)});
      results.push_back(output.value);
    }
    if (results.empty()) fail("the fusion has no float output to differentiate; an update does not count as one");

    for (NodeId id = last; id >= 0; --id) {
      const std::optional<Value> gradient = gradients_[id];
      const Op op = graph_[id].op;
      if (!gradient || ((op == Op::kMax || op == Op::kMin) && cancels_out(graph_, id, results))) continue;
      if (!graph_[id].name.empty() && gradient->node().name.empty())
        graph_.nodes[gradient->id].name = gradient_name(graph_[id].name);
      const NodeId first_new = graph_.size();
      try {
        for (const Share& share : shares_at(id, *gradient)) add(share);
      } catch (const Error& error) {
        throw Error(graph_.file, graph_[id].location,
                    fmt::format("cannot differentiate '{}': {}", info(op).name, error.what()));
      }
      for (NodeId added = first_new; added < graph_.size(); ++added) graph_.nodes[added].location = graph_[id].location;
    }
  }

  Value gradient_of(NodeId variable) {
    const Node node = graph_[variable];
    const DType type = node.op == Op::kScalar ? graph_.scalars[node.position()].dtype : node.dtype;
    const std::optional<Value> gradient = gradients_[variable];
    if (!gradient) return full(graph_, node.shape, 0, type);
    // A half type is spelt out, because the values that the gradient is made of may be saved as f32.
    return gradient->dtype() == type && !is_half(type) ? *gradient : cast(*gradient, type);
  }

 private:
  std::vector<Share> shares_at(NodeId id, Value gradient) {
    const auto product = normalisations_.find(id);
    if (product == normalisations_.end()) return shares_of({&graph_, id}, gradient);
    return normalisation_shares({&graph_, id}, gradient, {&graph_, product->second},
                                gradients_[product->second].value());
  }

  // Not by input(), which takes no extent such as N // 2.
  Value incoming(std::string name, Value result) {
    const NodeId id = graph_.append({.op = Op::kInput,
                                     .dtype = result.dtype(),
                                     .shape = result.shape(),
                                     .attributes = attr::Position{static_cast<int>(graph_.inputs.size())},
                                     .name = std::move(name)});
    graph_.inputs.push_back(id);
    return {&graph_, id};
  }

  // A gradient has the shape of its value, in the same symbols, and is computed in the same type.
  void add(const Share& share) {
    auto [target, gradient] = share;
    if (!varies_[target.id]) return;
    if (target.node().is_number && gradient.rank() > 0) gradient = reduce(Op::kSum, gradient, all_axes(gradient));
    if (gradient.shape() != target.shape()) gradient = reshape(gradient, target.shape());
    const DType type = computed_as(target.dtype());
    if (evaluated_as(gradient.dtype()) != type) gradient = cast(gradient, type);
    std::optional<Value>& total = gradients_[target.id];
    total = total ? *total + gradient : gradient;
  }

  Graph& graph_;
  std::map<NodeId, NodeId> normalisations_;
  std::vector<bool> varies_;
  std::vector<std::optional<Value>> gradients_;
};

void find_homes(JointGraph& joint) {
  const Graph& graph = joint.graph;
  const Program program{.graph = graph};
  for (NodeId id = 0; id < graph.size(); ++id) joint.stored_types.push_back(program.storage_type(id));

  joint.homes.resize(graph.nodes.size());
  for (size_t at = 0; at < joint.forward_inputs; ++at) {
    if (std::ranges::count(graph.outputs, static_cast<int>(at), &Output::updates) == 0)
      joint.homes[graph.inputs[at]] = graph[graph.inputs[at]].name;
  }
  std::set<std::string> hidden = declared_names(graph);
  for (size_t at = joint.forward_outputs; at < graph.outputs.size(); ++at) hidden.insert(graph.outputs[at].name);
  for (size_t at = 0; at < joint.forward_outputs; ++at) {
    const Output& output = graph.outputs[at];
    const DType type = graph[output.value].dtype;
    // Storing rounds a half value as a cast does.
    const auto rounding = std::ranges::find_if(graph.nodes, [&](const Node& node) {
      return node.op == Op::kCast && node.dtype == type && node.operands[0] == output.value;
    });
    const auto held =
        joint.stored_types[output.value] == type ? output.value : static_cast<NodeId>(rounding - graph.nodes.begin());
    if (held < graph.size() && !hidden.contains(output.name) && joint.homes[held].empty())
      joint.homes[held] = output.name;
  }
}

}  // namespace

JointGraph differentiate(const Graph& fusion, const std::vector<std::string>& wrt) {
  if (wrt.empty()) fail("name at least one input to differentiate by");
  Graph graph = condensed(with_operands_rounded(fusion));
  std::vector<NodeId> variables;
  for (const std::string& name : wrt) {
    if (std::ranges::count(wrt, name) > 1) fail("the gradient of '{}' is asked for twice", name);
    variables.push_back(variable_named(graph, name));
  }
  check_gradient_names(graph, wrt);

  Differentiator differentiator(graph, variables);
  differentiator.run();
  for (size_t at = 0; at < wrt.size(); ++at)
    graph.outputs.push_back({gradient_name(wrt[at]), differentiator.gradient_of(variables[at]).id});

  JointGraph joint{condensed(graph), fusion.inputs.size(), fusion.outputs.size()};
  find_homes(joint);
  return joint;
}

}  // namespace kerf
