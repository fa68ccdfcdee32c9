#include "runtime/interpreter/kernel.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/reference/matrix_product.h"

namespace kerf::interpreter {
namespace {

// A place is found by division once in so many elements.
constexpr int64_t kRun = 4096;

void sort_row(const Step& step, int64_t row) {
  std::vector<std::pair<Element, int64_t>> entries;
  Cursor from(step, row * step.row_length);
  for (int64_t at = 0; at < step.row_length; ++at, from.advance()) entries.emplace_back(from.read(1, step.type), at);
  std::ranges::stable_sort(entries, [&](const auto& first, const auto& second) {
    const auto [a, b] =
        step.identity.integer != 0 ? std::pair(second.first, first.first) : std::pair(first.first, second.first);
    return step.is_real ? a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real)) : a.integer < b.integer;
  });
  Cursor to(step, row * step.row_length);
  for (const auto& [value, position] : entries) {
    write_result(step, to.address(0), step.op == Op::kSort ? value : Element{.integer = position});
    to.advance();
  }
}

// Each operand is read once, so the work on a term is one multiply-add.
void multiply(const Step& step) {
  std::vector<Element> matrix(step.row_length);
  std::vector<Element> factors(step.row_length / step.run_length);
  std::vector<Element> sums(step.run_length);
  uint64_t place = step.tensors[0].address;
  for (int64_t row = 0; row < step.items; ++row) {
    const int64_t start = row * step.row_length;
    if (row % step.axis_extent == 0) {
      Cursor from(step, start);
      for (int64_t at = 0; at < step.row_length; ++at, from.advance()) matrix[at] = from.read(2, step.type);
    }
    for (int64_t at = 0; at < std::ssize(factors); ++at)
      factors[at] = Cursor(step, start + at * step.run_length).read(1, step.type);
    multiply_row(step.type, factors, matrix, sums);
    for (const Element sum : sums) write_result(step, std::exchange(place, place + step.result_bytes), sum);
  }
}

class HostKernel : public DeviceKernel {
  void launch(const loops::Launch&, void** arguments, const Queue&) const override {
    const Step& step = *static_cast<const Step*>(arguments[0]);
    const Strided& to = step.tensors[0];
    const Strided& from = step.tensors[1];
    if (step.action == Action::kCopy && step.rank == 1 && from.dtype == step.type && to.dtype == step.type &&
        from.strides[0] == step.result_bytes && to.strides[0] == step.result_bytes) {
      std::memcpy(reinterpret_cast<void*>(to.address), reinterpret_cast<const void*>(from.address),
                  step.row_length * step.result_bytes);
      return;
    }
    if (step.action == Action::kMultiply) return multiply(step);
    for (int64_t item = 0; item < step.items; ++item) (step.action == Action::kSort ? sort_row : run_item)(step, item);
  }
};

}  // namespace

std::unique_ptr<DeviceKernel> make_kernel() { return std::make_unique<HostKernel>(); }

Step step_over(const std::vector<int64_t>& shape, std::span<const Walk> tensors) {
  Step step{.extents = {1}, .row_length = element_count(shape), .run_length = kRun, .rank = 1};
  step.items = ceil_div(step.row_length, step.run_length);
  step.result_bytes = size_of(tensors[0].dtype);
  for (size_t at = 0; at < tensors.size(); ++at) step.tensors[at].dtype = tensors[at].dtype;
  for (size_t axis = 0; axis < shape.size() && step.items > 0; ++axis) {
    if (shape[axis] == 1) continue;
    const auto stride = [&](size_t at) {
      return tensors[at].strides.empty() ? 0 : tensors[at].strides[axis] * size_of(tensors[at].dtype);
    };
    bool continues = true;
    for (size_t at = 0; at < tensors.size(); ++at)
      continues = continues && step.tensors[at].strides[step.rank - 1] == stride(at) * shape[axis];
    if (!continues && step.extents[step.rank - 1] > 1) step.extents[step.rank++] = 1;
    step.extents[step.rank - 1] *= shape[axis];
    for (size_t at = 0; at < tensors.size(); ++at) step.tensors[at].strides[step.rank - 1] = stride(at);
  }
  return step;
}

}  // namespace kerf::interpreter
