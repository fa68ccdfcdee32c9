#include "runtime/compile/toolchain.h"

#include "runtime/compile/host_compiler.h"
#include "runtime/compile/nvrtc.h"

namespace kerf {

const Toolkit& toolkit_for(const Device& device) { return device.is_cpu() ? host_compiler() : nvrtc_toolkit(device); }

std::vector<std::string> options_for(const Target& target, std::string_view source) {
  return target.cpu ? host_options(*target.cpu) : compile_options(target, source);
}

}  // namespace kerf
