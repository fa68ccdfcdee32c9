// NumPy's .npy files, versions 1 to 3, in either order and either endianness. What NumPy lacks travels as f32.
#pragma once

#include <string>

#include "core/reference/host_tensor.h"

namespace kerf {

// The tensor has the narrowest of Kerf's types that holds the file's. Throws an Error that names `file`.
HostTensor parse_npy(std::string_view bytes, const std::string& file);
std::string to_npy(const HostTensor& tensor);

}  // namespace kerf
