// The device functions that generated CUDA may call. A kernel includes no header, and carries only those that it uses.
#pragma once

#include <string>
#include <string_view>

namespace kerf {

// The definitions that `code` needs, directly or through each other, in an order that compiles.
std::string cuda_helpers_for(std::string_view code);

// Whether a variable of this name would clash with the language, the toolkit or a helper.
bool is_reserved_in_cuda(std::string_view name);

}  // namespace kerf
