#include "core/cpu/expressions.h"

#include <cmath>

#include "core/cpu/library.h"

namespace kerf::cpu {
namespace {

using loops::Expression;

std::string literal(Element value, DType type) {
  if (is_float(type) && !std::isfinite(value.real)) {
    const char* suffix = type == DType::kF32 ? "f" : "";
    if (std::isnan(value.real)) return fmt::format("__builtin_nan{}(\"\")", suffix);
    return fmt::format("{}__builtin_inf{}()", value.real < 0 ? "-" : "", suffix);
  }
  if (!is_float(type) && value.integer == (type == DType::kI32 ? INT32_MIN : INT64_MIN))
    return fmt::format("({} - 1)", literal({.integer = value.integer + 1}, type));
  return to_string(value, type) + (type == DType::kF32 ? "f" : type == DType::kI64 ? "l" : "");
}

// Between numbers, as C++ does it.
std::string converted(std::string value, DType from, DType to) {
  return from == to ? value : fmt::format("convert<{}>({})", element_type(to), value);
}

// Comparing vectors gives integers of their own width.
std::string as_bools(std::string comparison, DType compared) {
  return size_of(compared) == 8 ? fmt::format("mask_of({})", comparison) : std::move(comparison);
}

// A true lane has all bits set.
std::string as_ints(const std::string& bools) { return "-" + bracketed(bools); }

// The library defines the operators that mean something else in C++, or nothing.
bool is_native_operator(Op op) {
  return !info(op).symbol.empty() && !library(InstructionSet::kPortable).defines(info(op).name);
}

}  // namespace

std::string_view element_type(DType type) {
  constexpr std::array<std::string_view, kDTypes> kSpellings = {"flag",   "u8",     "i8",  "i16",  "int",   "long",
                                                                "f8e4m3", "f8e5m2", "f16", "bf16", "float", "double"};
  return kSpellings[static_cast<int>(type)];
}

std::string_view vector_type(DType type) {
  constexpr std::array<std::string_view, kDTypes> kSpellings = {
      "bools", "ints", "ints", "ints", "ints", "longs", "floats", "floats", "floats", "floats", "floats", "doubles"};
  return kSpellings[static_cast<int>(type)];
}

Expressions::Expressions(const loops::Function& function) : Spelling(function, "long"), wide_(function.wide_index) {
  for (const loops::Parameter& parameter : function.parameters) {
    if (parameter.argument.kind == loops::Argument::Kind::kNumber) numbers_.insert(parameter.name);
  }
}

bool Expressions::is_immediate(const Expression& e) const {
  return e.op == Op::kLiteral || (e.op == Op::kScalar && numbers_.contains(e.name));
}

std::string Expressions::scalar(const Expression& e) {
  if (!is_immediate(e)) return bracketed(text(e)) + "[0]";
  return e.op == Op::kLiteral ? literal(e.constant, e.dtype) : e.name;
}

std::string Expressions::text(const Expression& e) {
  if (is_immediate(e)) return fmt::format("splat({})", scalar(e));
  if (accumulates(e.op)) {
    const std::string result = text(loops::Variable{e.name, e.at}) + ".result()";
    return e.dtype == DType::kBool ? result + " > 0" : result;
  }
  switch (e.op) {
    case Op::kScalar: return text(loops::Variable{e.name, e.at});
    case Op::kIota: return converted(lanes_of(e.index), wide_ ? DType::kI64 : DType::kI32, e.dtype);
    case Op::kTest: return lanes_of(e.mask);
    case Op::kLoad: return load(e);
    case Op::kRand: return random(e);
    case Op::kCast: return cast(e);
    case Op::kCheckedIndex: {
      const std::string index = text(e.operands[0]);
      const std::string extent = text(e.index);
      return fmt::format("checked_index({}, {}, {}, {}, {})", index, extent, active_lanes(e.mask), e.name,
                         e.constant.integer);
    }
    default: return is_native_operator(e.op) ? infix(e) : pointwise(e);
  }
}

std::string Expressions::position(const Expression& e) {
  return e.op == Op::kIota ? lanes_of(e.index) : converted(text(e), e.dtype, wide_ ? DType::kI64 : DType::kI32);
}

Index Expressions::with_subscripts(const Index& index) const {
  if (lane_indices_.empty()) return index;
  return index.substitute([&](Variable variable) -> std::optional<Index> {
    if (!lane_indices_.contains(variable.name)) return std::nullopt;
    variable.name += "[" + lane_.text() + "]";
    return Index(std::move(variable));
  });
}

std::string Expressions::in_lane(const Index& index) { return text(with_subscripts(index)); }

std::string Expressions::is_active(Mask mask) {
  for (Condition& condition : mask) condition.index = with_subscripts(condition.index);
  if (tail_.empty()) return mask.empty() ? "" : text(mask);
  return fmt::format("{} < {}{}", text(lane_), bracketed(tail_), mask.empty() ? "" : " && " + text(mask));
}

std::optional<std::pair<Index, Size>> Expressions::as_ramp(const Index& index) const {
  const Size step = index.coefficient_of(lane_);
  const Index first = index + lane_ * (step * -1);
  if (first.uses(lane_) || with_subscripts(first) != first) return std::nullopt;
  return std::pair(first, step);
}

std::string Expressions::per_lane(std::string_view type, const std::string& element) {
  return fmt::format("per_lane<{}>([&](int {}) {{ return {}; }})", type, text(lane_), element);
}

std::string Expressions::lanes_of(const Index& index) {
  const std::string_view type = wide_ ? "long" : "int";
  const auto ramp = as_ramp(index);
  if (!ramp) return per_lane(type, in_lane(index));
  const std::string first = text(ramp->first);
  if (ramp->second == 0) return fmt::format("splat<{}>({})", type, first);
  return fmt::format("ramp<{}>({}, {})", type, first, text(ramp->second));
}

std::string Expressions::lanes_of(const Mask& mask) {
  std::string all;
  for (const Condition& condition : mask) {
    const std::string index = lanes_of(condition.index);
    const std::string test =
        fmt::format("{} {} {}({})", index, condition.below ? "<" : ">=", wide_ ? "long" : "int", text(condition.bound));
    all += (all.empty() ? "" : " & ") + bracketed(as_bools(test, wide_ ? DType::kI64 : DType::kI32));
  }
  return all.empty() ? "splat(true)" : all;
}

std::string Expressions::active_lanes(const Mask& mask) {
  if (tail_.empty()) return lanes_of(mask);
  return fmt::format("first_lanes({}){}", tail_, mask.empty() ? "" : " & " + lanes_of(mask));
}

std::string Expressions::load(const Expression& e) {
  if (!e.per_lane) {
    const std::string value = fmt::format("load_one({})", plus(e.name, e.index));
    return e.mask.empty() ? value : fmt::format("{} ? {} : {}()", text(e.mask), value, vector_type(e.dtype));
  }
  const auto ramp = as_ramp(e.index);
  if (ramp && ramp->second == 1) {
    const std::string first = plus(e.name, ramp->first);
    return fmt::format("load_where({}, {})", first, active_lanes(e.mask));
  }
  if (ramp && same(ramp->second, -1)) {
    const std::string last = plus(e.name, ramp->first + -lane_.max());
    return fmt::format("reversed(load_where({}, reversed({})))", last, active_lanes(e.mask));
  }
  if (ramp && ramp->second.is_dynamic() && e.mask.empty()) {
    const std::string first = plus(e.name, ramp->first);
    return fmt::format("load_strided({}, {}{})", first, text(ramp->second), in_tail());
  }
  std::string element = fmt::format("read_at({}, {})", e.name, in_lane(e.index));
  if (const std::string active = is_active(e.mask); !active.empty())
    element = fmt::format("{} ? {} : {}()", active, element, element_type(e.stored));
  return fmt::format("gather<{}>([&](int {}) {{ return {}; }})", element_type(e.stored), text(lane_), element);
}

std::string Expressions::random(const Expression& e) {
  const std::string seed = scalar(e.operands[0]);
  const auto ramp = as_ramp(e.index);
  if (ramp && ramp->second == 0) return fmt::format("splat(uniform_at({}, {}))", seed, text(e.index));
  if (!ramp || ramp->second != 1) return per_lane("float", fmt::format("uniform_at({}, {})", seed, in_lane(e.index)));
  return fmt::format("{}({}, {})", ramp->first.multiple() % 4 == 0 ? "uniform" : "unaligned_uniform", seed,
                     text(ramp->first));
}

std::string Expressions::cast(const Expression& e) {
  const Expression& operand = e.operands[0];
  DType from = operand.dtype;
  std::string value = operand.op == Op::kIota ? lanes_of(operand.index) : text(operand);
  if (from == DType::kBool) value = as_ints(value);
  if (from == DType::kBool || (operand.op == Op::kIota && !wide_)) from = DType::kI32;

  if (e.dtype == DType::kBool) return as_bools(bracketed(value) + " != 0", from);
  if (is_float(from) && !is_float(e.dtype) && is_narrow(e.stored)) {
    return fmt::format("truncate_within({}, {}, {})", value, identity_of(Op::kMax, e.stored).integer,
                       identity_of(Op::kMin, e.stored).integer);
  }
  if (is_float(from) && !is_float(e.dtype)) return fmt::format("truncate<{}>({})", element_type(e.dtype), value);
  // A double is rounded to f16 only once, and to the others by way of f32, as the other devices do.
  value = from == DType::kF64 && e.stored == DType::kF16 ? fmt::format("round_to_odd({})", value)
                                                         : converted(std::move(value), from, e.dtype);
  if (!is_narrow(e.stored)) return value;
  return is_float(e.stored) ? fmt::format("rounded<{}>({})", element_type(e.stored), value)
                            : fmt::format("Codec<{}>::wrap({})", element_type(e.stored), value);
}

std::optional<Index> Expressions::as_small_index(const Expression& e) const {
  const auto named = e.op == Op::kScalar ? iotas_.find(e.name) : iotas_.end();
  if (wide_ || (e.op != Op::kIota && named == iotas_.end())) return std::nullopt;
  const Index& index = e.op == Op::kIota ? e.index : named->second;
  return index.magnitude() < INT32_MAX ? std::optional(index) : std::nullopt;
}

// Masks and one-hot labels compare a position, which fits 32 bits, with something that seldom changes.
std::string Expressions::compare_longs(const Expression& e) {
  const bool narrows = as_small_index(e.operands[0]) || as_small_index(e.operands[1]);
  std::vector<std::string> sides;
  for (const Expression& side : e.operands) {
    const std::optional<Index> index = as_small_index(side);
    sides.push_back(index ? lanes_of(*index) : narrows ? "saturated(" + text(side) + ")" : text(side));
  }
  const std::string_view symbol = info(e.op).symbol;
  return narrows ? fmt::format("{} {} {}", sides[0], symbol, sides[1])
                 : fmt::format("order({}, {}) {} 0", sides[0], sides[1], symbol);
}

std::string Expressions::infix(const Expression& e) {
  const std::string_view symbol = info(e.op).symbol;
  const Expression& left = e.operands.front();
  const Expression& right = e.operands.back();
  if (e.operands.size() == 1) return std::string(symbol) + bracketed(text(left));
  const bool compares = info(e.op).typing == Typing::kPredicate;
  if (compares && left.dtype == DType::kI64) return compare_longs(e);
  // One operand of an operator may be a plain number.
  const auto spelled = [&](const Expression& operand, bool may_be_number) {
    if (operand.dtype == DType::kBool && compares) return bracketed(as_ints(text(operand)));
    const bool is_number = may_be_number && is_immediate(operand) && operand.dtype != DType::kBool;
    return bracketed(is_number ? scalar(operand) : text(operand));
  };
  const std::string first = spelled(left, !is_immediate(right));
  const std::string second = spelled(right, true);
  const std::string result = fmt::format("{} {} {}", first, symbol, second);
  return compares ? as_bools(result, left.dtype) : result;
}

// The library has a function for each op, by its name.
std::string Expressions::pointwise(const Expression& e) {
  const bool on_bools = e.op != Op::kWhere && e.operands.back().dtype == DType::kBool;
  std::vector<std::string> operands;
  operands.reserve(e.operands.size());
  for (const Expression& operand : e.operands) operands.push_back(on_bools ? as_ints(text(operand)) : text(operand));
  return fmt::format("{}({}){}", info(e.op).name, fmt::join(operands, ", "), on_bools ? " != 0" : "");
}

}  // namespace kerf::cpu
