#include "runtime/check/product_ranges.h"

#include <algorithm>
#include <cmath>

#include "core/reference/matrix_product.h"

namespace kerf::check {
namespace {

// A float range by its middle, which makes the products of ranges cheap.
struct Ball {
  double middle = 0;
  double radius = 0;
  double reach = 0;  // the largest magnitude
};

Ball ball_of(Range range) {
  const double radius = (range.high.real - range.low.real) / 2;
  return {range.low.real + radius, radius, std::max(std::abs(range.low.real), std::abs(range.high.real))};
}

// What holds of a whole row of the left operand, or column of the right.
struct Line {
  bool is_finite = true;
  // All its values are known, and are multiples of this power of two; or it is 0.
  double step = INFINITY;
  bool has_infinity = false;
  bool has_nonzero_number = false;

  // Applied to the sum, it gives one infinity where its terms give both.
  bool shares_infinite_factor() const { return has_infinity && !has_nonzero_number; }

  void add(Range range, DType type) {
    const bool is_bounded = std::isfinite(range.high.real - range.low.real);
    has_infinity = has_infinity || (is_point(range, type) && std::isinf(range.low.real));
    has_nonzero_number = has_nonzero_number || (is_bounded && (range.low.real > 0 || range.high.real < 0));
    is_finite = is_finite && is_bounded;
    step = is_finite && is_point(range, type) ? std::min(step, last_bit_of(range.low.real)) : 0;
  }
};

struct Terms {
  double sum = 0;
  double radius = 0;
  double magnitudes = 0;
  double squares = 0;

  void add(const Ball& a, const Ball& b) {
    const double reach = a.reach * b.reach;
    sum += a.middle * b.middle;
    radius += std::abs(a.middle) * b.radius + a.radius * b.reach;
    magnitudes += reach;
    squares += reach * reach;
  }
};

// The most that the additions may lose.
double rounding_of(const MatrixProduct& product, const Terms& terms, double step, Allowance allowance) {
  const Precision precision = precision_of(product.type);
  if (terms.magnitudes * precision.unit < step && step >= precision.least_normal) return 0;
  const auto count = static_cast<double>(product.terms);
  // One more for the products. In f64 the sum here errs as much as a kernel's.
  const double each = product.may_truncate || product.type == DType::kF64 ? 2 : 1;
  double roundings = each * (count + 1) * terms.magnitudes;
  if (allowance == Allowance::kUsual) {
    // Errors that all lean one way add up, as they do when terms are alike or sums are truncated. Others partly cancel.
    const double spread = kUsualSumRoundings + (product.may_truncate ? count / 2 : 0) + 4 * std::sqrt(count);
    roundings =
        std::min(roundings, (kUsualSumRoundings + count / 2) * std::abs(terms.sum) + spread * std::sqrt(terms.squares));
  }
  return roundings * precision.unit + count * precision.least_normal * product.gain;
}

Range range_of(const MatrixProduct& product, const Terms& terms, double step, Allowance allowance) {
  // A softmax's weights may be larger before they are normalised, by up to their number.
  if (!(terms.magnitudes * static_cast<double>(product.terms) <= precision_of(product.type).safe))
    return anything(product.type);
  const double slack = terms.radius + rounding_of(product, terms, step, allowance);
  return cast({{.real = terms.sum - slack}, {.real = terms.sum + slack}}, DType::kF64, product.type);
}

// Of a row and a column of which one is not finite.
Range unbounded_sum(const MatrixProduct& product, std::span<const Range> row, std::span<const Range> column) {
  const DType type = product.type;
  std::vector<Range> terms;
  terms.reserve(row.size());
  for (size_t at = 0; at < row.size(); ++at)
    terms.push_back(pointwise(Op::kMul, type, row[at], column[at * product.columns], {.may_skip = product.may_skip}));
  return reduced(Op::kSum, type, terms);
}

void multiply_reals(const MatrixProduct& product, std::span<const Range> left, std::span<const Range> right,
                    Allowance allowance, std::vector<Range>& result) {
  std::vector<Ball> balls(right.size());
  std::ranges::transform(right, balls.begin(), ball_of);
  std::vector<Line> columns(product.columns);
  for (size_t at = 0; at < right.size(); ++at) columns[at % columns.size()].add(right[at], product.type);
  std::vector<Terms> sums;
  for (int64_t at = 0; at < product.rows; ++at) {
    const std::span<const Range> row = left.subspan(at * product.terms, product.terms);
    Line line;
    sums.assign(product.columns, {});
    const Ball* other = balls.data();
    for (const Range range : row) {
      line.add(range, product.type);
      const Ball factor = ball_of(range);
      for (Terms& terms : sums) terms.add(factor, *other++);
    }
    for (int64_t column = 0; column < product.columns; ++column) {
      if ((product.weighs_left && line.shares_infinite_factor()) ||
          (product.weighs_right && columns[column].shares_infinite_factor())) {
        result.push_back(anything(product.type));
        continue;
      }
      result.push_back(line.is_finite && columns[column].is_finite
                           ? range_of(product, sums[column], line.step * columns[column].step, allowance)
                           : unbounded_sum(product, row, right.subspan(column)));
    }
  }
}

// A sum that may wrap is known only if all its terms are.
void multiply_integers(const MatrixProduct& product, std::span<const Range> left, std::span<const Range> right,
                       std::vector<Range>& result) {
  const auto is_known = [&](Range range) { return is_point(range, product.type); };
  std::vector<Element> matrix(right.size());
  std::ranges::transform(right, matrix.begin(), &Range::low);
  std::vector<bool> is_open(product.columns);
  for (size_t at = 0; at < right.size(); ++at) {
    if (!is_known(right[at])) is_open[at % is_open.size()] = true;
  }
  std::vector<Element> factors(product.terms);
  std::vector<Element> sums(product.columns);
  for (int64_t at = 0; at < product.rows; ++at) {
    const std::span<const Range> row = left.subspan(at * product.terms, product.terms);
    const bool is_row_known = std::ranges::all_of(row, is_known);
    std::ranges::transform(row, factors.begin(), &Range::low);
    multiply_row(product.type, factors, matrix, sums);
    for (int64_t column = 0; column < product.columns; ++column)
      result.push_back(is_row_known && !is_open[column] ? Range{sums[column], sums[column]} : anything(product.type));
  }
}

}  // namespace

void multiply(const MatrixProduct& product, std::span<const Range> left, std::span<const Range> right,
              Allowance allowance, std::vector<Range>& result) {
  if (is_float(product.type)) return multiply_reals(product, left, right, allowance, result);
  multiply_integers(product, left, right, result);
}

}  // namespace kerf::check
