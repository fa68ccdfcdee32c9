// A kernel before it is scheduled: one iteration space, and a DAG of scalars over it. Views have vanished into indices.
#pragma once

#include <functional>
#include <unordered_map>

#include "core/graph/program.h"
#include "core/symbolic/index.h"

namespace kerf {

using ScalarId = int;
// A bit for each axis. Axes have 2 elements or more, so there are fewer than 64.
using AxisSet = uint64_t;

inline AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }
std::vector<int> axes_in(AxisSet set);
AxisSet axes_of(const Index& index);

//   kLiteral        constant
//   kScalar         the number node `source`, which the host computes
//   kIota           index
//   kTest           whether mask holds
//   kRand           uniform_at(operand 0, index)
//   kLoad           buffer `source` at index, or 0 outside mask
//   kCheckedIndex   operand 0 if it is in [0, index), else 0; under mask, it then reports the node `source`
//   kCast           operand 0, rounded to `stored`
//   kSum            of operand 0, or of the product of two operands
//   kDot            of the products of its two operands, tile by tile (dots.h)
//   kArgMax         operand 1 where operand 0 is greatest
//   a scan          of its operands along `reduced`, in the order of index
//   a sort          likewise; descending if constant is 1
struct Scalar {
  Op op = Op::kLiteral;
  DType dtype = DType::kF32;  // never a half type
  // The narrowest type that holds the value exactly.
  std::optional<DType> stored;
  // The op's own, then those that `index` and `mask` refer to.
  std::vector<ScalarId> operands;
  Index index;
  Mask mask;
  int source = 0;
  Element constant;
  AxisSet axes = 0;     // that the value depends on; for a reduction, those that it keeps
  AxisSet reduced = 0;  // or that it scans or sorts
  // The branches that it is inside (branches.h).
  int depth = 0;
  std::string name;

  DType storage_type() const { return stored.value_or(dtype); }
  // Cheaper to write out at each use than to name.
  bool is_immediate() const { return op == Op::kLiteral || op == Op::kScalar; }
};

struct Store {
  ScalarId value = 0;
  int buffer = 0;
  Index offset;
  // Along the other axes, the first position writes for all.
  AxisSet axes = 0;
  // Where the space is larger than the tensor.
  Mask mask;
  // Where stores may meet, they take effect in the order of this index.
  Index order;
  bool adds = false;
  // Whether `offset` and `mask` use scalars (scatter.h). Those are among what `value` is computed from.
  bool is_scattered = false;
};

struct Kernel {
  std::vector<Size> axes;  // outermost in memory first
  std::vector<Buffer> buffers;
  std::vector<Scalar> scalars;  // operands first
  std::vector<Store> stores;

  const Scalar& operator[](ScalarId id) const { return scalars[id]; }
  ScalarId size() const { return static_cast<ScalarId>(scalars.size()); }
  Index axis(int id) const;
  AxisSet all_axes() const { return axis_bit(static_cast<int>(axes.size())) - 1; }
  Size extent(const std::vector<int>& some_axes) const;
  int64_t elements(AxisSet set) const;
  bool has(OpKind kind) const;
  bool has(Op op) const;
  bool overwrites_input(const Store& store) const { return buffers[store.buffer].role == Buffer::Role::kInput; }

  void for_each_index(const std::function<void(Index&)>& visit);
  // A bound on every index, and on the size of the space.
  int64_t index_bound() const;
};

// "%7", or "%7 (mean)" if the scalar has a name.
std::string describe(const Kernel& kernel, ScalarId id);
std::string to_string(const Kernel& kernel);

// Adds scalars to a kernel, sharing equal ones and working out what each depends on.
class KernelWriter {
 public:
  explicit KernelWriter(Kernel& kernel) : kernel_(kernel) {}

  ScalarId add(Scalar scalar);
  // An integer scalar that lies in [0, extent), for use in indices.
  static Index as_index(ScalarId id, const Size& extent);

 private:
  Kernel& kernel_;
  // By hash.
  std::unordered_multimap<uint64_t, ScalarId> known_;
};

// The kernel with only these scalars, in this order.
Kernel renumbered(const Kernel& kernel, const std::vector<ScalarId>& order);
// The kernel without the scalars that no store needs.
Kernel pruned(const Kernel& kernel);

}  // namespace kerf
