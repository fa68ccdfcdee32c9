#include "core/graph/dtype.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <limits>

namespace kerf {
namespace {

constexpr std::array<std::string_view, kDTypes> kNames = {"bool",   "u8",     "i8",  "i16",  "i32", "i64",
                                                          "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64"};
constexpr std::array<int, kDTypes> kSizes = {1, 1, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8};

struct FloatFormat {
  int fraction_bits;
  int bias;
  // The bits of the sign, of the largest finite value, of what a larger one becomes, and of what infinity does.
  int sign;
  int largest;
  int overflow;
  int infinity = overflow;
};

FloatFormat format_of(DType type) {
  switch (type) {
    case DType::kF8E4M3: return {3, 7, 0x80, 0x7e, 0x7e};
    case DType::kF8E5M2: return {2, 15, 0x80, 0x7b, 0x7b, 0x7c};
    case DType::kF16: return {10, 15, 0x8000, 0x7bff, 0x7c00};
    default: return {7, 127, 0x8000, 0x7f7f, 0x7f80};
  }
}

uint16_t encode(double value, FloatFormat format) {
  const int sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return format.sign - 1;
  if (std::isinf(value)) return sign | format.infinity;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const int significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  // The significand's leading one, or its carry, adds itself to the exponent field.
  return sign | std::min(((exponent + format.bias - 1) << format.fraction_bits) + significand, format.overflow);
}

double decode(uint16_t bits, FloatFormat format) {
  const int one = 1 << format.fraction_bits;
  const int field = bits % format.sign / one;
  const int fraction = bits % one;
  double magnitude = std::ldexp(field == 0 ? 2 * fraction : one + fraction, field - format.bias - format.fraction_bits);
  if (bits % format.sign > format.largest) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & format.sign) != 0 ? -magnitude : magnitude;
}

template <class Integer>
int64_t saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<Integer>(value);
}

template <class Integer>
Element to_integer(Element value, bool is_real) {
  return {.integer = is_real ? saturate<Integer>(value.real) : static_cast<Integer>(value.integer)};
}

template <class T>
T read_as(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void write_as(void* bytes, T value) {
  std::memcpy(bytes, &value, sizeof value);
}

}  // namespace

std::string_view name_of(DType type) { return kNames[static_cast<int>(type)]; }

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

std::string dtype_names() {
  return fmt::format("{} or {}", fmt::join(kNames.rbegin(), kNames.rend() - 1, ", "), kNames[0]);
}

int size_of(DType type) { return kSizes[static_cast<int>(type)]; }

Kind kind_of(DType type) {
  if (type == DType::kBool) return Kind::kBool;
  return type <= DType::kI64 ? Kind::kInteger : Kind::kFloat;
}

DType computed_as(DType type) {
  if (type == DType::kBool || size_of(type) >= 4) return type;
  return is_float(type) ? DType::kF32 : DType::kI32;
}

DType promote(DType a, DType b) {
  if (a == b || kind_of(a) != kind_of(b) || size_of(a) != size_of(b)) return std::max(a, b);
  return is_float(a) ? DType::kF32 : DType::kI16;
}

Element convert(Element value, DType from, DType to) {
  const bool real = is_float(from);
  const double as_double = real ? value.real : static_cast<double>(value.integer);
  switch (to) {
    case DType::kBool: return {.integer = as_double != 0};
    case DType::kU8: return to_integer<uint8_t>(value, real);
    case DType::kI8: return to_integer<int8_t>(value, real);
    case DType::kI16: return to_integer<int16_t>(value, real);
    case DType::kI32: return to_integer<int32_t>(value, real);
    case DType::kI64: return to_integer<int64_t>(value, real);
    case DType::kF32: return {.real = real ? static_cast<float>(value.real) : static_cast<float>(value.integer)};
    case DType::kF64: return {.real = as_double};
    default:
      // Devices reach the others only from f32.
      double source = to == DType::kF16 ? as_double : convert(value, from, DType::kF32).real;
      if (is_f8(to)) source = std::clamp<double>(source, -FLT_MAX, FLT_MAX);
      return {.real = decode(encode(source, format_of(to)), format_of(to))};
  }
}

Element read_element(const void* bytes, DType type) {
  switch (type) {
    case DType::kBool: return {.integer = read_as<uint8_t>(bytes) != 0};
    case DType::kU8: return {.integer = read_as<uint8_t>(bytes)};
    case DType::kI8: return {.integer = read_as<int8_t>(bytes)};
    case DType::kI16: return {.integer = read_as<int16_t>(bytes)};
    case DType::kI32: return {.integer = read_as<int32_t>(bytes)};
    case DType::kI64: return {.integer = read_as<int64_t>(bytes)};
    case DType::kF32: return {.real = read_as<float>(bytes)};
    case DType::kF64: return {.real = read_as<double>(bytes)};
    default: return {.real = decode(is_f8(type) ? read_as<uint8_t>(bytes) : read_as<uint16_t>(bytes), format_of(type))};
  }
}

void write_element(void* bytes, DType type, Element value) {
  switch (type) {
    case DType::kBool: return write_as<uint8_t>(bytes, value.integer != 0);
    case DType::kU8:
    case DType::kI8: return write_as(bytes, static_cast<uint8_t>(value.integer));
    case DType::kI16: return write_as(bytes, static_cast<int16_t>(value.integer));
    case DType::kF8E4M3:
    case DType::kF8E5M2: return write_as<uint8_t>(bytes, encode(value.real, format_of(type)));
    case DType::kI32: return write_as(bytes, static_cast<int32_t>(value.integer));
    case DType::kI64: return write_as(bytes, value.integer);
    case DType::kF32: return write_as(bytes, static_cast<float>(value.real));
    case DType::kF64: return write_as(bytes, value.real);
    default: return write_as(bytes, encode(value.real, format_of(type)));
  }
}

std::string to_string(Element value, DType type) {
  if (type == DType::kBool) return value.integer != 0 ? "true" : "false";
  if (!is_float(type)) return std::to_string(value.integer);
  if (std::isnan(value.real)) return "nan";
  std::string text = type == DType::kF64 ? fmt::to_string(value.real) : fmt::to_string(static_cast<float>(value.real));
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

}  // namespace kerf
