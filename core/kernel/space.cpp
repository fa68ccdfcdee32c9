#include "core/kernel/space.h"

#include <algorithm>
#include <bitset>
#include <deque>
#include <utility>

#include "core/graph/builder.h"

namespace kerf {
namespace {

// The axes that spell one coordinate of a tensor, outermost first.
using Label = std::vector<int>;

// Axes [begin, end) of a node.
struct Run {
  NodeId node;
  int begin, end;
  // Whether the run that it is linked to goes the other way.
  bool is_flipped = false;
};

class SpaceFinder {
 public:
  SpaceFinder(const Program& program, const Segment& segment) : graph_(program.graph) {
    note_dots(segment);
    for (const NodeId id : segment.nodes) {
      link_operands(id);
      has_sort_ = has_sort_ || is_sort(graph_[id].op);
      // The first of equals lends the axes, and a scan or sort must go forward along them.
      const Node& node = graph_[id];
      if (spans_rows(node.op))
        anchors_.insert(is_reduction(node.op) ? anchors_.end() : anchors_.begin(), node.operands[0]);
    }
    // A scatter's space is that of its source.
    for (const auto& [id, buffer] : segment.stores) {
      if (is_scatter(graph_[id].op)) anchors_.push_back(graph_[id].operands[2]);
    }
    reduced_ = anchors_;
    for (const auto& [id, buffer] : segment.stores) {
      if (!is_scatter(graph_[id].op)) anchors_.push_back(id);
    }
  }

  OrRefusal<Space> find() {
    std::ranges::stable_sort(anchors_, std::greater(), [&](NodeId id) { return nominal_product(graph_[id].shape); });
    lender_ = anchors_[0];
    for (const Size& extent : graph_[lender_].shape) {
      if (extent != 1) roots_.push_back(new_axis(extent));
    }
    for (const NodeId anchor : std::exchange(anchors_, {})) {
      if (complete(anchor)) {
        anchors_.push_back(anchor);
      } else if (std::ranges::count(reduced_, anchor) > 0 && !has_sort_) {
        return misfit(graph_, anchor, lender_);
      }
    }
    return number_axes();
  }

 private:
  struct Axis {
    Size extent;
    Label parts;  // if it was split
  };
  struct Tensor {
    std::vector<std::optional<Label>> labels;
    std::bitset<kMaxRank> runs_backward;
    std::vector<std::pair<Run, Run>> links;  // its own run first
  };

  void note_dots(const Segment& segment) {
    for (const NodeId id : segment.nodes) {
      const Node& node = graph_[id];
      const bool follows = std::ranges::any_of(node.operands, [&](NodeId from) { return after_dots_.contains(from); });
      if (node.op == Op::kDot) {
        dots_.push_back(id);
        has_nested_dots_ = has_nested_dots_ || follows;
      }
      if (follows || node.op == Op::kDot) after_dots_.insert(id);
    }
  }

  Tensor& tensor(NodeId id) {
    const auto [entry, is_new] = tensors_.try_emplace(id);
    if (is_new) {
      for (const Size& extent : graph_[id].shape)
        entry->second.labels.push_back(extent == 1 ? std::optional(Label()) : std::nullopt);
    }
    return entry->second;
  }

  void link(Run a, Run b) {
    tensor(a.node).links.emplace_back(a, b);
    tensor(b.node).links.emplace_back(b, a);
  }

  void link_operands(NodeId id) {
    const Node& node = graph_[id];
    if (is_scatter(node.op)) {
      for (int axis = 0; axis < std::ssize(node.shape); ++axis)
        link({node.operands[1], axis, axis + 1}, {node.operands[2], axis, axis + 1});
      return;
    }
    if (node.op == Op::kDot) {
      const int axis = node.reduced_axes()[0];
      link({node.operands[0], axis, axis + 1}, {node.operands[1], axis, axis + 1});
    }
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const NodeId operand = node.operands[position];
      const Shape& shape = graph_[operand].shape;
      // Queries, keys and values may be parts of one tensor, whose axes would then be taken for all three.
      if (dots_.size() > 1 && !spans_rows(node.op) && !after_dots_.contains(operand)) continue;
      if (node.op == Op::kReshape) {
        for (const AxisRuns& runs : match_reshape(shape, node.shape)) {
          link({operand, runs.first_begin, runs.first_end}, {id, runs.second_begin, runs.second_end});
        }
        continue;
      }
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        const int twin = shape[axis] == 1 ? -1 : same_axis(node, position, axis);
        const bool flips = node.op == Op::kFlip && axis == node.axis();
        if (twin >= 0) link({operand, axis, axis + 1, flips}, {id, twin, twin + 1, flips});
      }
    }
  }

  // The axis of a node that runs in step with an axis of one of its operands, or -1.
  int same_axis(const Node& node, size_t position, int axis) const {
    const int gained = static_cast<int>(node.shape.size() - graph_[node.operands[position]].shape.size());
    if (is_reduction(node.op)) {
      const std::vector<int>& reduced = node.reduced_axes();
      if (std::ranges::binary_search(reduced, axis)) return -1;
      return gained == 0 ? axis : axis - static_cast<int>(std::ranges::lower_bound(reduced, axis) - reduced.begin());
    }
    switch (node.op) {
      case Op::kPermute:
        return static_cast<int>(std::ranges::find(node.permutation(), axis) - node.permutation().begin());
      case Op::kExpand: return axis + gained;
      case Op::kSlice:
      case Op::kPad:
      case Op::kConcat: return axis == node.axis() ? -1 : axis;
      case Op::kGather: return position == 0 && axis == node.axis() ? -1 : axis;
      case Op::kIndexSelect:
        if (position == 1) return axis + node.axis();
        return axis == node.axis() ? -1 : axis + (axis < node.axis() ? 0 : gained);
      default: return axis;
    }
  }

  int new_axis(const Size& extent) {
    axes_.push_back({extent});
    return static_cast<int>(axes_.size()) - 1;
  }

  void append_leaves(const Label& label, Label& leaves) const {
    for (const int axis : label)
      axes_[axis].parts.empty() ? leaves.push_back(axis) : append_leaves(axes_[axis].parts, leaves);
  }

  Label leaves_of(const Tensor& tensor, int begin, int end) const {
    Label leaves;
    for (int axis = begin; axis < end; ++axis) append_leaves(tensor.labels[axis].value_or(Label()), leaves);
    return leaves;
  }

  Label axes_in_use(const Tensor& tensor) const { return leaves_of(tensor, 0, static_cast<int>(tensor.labels.size())); }

  // Takes from the inner end of `leaves` the axes that make up `extent`, splitting one if need be.
  std::optional<Label> take(Label& leaves, Size extent) {
    Label taken;
    while (!same(extent, 1)) {
      if (leaves.empty()) return std::nullopt;
      const int axis = leaves.back();
      const Size length = axes_[axis].extent;
      leaves.pop_back();
      if (divides(length, extent)) {
        taken.insert(taken.begin(), axis);
        extent = extent / length;
      } else if (divides(extent, length)) {
        const Label parts = {new_axis(length / extent), new_axis(extent)};
        axes_[axis].parts = parts;
        leaves.push_back(parts[0]);
        taken.insert(taken.begin(), parts[1]);
        break;
      } else {
        return std::nullopt;
      }
    }
    return taken;
  }

  // Labels the run `to` from the run `from`. Says whether that was news.
  bool pass_on(Run from, Run to) {
    const auto labelled = [&](Run run) {
      const auto& labels = tensor(run.node).labels;
      return std::all_of(labels.begin() + run.begin, labels.begin() + run.end,
                         [](auto& label) { return label.has_value(); });
    };
    if (labelled(to) || !labelled(from)) return false;
    Label leaves = leaves_of(tensor(from.node), from.begin, from.end);
    Tensor& target = tensor(to.node);
    bool news = false;
    for (int axis = to.end - 1; axis >= to.begin; --axis) {
      std::optional<Label> label = take(leaves, graph_[to.node].shape[axis]);
      if (!label) break;
      const Label used = axes_in_use(target);
      if (target.labels[axis] || std::ranges::find_first_of(*label, used) != label->end()) continue;
      target.labels[axis] = std::move(label);
      target.runs_backward[axis] = tensor(from.node).runs_backward[from.begin] != from.is_flipped;
      news = true;
    }
    return news;
  }

  void spread_from(NodeId start) {
    for (std::deque<NodeId> pending = {start}; !pending.empty(); pending.pop_front()) {
      for (const auto& [own, other] : tensor(pending.front()).links) {
        if (pass_on(own, other)) pending.push_back(other.node);
      }
    }
  }

  // Gives an anchor's unlabelled axes some that it does not use yet, of extents that are provably the same.
  bool complete(NodeId id) {
    Tensor& anchor = tensor(id);
    bool news = false;
    for (size_t axis = anchor.labels.size(); axis-- > 0;) {
      if (anchor.labels[axis]) continue;
      anchor.labels[axis] = has_nested_dots_ && id != lender_ ? axes_of_nested(id, static_cast<int>(axis))
                                                              : spare_axes(graph_[id].shape[axis], axes_in_use(anchor));
      if (!anchor.labels[axis]) return false;
      news = true;
    }
    if (news) spread_from(id);
    return true;
  }

  // No tensor has all the axes of nested dots, so each adds what it lacks. What one of them sums over is its own.
  std::optional<Label> axes_of_nested(NodeId id, int axis) {
    Label taken = axes_in_use(tensor(id));
    bool is_operand = false;
    bool is_summed = false;
    for (const NodeId dot : dots_) {
      const NodeId operand = graph_[dot].operands[0];
      const int summed = graph_[dot].reduced_axes()[0];
      std::ranges::copy(leaves_of(tensor(operand), summed, summed + 1), std::back_inserter(taken));
      is_operand = is_operand || operand == id;
      is_summed = is_summed || (operand == id && summed == axis);
    }
    std::optional<Label> spare = is_summed ? std::nullopt : spare_axes(graph_[id].shape[axis], taken);
    if (spare || !is_operand) return spare;
    return Label{roots_.emplace_back(new_axis(graph_[id].shape[axis]))};
  }

  std::optional<Label> spare_axes(const Size& extent, const Label& used) const {
    Label all;
    append_leaves(roots_, all);
    for (auto end = all.end(); end != all.begin(); --end) {
      Size length = 1;
      for (auto begin = end; begin != all.begin() && std::ranges::count(used, begin[-1]) == 0;) {
        length = length * axes_[*--begin].extent;
        if (length == extent) return Label(begin, end);
      }
    }
    return std::nullopt;
  }

  Space number_axes() {
    Label order;
    append_leaves(roots_, order);
    Space space{.lender = lender_};
    std::vector<Index> indices(axes_.size());
    for (const int axis : order) {
      indices[axis] = axis_index(static_cast<int>(space.axes.size()), axes_[axis].extent);
      space.axes.push_back(axes_[axis].extent);
    }
    for (const NodeId id : anchors_) {
      std::vector<Index> coordinates(graph_[id].shape.size());
      for (int axis = 0; axis < std::ssize(coordinates); ++axis) {
        for (const int leaf : leaves_of(tensor(id), axis, axis + 1)) {
          coordinates[axis] = coordinates[axis] * axes_[leaf].extent + indices[leaf];
        }
        if (tensor(id).runs_backward[axis]) coordinates[axis] = coordinates[axis] * -1 + (graph_[id].shape[axis] - 1);
      }
      space.coordinates[id] = std::move(coordinates);
    }
    return space;
  }

  const Graph& graph_;
  std::vector<NodeId> anchors_;
  std::vector<NodeId> reduced_;
  NodeId lender_ = 0;
  // The builder may then find a reduction its place within a window.
  bool has_sort_ = false;
  std::vector<NodeId> dots_;
  // They, and all that is made of them.
  std::set<NodeId> after_dots_;
  bool has_nested_dots_ = false;
  std::unordered_map<NodeId, Tensor> tensors_;
  std::vector<Axis> axes_;
  Label roots_;
};

}  // namespace

Index axis_index(int id, const Size& extent) {
  return Index(Variable{Variable::Role::kAxis, id, fmt::format("${}", id), extent});
}

OrRefusal<Space> find_space(const Program& program, const Segment& segment) {
  return SpaceFinder(program, segment).find();
}

Refusal misfit(const Graph& graph, NodeId id, NodeId lender) {
  return refuse<"'{}' {} does not fit the iteration space of '{}' {}">(
      name_of(graph, id), to_string(graph[id].shape), name_of(graph, lender), to_string(graph[lender].shape));
}

std::vector<AxisRuns> match_reshape(const Shape& first, const Shape& second) {
  std::vector<AxisRuns> matches;
  for (int a = 0, b = 0;;) {
    while (a < std::ssize(first) && same(first[a], 1)) ++a;
    while (b < std::ssize(second) && same(second[b], 1)) ++b;
    if (a == std::ssize(first) || b == std::ssize(second)) return matches;
    AxisRuns runs{.first_begin = a, .second_begin = b};
    // Dynamic runs that never prove equal end with the shapes.
    Size left = first[a++];
    Size right = second[b++];
    while (!same(left, right) && (a < std::ssize(first) || b < std::ssize(second))) {
      const bool is_short = left.is_dynamic() || right.is_dynamic() ? !divides(right, left) : at_most(left, right);
      if (b == std::ssize(second) || (a < std::ssize(first) && is_short)) {
        left = left * first[a++];
      } else {
        right = right * second[b++];
      }
    }
    runs.first_end = a;
    runs.second_end = b;
    matches.push_back(runs);
  }
}

}  // namespace kerf
