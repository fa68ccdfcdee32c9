#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kerf::emu::ptx {

enum class Space : uint8_t { kGeneric, kGlobal, kConst, kShared, kLocal, kParam };

struct Type {
  // The floating-point kinds come last. kFloat is f32 and f64.
  enum Kind : uint8_t { kBits, kUnsigned, kSigned, kPredicate, kFloat, kHalf, kBfloat, kTensorFloat, kE4M3, kE5M2 };

  Kind kind = kBits;
  uint8_t bits = 32;    // Of the whole value, so 32 for f16x2.
  bool packed = false;  // Two elements side by side.

  bool is_float() const { return kind >= kFloat; }
  bool is_signed() const { return kind == kSigned; }
  bool is_wide() const { return bits == 64; }
  uint32_t bytes() const { return bits / 8; }
  Type element() const { return {kind, static_cast<uint8_t>(packed ? bits / 2 : bits)}; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kB32{Type::kBits, 32};
inline constexpr Type kB64{Type::kBits, 64};
inline constexpr Type kS32{Type::kSigned, 32};
inline constexpr Type kF32{Type::kFloat, 32};
inline constexpr Type kF64{Type::kFloat, 64};
inline constexpr Type kPredicate{Type::kPredicate, 32};

// These take the directive with its dot, as in ".f32".
std::optional<Type> type_named(std::string_view directive);
std::optional<Space> space_named(std::string_view directive);

std::string_view name_of(Space space);

}  // namespace kerf::emu::ptx
