// Floating-point formats and rounding. Whatever is narrower than f32 is computed in f32 or f64 and rounded back.
#pragma once

#include <functional>

#include "emulator/decode/builder.h"

namespace kerf::emu {

enum class Rounding : uint8_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

// The modifiers that floating-point instructions share.
struct FloatMode {
  Rounding rounding = Rounding::kNearestEven;
  bool flush_subnormals = false;
  bool saturate = false;  // To [0, 1].
  bool relu = false;
  bool keep_finite = false;
};

FloatMode take_float_mode(Builder& b);

// An element of `type` as f32, or as f64 if it is one. Exact, but for flushing.
Value widen(Builder& b, Value element, Type type, const FloatMode& mode);
// An f32 or f64 as an element of `type`, rounded once.
Value narrow(Builder& b, Value value, Type type, const FloatMode& mode);

Value to_double(Builder& b, Value value);
Value round_to_integral(Builder& b, Value value, Rounding rounding);
// Runs the steps that `compute` emits under the host's matching rounding mode.
Value with_rounding(Builder& b, Rounding rounding, const std::function<Value()>& compute);

}  // namespace kerf::emu
