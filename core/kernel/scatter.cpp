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

ScalarId confined(const Kernel& kernel, KernelWriter& writer, ScalarId index, const Size& extent) {
  const DType type = kernel[index].dtype;
  const ScalarId zero = writer.add({.dtype = type});
  const ScalarId end =
      converted(kernel, writer, writer.add({.op = Op::kIota, .dtype = DType::kI64, .index = extent}), type);
  const ScalarId is_positive = truth(writer, Op::kGreater, index, zero);
  const ScalarId is_inside = truth(writer, Op::kAnd, is_positive, truth(writer, Op::kLess, index, end));
  return writer.add({.op = Op::kWhere, .dtype = type, .operands = {is_inside, index, zero}});
}

Store scattered_store(const Program& program, NodeId id, std::vector<Index> at, ScalarId index, ScalarId value,
                      const Kernel& kernel, KernelWriter& writer) {
  const Node& node = program.graph[id];
  const Size& extent = node.shape[node.axis()];
  const bool is_trusted = program.trusted.contains(id);
  Store store{.order = is_trusted ? 0 : at[node.axis()], .adds = node.op == Op::kScatterAdd, .is_scattered = true};
  if (store.order.offset() != 0) throw refuse<"a scatter would meet its indices in reverse">();
  for (const Index& coordinate : at) store.axes |= axes_of(coordinate);

  const ScalarId place = is_trusted ? confined(kernel, writer, index, extent)
                                    : writer.add({.op = Op::kCheckedIndex,
                                                  .dtype = kernel[index].dtype,
                                                  .operands = {index},
                                                  .index = extent,
                                                  .source = id});
  const ScalarId is_valid = converted(kernel, writer, truth(writer, Op::kEqual, place, index), DType::kI32);
  at[node.axis()] = KernelWriter::as_index(place, extent);
  store.offset = dot(at, program.homes.at(id).strides);
  store.mask = {{KernelWriter::as_index(is_valid, 2), 1, false}};
  // By a choice between the value and itself, whoever asks what a store needs finds its place too.
  store.value = writer.add({.op = Op::kWhere,
                            .dtype = kernel[value].dtype,
                            .operands = {converted(kernel, writer, is_valid, DType::kBool), value, value}});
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
