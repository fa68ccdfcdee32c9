#include "core/cuda/expressions.h"

#include <cmath>

namespace kerf::cuda {

using loops::Expression;

std::string_view spelled(DType type) {
  constexpr std::array<std::string_view, kDTypes> kSpellings = {"bool",   "u8",     "i8",  "i16",  "int",   "long long",
                                                                "f8e4m3", "f8e5m2", "f16", "bf16", "float", "double"};
  return kSpellings[static_cast<int>(type)];
}

std::string spelled(const loops::Type& type) {
  if (type.lanes > 0) return fmt::format("Pack<{}, {}>", spelled(type.dtype), type.lanes);
  if (!type.reduction) return std::string(spelled(type.dtype));
  // Signed overflow is undefined, and integers are to wrap.
  const bool wraps = !is_float(type.dtype) && has(*type.reduction, Trait::kWidens);
  return fmt::format("{}<{}{}>", info(*type.reduction).accumulator.name, wraps ? "unsigned " : "", spelled(type.dtype));
}

std::string converted(DType type, std::string_view text) {
  return type == DType::kI64 ? fmt::format("(long long)({})", text) : fmt::format("{}({})", spelled(type), text);
}

static std::string literal(Element value, DType type) {
  if (is_float(type) && !std::isfinite(value.real)) {
    return converted(type, std::isnan(value.real) ? "__int_as_float(0x7fffffff)"
                           : value.real > 0       ? "highest<float>()"
                                                  : "-highest<float>()");
  }
  if (!is_float(type) && value.integer == (type == DType::kI32 ? INT32_MIN : INT64_MIN))
    return fmt::format("lowest<{}>()", spelled(type));
  return to_string(value, type) + (type == DType::kF32 ? "f" : type == DType::kI64 ? "ll" : "");
}

static const CudaForm& form_of(const Expression& e) {
  return is_float(e.operands.back().dtype) ? info(e.op).cuda.real : info(e.op).cuda.integer;
}

// NVRTC's time grows faster than the branches and loops that it inlines, and each use is unrolled too: 128 sines take
// it 5 s, and 512 calls of one 0.3 s.
constexpr int kMaxInlinedFunctions = 4;
constexpr int kLongFunctionCost = 30;

static bool is_long_function(const Expression& e) {
  return is_float(e.dtype) && !form_of(e).function.empty() && form_of(e).formula.empty() &&
         (info(e.op).cost >= kLongFunctionCost || (e.dtype == DType::kF64 && has(e.op, Trait::kApproximate)));
}

// Whether its text binds more tightly than any operator.
static bool is_primary(const Expression& e) {
  switch (e.op) {
    case Op::kLiteral:
      return is_float(e.dtype) ? !std::signbit(e.constant.real) || !std::isfinite(e.constant.real)
                               : e.constant.integer >= 0;
    case Op::kTest:
    case Op::kLoad: return e.mask.empty();
    case Op::kCast: return true;
    default: return !is_pointwise(e.op) || !form_of(e).function.empty();
  }
}

Expressions::Expressions(const loops::Function& function)
    : Spelling(function, spelled(function.wide_index ? DType::kI64 : DType::kI32)) {}

std::string Expressions::text(const Expression& e) {
  if (accumulates(e.op)) {
    const std::string result = text(loops::Variable{e.name, e.at}) + ".result()";
    // The largest of no values is negative.
    if (e.dtype == DType::kBool) return "(" + result + " > 0)";
    return is_float(e.dtype) ? result : converted(e.dtype, result);
  }
  switch (e.op) {
    case Op::kScalar:
      return e.dtype == DType::kBool && !e.at.empty() ? converted(e.dtype, text(loops::Variable{e.name, e.at}))
                                                      : text(loops::Variable{e.name, e.at});
    case Op::kLiteral: return literal(e.constant, e.dtype);
    case Op::kIota: return converted(e.dtype, text(e.index));
    case Op::kTest: return text(e.mask);
    case Op::kLoad: return read(e);
    case Op::kCast: return cast(e);
    case Op::kRand:
      return fmt::format("uniform({}, {}, {})", text(e.operands[0]), text(e.index / 4), text(e.index % 4));
    case Op::kCheckedIndex:
      return fmt::format("checked_index({}, {}, {}, {}, {})", text(e.operands[0]), text(e.index), text(e.mask), e.name,
                         e.constant.integer);
    default: return pointwise(e);
  }
}

std::string Expressions::read(const Expression& e) {
  std::string element = fmt::format("{}[{}]", e.name, text(e.index));
  if (e.stored != e.dtype) element = converted(e.dtype, element);
  return e.mask.empty() ? element : fmt::format("{} ? {} : 0", text(e.mask), element);
}

std::string Expressions::cast(const Expression& e) {
  const Expression& from = e.operands[0];
  std::string value = from.op == Op::kIota ? text(from.index) : text(from);
  if (is_float(from.dtype) && kind_of(e.dtype) == Kind::kInteger) {
    value = fmt::format("truncate<{}>({})", spelled(e.dtype), value);
    return !is_narrow(e.stored)
               ? value
               : fmt::format("minimum(maximum({}, {}), {})", value, identity_of(Op::kMax, e.stored).integer,
                             identity_of(Op::kMin, e.stored).integer);
  }
  if (!is_narrow(e.stored)) return converted(e.dtype, value);
  if (from.dtype != e.dtype && (from.dtype != DType::kF64 || e.stored != DType::kF16))
    value = converted(e.dtype, value);
  return converted(e.dtype, converted(e.stored, value));
}

std::string Expressions::pointwise(const Expression& e) {
  const CudaForm& form = form_of(e);
  std::array<std::string, 3> operands;
  for (size_t at = 0; at < e.operands.size(); ++at) {
    operands[at] = text(e.operands[at]);
    if (!form.formula.empty() && !is_primary(e.operands[at])) operands[at] = "(" + operands[at] + ")";
  }
  const std::string inner = form.formula.empty()
                                ? fmt::to_string(fmt::join(std::span(operands).first(e.operands.size()), ", "))
                                : fmt::format(fmt::runtime(form.formula), operands[0], operands[1], operands[2]);
  if (is_long_function(e) && ++long_functions_ > kMaxInlinedFunctions)
    return fmt::format("called<{}, {}>({})", spelled(e.dtype), form.function, inner);
  return form.function.empty() ? inner : fmt::format("{}({})", form.function, inner);
}

}  // namespace kerf::cuda
