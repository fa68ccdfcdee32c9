// Element types, and single values of them on the host.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kerf {

// In order of promotion.
enum class DType : uint8_t { kBool, kU8, kI8, kI16, kI32, kI64, kF8E4M3, kF8E5M2, kF16, kBF16, kF32, kF64 };
constexpr size_t kDTypes = static_cast<size_t>(DType::kF64) + 1;
enum class Kind : uint8_t { kBool, kInteger, kFloat };

std::string_view name_of(DType type);
std::optional<DType> dtype_named(std::string_view name);
// "f64, f32, ... or bool".
std::string dtype_names();
int size_of(DType type);
Kind kind_of(DType type);
inline bool is_float(DType type) { return kind_of(type) == Kind::kFloat; }
inline bool is_half(DType type) { return type == DType::kF16 || type == DType::kBF16; }
inline bool is_f8(DType type) { return type == DType::kF8E4M3 || type == DType::kF8E5M2; }

// The type to which an op converts its operands and its result. Only halves are not rounded between ops.
inline DType evaluated_as(DType type) { return is_half(type) ? DType::kF32 : type; }
// The type of the registers that hold it. In those, a narrow integer wraps as if they had its width.
DType computed_as(DType type);
// Whether it exists only in memory.
inline bool is_narrow(DType type) { return computed_as(type) != type; }

// The type in which two tensors meet.
DType promote(DType a, DType b);

// One value. Its DType, kept elsewhere, says which member lives: `real` for floats, `integer` for the rest.
union Element {
  int64_t integer = 0;
  double real;
};

// Converts as `cast` does: floats round to nearest even, integers wrap, and floats to integers truncate and saturate.
// So do 8-bit floats saturate.
Element convert(Element value, DType from, DType to);

// Moves one element between its bytes in a tensor and the host.
Element read_element(const void* bytes, DType type);
void write_element(void* bytes, DType type, Element value);

// As a literal of the fusion language, which reads back to the same value.
std::string to_string(Element value, DType type);

}  // namespace kerf
