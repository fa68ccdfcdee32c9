// A tensor on the host, in row-major order, with every element widened to 64 bits.
#pragma once

#include <span>
#include <vector>

#include "core/graph/dtype.h"

namespace kerf {

struct HostTensor {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  std::vector<Element> values;
};

// Calls visit(coordinates) for each element of a shape, in row-major order.
template <class Visit>
void for_each_position(const std::vector<int64_t>& shape, Visit visit) {
  for (const int64_t extent : shape) {
    if (extent == 0) return;
  }
  std::vector<int64_t> at(shape.size());
  for (size_t axis = 1; axis > 0;) {
    visit(static_cast<const std::vector<int64_t>&>(at));
    for (axis = at.size(); axis > 0 && ++at[axis - 1] == shape[axis - 1]; --axis) at[axis - 1] = 0;
  }
}

// Calls visit(offsets) with the row-major offsets of the elements of each row along an axis.
template <class Visit>
void for_each_row(const std::vector<int64_t>& shape, int axis, Visit visit) {
  int64_t before = 1, after = 1;
  for (int other = 0; other < std::ssize(shape); ++other)
    (other < axis ? before : after) *= other == axis ? 1 : shape[other];
  std::vector<int64_t> row(before * after > 0 ? shape[axis] : 0);
  for (int64_t at = 0; at < before * after && !row.empty(); ++at) {
    for (int64_t step = 0; step < shape[axis]; ++step)
      row[step] = (at / after * shape[axis] + step) * after + at % after;
    visit(std::span<const int64_t>(row));
  }
}

inline int64_t offset_of(const std::vector<int64_t>& at, const std::vector<int64_t>& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < at.size(); ++axis) offset += at[axis] * strides[axis];
  return offset;
}

}  // namespace kerf
