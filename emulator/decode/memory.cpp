// Loads, stores and fences.
#include <algorithm>
#include <cstring>
#include <functional>

#include "emulator/decode/addressing.h"
#include "emulator/decode/asynchronous.h"
#include "emulator/decode/clusters.h"
#include "emulator/decode/opcodes.h"
#include "emulator/decode/reduced_stores.h"
#include "emulator/machine/access.h"
#include "emulator/machine/state.h"

namespace kerf::emu {
namespace {

template <class T>
void load(Warp& warp, const Step& step, LaneMask mask) {
  if (step.access.kind == Access::kStrongRead) warp.poll();
  for_each_footprint(warp, step, mask, [&](const Footprint& footprint) {
    check(warp, step, footprint);
    for (int element = 0; element < step.outputs; ++element) {
      const std::byte* const data = footprint.region->data + element * sizeof(T);
      auto* const out = warp.row<LaneBits<T>>(step.slots[element]);
      for_each_lane(footprint.lanes, [&](int lane) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 does extend the sign.
        out[lane] = static_cast<LaneBits<T>>(*reinterpret_cast<const T*>(data + footprint.offsets[lane]));
      });
    }
  });
}

// Stores lane by lane, and returns the lanes that wrote what was there already.
template <class T>
LaneMask store_and_compare(Warp& warp, const Step& step, const Footprint& footprint) {
  LaneMask changed = 0;
  for (int element = 0; element < step.access.elements; ++element) {
    std::byte* const data = footprint.region->data + element * sizeof(T);
    const auto* const in = warp.row<LaneBits<T>>(step.input(1 + element));
    for_each_lane(footprint.lanes, [&](int lane) {
      T& target = *reinterpret_cast<T*>(data + footprint.offsets[lane]);
      changed |= LaneMask{std::exchange(target, static_cast<T>(in[lane])) != static_cast<T>(in[lane])} << lane;
    });
  }
  return footprint.lanes & ~changed;
}

template <class T>
void store(Warp& warp, const Step& step, LaneMask mask) {
  for_each_footprint(warp, step, mask, [&](const Footprint& footprint) {
    if (footprint.region->space == Space::kGlobal) ++warp.block.grid.global_changes;
    if (warp.block.ordering) return check(warp, step, footprint, store_and_compare<T>(warp, step, footprint));
    for (int element = 0; element < step.access.elements; ++element) {
      std::byte* const data = footprint.region->data + element * sizeof(T);
      const auto* const in = warp.row<LaneBits<T>>(step.input(1 + element));
      for_each_lane(footprint.lanes,
                    [&](int lane) { *reinterpret_cast<T*>(data + footprint.offsets[lane]) = in[lane]; });
    }
  });
}

// Every lane reads the same bytes of the kernel's parameters, which were found in bounds when decoding.
template <class T>
void load_parameter(Warp& warp, const Step& step, LaneMask mask) {
  T value;
  std::memcpy(&value, warp.block.grid.parameters.data + step.immediate, sizeof(T));
  write_lanes<LaneBits<T>>(warp, step.slots[0], mask, [&](auto* out) { std::fill_n(out, kLanes, value); });
}

bool stands_in(const Warp& warp) {
  const Observer* const observer = warp.block.grid.options.observer;
  return observer != nullptr && observer->stands_in();
}

// When the other blocks do not run, every message has arrived, and none is left behind for a later launch.
void receive_message(Warp& warp, const Step& step, LaneMask mask) {
  load<uint64_t>(warp, step, mask);
  if (stands_in(warp)) for_each_lane(mask, [&](int lane) { warp.row<uint64_t>(step.slots[0])[lane] = ~uint64_t{0}; });
}

void send_message(Warp& warp, const Step& step, LaneMask mask) {
  if (!stands_in(warp)) return store<uint64_t>(warp, step, mask);
  for_each_footprint(warp, step, mask, [](const Footprint&) {});
}

// A marked wait ends at once when the other blocks do not run: the word is put back as it was before this block's
// arrival, and reads as if the last block had come.
void load_or_skip_wait(Warp& warp, const Step& step, LaneMask mask) {
  if (!stands_in(warp)) return load<uint32_t>(warp, step, mask);
  for_each_footprint(warp, step, mask, [&](const Footprint& footprint) {
    for (const int lane : lanes_of(footprint.lanes)) {
      std::memcpy(footprint.region->data + footprint.offsets[lane], &warp.last_atomic_result, sizeof(uint32_t));
      warp.row<uint32_t>(step.slots[0])[lane] = warp.last_atomic_result ^ 1U << 31;
    }
  });
}

void fence(Warp& warp, const Step& step, LaneMask) {
  if (warp.block.ordering) warp.block.ordering->fence(warp.id, static_cast<Scope>(step.immediate));
}

// Calls `pick` with a value of the host type that an element has in memory.
template <class Pick>
Handler for_element(Type type, Pick pick) {
  switch (type.bits) {
    case 8: return type.is_signed() ? pick(int8_t{}) : pick(uint8_t{});
    case 16: return type.is_signed() ? pick(int16_t{}) : pick(uint16_t{});
    case 32: return pick(uint32_t{});
    default: return pick(uint64_t{});
  }
}

Scope take_scope(Builder& b) {
  return static_cast<Scope>(std::min(b.take_any({".cta", ".cluster", ".gpu", ".gl", ".sys"}).value_or(2), 2));
}

void emit_fence(Builder& b, Scope scope) { b.emit(fence).immediate = static_cast<uint64_t>(scope); }

// The offset in the kernel's parameters that an operand names outright, if it does.
std::optional<uint64_t> parameter_offset(const Builder& b, const Operand& address, uint32_t bytes) {
  if (address.elements.size() != 1 || address.elements[0].kind != Operand::kVariable) return std::nullopt;
  const Symbols::Place place = b.symbols().place_of(address.elements[0].index);
  const uint64_t offset = place.offset + address.elements[0].bits, size = b.program().parameter_bytes;
  return place.space == Space::kParam && offset < size && bytes <= size - offset ? std::optional(offset) : std::nullopt;
}

// CUB reads past the keys of a tile on purpose, and drops what it finds. A missing barrier still shows as a race.
bool is_in_cub(const Builder& b) {
  const auto& files = b.program().module->files;
  const auto file = files.find(b.statement().source.file);
  return file != files.end() && file->second.find("/cub/") != std::string_view::npos && file->second.ends_with(".cuh");
}

void lower_ld(Builder& b) {
  const NamedSpace space = take_named_space(b);
  const bool is_pair = b.take(".b128");
  const Type type = is_pair ? ptx::kB64 : b.take_type();
  const bool strong = take_memory_order(b);
  take_cache_hints(b);
  const auto targets = is_pair ? halves_of(b, 0) : take_vector(b, 0, type);

  if (const auto offset = parameter_offset(b, b.operand(1), targets.size() * type.bytes())) {
    for (size_t i = 0; i < targets.size(); ++i) {
      const Value value = b.temporary(type.is_wide());
      const Handler handler = for_element(type, []<class T>(T) { return load_parameter<T>; });
      b.emit(handler, {value}).immediate = *offset + i * type.bytes();
      b.write(targets[i], type, value);
    }
    return;
  }
  Access access{.kind = strong ? Access::kStrongRead : Access::kRead, .synchronises = strong && !type.is_float()};
  const auto& base = b.operand(1).elements;
  const bool provably_in_bounds = space.space == Space::kLocal || (!base.empty() && base[0].kind == Operand::kVariable);
  const bool may_be_spare = space.space == Space::kShared && is_in_cub(b);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!strong && (may_be_spare || (provably_in_bounds && b.facts().only_selected(targets[i])))) {
      access.speculative = true;
    } else if (b.facts().use_of(targets[i]) >= (strong ? Use::kStored : Use::kComputed)) {
      access.needed_elements |= 1U << i;
    }
  }
  if (const ptx::Marker marker = b.statement().marker;
      strong && targets.size() == 1 && type.bits == (marker == ptx::Marker::kMessage ? 64 : 32))
    access.marker = marker;
  const std::vector<Value> values = emit_load(b, read_address(b, b.operand(1), space), type, targets.size(), access);
  for (size_t i = 0; i < targets.size(); ++i) b.write(targets[i], type, values[i]);
}

void lower_st(Builder& b) {
  if (b.take(".async")) return lower_async_store(b, false);
  const NamedSpace space = take_named_space(b);
  const bool is_pair = b.take(".b128");
  const Type type = is_pair ? ptx::kB64 : b.take_type();
  const bool strong = take_memory_order(b);
  take_cache_hints(b);
  std::vector<Value> values;
  for (const Operand& source : is_pair ? halves_of(b, 1) : take_vector(b, 1, type))
    values.push_back(b.read(source, type));
  Step& step =
      emit_store(b, read_address(b, b.operand(0), space), type, values,
                 {.kind = strong ? Access::kStrongWrite : Access::kWrite, .synchronises = strong && !type.is_float()});
  if (const Handler handler = reduced_store(b, space.space, type)) step.run = handler;
  if (strong && values.size() == 1 && type.bits == 64 && b.statement().marker == ptx::Marker::kMessage)
    step.run = send_message;
}

void fence_async_proxy(Warp& warp, const Step&, LaneMask) {
  if (warp.block.ordering) warp.block.ordering->fence_async_proxy(warp.id);
}

// A fence that is restricted to some accesses is taken to cover all.
void lower_fence(Builder& b) {
  if (b.take(".proxy")) {
    if (b.take_any({".async", ".async::generic"}) && !b.take(".global")) b.emit(fence_async_proxy);
    return b.take_prefixed(".");
  }
  b.take_any({".sc", ".acq_rel"});
  b.take(".release");
  b.take_any({".mbarrier_init", ".sync_restrict::shared::cta", ".sync_restrict::shared::cluster"});
  const Scope scope = take_scope(b);
  if (!b.take(".acquire")) emit_fence(b, scope);
}

void note_array_offset(Warp& warp, const Step& step, LaneMask mask) {
  warp.block.array_offsets[step.immediate] = warp.row<uint32_t>(step.input(0))[first_lane(mask)];
}

// A number, a register, or [N] for the value of the kernel's parameter at that position.
Value read_array_offset(Builder& b, const Operand& operand) {
  if (operand.kind != Operand::kAddress) return b.read(operand, ptx::kB32);
  const std::vector<Program::Parameter>& parameters = b.program().parameters;
  const bool is_position = operand.elements.size() == 1 && operand.elements[0].kind == Operand::kInteger;
  const uint64_t position = is_position ? operand.elements[0].bits : parameters.size();
  if (position >= parameters.size() || parameters[position].bytes < sizeof(uint32_t)) {
    b.invalid("expected the position of a parameter of 32 bits or more");
  }
  const Value value = b.temporary(false);
  b.emit(load_parameter<uint32_t>, {value}).immediate = parameters[position].offset;
  return value;
}

// `// kerf.array name, offset;` says where an array starts in dynamic shared memory.
void lower_array_marker(Builder& b) {
  b.take_one({".array"});
  b.charge_nothing();
  const std::string_view name = b.operand(0).name;
  if (name.empty()) b.invalid("expected the name of an array");
  std::vector<std::string_view>& names = b.program().marked_arrays;
  const size_t index = std::find(names.begin(), names.end(), name) - names.begin();
  if (index == names.size()) names.push_back(name);
  b.emit(note_array_offset, {}, {read_array_offset(b, b.operand(1))}).immediate = index;
}

// `// kerf.parts count;` and `// kerf.whole;` are for sampling, which reads them from the kernel's text.
void lower_marker(Builder& b) {
  if (b.take(".whole")) return b.charge_nothing();
  if (!b.take(".parts")) return lower_array_marker(b);
  b.charge_nothing();
  if (b.operand(0).kind != Operand::kInteger || b.operand(0).bits > b.program().parameter_bytes / sizeof(uint64_t))
    b.invalid("expected a number of parts, with 8 bytes of parameters for each");
}

void follow_predecessor(Warp& warp, const Step&, LaneMask) {
  if (warp.block.ordering) warp.block.ordering->follow_predecessor(warp.id);
}

// Launches run one after the other, so this too concerns only the race detector.
void lower_griddepcontrol(Builder& b) {
  if (b.take_one({".launch_dependents", ".wait"}) == 0) {
    b.program().launches_dependents = true;
  } else {
    b.emit(follow_predecessor);
  }
}

void lower_hint(Builder& b) { b.take_prefixed("."); }

void lower_createpolicy(Builder& b) {
  lower_hint(b);
  b.result(ptx::kB64, b.constant(0, true));
}

constexpr Opcode kMemoryOpcodes[] = {
    {"ld", lower_ld},
    {"ldu", lower_ld},
    {"st", lower_st},
    {"fence", lower_fence},
    {"membar", lower_fence},
    {"cp", lower_cp},
    {"tensormap", lower_tensormap},
    {"kerf", lower_marker},
    {"prefetch", lower_hint},
    {"prefetchu", lower_hint},
    {"applypriority", lower_hint},
    {"griddepcontrol", lower_griddepcontrol},
    {"createpolicy", lower_createpolicy},
    {"cvta", lower_address_conversion},
    {"isspacep", lower_space_test},
    {"mapa", lower_mapa},
    {"getctarank", lower_getctarank},
};

}  // namespace

std::span<const Opcode> memory_opcodes() { return kMemoryOpcodes; }

NamedSpace take_named_space(Builder& b) {
  for (const std::string_view modifier : b.statement().modifiers) {
    if (modifier == ".shared::cluster" && b.take(modifier)) return {Space::kShared, true};
    if (const auto space = ptx::space_named(modifier); space && b.take(modifier)) return *space;
  }
  return Space::kGeneric;
}

Address address_of_variable(Builder& b, uint32_t variable) {
  const Symbols::Place place = b.symbols().place_of(variable);
  const Value base = place.space == Space::kLocal    ? Value{kFrameSlot, true}
                     : place.space == Space::kShared ? address_of_shared(b, 0, true)
                                                     : b.constant(0, true);
  return {base, window_of(place.space) + place.offset, b.program().module->variables[variable].space};
}

Value address_of_shared(Builder& b, uint64_t offset, bool wide) {
  if (!b.program().addresses_cluster) return b.constant(offset, wide);
  const auto with_rank = [](uint32_t rank, uint32_t within) { return (rank << kRankShift) + within; };
  const Value rank = b.read({.name = "%cluster_ctarank"}, ptx::kB32);
  return b.resized(b.map<uint32_t>(with_rank, rank, b.constant(offset)), wide, true);
}

Address read_address(Builder& b, const Operand& operand, NamedSpace named) {
  if (operand.kind != Operand::kAddress || operand.elements.size() != 1) b.invalid("expected an [address]");
  const auto [space, in_cluster] = named;
  Operand base = operand.elements[0];
  const uint64_t offset = std::exchange(base.bits, 0);
  if (base.kind == Operand::kVariable) {
    Address address = address_of_variable(b, base.index);
    address.offset += offset;
    return address;
  }
  // The address of a device function's parameter is a local one.
  const uint64_t window = window_of(space == Space::kParam && !b.function().is_kernel ? Space::kLocal : space);
  if (base.kind != Operand::kRegister || b.function().registers[base.index].is_wide()) {
    return {b.read(base, ptx::kB64), window + offset, space, in_cluster};
  }
  const auto wrapping_sum = [](uint32_t x, uint32_t y) { return uint64_t{x + y}; };
  return {b.map<uint32_t>(wrapping_sum, b.read(base, ptx::kB32), b.constant(offset)), window, space, in_cluster};
}

Value generic_address(Builder& b, const Address& address) {
  return b.map<uint64_t>(std::plus{}, address.base, b.constant(address.offset, true));
}

bool take_memory_order(Builder& b) {
  b.take_any({".weak", ".mmio"});
  const Scope scope = take_scope(b);
  if (b.take_any({".release", ".acq_rel"})) {
    emit_fence(b, scope);
    return true;
  }
  return b.take_any({".volatile", ".relaxed", ".acquire"}).has_value();
}

void take_cache_hints(Builder& b) {
  b.take(".nc");
  b.take_any({".ca", ".cg", ".cs", ".lu", ".cv", ".wb", ".wt"});
  b.take_prefixed(".L1::");
  b.take_prefixed(".L2::");
}

std::span<const Operand> take_vector(Builder& b, size_t i, Type type) {
  const size_t count = size_t{1} << (b.take_any({".v2", ".v4", ".v8"}).value_or(-1) + 1);
  if (count * type.bytes() > kWidestAccess) b.unsupported();
  if (b.elements(i).size() != count) b.invalid("wrong number of elements");
  return b.elements(i);
}

std::span<const Operand> halves_of(const Builder& b, size_t i) {
  if (b.elements(i).size() != 2) b.invalid("expected a .b128 register");
  return b.elements(i);
}

Step& emit_access(Builder& b, Handler handler, const Address& address, Access access, std::span<const Value> outputs,
                  std::span<const Value> inputs) {
  std::vector<Value> all_inputs{address.base};
  all_inputs.insert(all_inputs.end(), inputs.begin(), inputs.end());
  Step& step = b.emit(handler, outputs, all_inputs);
  step.access = access;
  step.access.space = address.space;
  step.access.in_cluster = address.in_cluster;
  step.immediate = address.offset;
  return step;
}

std::vector<Value> emit_load(Builder& b, const Address& address, Type type, int elements, Access access) {
  std::vector<Value> values(elements);
  for (Value& value : values) value = b.temporary(type.is_wide());
  access.bytes = elements * type.bytes();
  access.elements = elements;
  const Handler handler = access.marker == ptx::Marker::kWait ? load_or_skip_wait
                          : access.marker == ptx::Marker::kMessage
                              ? receive_message
                              : for_element(type, []<class T>(T) { return load<T>; });
  emit_access(b, handler, address, access, values, {});
  return values;
}

Step& emit_store(Builder& b, const Address& address, Type type, std::span<const Value> values, Access access) {
  access.bytes = values.size() * type.bytes();
  access.elements = values.size();
  const Handler handler = for_element(type, []<class T>(T) { return store<std::make_unsigned_t<T>>; });
  return emit_access(b, handler, address, access, {}, values);
}

}  // namespace kerf::emu
