// The interpreter's one kernel. It runs any op on any layout, both given as data.
#pragma once

#include <cmath>

#include "core/graph/builder.h"
#include "core/reference/compensated_sum.h"
#include "core/reference/philox.h"

namespace kerf::interpreter {

constexpr int kTensors = 4;

enum class Action : int {
  kCopy,
  kApply,     // `op`, to one or two operands
  kSelect,    // the second operand or the third, by the first
  kPosition,  // in row-major order
  kRandom,    // from the seed and the position
  kLookUp,    // the first operand, moved along one axis by the second
  kScatter,   // the result, moved along one axis by the second operand, takes the first or adds it
  kFold,      // each run of a row, with `op`
  kFindBest,  // the first position in a row that `op` prefers to all others
  kScan,      // as kFold, but it writes each step
  kSort,      // each row: its values or their positions, as `op` says; descending if `identity` is 1
  kMultiply,  // matrices, as operands of [..., M, K, N]; a row has K * N positions, a run N, and `axis_extent` is M
};

struct Strided {
  uint64_t address;  // 0 if every element is `number`
  Element number;
  int64_t strides[kMaxRank];  // in bytes
  DType dtype;
};

// The positions of `extents` form rows. An item of work is one run of a row. A reduction writes an element for each
// item, densely; any other action writes an element for each position.
struct Step {
  Strided tensors[kTensors];  // the result, then the operands
  int64_t extents[kMaxRank];
  int64_t row_length;
  int64_t run_length;
  int64_t items;
  Element identity;
  // Of a lookup or a scatter. An index out of range is reported by writing `node` to `fault`.
  int64_t axis_extent;
  int64_t axis_stride;
  uint64_t fault;
  int node;
  int rank;  // at least 1
  int result_bytes;
  Action action;
  Op op;
  DType type;  // that the operands are converted to
  bool is_real;
};

class Cursor {
 public:
  Cursor(const Step& step, int64_t position) : step_(step) { move_to(position); }

  int64_t position() const { return position_; }
  uint64_t address(int tensor) const { return addresses_[tensor]; }

  Element read(int tensor, DType as, int64_t offset = 0) const {
    const Strided& from = step_.tensors[tensor];
    const Element value = from.address == 0
                              ? from.number
                              : read_element(reinterpret_cast<const void*>(addresses_[tensor] + offset), from.dtype);
    return from.dtype == as ? value : convert(value, from.dtype, as);
  }

  void advance() {
    if (--left_in_line_ == 0) return move_to(position_ + 1);
    ++position_;
    for (int tensor = 0; tensor < kTensors; ++tensor)
      addresses_[tensor] += step_.tensors[tensor].strides[step_.rank - 1];
  }

 private:
  void move_to(int64_t position) {
    position_ = position;
    left_in_line_ = step_.extents[step_.rank - 1] - position % step_.extents[step_.rank - 1];
    for (int tensor = 0; tensor < kTensors; ++tensor) addresses_[tensor] = step_.tensors[tensor].address;
    for (int axis = step_.rank - 1; axis >= 0; position /= step_.extents[axis--]) {
      for (int tensor = 0; tensor < kTensors; ++tensor)
        addresses_[tensor] += position % step_.extents[axis] * step_.tensors[tensor].strides[axis];
    }
  }

  const Step& step_;
  int64_t position_ = 0;
  int64_t left_in_line_ = 0;
  uint64_t addresses_[kTensors] = {};
};

inline void write_result(const Step& step, uint64_t address, Element value) {
  const DType dtype = step.tensors[0].dtype;
  // A half is the rounding of an f32.
  if (dtype == DType::kF16 || dtype == DType::kBF16) value = convert(value, DType::kF64, DType::kF32);
  write_element(reinterpret_cast<void*>(address), dtype, value);
}

inline int64_t indexed_offset(const Step& step, const Cursor& at) {
  const int64_t index = at.read(2, DType::kI64).integer;
  if (index >= 0 && index < step.axis_extent) return index * step.axis_stride;
  *reinterpret_cast<int*>(step.fault) = step.node;
  return 0;
}

inline Element element_at(const Step& step, const Cursor& at) {
  Element value;
  if (step.action == Action::kApply) return apply(step.op, step.type, at.read(1, step.type), at.read(2, step.type));
  if (step.action == Action::kPosition) {
    value.integer = at.position();
    return convert(value, DType::kI64, step.type);
  }
  if (step.action == Action::kRandom) {
    value.real = uniform_at(at.read(1, DType::kI64).integer, at.position());
    return value;
  }
  if (step.action == Action::kSelect)
    return at.read(1, DType::kBool).integer != 0 ? at.read(2, step.type) : at.read(3, step.type);
  return at.read(1, step.type, step.action == Action::kLookUp ? indexed_offset(step, at) : 0);
}

inline void scatter_element(const Step& step, const Cursor& at) {
  const int64_t offset = indexed_offset(step, at);
  const Element value = at.read(1, step.type);
  write_result(step, at.address(0) + offset,
               step.op == Op::kScatter ? value : apply(Op::kAdd, step.type, at.read(0, step.type, offset), value));
}

inline void scan_row(const Step& step, Cursor& at, int64_t count) {
  const bool sums = step.op == Op::kAdd && step.is_real;
  CompensatedSum sum;
  Element running = step.identity;
  for (int64_t done = 0; done < count; ++done, at.advance()) {
    const Element value = at.read(1, step.type);
    if (sums) sum.add(value.real);
    running = sums ? Element{.real = sum.result()} : apply(step.op, step.type, running, value);
    write_result(step, at.address(0), running);
  }
}

inline void run_item(const Step& step, int64_t item) {
  const int64_t runs = (step.row_length + step.run_length - 1) / step.run_length;
  const int64_t first = item % runs * step.run_length;
  const int64_t count = step.row_length - first < step.run_length ? step.row_length - first : step.run_length;
  Cursor at(step, item / runs * step.row_length + first);
  if (step.action == Action::kScatter) {
    for (int64_t done = 0; done < count; ++done, at.advance()) scatter_element(step, at);
    return;
  }
  if (step.action < Action::kFold) {
    for (int64_t done = 0; done < count; ++done, at.advance()) write_result(step, at.address(0), element_at(step, at));
    return;
  }
  if (step.action == Action::kScan) return scan_row(step, at, count);
  const uint64_t place = step.tensors[0].address + item * step.result_bytes;
  if (step.action == Action::kFold && step.op == Op::kAdd && step.is_real) {
    CompensatedSum sum;
    for (int64_t done = 0; done < count; ++done, at.advance()) sum.add(at.read(1, step.type).real);
    return write_result(step, place, {.real = sum.result()});
  }
  Element result = step.identity;
  Element best;
  for (int64_t done = 0; done < count; ++done, at.advance()) {
    const Element value = at.read(1, step.type);
    const bool folds = step.action == Action::kFold;
    const Element outcome = apply(step.op, step.type, value, folds ? result : best);
    const bool is_first_nan = step.is_real && std::isnan(value.real) && !std::isnan(best.real);
    if (folds) {
      result = outcome;
    } else if (done == 0 || is_first_nan || outcome.integer != 0) {
      best = value;
      result.integer = done;
    }
  }
  write_result(step, place, result);
}

}  // namespace kerf::interpreter
