#include "core/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/graph/call.h"
#include "core/reference/compensated_sum.h"
#include "core/reference/matrix_product.h"
#include "core/reference/philox.h"

namespace kerf {
namespace {

using Subscripts = std::vector<int64_t>;

// What happens to an operand that is not of its op's type. Floats keep their precision, but for numbers and
// in 8 bits.
Element widen(Element value, const Node& from, DType to) {
  const bool keeps = is_float(from.dtype) && is_float(to) && !from.is_number && (!is_f8(to) || from.dtype == to);
  return keeps ? value : convert(value, from.dtype, evaluated_as(to));
}

class Evaluator {
 public:
  Evaluator(const Graph& graph, std::span<const HostTensor> inputs, std::span<const Element> scalars)
      : graph_(graph), inputs_(inputs), tensors_(graph.nodes.size()) {
    std::vector<Layout> layouts;
    for (const HostTensor& input : inputs) layouts.push_back(Layout::dense(input.shape));
    symbols_ = bind_symbols(graph, layouts);
    numbers_ = evaluate_numbers(graph, symbols_, scalars);
  }

  std::vector<HostTensor> run() {
    const std::vector<bool> live = live_nodes(graph_);
    std::vector<NodeId> last_use(graph_.nodes.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const NodeId operand : graph_[id].operands) last_use[operand] = live[id] ? id : last_use[operand];
    }
    for (const Output& output : graph_.outputs) last_use[output.value] = graph_.size();

    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (!live[id] || node.is_number) continue;
      HostTensor& result = tensors_[id] = {node.dtype, values_of(bind_all(node.shape, symbols_))};
      result.values.reserve(element_count(result.shape));
      compute(node, result);
      for (const NodeId operand : node.operands) {
        if (last_use[operand] == id) tensors_[operand] = {};
      }
    }
    std::vector<HostTensor> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const Output& output : graph_.outputs) outputs.push_back(tensors_[output.value]);
    return outputs;
  }

 private:
  Element raw(NodeId id, int64_t offset) const {
    return graph_[id].is_number ? numbers_[id] : tensors_[id].values[offset];
  }
  Element as(DType type, NodeId id, int64_t offset) const { return widen(raw(id, offset), graph_[id], type); }

  int64_t offset_in(NodeId id, const Subscripts& at) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) offset = offset * tensors_[id].shape[axis] + at[axis];
    return offset;
  }

  void compute(const Node& node, HostTensor& result) const {
    if (node.op == Op::kInput) {
      result.values = inputs_[node.position()].values;
    } else if (is_reduction(node.op)) {
      reduce(node, result);
    } else if (node.op == Op::kMatmul) {
      multiply(node, result);
    } else if (is_scan(node.op)) {
      scan(node, result);
    } else if (is_sort(node.op)) {
      sort(node, result);
    } else if (is_scatter(node.op)) {
      scatter(node, result);
    } else if (moves_elements(node.op) && node.op != Op::kReshape && node.op != Op::kMaterialize) {
      if (is_lookup(node.op)) check_indices(node);
      Node bound = node;
      bound.attributes = map_sizes(node.attributes, [&](const Size& size) { return size.bind(symbols_).value(); });
      Subscripts from;
      for_each_position(result.shape, [&](const Subscripts& at) { result.values.push_back(moved(bound, from = at)); });
    } else {
      const DType type = is_pointwise(node.op) ? operand_type(graph_, node) : node.dtype;
      for (int64_t at = 0, end = element_count(result.shape); at < end; ++at)
        result.values.push_back(element(node, type, at));
    }
  }

  Element element(const Node& node, DType type, int64_t at) const {
    if (node.op == Op::kIota) return convert({.integer = at}, DType::kI64, evaluated_as(type));
    const NodeId first = node.operands.front();
    switch (node.op) {
      case Op::kRand: return {.real = uniform_at(raw(first, 0).integer, at)};
      case Op::kReshape:
      case Op::kMaterialize: return raw(first, at);
      case Op::kFull:
      case Op::kCast: return convert(raw(first, at), graph_[first].dtype, node.dtype);
      case Op::kWhere: return as(type, node.operands[raw(first, at).integer != 0 ? 1 : 2], at);
      default: return apply(node.op, type, as(type, first, at), as(type, node.operands.back(), at));
    }
  }

  // The element of a layout op at a position, which it turns into the operand's.
  Element moved(const Node& node, Subscripts& at) const {
    NodeId source = node.operands[0];
    const std::vector<int64_t>& shape = tensors_[source].shape;
    if (node.op == Op::kPermute) {
      const Subscripts shown = at;
      for (size_t to = 0; to < at.size(); ++to) at[node.permutation()[to]] = shown[to];
    } else if (node.op == Op::kExpand) {
      at.erase(at.begin(), at.end() - std::ssize(shape));
      for (size_t kept = 0; kept < at.size(); ++kept) at[kept] = shape[kept] == 1 ? 0 : at[kept];
    } else if (node.op == Op::kSlice) {
      const attr::Slice& slice = node.slice();
      at[slice.axis] = slice.start.value() + at[slice.axis] * slice.step.value();
    } else if (node.op == Op::kFlip) {
      at[node.axis()] = shape[node.axis()] - 1 - at[node.axis()];
    } else if (node.op == Op::kPad) {
      const int axis = node.axis();
      at[axis] -= node.pad().before.value();
      if (at[axis] < 0 || at[axis] >= shape[axis]) return as(node.dtype, node.operands[1], 0);
    } else if (node.op == Op::kConcat) {
      const int axis = node.axis();
      for (size_t part = 1; at[axis] >= tensors_[source].shape[axis]; source = node.operands[part++]) {
        at[axis] -= tensors_[source].shape[axis];
      }
    } else {
      look_up(node, at);
    }
    return as(node.dtype, source, offset_in(source, at));
  }

  void check_indices(const Node& lookup) const {
    const int64_t extent = tensors_[lookup.operands[0]].shape[lookup.axis()];
    for (const Element index : tensors_[lookup.operands[1]].values) {
      if (index.integer < 0 || index.integer >= extent) {
        throw Error(graph_.file, lookup.location,
                    fmt::format("index {} is out of range for an extent of {}", index.integer, extent));
      }
    }
  }

  void look_up(const Node& node, Subscripts& at) const {
    const NodeId index = node.operands[1];
    const auto first = at.begin() + node.axis();
    const auto last = first + (node.op == Op::kGather ? 1 : std::ssize(tensors_[index].shape));
    const int64_t picked = raw(index, offset_in(index, node.op == Op::kGather ? at : Subscripts(first, last))).integer;
    at.insert(at.erase(first, last), picked);
  }

  void reduce(const Node& node, HostTensor& result) const {
    const NodeId source = node.operands[0];
    std::vector<int64_t> kept = tensors_[source].shape;
    for (const int axis : node.reduced_axes()) kept[axis] = 1;
    std::vector<int64_t> strides = Layout::dense(kept).strides;
    for (const int axis : node.reduced_axes()) strides[axis] = 0;

    const bool position = finds_position(node.op);
    const Op combiner = info(node.op).combiner.value();
    result.values.assign(element_count(kept), identity_of(node.op, node.dtype));
    std::vector<Element> best(position ? result.values.size() : 0);
    std::vector<CompensatedSum> sums(node.op == Op::kSum && is_float(node.dtype) ? result.values.size() : 0);
    int64_t next = 0;
    for_each_position(tensors_[source].shape, [&](const Subscripts& at) {
      const int64_t slot = offset_of(at, strides);
      if (!sums.empty()) {
        sums[slot].add(as(node.dtype, source, next++).real);
        result.values[slot].real = sums[slot].result();
        return;
      }
      if (!position) {
        result.values[slot] = apply(combiner, node.dtype, result.values[slot], as(node.dtype, source, next++));
        return;
      }
      const Element value = raw(source, next++);
      const DType type = graph_[source].dtype;
      const bool first_nan = is_float(type) && std::isnan(value.real) && !std::isnan(best[slot].real);
      if (at[node.reduced_axes()[0]] == 0 || first_nan || apply(combiner, type, value, best[slot]).integer != 0) {
        best[slot] = value;
        result.values[slot].integer = at[node.reduced_axes()[0]];
      }
    });
  }

  // An operand of a matmul. One of a half type is rounded, though it was not so far.
  std::vector<Element> factors(NodeId id, DType type) const {
    std::vector<Element> values = tensors_[id].values;
    for (Element& value : values)
      value = is_half(type) ? convert(value, graph_[id].dtype, type) : widen(value, graph_[id], type);
    return values;
  }

  void multiply(const Node& node, HostTensor& result) const {
    const DType type = operand_type(graph_, node);
    const std::vector<Element> left = factors(node.operands[0], type);
    const std::vector<Element> right = factors(node.operands[1], type);
    const int64_t rows = result.shape.end()[-2];
    const int64_t terms = tensors_[node.operands[0]].shape.back();
    const int64_t columns = result.shape.back();
    result.values.resize(element_count(result.shape));
    for (int64_t row = 0; row * columns < std::ssize(result.values); ++row) {
      multiply_row(node.dtype, std::span(left).subspan(row * terms, terms),
                   std::span(right).subspan(row / rows * terms * columns, terms * columns),
                   std::span(result.values).subspan(row * columns, columns));
    }
  }

  void scan(const Node& node, HostTensor& result) const {
    result.values.resize(element_count(result.shape));
    const bool sums = node.op == Op::kCumSum && is_float(node.dtype);
    for_each_row(result.shape, node.axis(), [&](std::span<const int64_t> row) {
      Element running = identity_of(node.op, node.dtype);
      CompensatedSum sum;
      for (const int64_t at : row) {
        const Element term = as(node.dtype, node.operands[0], at);
        if (sums) sum.add(term.real);
        running =
            sums ? Element{.real = sum.result()} : apply(info(node.op).combiner.value(), node.dtype, running, term);
        result.values[at] = running;
      }
    });
  }

  void sort(const Node& node, HostTensor& result) const {
    const HostTensor& keys = tensors_[node.operands[0]];
    result.values.resize(keys.values.size());
    const auto is_less = [real = is_float(keys.dtype)](Element a, Element b) {
      return real ? a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real)) : a.integer < b.integer;
    };
    for_each_row(result.shape, node.axis(), [&](std::span<const int64_t> row) {
      std::vector<int64_t> order(row.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(
          order, [&](Element a, Element b) { return node.is_descending() ? is_less(b, a) : is_less(a, b); },
          [&](int64_t position) { return keys.values[row[position]]; });
      for (size_t at = 0; at < row.size(); ++at)
        result.values[row[at]] = node.op == Op::kSort ? keys.values[row[order[at]]] : Element{.integer = order[at]};
    });
  }

  void scatter(const Node& node, HostTensor& result) const {
    check_indices(node);
    result.values = tensors_[node.operands[0]].values;
    const HostTensor& index = tensors_[node.operands[1]];
    int64_t next = 0;
    Subscripts place;
    std::vector<CompensatedSum> sums(node.op == Op::kScatterAdd && is_float(node.dtype) ? result.values.size() : 0);
    for (size_t at = 0; at < sums.size(); ++at) sums[at].add(result.values[at].real);
    for_each_position(index.shape, [&](const Subscripts& at) {
      (place = at)[node.axis()] = index.values[next].integer;
      const int64_t to = offset_in(node.operands[0], place);
      Element& element = result.values[to];
      const Element put = as(node.dtype, node.operands[2], next++);
      element = node.op == Op::kScatter ? put : apply(Op::kAdd, node.dtype, element, put);
      if (sums.empty()) return;
      sums[to].add(put.real);
      element.real = sums[to].result();
    });
  }

  const Graph& graph_;
  std::span<const HostTensor> inputs_;
  SymbolValues symbols_;
  std::vector<Element> numbers_;
  std::vector<HostTensor> tensors_;
};

}  // namespace

std::vector<HostTensor> evaluate(const Graph& graph, std::span<const HostTensor> inputs,
                                 std::span<const Element> scalars) {
  return Evaluator(graph, inputs, scalars).run();
}

}  // namespace kerf
