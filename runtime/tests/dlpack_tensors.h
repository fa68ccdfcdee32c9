// For tests of the public interface, which they reach with the host's memory.
#pragma once

#include <numeric>

#include "kerf/kerf.h"

namespace kerf::test {

// Its elements count up from `first`.
struct Floats {
  std::vector<int64_t> shape;
  std::vector<float> values;

  explicit Floats(std::vector<int64_t> extents, float first = 0)
      : shape(std::move(extents)), values(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies())) {
    std::iota(values.begin(), values.end(), first);
  }

  DLTensor dlpack() {
    return {values.data(), {kDLCPU, 0}, static_cast<int>(shape.size()), {kDLFloat, 32, 1}, shape.data()};
  }
};

inline float element(const DLTensor& tensor, int64_t offset) { return static_cast<const float*>(tensor.data)[offset]; }

}  // namespace kerf::test
