#include "core/kernel/scatter.h"

#include <algorithm>

namespace kerf {
namespace {

ScalarId converted(const Kernel& kernel, KernelWriter& writer, ScalarId id, DType type) {
  return kernel[id].dtype == type ? id : writer.add({.op = Op::kCast, .dtype = type, .stored = type, .operands = {id}});
}

ScalarId truth(KernelWriter& writer, Op op, ScalarId a, ScalarId b) {
  return writer.add({.op = op, .dtype = DType::kBool, .operands = {a, b}});
}

Index order_of(const Kernel& kernel) {
  const auto ordered = std::ranges::find_if(kernel.stores, [](const Store& store) { return store.order != 0; });
  return ordered == kernel.stores.end() ? 0 : ordered->order;
}

}  // namespace

ScalarId confined(const Kernel& kernel, KernelWriter& writer, ScalarId index, const Size& extent, int outside) {
  const auto bound = [&](const Size& size) {
    return converted(kernel, writer, writer.add({.op = Op::kIota, .dtype = DType::kI64, .index = size}),
                     kernel[index].dtype);
  };
  const ScalarId is_not_below = truth(writer, Op::kGreaterEqual, index, bound(0));
  const ScalarId is_inside = truth(writer, Op::kAnd, is_not_below, truth(writer, Op::kLess, index, bound(extent)));
  const DType type = at_most(extent, INT32_MAX) ? DType::kI32 : kernel[index].dtype;
  const ScalarId narrowed = converted(kernel, writer, index, type);
  const ScalarId other = writer.add({.dtype = type, .constant = {.integer = outside}});
  return writer.add({.op = Op::kWhere, .dtype = type, .operands = {is_inside, narrowed, other}});
}

Store scattered_store(const Program& program, NodeId id, std::vector<Index> at, ScalarId index, ScalarId value,
                      const Kernel& kernel, KernelWriter& writer) {
  const Node& node = program.graph[id];
  const Size& extent = node.shape[node.axis()];
  const bool is_trusted = program.trusted.contains(id);
  Store store{.order = is_trusted ? 0 : at[node.axis()], .adds = node.op == Op::kScatterAdd, .is_scattered = true};
  if (store.order.offset() != 0) throw refuse<"a scatter would meet its indices in reverse">();
  for (const Index& coordinate : at) store.axes |= axes_of(coordinate);

  // A CPU's vectors of 64-bit integers are slow.
  if (kernel[index].dtype == DType::kI64 && at_most(extent, INT32_MAX))
    index = confined(kernel, writer, index, extent, -1);
  const ScalarId place = is_trusted ? confined(kernel, writer, index, extent)
                                    : writer.add({.op = Op::kCheckedIndex,
                                                  .dtype = kernel[index].dtype,
                                                  .operands = {index},
                                                  .index = extent,
                                                  .source = id});
  at[node.axis()] = KernelWriter::as_index(place, extent);
  store.offset = dot(at, program.homes.at(id).strides);

  // Through this choice, whoever asks what a store needs finds its place too. A walk may add nothing where it has no
  // place, which needs no branch.
  const DType type = kernel[value].dtype;
  ScalarId is_valid = truth(writer, Op::kEqual, place, index);
  ScalarId otherwise = value;
  if (store.adds && !is_trusted) {
    otherwise = writer.add({.dtype = type, .constant = is_float(type) ? Element{.real = -0.0} : Element{.integer = 0}});
  } else {
    const ScalarId flag = converted(kernel, writer, is_valid, DType::kI32);
    store.mask = {{KernelWriter::as_index(flag, 2), 1, false}};
    is_valid = converted(kernel, writer, flag, DType::kBool);
  }
  store.value = writer.add({.op = Op::kWhere, .dtype = type, .operands = {is_valid, value, otherwise}});
  return store;
}

std::vector<int> ordered_axes(const Kernel& kernel) {
  const Index order = order_of(kernel);
  std::vector<int> axes = axes_in(axes_of(order));
  std::ranges::stable_sort(axes, std::greater(),
                           [&](int axis) { return order.coefficient_of(kernel.axis(axis)).nominal(); });
  return axes;
}

std::optional<Refusal> find_scatter_race(const Kernel& kernel) {
  const Index order = order_of(kernel);
  for (const Store& store : kernel.stores) {
    if (!store.is_scattered) continue;
    const auto reads_it = [&](const Scalar& load) { return load.op == Op::kLoad && load.source == store.buffer; };
    if (std::ranges::count(kernel.stores, store.buffer, &Store::buffer) > 1 ||
        std::ranges::any_of(kernel.scalars, reads_it))
      return refuse<"any thread may scatter into '{}', so nothing else can touch it meanwhile">(
          kernel.buffers[store.buffer].name);
    if (store.order != 0 && (store.order != order || std::ranges::any_of(kernel.scalars, spans_rows, &Scalar::op)))
      return refuse<"the indices into '{}' are walked in order, which the other work does not allow">(
          kernel.buffers[store.buffer].name);
  }
  return std::nullopt;
}

}  // namespace kerf
