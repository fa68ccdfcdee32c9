// The text of every CUDA helper.
#pragma once

#include <span>
#include <string_view>

namespace kerf {

struct CudaHelper {
  std::string_view name;
  std::string_view code;  // starts with a newline
};

// A helper comes after those that it uses.
std::span<const CudaHelper> cuda_library();

}  // namespace kerf
