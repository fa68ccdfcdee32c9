#include "core/graph/program.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/graph/dynamic_symbols.h"
#include "core/graph/index_checks.h"

namespace kerf {
namespace {

// A wider concat becomes a tree, so that the segmenter can cut it.
constexpr size_t kMaxConcatParts = 4;

bool has_no_elements(const Shape& shape) {
  return element_count(values_of(shape)) == 0 &&
         std::ranges::any_of(shape, [](const Size& extent) { return same(extent, 0); });
}

// Strides that follow from the extents are written in their symbols, so dense inputs of any size share code.
Buffer input_buffer(const Node& input, const Layout& layout, const SymbolValues& symbols) {
  Buffer buffer{.id = input.position(),
                .name = input.name,
                .dtype = input.dtype,
                .shape = bind_all(input.shape, symbols),
                .strides = std::vector<Size>(input.shape.size()),
                .alignment = layout.alignment};
  std::vector<size_t> inner_first(input.shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  std::ranges::stable_sort(inner_first, {}, [&](size_t axis) { return std::abs(layout.strides[axis]); });
  Size dense = 1;
  for (const size_t axis : inner_first) {
    const int64_t stride = layout.strides[axis];
    if (stride == 0 || layout.shape[axis] == 1) continue;
    if (stride != dense.value())
      dense = stride == 1 ? 1 : Size::symbol(fmt::format("{}.stride{}", input.name, axis), stride);
    buffer.strides[axis] = dense;
    dense = dense * buffer.shape[axis];
  }
  return buffer;
}

using Binder = std::function<Size(const Size&)>;

Shape bound_by(const Binder& bind, Shape shape) {
  std::ranges::transform(shape, shape.begin(), std::cref(bind));
  return shape;
}

Buffer general_buffer(const Node& input, const Layout& layout, Shape shape, Inputs known) {
  std::vector<Size> strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (known == Inputs::kAny)
      strides[axis] = Size::symbol(fmt::format("{}.stride{}", input.name, axis), layout.strides[axis], true);
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return {Buffer::Role::kInput,
          input.position(),
          input.name,
          input.dtype,
          std::move(shape),
          std::move(strides),
          known == Inputs::kAligned ? kMaxAccessBytes : 1};
}

class Specializer {
 public:
  Specializer(const Graph& source, Program& program, Binder bind)
      : source_(source), program_(program), graph_(program.graph), bind_(std::move(bind)) {
    graph_ = {.file = source.file, .scalars = source.scalars, .symbols = source.symbols, .outputs = source.outputs};
  }

  void run() {
    const std::vector<bool> live = live_nodes(source_);
    std::vector<NodeId> renamed(source_.nodes.size());
    std::vector<Lookup> lookups;
    for (NodeId id = 0; id < source_.size(); ++id) {
      if (!live[id]) continue;
      Node node = source_[id];
      for (NodeId& operand : node.operands) operand = renamed[operand];
      node.shape = bound_by(bind_, std::move(node.shape));
      node.attributes = map_sizes(std::move(node.attributes), bind_);
      const bool looks_up = is_lookup(node.op) || is_scatter(node.op);
      if (looks_up) lookups.push_back({node});
      renamed[id] = node.is_number ? simplify_number(std::move(node)) : simplify(std::move(node));
      if (looks_up) lookups.back().became = renamed[id];
    }
    std::vector<bool> is_output(graph_.nodes.size());
    for (Output& output : graph_.outputs) {
      output.value = renamed[output.value];
      // A node of its own, which nothing reads: it is the copy that an input, an update or a second name needs.
      const bool repeats = is_output[output.value];
      is_output[output.value] = true;
      if (const Node& value = graph_[output.value]; repeats || output.updates >= 0 || value.op == Op::kInput) {
        output.value =
            graph_.append({.op = Op::kReshape, .dtype = value.dtype, .shape = value.shape, .operands = {output.value}});
      }
    }
    add_index_checks(program_, lookups);
    program_.count_uses();
  }

 private:
  bool is_empty(NodeId id) const { return program_.is_empty(id); }

  NodeId add(Node node) {
    const bool swaps = is_commutative(node.op) && node.operands[0] > node.operands[1];
    if (swaps) std::ranges::reverse(node.operands);
    const auto [entry, is_new] = known_.try_emplace(node, graph_.size());
    if (swaps) std::ranges::reverse(node.operands);
    if (is_new) return graph_.append(std::move(node));
    if (std::string& name = graph_.nodes[entry->second].name; name.empty()) name = node.name;
    return entry->second;
  }

  NodeId literal(Element value, DType type) { return add(literal_node(is_float(type) ? DType::kF64 : type, value)); }

  // The node, with another op and other operands.
  NodeId add_as(Node node, Op op, std::vector<NodeId> operands) {
    node.op = op;
    node.operands = std::move(operands);
    node.attributes = {};
    return add(std::move(node));
  }

  NodeId simplify_number(Node node) {
    if (node.op == Op::kSize && node.extent().is_constant())
      return literal({.integer = node.extent().value()}, node.dtype);
    if (node.operands.empty()) return add(std::move(node));
    const Node& first = graph_[node.operands.front()];
    const Node& last = graph_[node.operands.back()];
    if (first.op != Op::kLiteral || last.op != Op::kLiteral) return add(std::move(node));
    return literal(fold(graph_, node, first.literal(), last.literal()), node.dtype);
  }

  NodeId simplify(Node node) {
    if (has_no_elements(node.shape)) return add_as(node, Op::kExpand, {literal({}, DType::kI64)});
    if (node.operands.empty()) return add(std::move(node));
    const NodeId first = node.operands[0];
    if (node.op == Op::kConcat) return simplify_concat(std::move(node));
    if (is_empty(first)) {
      if (node.op == Op::kPad) return add_as(node, Op::kExpand, {node.operands[1]});
      // What is left of other ops has no element, or is an error of the call.
      return add_as(node, Op::kExpand, {literal(identity_of(node.op, node.dtype), node.dtype)});
    }
    if (node.op == Op::kMatmul) return simplify_matmul(std::move(node));
    if (is_scatter(node.op) && is_empty(node.operands[1])) return add_as(node, Op::kReshape, {first});
    const auto is_unit = [&](int axis) { return graph_[first].shape[axis] == 1; };
    if (is_reduction(node.op) && std::ranges::all_of(node.reduced_axes(), is_unit)) {
      return finds_position(node.op) ? add_as(node, Op::kExpand, {literal({}, DType::kI64)})
                                     : add_as(node, Op::kReshape, {first});
    }
    if ((is_scan(node.op) || is_sort(node.op)) && is_unit(node.axis())) {
      return node.op == Op::kArgSort ? add_as(node, Op::kExpand, {literal({}, DType::kI64)})
                                     : add_as(node, Op::kReshape, {first});
    }
    if (node.op == Op::kPow) return simplify_power(std::move(node));
    return add(std::move(node));
  }

  // Beneath the views, so that a kernel boundary can come after it and before a broadcast.
  NodeId rounded(NodeId id, DType type) {
    if (graph_[id].dtype == type && program_.storage_type(id) == type) return id;
    std::vector<Node> views;
    for (; info(graph_[id].op).kind == OpKind::kView && graph_[id].op != Op::kMaterialize; id = graph_[id].operands[0])
      views.push_back(graph_[id]);
    id = add({.op = Op::kCast, .dtype = type, .shape = graph_[id].shape, .operands = {id}});
    for (Node& view : std::views::reverse(views)) {
      view.dtype = type;
      view.operands = {id};
      view.name.clear();
      id = add(std::move(view));
    }
    return id;
  }

  // Both operands are broadcast to [..., M, K, N], which a kernel then takes for its axes.
  NodeId simplify_matmul(Node node) {
    const DType type = operand_type(graph_, node);
    const int rank = static_cast<int>(node.shape.size());
    Shape domain = graph_[node.operands[0]].shape;
    domain.push_back(node.shape.back());
    std::vector<NodeId> factors;
    for (const int lacking : {rank, rank - 2}) {
      Shape own = domain;
      own[lacking] = 1;
      const NodeId operand = rounded(node.operands[factors.size()], type);
      const NodeId turned = add({.op = Op::kReshape, .dtype = type, .shape = own, .operands = {operand}});
      factors.push_back(add({.op = Op::kExpand, .dtype = type, .shape = domain, .operands = {turned}}));
    }
    const DType summed = is_half(type) ? type : computed_as(type);
    Node sum{.op = Op::kDot, .dtype = summed, .shape = node.shape, .operands = std::move(factors)};
    sum.attributes = attr::Reduced{{rank - 1}};
    sum.name = node.name;
    sum.location = node.location;
    if (domain[rank - 1] == 1)
      sum = {.op = Op::kReshape,
             .dtype = summed,
             .shape = node.shape,
             .operands = {add({.op = Op::kMul, .dtype = summed, .shape = domain, .operands = sum.operands})}};
    const NodeId id = add(std::move(sum));
    return summed == node.dtype ? id : add_as(std::move(node), Op::kCast, {id});
  }

  NodeId simplify_concat(Node node) {
    std::erase_if(node.operands, [&](NodeId part) { return is_empty(part); });
    const int axis = node.axis();
    while (node.operands.size() > kMaxConcatParts) {
      std::vector<NodeId> joined;
      Node run{.op = Op::kConcat, .dtype = node.dtype, .shape = node.shape, .attributes = node.attributes};
      for (size_t part = 0; part < node.operands.size(); ++part) {
        run.shape[axis] = (run.operands.empty() ? 0 : run.shape[axis]) + graph_[node.operands[part]].shape[axis];
        run.operands.push_back(node.operands[part]);
        if (run.operands.size() < kMaxConcatParts && part + 1 < node.operands.size()) continue;
        joined.push_back(add(run));
        run.operands.clear();
      }
      node.operands = std::move(joined);
    }
    return add(std::move(node));
  }

  NodeId simplify_power(Node node) {
    const NodeId base = node.operands[0];
    const Node& exponent = graph_[node.operands[1]];
    const double power =
        exponent.op == Op::kLiteral ? convert(exponent.literal(), exponent.dtype, DType::kF64).real : 0;
    if (power != 2 && power != 3) return add(std::move(node));
    Node square = node;
    square.name.clear();
    return add_as(node, Op::kMul, {power == 2 ? base : add_as(square, Op::kMul, {base, base}), base});
  }

  const Graph& source_;
  Program& program_;
  Graph& graph_;
  const Binder bind_;
  NodeTable known_;
};

// What each symbol that is an input's last extent must be a multiple of.
SymbolValues whole_vectors(const Graph& graph) {
  SymbolValues multiples;
  for (const NodeId id : graph.inputs) {
    const Node& input = graph[id];
    if (input.shape.empty() || !input.shape.back().is_symbol()) continue;
    int64_t& multiple = multiples[input.shape.back().text()];
    multiple = std::max<int64_t>(multiple, kMaxAccessBytes / std::max(size_of(input.dtype), 2));
  }
  // A symbol that also counts the rows of an input is seldom that of a vector.
  for (const NodeId id : graph.inputs) {
    const Shape& shape = graph[id].shape;
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
      const auto ends_matrix = [&](NodeId other) {
        return graph[other].shape.size() > 1 && graph[other].shape.back() == shape[axis];
      };
      if (std::ranges::none_of(graph.inputs, ends_matrix)) multiples.erase(shape[axis].text());
    }
  }
  return multiples;
}

Program general_program(const Graph& graph, std::span<const Layout> inputs, SymbolValues values, Inputs known,
                        bool are_real) {
  Program program{.symbols = std::move(values), .is_general = true};
  const DynamicSymbols symbols(graph, program.symbols,
                               known == Inputs::kAligned ? whole_vectors(graph) : SymbolValues(), are_real);
  const Binder bind = [&](const Size& size) { return symbols.bound(size); };
  for (const NodeId id : graph.inputs)
    program.inputs.push_back(
        general_buffer(graph[id], inputs[program.inputs.size()], bound_by(bind, graph[id].shape), known));
  Specializer(graph, program, bind).run();
  return program;
}

}  // namespace

void Program::count_uses() {
  const std::vector<bool> live = live_nodes(graph);
  uses.assign(live.size(), 0);
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) uses[operand] += live[id] ? 1 : 0;
  }
  for (const Output& output : graph.outputs) ++uses[output.value];
  for (const NodeId check : graph.effects) ++uses[check];

  products.clear();
  for (const Node& node : graph.nodes) {
    const bool keeps_digits = moves_elements(node.op) || node.op == Op::kNeg || node.op == Op::kAbs ||
                              node.op == Op::kPow || (node.op == Op::kCast && !is_narrow(node.dtype));
    products.push_back(is_float(node.dtype) &&
                       (node.op == Op::kMul ||
                        (keeps_digits && std::ranges::any_of(node.operands, [&](NodeId id) { return products[id]; }))));
  }
}

bool Program::is_empty(NodeId id) const { return has_no_elements(graph[id].shape); }

DType Program::storage_type(NodeId id) const {
  const DType type = graph[id].dtype;
  while (is_half(type)) {
    const Node& node = graph[id];
    if (node.op == Op::kInput || node.op == Op::kCast || node.op == Op::kFull || homes.contains(id))
      return node.dtype == type ? type : DType::kF32;
    if (node.op == Op::kConcat && fuses_by_cost) {
      // A part is followed only through views, so that a chain of concats is not walked for each of its links.
      const auto is_rounded = [&](NodeId part) {
        while (info(graph[part].op).kind == OpKind::kView) part = graph[part].operands[0];
        return graph[part].op != Op::kConcat && !is_lookup(graph[part].op) && storage_type(part) == type;
      };
      return std::ranges::all_of(node.operands, is_rounded) ? type : DType::kF32;
    }
    if (info(node.op).kind != OpKind::kView && !is_lookup(node.op)) return DType::kF32;
    id = node.operands[0];
  }
  return type;
}

Program specialize(const Graph& graph, std::span<const Layout> inputs) {
  Program program{.symbols = bind_symbols(graph, inputs)};
  for (const NodeId id : graph.inputs)
    program.inputs.push_back(input_buffer(graph[id], inputs[program.inputs.size()], program.symbols));
  refuse_lookups_in_nothing(graph, program.symbols);
  Specializer(graph, program, [&](const Size& size) { return bind_extent(size, program.symbols); }).run();
  return program;
}

bool are(Inputs known, const Graph& graph, std::span<const Layout> inputs) {
  if (known == Inputs::kAny) return true;
  const SymbolValues symbols = bind_symbols(graph, inputs);
  if (!std::ranges::all_of(inputs, &Layout::is_dense)) return false;
  return known == Inputs::kDense ||
         (std::ranges::all_of(inputs, [](const Layout& input) { return input.alignment >= kMaxAccessBytes; }) &&
          std::ranges::all_of(whole_vectors(graph),
                              [&](const auto& entry) { return symbols.at(entry.first) % entry.second == 0; }));
}

Program generalize(const Graph& graph, std::span<const Layout> inputs, Inputs known) {
  SymbolValues symbols = bind_symbols(graph, inputs);
  refuse_lookups_in_nothing(graph, symbols);
  return general_program(graph, inputs, std::move(symbols), known, true);
}

Program generalize(const Graph& graph, Inputs known) {
  SymbolValues zeros;
  for (const std::string& symbol : graph.symbols) zeros[symbol] = 0;
  std::vector<Layout> layouts;
  layouts.reserve(graph.inputs.size());
  for (const NodeId id : graph.inputs) layouts.push_back({.strides = std::vector<int64_t>(graph[id].shape.size())});
  return general_program(graph, layouts, std::move(zeros), known, false);
}

}  // namespace kerf
