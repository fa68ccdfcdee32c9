#include "core/kernel/kernel.h"

#include <algorithm>
#include <bit>

#include "core/kernel/space.h"
#include "core/support/hash.h"
#include "core/symbolic/identity.h"

namespace kerf {
namespace {

template <class Indexed, class Visit>
void visit_indices(Indexed& scalar, const Visit& visit) {
  visit(scalar.index);
  for (auto& condition : scalar.mask) visit(condition.index);
}

std::string axis_names(AxisSet set) {
  std::string text;
  for (const int axis : axes_in(set)) text += fmt::format("{}${}", text.empty() ? "" : " ", axis);
  return text;
}

std::string definition(const Kernel& kernel, const Scalar& scalar) {
  const std::string where = scalar.mask.empty() ? "" : " if " + to_string(scalar.mask);
  std::vector<std::string> operands;
  operands.reserve(scalar.operands.size());
  for (const ScalarId id : scalar.operands) operands.push_back(fmt::format("%{}", id));
  if (is_scan(scalar.op) || is_sort(scalar.op)) {
    return fmt::format("{}({}) along {}{}{}", info(scalar.op).name, fmt::join(operands, ", "), scalar.index.text(),
                       scalar.constant.integer != 0 ? ", descending" : "", where);
  }
  switch (scalar.op) {
    case Op::kLiteral: return to_string(scalar.constant, scalar.dtype);
    case Op::kScalar: return "argument " + scalar.name;
    case Op::kIota: return scalar.index.text();
    case Op::kTest: return to_string(scalar.mask);
    case Op::kLoad: return fmt::format("{}[{}]{}", kernel.buffers[scalar.source].name, scalar.index.text(), where);
    case Op::kRand:
    case Op::kCheckedIndex:
      return fmt::format("{}({}, {}){}", info(scalar.op).name, operands[0], scalar.index.text(), where);
    case Op::kCast: return fmt::format("cast({}, {})", operands[0], name_of(scalar.storage_type()));
    default:
      return fmt::format("{}({}){}", info(scalar.op).name,
                         fmt::join(operands, scalar.op == Op::kSum || scalar.op == Op::kDot ? " * " : ", "),
                         scalar.reduced == 0 ? "" : " over " + axis_names(scalar.reduced));
  }
}

// Loads of the same elements in this call are one, however their sizes are spelt.
bool is_same_value(const Scalar& a, const Scalar& b) {
  const auto plain_fields = [](const Scalar& s) {
    return std::tuple(s.op, s.storage_type(), s.source, std::bit_cast<int64_t>(s.constant), s.axes, s.reduced);
  };
  return plain_fields(a) == plain_fields(b) && a.operands == b.operands && is_identical(a.mask, b.mask) &&
         (a.op == Op::kLoad ? a.index == b.index : is_identical(a.index, b.index));
}

Index with_ids(const Index& index, const std::vector<ScalarId>& ids) {
  return index.substitute([&](const Variable& variable) -> std::optional<Index> {
    if (variable.role != Variable::Role::kScalar) return std::nullopt;
    return KernelWriter::as_index(ids[variable.id], variable.extent);
  });
}

}  // namespace

std::vector<int> axes_in(AxisSet set) {
  std::vector<int> axes;
  for (; set != 0; set &= set - 1) axes.push_back(std::countr_zero(set));
  return axes;
}

AxisSet axes_of(const Index& index) {
  AxisSet set = 0;
  index.for_each_variable([&](const Variable& variable) {
    if (variable.role == Variable::Role::kAxis) set |= axis_bit(variable.id);
  });
  return set;
}

Index Kernel::axis(int id) const { return axis_index(id, axes[id]); }

Size Kernel::extent(const std::vector<int>& some_axes) const {
  Size length = 1;
  for (const int id : some_axes) length = length * axes[id];
  return length;
}

int64_t Kernel::elements(AxisSet set) const {
  int64_t count = 1;
  for (; set != 0; set &= set - 1) count *= axes[std::countr_zero(set)].value();
  return count;
}

bool Kernel::has(OpKind kind) const {
  return std::ranges::any_of(scalars, [&](const Scalar& scalar) { return info(scalar.op).kind == kind; });
}

bool Kernel::has(Op op) const { return std::ranges::count(scalars, op, &Scalar::op) > 0; }

void Kernel::for_each_index(const std::function<void(Index&)>& visit) {
  for (Scalar& scalar : scalars) visit_indices(scalar, visit);
  for (Store& store : stores) {
    visit(store.offset);
    visit(store.order);
    for (Condition& condition : store.mask) visit(condition.index);
  }
}

int64_t Kernel::index_bound() const {
  // No loop counts through all the axes of a dot.
  int64_t bound = has(Op::kDot) ? 0 : elements(all_axes());
  const auto include = [&](const Index& index, const Mask& mask) {
    bound = std::max(bound, index.magnitude());
    for (const Condition& condition : mask)
      bound = std::max({bound, condition.index.magnitude(), std::abs(condition.bound.value())});
  };
  for (const Scalar& scalar : scalars) include(scalar.index, scalar.mask);
  for (const Store& store : stores) include(store.offset, store.mask);
  return bound;
}

std::string describe(const Kernel& kernel, ScalarId id) {
  return kernel[id].name.empty() ? fmt::format("%{}", id) : fmt::format("%{} ({})", id, kernel[id].name);
}

std::string to_string(const Kernel& kernel) {
  std::string text;
  for (size_t axis = 0; axis < kernel.axes.size(); ++axis) {
    const Size& extent = kernel.axes[axis];
    text += fmt::format("axis ${} < {}{}\n", axis, extent.text(),
                        extent.is_constant() ? "" : fmt::format(" = {}", extent.value()));
  }
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    text += fmt::format("{:<55} # {}[{}]{}{}\n",
                        fmt::format("{}%{} = {}", std::string(2 * static_cast<size_t>(scalar.depth), ' '), id,
                                    definition(kernel, scalar)),
                        name_of(scalar.storage_type()), axis_names(scalar.axes), scalar.name.empty() ? "" : " ",
                        scalar.name);
  }
  for (const Store& store : kernel.stores) {
    text += fmt::format("{}[{}] {} %{}{}{}\n", kernel.buffers[store.buffer].name, store.offset.text(),
                        store.adds ? "+=" : "=", store.value, store.mask.empty() ? "" : " if " + to_string(store.mask),
                        store.order == 0 ? "" : ", in the order of " + store.order.text());
  }
  return text;
}

ScalarId KernelWriter::add(Scalar scalar) {
  visit_indices(scalar, [&](const Index& index) {
    index.for_each_variable([&](const Variable& variable) {
      if (variable.role == Variable::Role::kAxis) {
        scalar.axes |= axis_bit(variable.id);
      } else if (std::ranges::count(scalar.operands, variable.id) == 0) {
        scalar.operands.push_back(variable.id);
      }
    });
  });
  if (!is_reduction(scalar.op)) {
    for (const ScalarId operand : scalar.operands) scalar.axes |= kernel_[operand].axes;
  }
  const uint64_t hash =
      hash_parts(scalar.op, hash_each(scalar.operands, std::identity()), hash_index(scalar.index),
                 hash_mask(scalar.mask), scalar.source, std::bit_cast<int64_t>(scalar.constant), scalar.axes);
  for (auto [known, end] = known_.equal_range(hash); known != end; ++known) {
    if (is_same_value(kernel_[known->second], scalar)) return known->second;
  }
  kernel_.scalars.push_back(std::move(scalar));
  return known_.emplace(hash, kernel_.size() - 1)->second;
}

Index KernelWriter::as_index(ScalarId id, const Size& extent) {
  return same(extent, 1) ? Index() : Index(Variable{Variable::Role::kScalar, id, fmt::format("%{}", id), extent});
}

Kernel renumbered(const Kernel& kernel, const std::vector<ScalarId>& order) {
  Kernel result{.axes = kernel.axes, .buffers = kernel.buffers, .stores = kernel.stores};
  std::vector<ScalarId> ids(kernel.scalars.size());
  for (const ScalarId id : order) {
    ids[id] = result.size();
    Scalar& scalar = result.scalars.emplace_back(kernel[id]);
    for (ScalarId& operand : scalar.operands) operand = ids[operand];
    if (!scalar.operands.empty()) visit_indices(scalar, [&](Index& index) { index = with_ids(index, ids); });
  }
  for (Store& store : result.stores) {
    store.value = ids[store.value];
    if (!store.is_scattered) continue;
    store.offset = with_ids(store.offset, ids);
    for (Condition& condition : store.mask) condition.index = with_ids(condition.index, ids);
  }
  return result;
}

Kernel pruned(const Kernel& kernel) {
  std::vector<bool> live(kernel.scalars.size());
  for (const Store& store : kernel.stores) live[store.value] = true;
  for (ScalarId id = kernel.size() - 1; id >= 0; --id) {
    for (const ScalarId operand : kernel[id].operands) live[operand] = live[operand] || live[id];
  }
  std::vector<ScalarId> order;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    if (live[id]) order.push_back(id);
  }
  return renumbered(kernel, order);
}

}  // namespace kerf
