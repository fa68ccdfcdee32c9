#include "runtime/check/oracle.h"

#include <algorithm>
#include <cmath>

#include "core/graph/builder.h"
#include "core/graph/call.h"
#include "core/reference/reference.h"
#include "runtime/check/product_ranges.h"
#include "runtime/check/sorted_ranges.h"

namespace kerf::check {
namespace {

Shape constants(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }
Attributes constants(const Attributes& attributes, const SymbolValues& symbols) {
  return map_sizes(attributes, [&](const Size& size) { return size.bind(symbols).value(); });
}

// For each node, the first that is the same expression in this call.
std::vector<NodeId> first_twins(const Graph& graph, const SymbolValues& symbols, const std::vector<Element>& numbers) {
  NodeTable seen;
  std::vector<NodeId> twins;
  for (Node node : graph.nodes) {
    const auto id = static_cast<NodeId>(twins.size());
    if (node.is_number) node = literal_node(node.dtype, numbers[id]);
    node.shape = constants(values_of(bind_all(node.shape, symbols)));
    node.attributes = constants(node.attributes, symbols);
    for (NodeId& operand : node.operands) operand = twins[operand];
    if (is_commutative(node.op)) std::ranges::sort(node.operands);
    twins.push_back(seen.try_emplace(std::move(node), id).first->second);
  }
  return twins;
}

// The uses of each first twin that no compiler can drop.
std::vector<int> count_uses(const Graph& graph, const SymbolValues& symbols, const std::vector<NodeId>& twins) {
  const auto elements = [&](NodeId id) { return element_count(values_of(bind_all(graph[id].shape, symbols))); };
  std::vector<int> uses(twins.size());
  for (const Output& output : graph.outputs) ++uses[twins[output.value]];
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const bool has_no_choice = node.op == Op::kArgSort
                                   ? node.shape[node.axis()].bind(symbols).value() == 1
                                   : finds_position(node.op) && elements(id) == elements(node.operands[0]);
    if (uses[id] == 0 || elements(id) == 0 || has_no_choice) continue;
    for (const NodeId operand : node.operands) ++uses[twins[operand]];
  }
  return uses;
}

bool subtracts_maximum(const Graph& graph, NodeId id) {
  const auto source_of = [&](NodeId of) {
    while (moves_elements(graph[of].op) || graph[of].op == Op::kCast) of = graph[of].operands[0];
    return of;
  };
  const Node& difference = graph[source_of(id)];
  return difference.op == Op::kSub && graph[source_of(difference.operands[1])].op == Op::kMax;
}

// What kernels may do on the way from a softmax or a mask to a matmul.
void add_liberties_of_products(const Graph& graph, std::vector<Liberties>& liberties) {
  const auto passes = [&](NodeId id) { return is_pointwise(graph[id].op) || moves_elements(graph[id].op); };
  std::vector<bool> feeds_product(graph.nodes.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (graph[id].op != Op::kMatmul && !(feeds_product[id] && passes(id))) continue;
    for (const NodeId operand : graph[id].operands) feeds_product[operand] = true;
  }
  std::vector<bool> is_masked(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const Op op = node.op;
    const bool scales = moves_elements(op) || op == Op::kCast || op == Op::kMul || op == Op::kDiv || op == Op::kWhere;
    is_masked[id] = op == Op::kIota;
    bool weighs = op == Op::kExp && subtracts_maximum(graph, node.operands[0]);
    for (const NodeId operand : node.operands) {
      is_masked[id] = is_masked[id] || (is_masked[operand] && (passes(id) || op == Op::kMatmul));
      weighs = weighs || (liberties[operand].is_weight && scales);
    }
    liberties[id].is_weight = weighs && feeds_product[id];
    liberties[id].may_skip = is_masked[id] && (feeds_product[id] || op == Op::kMatmul);
  }
}

std::vector<Liberties> liberties_of(const Graph& graph, const SymbolValues& symbols,
                                    const std::vector<Element>& numbers) {
  const std::vector<NodeId> twins = first_twins(graph, symbols, numbers);
  const std::vector<int> uses = count_uses(graph, symbols, twins);
  const auto is_product = [&](NodeId id) { return graph[id].op == Op::kMul && !graph[id].is_number; };
  std::vector<Liberties> liberties(graph.nodes.size());
  std::vector<bool> follows_reduction(graph.nodes.size());
  std::vector<bool> is_mean(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool moves = moves_elements(node.op) || node.op == Op::kCast;
    const bool fuses = node.op == Op::kSum || ((node.op == Op::kAdd || node.op == Op::kSub) &&
                                               !std::ranges::all_of(node.operands, is_product));
    for (const NodeId operand : node.operands) {
      follows_reduction[id] = follows_reduction[id] || follows_reduction[operand] || is_reduction(node.op);
      is_mean[id] = is_mean[id] || (moves && is_mean[operand]);
      liberties[operand].may_fuse |= fuses && uses[twins[operand]] <= 1;
    }
    if (node.op == Op::kSub) liberties[id].may_drift = is_mean[node.operands[1]];
    if (node.op == Op::kDiv) is_mean[id] = follows_reduction[node.operands[0]];
  }
  add_liberties_of_products(graph, liberties);
  return liberties;
}

class Encloser {
 public:
  Encloser(const Graph& graph, std::span<const HostTensor> inputs, std::span<const Element> scalars,
           Allowance allowance)
      : graph_(graph), inputs_(inputs), allowance_(allowance) {
    std::vector<Layout> layouts;
    for (const HostTensor& input : inputs) layouts.push_back(Layout::dense(input.shape));
    symbols_ = bind_symbols(graph, layouts);
    numbers_ = evaluate_numbers(graph, symbols_, scalars);
    liberties_ = liberties_of(graph, symbols_, numbers_);
  }

  std::vector<Enclosure> run() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      Enclosure result{node.dtype, values_of(bind_all(node.shape, symbols_))};
      result.ranges = node.is_number ? std::vector<Range>{{numbers_[id], numbers_[id]}} : compute(id, result.shape);
      known_.push_back(std::move(result));
      gains_.push_back(gain_of(id));
    }
    return std::move(known_);
  }

 private:
  Range as(DType type, NodeId id, int64_t at) const {
    return cast(known_[id].ranges[graph_[id].is_number ? 0 : at], evaluated_as(graph_[id].dtype), type);
  }

  // The most that a weight has been multiplied by since it was exp(x - max), as by dropout.
  double gain_of(NodeId id) const {
    const Node& node = graph_[id];
    double gain = 1;
    double factor = 1;
    if (!liberties_[id].is_weight) return gain;
    for (const NodeId operand : node.operands) {
      gain = std::max(gain, gains_[operand]);
      if (liberties_[operand].is_weight || (node.op != Op::kMul && node.op != Op::kDiv)) continue;
      for (int64_t at = 0; at < std::ssize(known_[operand].ranges); ++at) {
        const double size = std::abs(as(DType::kF64, operand, at).high.real);
        const double own = node.op == Op::kMul ? size : 1 / size;
        if (std::isfinite(own)) factor = std::max(factor, own);
      }
    }
    return gain * factor;
  }

  // As a cast or a matmul rounds it.
  Range rounded_to(DType type, NodeId id, int64_t at, bool is_weight) const {
    return is_weight && is_half(type) ? rounded_at_any_scale(as(DType::kF32, id, at), type, gains_[id])
                                      : as(type, id, at);
  }

  std::vector<Range> compute(NodeId id, const std::vector<int64_t>& shape) const {
    const Node& node = graph_[id];
    if (is_reduction(node.op)) return reduce(node, element_count(shape));
    if (node.op == Op::kMatmul) return matmul(id, shape);
    if (is_scan(node.op)) return scan(node, shape);
    if (is_scatter(node.op)) return scatter(node, shape);
    if (is_sort(node.op)) return sort(node, shape);
    if (node.op == Op::kReshape || node.op == Op::kMaterialize) return known_[node.operands[0]].ranges;
    if (moves_elements(node.op)) return move(node, shape);
    std::vector<Range> ranges(element_count(shape));
    if (is_pointwise(node.op)) {
      const DType type = node.op == Op::kCast ? node.dtype : evaluated_as(operand_type(graph_, node));
      for (int64_t at = 0; at < std::ssize(ranges); ++at) ranges[at] = element(id, type, at);
    } else {
      const HostTensor values = node.op == Op::kInput ? inputs_[node.position()] : source(node, shape);
      std::ranges::transform(values.values, ranges.begin(), [](Element value) { return Range{value, value}; });
    }
    return ranges;
  }

  Range element(NodeId id, DType type, int64_t at) const {
    const std::vector<NodeId>& operands = graph_[id].operands;
    const Op op = graph_[id].op;
    if (op == Op::kCast) return rounded_to(type, operands[0], at, liberties_[id].is_weight);
    if (op != Op::kWhere)
      return pointwise(op, type, as(type, operands.front(), at), as(type, operands.back(), at), liberties_[id]);
    const Range condition = as(DType::kBool, operands[0], at);
    const auto chosen = [&](Element truth) { return as(type, operands[truth.integer != 0 ? 1 : 2], at); };
    return hull(chosen(condition.low), chosen(condition.high), type);
  }

  // The reference evaluator's result for one node, whose operands are in `alone`.
  HostTensor evaluate_alone(Graph& alone, Node node, const std::vector<int64_t>& shape,
                            std::span<const HostTensor> operands) const {
    node.shape = constants(shape);
    node.attributes = constants(node.attributes, symbols_);
    alone.file = graph_.file;
    alone.outputs = {{"result", alone.append(std::move(node))}};
    return std::move(evaluate(alone, operands, {})[0]);
  }

  HostTensor source(Node node, const std::vector<int64_t>& shape) const {
    Graph alone;
    for (NodeId& operand : node.operands)
      operand = alone.append(literal_node(graph_[operand].dtype, numbers_[operand]));
    return evaluate_alone(alone, std::move(node), shape, {});
  }

  // The evaluator moves labels, which then say where each range comes from.
  std::vector<Range> move(Node node, const std::vector<int64_t>& shape) const {
    const DType type = evaluated_as(node.dtype);
    const bool looks_up = is_lookup(node.op);
    Graph alone;
    std::vector<HostTensor> operands;
    std::vector<Range> labelled;
    for (NodeId& id : node.operands) {
      const Enclosure& operand = known_[id];
      const bool is_index = looks_up && !operands.empty();
      HostTensor labels{DType::kI64, operand.shape};
      for (int64_t at = 0; at < std::ssize(operand.ranges); ++at) {
        const Range range = as(is_index ? DType::kI64 : type, id, at);
        if (is_index && !is_point(range, DType::kI64)) return std::vector<Range>(element_count(shape), anything(type));
        labels.values.push_back(is_index ? range.low : Element{.integer = std::ssize(labelled)});
        labelled.push_back(range);
      }
      if (graph_[id].is_number) {
        id = Operand(labels.values[0].integer).in(alone).id;
        continue;
      }
      id = input(alone, std::to_string(operands.size()), DType::kI64, constants(operand.shape)).id;
      operands.push_back(std::move(labels));
    }
    node.dtype = DType::kI64;
    const HostTensor moved = evaluate_alone(alone, std::move(node), shape, operands);
    std::vector<Range> ranges(moved.values.size());
    std::ranges::transform(moved.values, ranges.begin(), [&](Element label) { return labelled[label.integer]; });
    return ranges;
  }

  std::vector<Range> factors(NodeId id, DType type) const {
    // A cast has rounded it already.
    NodeId source = id;
    while (info(graph_[source].op).kind == OpKind::kView) source = graph_[source].operands[0];
    if (graph_[source].op == Op::kCast && graph_[source].dtype == type) return known_[id].ranges;
    std::vector<Range> ranges(known_[id].ranges.size());
    for (int64_t at = 0; at < std::ssize(ranges); ++at) ranges[at] = rounded_to(type, id, at, liberties_[id].is_weight);
    return ranges;
  }

  // Whether the node only moves and converts values of a narrow type.
  bool was_widened(NodeId id) const {
    while (size_of(graph_[id].dtype) > 2 && (moves_elements(graph_[id].op) || graph_[id].op == Op::kCast))
      id = graph_[id].operands[0];
    return size_of(graph_[id].dtype) <= 2;
  }

  std::vector<Range> matmul(NodeId id, const std::vector<int64_t>& shape) const {
    const Node& node = graph_[id];
    const DType type = operand_type(graph_, node);
    const std::vector<Range> left = factors(node.operands[0], type);
    const std::vector<Range> right = factors(node.operands[1], type);
    const MatrixProduct product{
        .rows = shape.end()[-2],
        .terms = known_[node.operands[0]].shape.back(),
        .columns = shape.back(),
        .type = evaluated_as(node.dtype),
        .may_truncate = is_narrow(type) || (was_widened(node.operands[0]) && was_widened(node.operands[1])),
        .may_skip = liberties_[id].may_skip,
        .gain = std::max(gains_[node.operands[0]], gains_[node.operands[1]]),
        .weighs_left = liberties_[node.operands[0]].is_weight,
        .weighs_right = liberties_[node.operands[1]].is_weight};
    const int64_t left_size = product.rows * product.terms;
    const int64_t right_size = product.terms * product.columns;
    std::vector<Range> ranges;
    for (int64_t batch = 0; std::ssize(ranges) < element_count(shape); ++batch) {
      multiply(product, std::span(left).subspan(batch * left_size, left_size),
               std::span(right).subspan(batch * right_size, right_size), allowance_, ranges);
    }
    return ranges;
  }

  std::vector<Range> scan(const Node& node, const std::vector<int64_t>& shape) const {
    const DType type = computed_as(node.dtype);
    std::vector<Range> ranges(element_count(shape));
    std::vector<Range> terms;
    for_each_row(shape, node.axis(), [&](std::span<const int64_t> row) {
      terms.clear();
      for (const int64_t at : row) terms.push_back(as(type, node.operands[0], at));
      check::scan(node.op, type, terms, allowance_);
      for (size_t step = 0; step < row.size(); ++step) ranges[row[step]] = terms[step];
    });
    return ranges;
  }

  std::vector<Range> scatter(const Node& node, const std::vector<int64_t>& shape) const {
    const DType type = evaluated_as(node.dtype);
    const Enclosure& index = known_[node.operands[1]];
    std::vector<Range> ranges(element_count(shape), anything(type));
    if (!std::ranges::all_of(index.ranges, [](Range range) { return is_point(range, DType::kI64); })) return ranges;
    std::vector<std::vector<Range>> terms(ranges.size());
    for (int64_t at = 0; at < std::ssize(terms); ++at) terms[at] = {as(type, node.operands[0], at)};
    const std::vector<int64_t> strides = Layout::dense(shape).strides;
    int64_t next = 0;
    for_each_position(index.shape, [&](std::vector<int64_t> place) {
      const int64_t picked = place[node.axis()] = index.ranges[next].low.integer;
      if (picked < 0 || picked >= shape[node.axis()])
        throw Error(graph_.file, node.location, fmt::format("an index of '{}' is out of range", info(node.op).name));
      terms[offset_of(place, strides)].push_back(as(type, node.operands[2], next++));
    });
    std::ranges::transform(terms, ranges.begin(), [&](const std::vector<Range>& met) {
      return node.op == Op::kScatter || met.size() == 1 ? met.back() : reduced(Op::kSum, type, met, allowance_);
    });
    return ranges;
  }

  std::vector<Range> sort(const Node& node, const std::vector<int64_t>& shape) const {
    const Enclosure& operand = known_[node.operands[0]];
    std::vector<Range> ranges(element_count(shape));
    std::vector<Range> keys;
    for_each_row(shape, node.axis(), [&](std::span<const int64_t> row) {
      keys.clear();
      for (const int64_t at : row) keys.push_back(operand.ranges[at]);
      keys = sorted(node.op, evaluated_as(operand.dtype), keys, node.is_descending());
      for (size_t step = 0; step < row.size(); ++step) ranges[row[step]] = keys[step];
    });
    return ranges;
  }

  std::vector<Range> reduce(const Node& node, int64_t results) const {
    const Enclosure& operand = known_[node.operands[0]];
    const DType type = evaluated_as(finds_position(node.op) ? operand.dtype : node.dtype);
    // The strides that make the terms of each result neighbours.
    std::vector<int64_t> strides(operand.shape.size());
    int64_t stride = 1;
    for (const bool is_reduced : {true, false}) {
      for (int axis = static_cast<int>(strides.size()); axis-- > 0;) {
        if (std::ranges::binary_search(node.reduced_axes(), axis) != is_reduced) continue;
        strides[axis] = stride;
        stride *= operand.shape[axis];
      }
    }
    std::vector<Range> terms(operand.ranges.size());
    int64_t next = 0;
    for_each_position(operand.shape, [&](const std::vector<int64_t>& at) {
      terms[offset_of(at, strides)] = as(type, node.operands[0], next++);
    });
    std::vector<Range> ranges(results);
    for (int64_t at = 0; at < results; ++at)
      ranges[at] = reduced(node.op, type, std::span(terms).subspan(at * (next / results), next / results), allowance_);
    return ranges;
  }

  const Graph& graph_;
  std::span<const HostTensor> inputs_;
  Allowance allowance_;
  std::vector<Liberties> liberties_;
  SymbolValues symbols_;
  std::vector<Element> numbers_;
  std::vector<Enclosure> known_;
  std::vector<double> gains_;
};

}  // namespace

std::vector<Enclosure> enclose(const Graph& graph, std::span<const HostTensor> inputs, std::span<const Element> scalars,
                               Allowance allowance) {
  return Encloser(graph, inputs, scalars, allowance).run();
}

std::optional<std::string> find_escape(const HostTensor& got, const Enclosure& wanted) {
  if (got.dtype != wanted.dtype || got.shape != wanted.shape) return "has another type or shape";
  const DType type = got.dtype;
  int64_t wrong = 0;
  size_t next = 0;
  std::string first;
  for_each_position(got.shape, [&](const std::vector<int64_t>& at) {
    const Element value = got.values[next];
    const Range range = cast(wanted.ranges[next++], evaluated_as(type), type);
    if (contains(range, value, type) || wrong++ > 0) return;
    first = fmt::format("[{}] is {}, not {}", fmt::join(at, ", "), to_string(value, type), to_string(range.low, type));
    if (!is_point(range, type)) first += " to " + to_string(range.high, type);
  });
  if (wrong == 0) return std::nullopt;
  return fmt::format("has {} wrong of {}; {}", wrong, got.values.size(), first);
}

Sharpness sharpness_of(const Enclosure& enclosure) {
  constexpr double kClose = 1e-3;
  constexpr double kRough = 1.0 / 16;
  const bool real = is_float(enclosure.dtype);
  double squares = 0;
  for (const Range range : enclosure.ranges) {
    const double least = std::max({range.low.real, -range.high.real, 0.0});
    if (real && std::isfinite(least)) squares += least * least;
  }
  const double scale = std::sqrt(squares / static_cast<double>(enclosure.ranges.size()));
  Sharpness sharpness;
  for (const Range range : enclosure.ranges) {
    if (is_point(range, enclosure.dtype)) {
      ++(real && std::isnan(range.low.real) ? sharpness.nan : sharpness.exact);
    } else {
      const double width = real ? (range.high.real - range.low.real) / (std::abs(range.low.real) + scale) : INFINITY;
      ++(width < kClose ? sharpness.close : width < kRough ? sharpness.rough : sharpness.loose);
    }
  }
  return sharpness;
}

}  // namespace kerf::check
