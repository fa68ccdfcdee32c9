// The device functions that generated CUDA may call.
#pragma once

#include "core/helper_library.h"

namespace kerf {

// A kernel includes no header, and carries only the helpers that it uses.
const HelperLibrary& cuda_library();

// Whether a variable of this name would clash with the language, the toolkit or a helper.
bool is_reserved_in_cuda(std::string_view name);

}  // namespace kerf
