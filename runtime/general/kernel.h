// The general kernel of step.h, on a device.
#pragma once

#include "core/call.h"
#include "runtime/device.h"
#include "runtime/general/step.h"

namespace kerf::general {

// It takes one Step. A CPU's is part of the library; a GPU's is compiled once for all fusions, and cached on disk.
std::unique_ptr<DeviceKernel> load_kernel(const Device& device);

loops::Launch launch_of(const Step& step);

// The strides of one tensor of a step, in elements. There are none for a number.
struct Walk {
  DType dtype = DType::kF32;
  std::vector<int64_t> strides;
};

// Sets the step's extents and strides, with the axes merged that no tensor tells apart, and cuts it into items as one
// row. The addresses are left to the caller.
Step step_over(const std::vector<int64_t>& shape, std::span<const Walk> tensors, bool on_cpu);

Step copy_from_dense(const Layout& to, DType dtype, bool on_cpu);

}  // namespace kerf::general
