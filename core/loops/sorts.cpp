#include "core/loops/sorts.h"

#include <algorithm>

#include "core/loops/signature.h"

namespace kerf {
namespace {

constexpr int kCacheLineBytes = 64;

uint64_t bits_of(double value, DType type) {
  uint64_t bits = 0;
  write_element(&bits, type, {.real = value});
  return bits;
}

// What a value is made of by casts that change no position.
ScalarId before_widening(const Kernel& kernel, ScalarId id) {
  const auto holds_positions = [](DType type) { return type == DType::kI32 || type == DType::kI64; };
  while (kernel[id].op == Op::kCast && holds_positions(kernel[id].storage_type())) id = kernel[id].operands[0];
  return id;
}

}  // namespace

SortRouting::SortRouting(const Kernel& kernel, const Sort& sort, const Coordinates& coordinates,
                         loops::Function& function, Scope& scope, Body& body)
    : kernel_(kernel),
      sort_(sort),
      first_(kernel[sort.results[0]]),
      coordinates_(coordinates),
      function_(function),
      scope_(scope),
      body_(body),
      length_(kernel.extent(axes_in(first_.reduced))),
      position_(coordinates.flattening().apply(first_.index)) {}

std::string SortRouting::ordering() const {
  const DType type = sort_.type;
  const int bytes = size_of(type);
  const bool is_signed = type != DType::kBool && type != DType::kU8;
  return fmt::format("Ordering<unsigned {}, {:#x}, {:#x}, {}>",
                     bytes == 1   ? "char"
                     : bytes == 2 ? "short"
                     : bytes == 4 ? "int"
                                  : "long long",
                     is_signed ? uint64_t{1} << (8 * bytes - 1) : 0, is_float(type) ? bits_of(INFINITY, type) : 0,
                     sort_.descending);
}

std::string SortRouting::name(std::string_view suffix) const { return name_of_value(first_) + std::string(suffix); }

bool SortRouting::gives(Op op) const {
  return std::ranges::any_of(sort_.results, [&](ScalarId id) { return kernel_[id].op == op; });
}

void SortRouting::take_row_to(const std::string& memory, const Index& offset) {
  body_.writes.emplace_back(sort_.operand, Place{memory, sort_.type, kMaxAccessBytes, offset});
}

void SortRouting::find_results_at(Op op, const std::string& memory, const Index& offset, const Mask& mask) {
  for (const ScalarId id : sort_.results) {
    if (kernel_[id].op == op)
      scope_.shared[id] = {memory, op == Op::kSort ? sort_.type : DType::kI32, kMaxAccessBytes, offset, mask};
  }
}

loops::Pointer SortRouting::in_workspace(std::string_view suffix, DType type, const Size& extent, const Index& slot,
                                         int64_t slots) {
  int64_t& bytes = function_.launch.workspace_bytes;
  const std::string memory = add_parameter(function_, name(suffix), {type}, true,
                                           {.kind = loops::Argument::Kind::kWorkspace, .offset = bytes});
  bytes += round_up(slots * extent.value() * size_of(type), kCacheLineBytes);
  return {memory, slot * extent};
}

std::optional<loops::Pointer> SortRouting::contiguous_row(int buffer, const Index& offset) const {
  const Index start = offset + first_.index * -1;
  if ((axes_of(start) & first_.reduced) != 0) return std::nullopt;
  return loops::Pointer{scope_.buffer_names[buffer], coordinates_.flattening().apply(start)};
}

std::optional<int> SortRouting::sole_store(Op op, const std::optional<Size>& written) const {
  const auto is_result = [&](ScalarId id) {
    if (op == Op::kArgSort) id = before_widening(kernel_, id);
    return kernel_[id].op == op && std::ranges::count(sort_.results, id) > 0;
  };
  for (ScalarId id = 0; id < kernel_.size(); ++id) {
    if (!is_result(id) && std::ranges::any_of(kernel_[id].operands, is_result)) return std::nullopt;
  }
  if (std::ranges::count_if(kernel_.stores, is_result, &Store::value) != 1) return std::nullopt;
  const auto store = std::ranges::find_if(kernel_.stores, is_result, &Store::value);
  const DType type = kernel_.buffers[store->buffer].dtype;
  const bool suits = (op == Op::kSort ? type == sort_.type : type == DType::kI32 || type == DType::kI64) &&
                     store->mask == (written ? Mask{{first_.index, *written}} : Mask()) &&
                     store->axes == kernel_.all_axes() && !kernel_.overwrites_input(*store) &&
                     contiguous_row(store->buffer, store->offset);
  return suits ? std::optional<int>(store - kernel_.stores.begin()) : std::nullopt;
}

SortRouting::InMemory SortRouting::through_memory(const Index& slot, int64_t slots, const Size& pitch,
                                                  const std::optional<Size>& written, Sweeps& sweeps) {
  const Scalar& operand = kernel_[sort_.operand];
  // A tensor may hold any byte for true.
  const bool is_tensor = operand.op == Op::kLoad && operand.operands.empty() && operand.mask.empty() &&
                         operand.storage_type() == sort_.type && sort_.type != DType::kBool;
  std::optional<loops::Pointer> row = is_tensor ? contiguous_row(operand.source, operand.index) : std::nullopt;
  if (!row) {
    row = in_workspace("_row", sort_.type, pitch, slot, slots);
    take_row_to(row->memory, row->offset + position_);
  }
  InMemory result{{*row}};
  for (const Op op : {Op::kSort, Op::kArgSort}) {
    DType type = op == Op::kSort ? sort_.type : DType::kI32;
    if (!gives(op)) {
      result.pointers.emplace_back(loops::Variable{"nullptr"});
      continue;
    }
    if (const std::optional<int> id = sole_store(op, written)) {
      const Store& store = kernel_.stores[*id];
      type = kernel_.buffers[store.buffer].dtype;
      result.pointers.emplace_back(contiguous_row(store.buffer, store.offset).value());
      for (Sweep& sweep : sweeps.list) std::erase(sweep.stores, *id);
    } else {
      const loops::Pointer own = in_workspace(op == Op::kSort ? "_values" : "_positions", type, pitch, slot, slots);
      find_results_at(op, own.memory, own.offset + position_);
      result.pointers.emplace_back(own);
    }
    if (op == Op::kArgSort) result.position_bytes = size_of(type);
  }
  return result;
}

}  // namespace kerf
