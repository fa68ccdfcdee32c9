#include "core/graph/op.h"

#include <algorithm>
#include <cmath>

#include "core/symbolic/size.h"

namespace kerf {
namespace {

using Unsigned = uint64_t;  // integers wrap

double real_mod(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Subtracting the remainder first keeps the rounding of a / b from crossing an integer.
double real_floor_div(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  return std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

// NaN wins, and -0 is below 0.
double real_maximum(double a, double b) { return a > b || std::isnan(a) || (a == b && std::signbit(b)) ? a : b; }
double real_minimum(double a, double b) { return a < b || std::isnan(a) || (a == b && std::signbit(a)) ? a : b; }

int64_t integer_pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Unsigned result = 1;
  for (Unsigned square = base, rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

using enum Op;
using enum Precedence;
using enum Trait;
using enum Typing;

#define HOST(T, value, text)                                                               \
  {                                                                                        \
    []([[maybe_unused]] T a, [[maybe_unused]] T b) { return static_cast<T>(value); }, text \
  }
#define REAL(value) .real = HOST(double, value, #value)
#define INT(value) .integer = HOST(int64_t, value, #value)
#define CALL(function) (CudaForm{#function})
#define FORMULA(formula) (CudaForm{"", formula})
#define CALL_ON(function, formula) (CudaForm{#function, formula})
#define CUDA(...) .cuda = {__VA_ARGS__}
#define CUDA_BOTH(form) .cuda = {form, form}
#define OP(id, text, class_, operands, instructions, ...) \
  {.op = (id), .name = (text), .kind = OpKind::class_, .arity = (operands), .cost = (instructions), __VA_ARGS__},

constexpr OpInfo kOps[] = {
#include "core/graph/op_table.def"
};

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<int>(op)]; }

std::span<const OpInfo> all_ops() { return kOps; }

Element apply(Op op, DType type, Element a, Element b) {
  const OpInfo& entry = info(op);
  const bool predicate = entry.typing == kPredicate;
  // It is the rounded quotient that is truncated.
  if (op == kDivTrunc && computed_as(type) == DType::kF32)
    return {.real = std::trunc(static_cast<float>(a.real / b.real))};
  if (is_float(type)) {
    const double result = entry.real.run(a.real, b.real);
    return predicate ? Element{.integer = result != 0} : Element{.real = result};
  }
  return convert({.integer = entry.integer.run(a.integer, b.integer)}, DType::kI64, predicate ? DType::kBool : type);
}

Element identity_of(Op reduction, DType type) {
  const double value = info(reduction).identity;
  return convert({.real = type == DType::kBool ? value > 0 : value}, DType::kF64, type);
}

}  // namespace kerf
