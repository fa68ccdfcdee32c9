#include "harness/collect/allow_list.h"

#include "harness/system/text.h"

namespace kerf::harness {

// Whole names only: a prefix such as KERF_ would also admit KERF_TOKEN.
bool is_allowed_variable(std::string_view name) {
  return is_one_of(name, {"KERF_SET", "KERF_NVRTC", "KERF_NVRTC_OPTIONS"}) ||
         is_one_of(name, {"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "OMP_NUM_THREADS"}) ||
         is_one_of(name, {"CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES"}) ||
         is_one_of(name, {"NVFUSER_DUMP", "NVFUSER_ENABLE", "NVFUSER_DISABLE", "TRITON_OVERRIDE_ARCH"});
}

std::map<std::string, std::string> allowed_variables(std::map<std::string, std::string> environment) {
  std::erase_if(environment, [](const auto& setting) { return !is_allowed_variable(setting.first); });
  return environment;
}

}  // namespace kerf::harness
