#include "runtime/check/range.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

namespace kerf::check {
namespace {

// A sum of n terms is off by at most n roundings of their magnitudes. A long one must do better: in f32 this many are
// the 2e-5 that `kerfc run --check` allows.
constexpr double kMostSumRoundings = 335;
constexpr double kDriftRoundings = 32;
// A larger quotient is found by roundings that may miss the integer.
constexpr double kExactQuotient = 0x1p21;

Range reals(double low, double high) { return {{.real = low}, {.real = high}}; }
Range point(Element value) { return {value, value}; }
bool is_nan(Range range) { return std::isnan(range.low.real); }
double width(Range range) { return range.high.real - range.low.real; }
double magnitude(Range range) { return std::max(std::abs(range.low.real), std::abs(range.high.real)); }
bool holds_zero(Range range) { return range.low.real <= 0 && range.high.real >= 0; }

Range widened(Range range, double relative, double absolute) {
  const auto moved = [&](double end, int direction) {
    return std::isfinite(end) ? end + direction * (relative * std::abs(end) + absolute) : end;
  };
  return reals(moved(range.low.real, -1), moved(range.high.real, 1));
}

Range rounded(Range range, DType type) {
  return {convert(range.low, DType::kF64, type), convert(range.high, DType::kF64, type)};
}

// Holds the unrounded result too. `is_exact` says that computing it in double precision lost nothing.
Range rounded_outward(Range range, DType type, bool is_exact) {
  const auto outward = [&](double end, float direction) -> double {
    if (type == DType::kF64) return is_exact ? end : std::nextafter(end, double{direction});
    const auto near = static_cast<float>(end);
    return (direction < 0 ? near > end : near < end) ? std::nextafter(near, direction) : near;
  };
  return reals(outward(range.low.real, -INFINITY), outward(range.high.real, INFINITY));
}

// An op that is monotone on each side of zero takes its extremes at these.
struct Corners {
  Corners(Range range, DType type) {
    values[count++] = range.low;
    if (!is_point(range, type)) values[count++] = range.high;
    if (!is_float(type) || !holds_zero(range)) return;
    values[count++] = {.real = 0.0};
    values[count++] = {.real = -0.0};
  }
  const Element* begin() const { return values.data(); }
  const Element* end() const { return values.data() + count; }

  std::array<Element, 4> values;
  int count = 0;
};

Range at_corners(Op op, DType type, Range a, Range b) {
  // The usual case. Shifting the sign out leaves nothing of a zero.
  const auto is_one_corner = [](Range range) {
    const auto low = std::bit_cast<uint64_t>(range.low);
    return low == std::bit_cast<uint64_t>(range.high) && low << 1 != 0;
  };
  if (is_one_corner(a) && is_one_corner(b)) return point(apply(op, type, a.low, b.low));
  const DType result = info(op).typing == Typing::kPredicate ? DType::kBool : type;
  const Corners seconds(info(op).arity == 1 ? point({.real = 1}) : b, type);
  std::optional<Range> all;
  for (const Element first : Corners(a, type)) {
    for (const Element second : seconds) {
      const Range one = point(apply(op, type, first, second));
      all = all ? hull(*all, one, result) : one;
    }
  }
  return *all;
}

// Whether the corners bound the op. Those of sines and cosines nearly do.
bool corners_suffice(Op op, DType type, Range a, Range b) {
  if (!is_float(type)) {
    const auto is_short = [](Range r) {
      return r.low.integer == r.high.integer || r.low.integer + 1 == r.high.integer;
    };
    return is_short(a) && is_short(b);
  }
  if (is_point(a, type) && is_point(b, type)) return true;
  if (is_anything(a, type) || is_anything(b, type)) return false;
  switch (op) {
    case Op::kEqual:
    case Op::kNotEqual: return !(a.low.real <= b.high.real && b.low.real <= a.high.real);
    case Op::kSin:
    case Op::kCos: return true;
    case Op::kPow: return a.low.real > 0 || (is_point(b, type) && std::isfinite(a.low.real));
    case Op::kTan: return width(a) < 1 && std::tan(a.low.real) <= std::tan(a.high.real);
    default: return !has(op, Trait::kNonMonotone);
  }
}

bool rounds_correctly(Op op, Range result) {
  return op == Op::kFloorDiv ? magnitude(result) < kExactQuotient : !has(op, Trait::kApproximate);
}

bool is_exact_product(Range a, Range b) {
  if (!is_point(a, DType::kF64) || !is_point(b, DType::kF64)) return false;
  const double x = a.low.real;
  const double y = b.low.real;
  return !std::isfinite(x) || !std::isfinite(y) || std::fma(x, y, -(x * y)) == 0;
}

// There is one near a root that is not 0, and for a result that may be too small to be normal.
double absolute_allowance(Op op, DType type, Range argument, Range result) {
  if (type == DType::kF64 || (has(op, Trait::kFarRoots) && magnitude(argument) > 0.5))
    return precision_of(type).function_absolute;
  const double least = precision_of(type).least_normal;
  return result.low.real < least && result.high.real > -least ? least : 0;
}

class RealSum {
 public:
  RealSum(DType type, Allowance allowance) : type_(type), precision_(precision_of(type)), allowance_(allowance) {}

  void add(Range term) {
    ++terms_;
    low_ += term.low.real;
    high_ += term.high.real;
    if (is_point(term, type_) && !std::isfinite(term.low.real)) return;
    total_ += magnitude(term);
    squares_ += static_cast<long double>(magnitude(term)) * magnitude(term);
    step_ = step_ > 0 && is_point(term, type_) ? std::min(step_, last_bit_of(term.low.real)) : 0;
    if (total_ * precision_.unit >= step_) step_ = 0;
  }

  Range result() const {
    if (total_ > precision_.safe) return anything(type_);
    double slack = step_ > 0 ? 0 : std::min<double>(terms_, kMostSumRoundings) * precision_.unit * total_;
    if (allowance_ == Allowance::kUsual) {
      const auto size = static_cast<double>(std::max(std::abs(low_), std::abs(high_)) + std::sqrt(squares_));
      slack = std::min(slack, kUsualSumRoundings * precision_.unit * size);
    }
    return rounded(reals(static_cast<double>(low_ - slack), static_cast<double>(high_ + slack)), type_);
  }

 private:
  DType type_;
  Precision precision_;
  Allowance allowance_;
  double terms_ = 0;
  long double low_ = 0;
  long double high_ = 0;
  double total_ = 0;
  long double squares_ = 0;
  // If all terms are small multiples of one power of two, no order rounds.
  double step_ = INFINITY;
};

class RealProduct {
 public:
  explicit RealProduct(DType type) : type_(type), precision_(precision_of(type)) {}

  void add(Range term) {
    ++terms_;
    product_ = at_corners(Op::kMul, DType::kF64, product_, term);
    most_ *= std::max(magnitude(term), 1.0);
    if (magnitude(term) != 0)
      least_ *= holds_zero(term) ? 0 : std::min({std::abs(term.low.real), std::abs(term.high.real), 1.0});
  }

  Range result() const {
    if (most_ > precision_.safe || least_ < 1 / precision_.safe) return anything(type_);
    return rounded(widened(product_, 2 * precision_.unit * terms_, 0), type_);
  }

 private:
  DType type_;
  Precision precision_;
  double terms_ = 0;
  Range product_ = reals(1, 1);
  // The extremes that a partial product can reach.
  double most_ = 1;
  double least_ = 1;
};

// A fold whose order does not matter.
struct ExactFold {
  Op op;
  DType type;
  Range all = point(identity_of(op, type));

  void add(Range term) { all = pointwise(info(op).combiner.value(), type, all, term); }
  Range result() const { return all; }
};

template <class Use>
auto with_fold(Op op, DType type, Allowance allowance, Use use) {
  if (is_float(type) && info(op).combiner == Op::kAdd) return use(RealSum(type, allowance));
  if (is_float(type) && info(op).combiner == Op::kMul) return use(RealProduct(type));
  return use(ExactFold{op, type});
}

// Known only if no other term can beat the one that is sure to be best.
Range best_position(Op op, DType type, std::span<const Range> terms) {
  const Op wins = info(op).combiner.value();
  const bool greatest = wins == Op::kGreater;
  const auto beats = [&](Element a, Element b) { return apply(wins, type, a, b).integer != 0; };
  const auto worst = [&](int64_t at) { return greatest ? terms[at].low : terms[at].high; };
  const auto best = [&](int64_t at) { return greatest ? terms[at].high : terms[at].low; };
  int64_t winner = 0;
  for (int64_t at = 0; at < std::ssize(terms); ++at) {
    if (is_float(type) && is_nan(terms[at])) return point({.integer = at});
    if (is_float(type) && is_anything(terms[at], type)) return anything(DType::kI64);
    if (beats(worst(at), worst(winner))) winner = at;
  }
  for (int64_t at = 0; at < std::ssize(terms); ++at) {
    if (at < winner ? !beats(worst(winner), best(at)) : at > winner && beats(best(at), worst(winner)))
      return anything(DType::kI64);
  }
  return point({.integer = winner});
}

}  // namespace

Precision precision_of(DType type) {
  return type == DType::kF64 ? Precision{0x1p-53, 1e-14, 1e-300, 1e300, std::numeric_limits<double>::min()}
                             : Precision{0x1p-24, 1e-5, 1e-7, 1e37, std::numeric_limits<float>::min()};
}

double last_bit_of(double value) {
  int exponent = 0;
  const auto digits = static_cast<uint64_t>(std::abs(std::frexp(value, &exponent)) * 0x1p53);
  return value == 0 ? INFINITY : std::ldexp(1, exponent - 53 + std::countr_zero(digits));
}

Range anything(DType type) {
  if (is_float(type)) return reals(-INFINITY, INFINITY);
  return {identity_of(Op::kMax, type), identity_of(Op::kMin, type)};
}

bool is_anything(Range range, DType type) {
  if (is_float(type)) return range.low.real == -INFINITY && range.high.real == INFINITY;
  return range.low.integer == anything(type).low.integer && range.high.integer == anything(type).high.integer;
}

bool is_point(Range range, DType type) {
  return is_float(type) ? range.low.real == range.high.real || is_nan(range) : range.low.integer == range.high.integer;
}

bool contains(Range range, Element value, DType type) {
  if (!is_float(type)) return range.low.integer <= value.integer && value.integer <= range.high.integer;
  if (std::isnan(value.real)) return is_nan(range) || is_anything(range, type);
  return range.low.real <= value.real && value.real <= range.high.real;
}

Range hull(Range a, Range b, DType type) {
  if (!is_float(type))
    return {{.integer = std::min(a.low.integer, b.low.integer)}, {.integer = std::max(a.high.integer, b.high.integer)}};
  if (is_nan(a) != is_nan(b)) return anything(type);
  return reals(std::min(a.low.real, b.low.real), std::max(a.high.real, b.high.real));
}

Range cast(Range range, DType from, DType to) {
  if (from == to) return range;
  if (is_point(range, from)) return point(convert(range.low, from, to));
  if (to == DType::kBool) return pointwise(Op::kNotEqual, from, range, point({}));
  const Range ends{convert(range.low, from, to), convert(range.high, from, to)};
  const bool wraps = !is_float(from) && !is_float(to) &&
                     (ends.low.integer != range.low.integer || ends.high.integer != range.high.integer);
  // A saturated range would lose its NaN.
  return wraps || (is_float(from) && is_anything(range, from)) ? anything(to) : ends;
}

Range rounded_at_any_scale(Range range, DType half, double gain) {
  const Range usual = cast(range, DType::kF32, half);
  if (magnitude(range) == 0 || !std::isfinite(magnitude(range))) return usual;
  if (!std::isfinite(magnitude(usual))) return anything(DType::kF32);
  // Half a step of a normal value, and of a subnormal one.
  const Range wide =
      half == DType::kF16 ? widened(range, 0x1p-11, 0x1p-25 * gain) : widened(range, 0x1p-8, 0x1p-134 * gain);
  return rounded_outward(wide, DType::kF32, true);
}

Range pointwise(Op op, DType type, Range a, Range b, Liberties liberties) {
  const bool is_predicate = info(op).typing == Typing::kPredicate;
  if (!corners_suffice(op, type, a, b)) return anything(is_predicate ? DType::kBool : type);
  Range result = at_corners(op, type, a, b);
  if (is_predicate || !is_float(type)) return result;
  const auto hides = [&](Range mask) {
    return op == Op::kMul || op == Op::kDiv ? holds_zero(mask) : mask.low.real == -INFINITY;
  };
  if (liberties.may_skip && is_nan(result) && (hides(a) || hides(b))) return anything(type);

  const Precision precision = precision_of(type);
  if (op == Op::kSin || op == Op::kCos) result = widened(result, 0, width(a) * width(a) / 8);
  if (!rounds_correctly(op, result))
    result = widened(result, precision.function_relative, absolute_allowance(op, type, a, result));
  if (liberties.may_drift) {
    // The method never rounds the mean itself.
    result = widened(result, kDriftRoundings * precision.unit,
                     std::isfinite(magnitude(b)) ? precision.unit * magnitude(b) : 0);
  }
  // Small powers become products.
  if (liberties.may_fuse && (op == Op::kMul || op == Op::kPow))
    return rounded_outward(result, type, op == Op::kMul && is_exact_product(a, b));
  return rounded(result, type);
}

Range reduced(Op op, DType type, std::span<const Range> terms, Allowance allowance) {
  if (finds_position(op)) return best_position(op, type, terms);
  return with_fold(op, type, allowance, [&](auto fold) {
    for (const Range term : terms) fold.add(term);
    return fold.result();
  });
}

void scan(Op op, DType type, std::span<Range> terms, Allowance allowance) {
  with_fold(op, type, allowance, [&](auto fold) {
    for (Range& term : terms) {
      fold.add(term);
      term = fold.result();
    }
  });
}

}  // namespace kerf::check
