// atom and red, and the reductions that copies share with them. Lanes update memory one after another, lowest first.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "emulator/decode/addressing.h"
#include "emulator/decode/asynchronous.h"
#include "emulator/decode/half.h"
#include "emulator/decode/opcodes.h"
#include "emulator/machine/access.h"
#include "emulator/machine/state.h"

namespace kerf::emu {
namespace {

// `Update` maps the old value and the operands to the new value.
template <class T, class Update>
void atomic(Warp& warp, const Step& step, LaneMask mask) {
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, LaneBits<T>>;
  const auto operand = [&](int i, int lane) {
    return std::bit_cast<T>(static_cast<Bits>(warp.row<LaneBits<T>>(step.input(i))[lane]));
  };
  bool all_changed = true;
  for_each_footprint(warp, step, mask, [&](const Footprint& footprint) {
    check(warp, step, footprint);
    for (const int lane : lanes_of(footprint.lanes)) {
      Bits& word = *reinterpret_cast<Bits*>(footprint.region->data + footprint.offsets[lane]);
      const Bits old = word;
      if constexpr (std::is_invocable_v<Update, T, T>) {
        word = std::bit_cast<Bits>(static_cast<T>(Update{}(std::bit_cast<T>(old), operand(1, lane))));
      } else {
        word = Update{}(old, operand(1, lane), operand(2, lane));
      }
      warp.row<LaneBits<T>>(step.slots[0])[lane] = old;
      warp.last_atomic_result = old;
      all_changed &= word != old;
      warp.block.grid.global_changes += word != old && footprint.region->space == Space::kGlobal;
    }
  });
  if (!all_changed && step.access.needed_elements != 0) warp.poll();  // As when a lock is found taken.
}

struct Increment {
  uint32_t operator()(uint32_t old, uint32_t last) const { return old >= last ? 0 : old + 1; }
};

// When the other blocks do not run, the observer says which ticket a block gets, and the counter stays as it is.
template <ptx::Marker kMarker>
void draw_ticket(Warp& warp, const Step& step, LaneMask mask) {
  Observer* const observer = warp.block.grid.options.observer;
  if (observer == nullptr || !observer->stands_in()) return atomic<uint32_t, Increment>(warp, step, mask);
  for_each_footprint(warp, step, mask, [&](const Footprint& footprint) {
    for (const int lane : lanes_of(footprint.lanes)) {
      warp.row<uint32_t>(step.slots[0])[lane] =
          kMarker == ptx::Marker::kMessage
              ? ~0U
              : observer->draw_ticket(warp.block.position, footprint.region->base + footprint.offsets[lane],
                                      warp.row<uint32_t>(step.input(1))[lane]);
    }
  });
}

// For 128 bits. The inputs are the address, then the halves of what is expected, if anything is, and of the new value.
void swap_pair(Warp& warp, const Step& step, LaneMask mask) {
  using Pair = std::array<uint64_t, 2>;
  const auto operand = [&](int i, int lane) {
    return Pair{warp.row<uint64_t>(step.input(i))[lane], warp.row<uint64_t>(step.input(i + 1))[lane]};
  };
  bool all_changed = true;
  for_each_footprint(warp, step, mask, [&](const Footprint& footprint) {
    check(warp, step, footprint);
    for (const int lane : lanes_of(footprint.lanes)) {
      Pair& pair = *reinterpret_cast<Pair*>(footprint.region->data + footprint.offsets[lane]);
      const Pair old = pair;
      if (step.access.kind != Access::kCompareAndSwap || old == operand(1, lane)) pair = operand(step.inputs - 2, lane);
      for (int half = 0; half < 2; ++half) warp.row<uint64_t>(step.slots[half])[lane] = old[half];
      all_changed &= pair != old;
      warp.block.grid.global_changes += pair != old && footprint.region->space == Space::kGlobal;
    }
  });
  if (!all_changed) warp.poll();
}

// The two things that an update of a T can become.
struct AsHandler {
  using Function = Handler;
  template <class T, class Update>
  static constexpr Function kOf = atomic<T, Update>;
};

struct AsCombine {
  using Function = Combine;
  template <class T, class Update>
  static constexpr Function kOf = [](std::byte* target, const std::byte* values, uint32_t bytes) {
    for (uint32_t at = 0; at < bytes; at += sizeof(T)) {
      T value;
      std::memcpy(&value, values + at, sizeof(T));
      T& element = *reinterpret_cast<T*>(target + at);
      element = Update{}(element, value);
    }
  };
};

template <class As, class Update>
typename As::Function on_bits(Type type, Update) {
  if (type.bits == 16) return As::template kOf<uint16_t, Update>;
  if (type.is_wide()) return As::template kOf<uint64_t, Update>;
  return As::template kOf<uint32_t, Update>;
}

template <class As, class Update>
typename As::Function on_integers(Type type, Update update) {
  if (!type.is_signed()) return on_bits<As>(type, update);
  if (type.is_wide()) return As::template kOf<int64_t, Update>;
  return As::template kOf<int32_t, Update>;
}

// Applies an f32 operation to both halves of a word. For a single half, the upper result is dropped.
template <class Operation, bool kBfloat>
struct OnHalves {
  uint32_t operator()(uint32_t x, uint32_t y) const { return one(x, y) | one(x >> 16, y >> 16) << 16; }
  static uint32_t one(uint32_t x, uint32_t y) {
    return kBfloat ? float_to_bfloat(Operation{}(bfloat_to_float(x), bfloat_to_float(y)))
                   : float_to_half(Operation{}(half_to_float(x), half_to_float(y)));
  }
};

template <class As, class Operation>
typename As::Function on_floats(Type type, Operation) {
  if (type.kind == Type::kHalf) return on_bits<As>(type, OnHalves<Operation, false>{});
  if (type.kind == Type::kBfloat) return on_bits<As>(type, OnHalves<Operation, true>{});
  if (type.is_wide()) return As::template kOf<double, Operation>;
  return As::template kOf<float, Operation>;
}

template <class As>
typename As::Function reduction_of(Reduction reduction, Type type) {
  using enum Reduction;
  if (type.bits < 16) return nullptr;
  if (type.is_float()) {
    if (reduction == kMin) return on_floats<As>(type, [](auto x, auto y) { return std::fmin(x, y); });
    if (reduction == kMax) return on_floats<As>(type, [](auto x, auto y) { return std::fmax(x, y); });
    return reduction == kAdd ? on_floats<As>(type, std::plus{}) : nullptr;
  }
  switch (reduction) {
    case kAdd: return on_bits<As>(type, std::plus{});
    case kAnd: return on_bits<As>(type, std::bit_and{});
    case kOr: return on_bits<As>(type, std::bit_or{});
    case kXor: return on_bits<As>(type, std::bit_xor{});
    case kMin: return on_integers<As>(type, [](auto x, auto y) { return std::min(x, y); });
    case kMax: return on_integers<As>(type, [](auto x, auto y) { return std::max(x, y); });
    case kDecrement: return on_bits<As>(type, [](auto x, auto last) { return x == 0 || x > last ? last : x - 1; });
    case kIncrement: return type.bits == 32 ? As::template kOf<uint32_t, Increment> : nullptr;
  }
  return nullptr;
}

Handler take_operation(Builder& b, Type type, Access& access) {
  if (!type.is_float() && b.take(".exch")) {
    access.kind = Access::kStrongWrite;
    return on_bits<AsHandler>(type, [](auto, auto value) { return value; });
  }
  if (!type.is_float() && b.take(".cas")) {
    access.kind = Access::kCompareAndSwap;
    return on_bits<AsHandler>(type, [](auto old, auto expected, auto value) { return old == expected ? value : old; });
  }
  const Reduction reduction = take_memory_reduction(b);
  const Handler handler = reduction_of<AsHandler>(reduction, type);
  if (handler == nullptr) b.unsupported();
  using enum ptx::Marker;
  const ptx::Marker marker = reduction == Reduction::kIncrement ? b.statement().marker : kNone;
  return marker == kTicket ? draw_ticket<kTicket> : marker == kMessage ? draw_ticket<kMessage> : handler;
}

void lower_pair_swap(Builder& b) {
  const Address address = read_address(b, b.operand(1), take_named_space(b));
  take_memory_order(b);
  take_cache_hints(b);
  const bool compares = b.take_one({".exch", ".cas"}) == 1;
  std::vector<Value> inputs;
  for (size_t i = 2; i <= (compares ? 3 : 2); ++i) {
    for (const Operand& half : halves_of(b, i)) inputs.push_back(b.read(half, ptx::kB64));
  }
  const Access access{.kind = compares ? Access::kCompareAndSwap : Access::kStrongWrite,
                      .bytes = 16,
                      .needed_elements = 1,
                      .synchronises = true};
  const std::vector<Value> old = b.temporaries(2, true);
  emit_access(b, swap_pair, address, access, old, inputs);
  for (size_t half = 0; half < 2; ++half) b.write(halves_of(b, 0)[half], ptx::kB64, old[half]);
}

template <bool kHasResult>
void lower_atomic(Builder& b) {
  if (!kHasResult && b.take(".async")) return lower_async_store(b, true);
  if (kHasResult && b.take(".b128")) return lower_pair_swap(b);
  const NamedSpace space = take_named_space(b);
  const Type type = b.take_type();
  if (type.bits < 16) b.unsupported();
  take_memory_order(b);
  take_cache_hints(b);
  b.take(".noftz");
  Access access{.kind = Access::kAtomic, .bytes = static_cast<uint8_t>(type.bytes()), .synchronises = !type.is_float()};
  const Handler handler = take_operation(b, type, access);

  // A vector is atomic only element by element.
  const auto operands = take_vector(b, kHasResult + 1, type);
  if (kHasResult && b.elements(0).size() != operands.size()) b.invalid("wrong number of elements");
  Address address = read_address(b, b.operand(kHasResult), space);
  std::vector<Value> results;
  for (size_t i = 0; i < operands.size(); ++i, address.offset += type.bytes()) {
    std::vector<Value> inputs{b.read(operands[i], type)};
    if (access.kind == Access::kCompareAndSwap) inputs.push_back(b.source(kHasResult + 2, type));
    access.needed_elements = kHasResult && b.facts().use_of(b.elements(0)[i]) != Use::kNone;
    results.push_back(b.temporary(type.is_wide()));
    emit_access(b, handler, address, access, {&results.back(), 1}, inputs);
  }
  for (size_t i = 0; kHasResult && i < results.size(); ++i) b.write(b.elements(0)[i], type, results[i]);
}

constexpr Opcode kAtomicOpcodes[] = {
    {"atom", lower_atomic<true>}, {"red", lower_atomic<false>}, {"mbarrier", lower_mbarrier}};

}  // namespace

std::span<const Opcode> atomic_opcodes() { return kAtomicOpcodes; }

Reduction take_memory_reduction(Builder& b) {
  return static_cast<Reduction>(b.take_one({".add", ".min", ".max", ".and", ".or", ".xor", ".inc", ".dec"}));
}

Combine combiner_of(Reduction reduction, Type type) { return reduction_of<AsCombine>(reduction, type); }

}  // namespace kerf::emu
