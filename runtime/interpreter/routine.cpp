#include "runtime/interpreter/routine.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "runtime/interpreter/kernel.h"

namespace kerf::interpreter {
namespace {

// Where a node's value is. Layout ops only change this.
struct View {
  RelativeAddress place;
  DType dtype = DType::kF32;  // as it is stored
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  // If set, every element is this number.
  std::optional<NodeId> number;

  View narrowed(int axis, int64_t start, int64_t extent, int64_t step = 1) const {
    View part = *this;
    part.shape[axis] = extent;
    part.place.offset += start * strides[axis] * size_of(dtype);
    if (extent > 1) part.strides[axis] *= step;
    return part;
  }

  View permuted(const std::vector<int>& axes) const {
    View turned = *this;
    for (size_t to = 0; to < axes.size(); ++to) {
      turned.shape[to] = shape[axes[to]];
      turned.strides[to] = strides[axes[to]];
    }
    return turned;
  }

  View with_last(int axis) const {
    View turned = *this;
    for (std::vector<int64_t>* each : {&turned.shape, &turned.strides})
      std::rotate(each->begin() + axis, each->begin() + axis + 1, each->end());
    return turned;
  }

  View expanded(const std::vector<int64_t>& to) const {
    View wide{place, dtype, to, std::vector<int64_t>(to.size()), number};
    for (size_t axis = 0; axis < shape.size(); ++axis)
      wide.strides[to.size() - shape.size() + axis] = shape[axis] == 1 ? 0 : strides[axis];
    return wide;
  }

  // If that needs no copy: the view is dense, or only axes of one element come and go.
  std::optional<View> reshaped(const std::vector<int64_t>& to) const {
    View other{place, dtype, to, Layout::dense(to).strides};
    if (strides == Layout::dense(shape).strides) return other;
    size_t next = 0;
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (to[axis] == 1) continue;
      while (shape[next] == 1) ++next;
      if (shape[next] != to[axis]) return std::nullopt;
      other.strides[axis] = strides[next++];
    }
    return other;
  }
};

View dense_view(RelativeAddress place, DType dtype, const std::vector<int64_t>& shape) {
  return {place, dtype, shape, Layout::dense(shape).strides};
}

class Unfuser {
 public:
  explicit Unfuser(const std::shared_ptr<const Plan>& plan)
      : program_(plan->program), graph_(program_.graph), builder_(plan), views_(graph_.nodes.size()) {}

  Routine run() {
    for (size_t at = 0; at < graph_.outputs.size(); ++at) {
      const Output& output = graph_.outputs[at];
      if (output.updates < 0 && program_.uses[output.value] == 1) only_outputs_[output.value] = at;
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (program_.uses[id] > 0) views_[id] = evaluate(id);
    }
    for (size_t at = 0; at < graph_.outputs.size(); ++at) {
      const Output& output = graph_.outputs[at];
      const DType dtype = graph_[output.value].dtype;
      View& value = views_[output.value];
      if (output.updates < 0 && value.place.base != builder_.output(at).base)
        copy(dense_view(builder_.output(at), dtype, value.shape), value);
      // It may be a view of an input that an update is about to overwrite.
      if (output.updates >= 0 && value.place.base < program_.inputs.size())
        value = copy(temporary(dtype, value.shape), value);
    }
    for (const Output& output : graph_.outputs) {
      if (output.updates >= 0) copy(input(output.updates), views_[output.value]);
    }
    Routine routine = builder_.finish();
    routine.is_general = true;
    return routine;
  }

 private:
  View input(int64_t position) const {
    const Buffer& buffer = program_.inputs[position];
    return {builder_.input(position), buffer.dtype, values_of(buffer.shape), values_of(buffer.strides)};
  }

  View temporary(DType dtype, const std::vector<int64_t>& shape) {
    return dense_view(builder_.temporary(element_count(shape) * size_of(dtype)), dtype, shape);
  }

  // Only an output is rounded to a half type by being stored.
  View home_of(NodeId id) {
    const Node& node = graph_[id];
    const auto output = only_outputs_.find(id);
    return output != only_outputs_.end()
               ? dense_view(builder_.output(output->second), node.dtype, values_of(node.shape))
               : temporary(evaluated_as(node.dtype), values_of(node.shape));
  }

  View evaluate(NodeId id) {
    const Node& node = graph_[id];
    if (node.is_number) return {.dtype = is_float(node.dtype) ? DType::kF64 : DType::kI64, .number = id};
    if (node.op == Op::kInput) return input(node.position());
    const std::vector<int64_t> shape = values_of(node.shape);
    const DType type = evaluated_as(node.dtype);
    if (node.op == Op::kIota) return compute({home_of(id)}, Action::kPosition, type);
    const View& first = views_[node.operands[0]];
    switch (node.op) {
      case Op::kRand: return compute({home_of(id), first}, Action::kRandom, type);
      case Op::kFull:
      case Op::kCast: return compute({home_of(id), first}, Action::kCopy, node.dtype);
      case Op::kWhere:
        return compute({home_of(id), first, views_[node.operands[1]], views_[node.operands[2]]}, Action::kSelect, type);
      case Op::kMaterialize: return first;
      case Op::kPermute: return first.permuted(node.permutation());
      case Op::kSlice:
        return first.narrowed(node.axis(), node.slice().start.value(), shape[node.axis()], node.slice().step.value());
      case Op::kFlip: return first.narrowed(node.axis(), shape[node.axis()] - 1, shape[node.axis()], -1);
      case Op::kExpand: return first.number ? copy(home_of(id), first) : first.expanded(shape);
      case Op::kReshape: return reshape(id, first);
      case Op::kPad: return pad(id, first);
      case Op::kConcat: return concatenate(id);
      case Op::kDot: return multiply(id, first, views_[node.operands[1]]);
      case Op::kIndexSelect:
      case Op::kGather: return look_up(id, first, views_[node.operands[1]]);
      case Op::kScatter:
      case Op::kScatterAdd: return scatter(id, first);
      default: break;
    }
    if (is_reduction(node.op)) return reduce(id, first);
    if (spans_rows(node.op)) return scan_or_sort(id, first);
    return compute({home_of(id), first, views_[node.operands.back()]}, Action::kApply,
                   evaluated_as(operand_type(graph_, node)), node.op);
  }

  View reshape(NodeId id, const View& from) {
    const Node& node = graph_[id];
    // A sum of one element has become a reshape, which widens it.
    if (node.dtype == graph_[node.operands[0]].dtype) {
      if (std::optional<View> same = from.reshaped(values_of(node.shape))) return std::move(*same);
    }
    View home = home_of(id);
    copy(dense_view(home.place, home.dtype, from.shape), from);
    return home;
  }

  View pad(NodeId id, const View& from) {
    const Node& node = graph_[id];
    const int axis = node.axis();
    View home = copy(home_of(id), views_[node.operands[1]]);
    const int64_t before = node.pad().before.value();
    const int64_t begin = std::max<int64_t>(before, 0);
    const int64_t kept = std::min(before + from.shape[axis], home.shape[axis]) - begin;
    if (kept > 0) copy(home.narrowed(axis, begin, kept), from.narrowed(axis, begin - before, kept));
    return home;
  }

  View concatenate(NodeId id) {
    const int axis = graph_[id].axis();
    View home = home_of(id);
    int64_t start = 0;
    for (const NodeId part : graph_[id].operands) {
      copy(home.narrowed(axis, start, views_[part].shape[axis]), views_[part]);
      start += views_[part].shape[axis];
    }
    return home;
  }

  View look_up(NodeId id, View from, View index) {
    const Node& node = graph_[id];
    const int axis = node.axis();
    const int64_t extent = from.shape[axis];
    const int64_t stride = std::exchange(from.strides[axis], 0) * size_of(from.dtype);
    if (node.op == Op::kIndexSelect) {
      from.strides.insert(from.strides.erase(from.strides.begin() + axis), index.shape.size(), 0);
      index.strides.insert(index.strides.begin(), axis, 0);
      index.strides.resize(from.strides.size());
    }
    const std::vector<View> tensors = {home_of(id), from, index};
    Step step = step_of(tensors[0].shape, tensors, Action::kLookUp, evaluated_as(node.dtype));
    step.axis_extent = extent;
    step.axis_stride = stride;
    step.node = id;
    launch(step, tensors);
    return tensors[0];
  }

  View scatter(NodeId id, const View& from) {
    const Node& node = graph_[id];
    const bool sums = node.op == Op::kScatterAdd && is_float(node.dtype);
    const DType type = sums ? DType::kF64 : evaluated_as(node.dtype);
    const View result = copy(sums ? temporary(type, from.shape) : home_of(id), from);
    std::vector<View> tensors = {result, views_[node.operands[2]], views_[node.operands[1]]};
    const int64_t stride = std::exchange(tensors[0].strides[node.axis()], 0) * size_of(result.dtype);
    Step step = step_of(tensors[2].shape, tensors, Action::kScatter, type);
    step.op = node.op;
    step.axis_extent = from.shape[node.axis()];
    step.axis_stride = stride;
    step.node = id;
    launch(step, tensors);
    return sums ? copy(home_of(id), result) : result;
  }

  View reduce(NodeId id, const View& from) {
    const Node& node = graph_[id];
    std::vector<int> kept_first;
    for (int axis = 0; axis < std::ssize(from.shape); ++axis) {
      if (!std::ranges::binary_search(node.reduced_axes(), axis)) kept_first.push_back(axis);
    }
    kept_first.insert(kept_first.end(), node.reduced_axes().begin(), node.reduced_axes().end());
    const bool finds = finds_position(node.op);
    const DType type = finds ? from.dtype : is_float(node.dtype) ? DType::kF64 : node.dtype;
    const View rest = from.permuted(kept_first);
    View result = home_of(id);
    const std::vector<View> tensors = {{result.place, result.dtype}, rest};
    Step step = step_of(rest.shape, tensors, finds ? Action::kFindBest : Action::kFold, type);
    step.items = program_.elements(id);
    step.row_length = step.run_length = element_count(rest.shape) / step.items;
    step.op = info(node.op).combiner.value();
    step.identity = identity_of(node.op, node.dtype);
    launch(step, tensors);
    return result;
  }

  View multiply(NodeId id, const View& left, const View& right) {
    const Node& node = graph_[id];
    View result = home_of(id);
    const std::vector<View> tensors = {{result.place, result.dtype}, left, right};
    Step step = step_of(left.shape, tensors, Action::kMultiply, is_float(node.dtype) ? DType::kF64 : node.dtype);
    step.axis_extent = left.shape.end()[-3];
    step.run_length = left.shape.back();
    step.row_length = left.shape.end()[-2] * step.run_length;
    step.items = program_.elements(id) / step.run_length;
    launch(step, tensors);
    return result;
  }

  View scan_or_sort(NodeId id, const View& from) {
    const Node& node = graph_[id];
    const bool sorts = is_sort(node.op);
    View result = home_of(id);
    const std::vector<View> tensors = {result.with_last(node.axis()), from.with_last(node.axis())};
    const DType type = sorts ? from.dtype : is_float(node.dtype) ? DType::kF64 : node.dtype;
    Step step = step_of(tensors[0].shape, tensors, sorts ? Action::kSort : Action::kScan, type);
    step.row_length = step.run_length = from.shape[node.axis()];
    step.items = program_.elements(id) / step.row_length;
    step.op = info(node.op).combiner.value_or(node.op);
    step.identity = sorts ? Element{.integer = node.is_descending()} : identity_of(node.op, node.dtype);
    launch(step, tensors);
    return result;
  }

  View copy(const View& to, const View& from) {
    return compute({to, from}, Action::kCopy, from.dtype == to.dtype ? to.dtype : evaluated_as(to.dtype));
  }

  // The first tensor is the result.
  View compute(const std::vector<View>& tensors, Action action, DType type, Op op = Op::kCast) {
    Step step = step_of(tensors[0].shape, tensors, action, type);
    step.op = op;
    launch(step, tensors);
    return tensors[0];
  }

  static Step step_of(const std::vector<int64_t>& shape, const std::vector<View>& tensors, Action action, DType type) {
    std::vector<Walk> walks(tensors.size());
    std::ranges::transform(tensors, walks.begin(), [](const View& view) { return Walk{view.dtype, view.strides}; });
    Step step = step_over(shape, walks);
    step.action = action;
    step.type = type;
    step.is_real = is_float(type);
    return step;
  }

  void launch(const Step& step, const std::vector<View>& tensors) {
    if (step.items == 0) return;
    const size_t first = builder_.add_argument(&step, sizeof step);
    const auto word_at = [&](size_t offset) { return first + offset / sizeof(uint64_t); };
    for (size_t at = 0; at < tensors.size(); ++at) {
      const View& tensor = tensors[at];
      const size_t start = offsetof(Step, tensors) + at * sizeof(Strided);
      if (tensor.number) {
        builder_.set_number(word_at(start + offsetof(Strided, number)), *tensor.number, tensor.dtype);
      } else {
        builder_.set_address(word_at(start + offsetof(Strided, address)), tensor.place);
      }
    }
    if (step.action == Action::kLookUp || step.action == Action::kScatter)
      builder_.set_fault(word_at(offsetof(Step, fault)));
    builder_.add_launch(kernel_, {});
  }

  const Program& program_;
  const Graph& graph_;
  const SharedKernel kernel_ = make_kernel();
  RoutineBuilder builder_;
  std::vector<View> views_;
  // The position among the outputs of each node that nothing else uses.
  std::map<NodeId, size_t> only_outputs_;
};

}  // namespace

Routine routine(const std::shared_ptr<const Plan>& plan) { return Unfuser(plan).run(); }

}  // namespace kerf::interpreter
