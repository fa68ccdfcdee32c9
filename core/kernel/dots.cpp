#include "core/kernel/dots.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/kernel/axis_order.h"
#include "core/kernel/visibility.h"
#include "core/kernel/weights.h"

namespace kerf {
namespace {

// A smaller result wastes most of the smallest tile, and its operands are reread from the caches as cheaply.
constexpr int64_t kMostUntiledResults = 32;
// A CPU reads a matrix from memory a fifth faster if it takes several rows at once, as only its tiles do.
constexpr int64_t kLeastStreamedElements = 1 << 16;
constexpr int64_t kLeastStreamedTerms = 64;
// A GPU's outer reduction of less is mostly the trips in which its blocks merge. A byte costs a tile as much as a half.
constexpr int64_t kLeastReducedBytes = 8 << 20;

std::vector<bool> made_of(const Kernel& kernel, const std::function<bool(ScalarId)>& is_source) {
  std::vector<bool> made(kernel.scalars.size());
  for (ScalarId id = 0; id < kernel.size(); ++id)
    made[id] = is_source(id) || std::ranges::any_of(kernel[id].operands, [&](ScalarId from) { return made[from]; });
  return made;
}

// The axes that only one operand of a dot has.
AxisSet own_axes(const Kernel& kernel, const Scalar& dot, int which) {
  return kernel[dot.operands[which]].axes & ~kernel[dot.operands[1 - which]].axes & ~dot.reduced;
}

bool has_every_value_of(DType wide, DType narrow) {
  if (wide == narrow || narrow == DType::kBool) return true;
  return size_of(narrow) < size_of(wide) &&
         (is_float(wide) ? size_of(narrow) == 1 || is_float(narrow) || size_of(wide) > 2 : !is_float(narrow));
}

std::vector<bool> held_exactly_by(const Kernel& kernel, DType type) {
  std::vector<bool> held;
  for (const Scalar& scalar : kernel.scalars) {
    bool fits = has_every_value_of(type, scalar.storage_type());
    if (scalar.op == Op::kLiteral) {
      const Element back = convert(convert(scalar.constant, scalar.dtype, type), type, scalar.dtype);
      fits = back.integer == scalar.constant.integer;
    } else if (scalar.op == Op::kWhere) {
      fits = held[scalar.operands[1]] && held[scalar.operands[2]];
    } else if (scalar.op == Op::kCast) {
      const DType from = kernel[scalar.operands[0]].storage_type();
      fits = fits || (held[scalar.operands[0]] && has_every_value_of(scalar.storage_type(), from));
    }
    held.push_back(fits);
  }
  return held;
}

DType tile_type(const Kernel& kernel, const Scalar& dot) {
  using enum DType;
  if (size_of(dot.dtype) == 8) return dot.dtype;
  for (const DType type : is_float(dot.dtype) ? std::array{kF16, kBF16} : std::array{kI8, kU8}) {
    const std::vector<bool> held = held_exactly_by(kernel, type);
    if (held[dot.operands[0]] && held[dot.operands[1]]) return type;
  }
  return dot.dtype;
}

void turn_into_sums(Kernel& kernel) {
  std::vector<ScalarId> order;
  for (ScalarId id = 0, end = kernel.size(); id < end; order.push_back(id++)) {
    if (kernel[id].op != Op::kDot) continue;
    kernel.scalars[id].op = Op::kSum;
    if (is_float(kernel[id].dtype)) continue;
    const std::vector<ScalarId> factors = std::exchange(kernel.scalars[id].operands, {kernel.size()});
    order.push_back(kernel.size());
    kernel.scalars.push_back({.op = Op::kMul,
                              .dtype = kernel[id].dtype,
                              .operands = factors,
                              .axes = kernel[factors[0]].axes | kernel[factors[1]].axes});
  }
  kernel = renumbered(kernel, order);
}

class DotFinder {
 public:
  explicit DotFinder(const Kernel& kernel) : kernel_(kernel) {}

  // Throws Refusal.
  Dots find() {
    sort_reductions();
    dots_.inner.empty() ? assign_axes() : assign_nested_axes();
    AxisSet placed = dots_.rows | dots_.columns | dots_.swept;
    for (const Dot& dot : dots_.inner) placed |= kernel_[dot.id].reduced;
    dots_.batch = kernel_.all_axes() & ~placed;
    for (Dot& dot : dots_.inner) orient(dot, dots_.inner[0], dots_.swept);
    for (Dot& dot : dots_.outer) orient(dot, dots_.outer[0], dots_.columns);
    check_scores();
    for (const Store& store : kernel_.stores) {
      const AxisSet axes = store.axes | kernel_[store.value].axes;
      if (store.is_scattered || dots_.is_score[store.value] ||
          (axes & ~(dots_.batch | dots_.rows | dots_.columns)) != 0)
        throw refuse<"'{}' would be stored while a dot is being summed">(kernel_.buffers[store.buffer].name);
    }
    return std::move(dots_);
  }

 private:
  bool is_made(const std::vector<bool>& made, ScalarId id) const {
    return std::ranges::any_of(kernel_[id].operands, [&](ScalarId from) { return made[from]; });
  }

  void sort_reductions() {
    const std::vector<bool> after = made_of(kernel_, [&](ScalarId id) { return kernel_[id].op == Op::kDot; });
    for (ScalarId id = 0; id < kernel_.size(); ++id) {
      const Scalar& scalar = kernel_[id];
      if (is_scan(scalar.op) || is_sort(scalar.op))
        throw refuse<"{} needs whole rows, and a dot gives tiles">(describe(kernel_, id));
      if (is_reduction(scalar.op) && (dots_.swept == 0 || is_made(after, id))) dots_.swept = scalar.reduced;
    }
    for (ScalarId id = 0; id < kernel_.size(); ++id) {
      const Scalar& scalar = kernel_[id];
      if (!is_reduction(scalar.op)) continue;
      const bool is_swept = scalar.reduced == dots_.swept;
      if (scalar.op == Op::kDot && (is_swept || (!is_made(after, id) && (scalar.axes & dots_.swept) == dots_.swept))) {
        (is_swept ? dots_.outer : dots_.inner).push_back({.id = id, .type = tile_type(kernel_, scalar)});
      } else if (is_swept && (is_made(after, id) || notes_kept_weights(scalar)) && !finds_position(scalar.op)) {
        dots_.statistics.push_back(id);
      } else {
        throw refuse<"{} does not fit the sweep of the dots">(describe(kernel_, id));
      }
    }
    dots_.is_score.resize(kernel_.scalars.size());
    for (const Dot& dot : dots_.inner) {
      dots_.is_score[dot.id] = true;
      if (kernel_.elements(kernel_[dot.id].reduced) > kMaxInnerTerms)
        throw refuse<"{} has over {} terms, so it is not computed within another's sweep">(describe(kernel_, dot.id),
                                                                                           kMaxInnerTerms);
    }
    for (ScalarId id = 0; id < kernel_.size(); ++id)
      dots_.is_score[id] = dots_.is_score[id] || (!is_reduction(kernel_[id].op) && is_made(dots_.is_score, id));
  }

  // The columns are where the stores are contiguous.
  void assign_axes() {
    const Scalar& first = kernel_[dots_.outer[0].id];
    dots_.rows = own_axes(kernel_, first, 0);
    dots_.columns = own_axes(kernel_, first, 1);
    const std::vector<Access> accesses = accesses_of(kernel_);
    const std::vector<int> order = memory_order(kernel_, std::ranges::max(accesses, {}, [&](const Access& access) {
                                                  return access.is_store() ? access.buffer->bytes() : -1;
                                                }));
    if (!order.empty() && (dots_.rows & axis_bit(order.back())) != 0) std::swap(dots_.rows, dots_.columns);
  }

  void assign_nested_axes() {
    const Scalar& first = kernel_[dots_.inner[0].id];
    dots_.rows = own_axes(kernel_, first, (kernel_[first.operands[0]].axes & dots_.swept) != 0 ? 1 : 0);
    for (const Dot& dot : dots_.outer) {
      dots_.columns |= kernel_[dot.id].axes & ~first.axes;
      for (const ScalarId operand : kernel_[dot.id].operands)
        dots_.rows &= dots_.is_score[operand] ? kernel_.all_axes() : ~kernel_[operand].axes;
    }
    // Heads that share their keys would be rows too, but a mask then empties no tile.
    for (const Visibility& visibility : find_visibilities(kernel_, dots_.swept)) {
      if (const AxisSet along = axes_of(visibility.margin) & dots_.rows; along != 0) dots_.rows = along;
    }
  }

  void orient(Dot& dot, const Dot& first, AxisSet columns) const {
    const Scalar& scalar = kernel_[dot.id];
    const auto fits = [&](ScalarId left, ScalarId right) {
      return (kernel_[left].axes & ~(dots_.batch | dots_.rows | scalar.reduced)) == 0 &&
             (kernel_[right].axes & ~(dots_.batch | columns | scalar.reduced)) == 0 && !dots_.is_score[right];
    };
    dot.left = scalar.operands[0];
    dot.right = scalar.operands[1];
    if (!fits(dot.left, dot.right)) std::swap(dot.left, dot.right);
    if (!fits(dot.left, dot.right))
      throw refuse<"{} has other rows or columns than the first dot">(describe(kernel_, dot.id));
    if (dot.type != first.type || (!dots_.inner.empty() && scalar.dtype != kernel_[dots_.inner[0].id].dtype))
      throw refuse<"{} multiplies another type than the first dot">(describe(kernel_, dot.id));
  }

  void check_scores() {
    const std::vector<bool> late = made_of(kernel_, [&](ScalarId id) { return kernel_[id].reduced == dots_.swept; });
    for (const Dot& dot : dots_.outer) {
      if (late[dot.right] || dots_.is_score[dot.left] == dots_.inner.empty() || (late[dot.left] && dots_.inner.empty()))
        throw refuse<"an operand of {} is not known when the sweep needs it">(describe(kernel_, dot.id));
      if (!dots_.inner.empty() && !is_float(dot.type))
        throw refuse<"the scores of {} are integers">(describe(kernel_, dot.id));
    }
    // Of a score that is proportional to a weight: the most that it may be of that.
    std::vector<std::optional<double>> gains(kernel_.scalars.size());
    std::optional<RunningMaximum>& maximum = dots_.maximum;
    for (ScalarId id = 0; id < kernel_.size(); ++id) {
      const Scalar& scalar = kernel_[id];
      if (dots_.is_score[id] && is_weight(kernel_, scalar)) {
        const ScalarId greatest = kernel_[scalar.operands[0]].operands[1];
        if (!maximum && !is_made(late, greatest) && dots_.is_score[kernel_[greatest].operands[0]]) maximum = {greatest};
        if (maximum && maximum->id == greatest) gains[id] = 1;
      }
      const auto weighing =
          std::ranges::find_if(scalar.operands, [&](ScalarId from) { return gains[from].has_value(); });
      const bool by_one = weighing != scalar.operands.end() &&
                          std::ranges::count_if(scalar.operands, [&](ScalarId from) { return late[from]; }) == 1;
      if (scalar.reduced != dots_.swept) {
        const auto own =
            by_one ? gain_of(kernel_, scalar, static_cast<int>(weighing - scalar.operands.begin())) : std::nullopt;
        // Under the maximum so far a weight is larger, and may overflow where the formula's does not.
        if (own && (scalar.stored != DType::kF16 || *gains[*weighing] <= kLargestGain))
          gains[id] = *gains[*weighing] * *own;
        continue;
      }
      if (scalar.op != Op::kDot && (scalar.axes & ~(dots_.batch | dots_.rows)) != 0)
        throw refuse<"{} is no statistic of a row of scores">(describe(kernel_, id));
      if (!is_made(late, id)) continue;
      if (!by_one || (scalar.op != Op::kSum && scalar.op != Op::kDot))
        throw refuse<"{} would need a second sweep over the scores">(describe(kernel_, id));
      maximum->scaled.push_back(id);
    }
  }

  const Kernel& kernel_;
  Dots dots_;
};

// The load, if an operand is a large matrix that is at most cast.
std::optional<ScalarId> streamed_matrix(const Kernel& kernel, const Scalar& dot, int which) {
  ScalarId id = dot.operands[which];
  while (kernel[id].op == Op::kCast) id = kernel[id].operands[0];
  const bool is_streamed = kernel[id].op == Op::kLoad && kernel[id].operands.empty() &&
                           kernel.elements(own_axes(kernel, dot, which)) > kMostUntiledResults &&
                           kernel.elements(dot.reduced) >= kLeastStreamedTerms &&
                           kernel.elements(kernel[id].axes) >= kLeastStreamedElements;
  return is_streamed ? std::optional(id) : std::nullopt;
}

// Also if the other operand is a single row.
bool is_quicker_in_tiles(const Kernel& kernel, const Scalar& dot, int which, bool is_for_cpu) {
  const std::optional<ScalarId> matrix = streamed_matrix(kernel, dot, which);
  if (!matrix || is_for_cpu) return matrix.has_value();
  const Scalar& load = kernel[*matrix];
  // A reduction fuses with more, and a further launch would cost more than tiles gain.
  return kernel.elements(load.axes) * std::max(size_of(load.storage_type()), 2) < kLeastReducedBytes &&
         std::ranges::any_of(axes_in(own_axes(kernel, dot, which)),
                             [&](int axis) { return load.index.stride_of(kernel.axis(axis)) == 1; }) &&
         std::holds_alternative<Dots>(find_dots(kernel));
}

bool is_worth_tiles(const Kernel& kernel, bool is_for_cpu) {
  const std::vector<bool> after = made_of(kernel, [&](ScalarId id) { return kernel[id].op == Op::kDot; });
  return std::ranges::any_of(kernel.scalars, [&](const Scalar& dot) {
    if (is_reduction(dot.op) && std::ranges::any_of(dot.operands, [&](ScalarId id) { return after[id]; })) return true;
    if (dot.op != Op::kDot) return false;
    const AxisSet rows = own_axes(kernel, dot, 0);
    const AxisSet columns = own_axes(kernel, dot, 1);
    return (rows != 0 && columns != 0 && kernel.elements(rows | columns) > kMostUntiledResults) ||
           is_quicker_in_tiles(kernel, dot, 0, is_for_cpu) || is_quicker_in_tiles(kernel, dot, 1, is_for_cpu);
  });
}

}  // namespace

OrRefusal<Dots> find_dots(const Kernel& kernel) {
  try {
    return DotFinder(kernel).find();
  } catch (const Refusal& refusal) {
    return refusal;
  }
}

void settle_dots(Kernel& kernel, bool is_general, bool is_for_cpu) {
  if (!kernel.has(Op::kDot)) return;
  if (is_general || !is_worth_tiles(kernel, is_for_cpu)) return turn_into_sums(kernel);
  normalise_after_sums(kernel);
}

}  // namespace kerf
