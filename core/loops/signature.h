// What a kernel takes from the host, and what its values and accumulators are called, on any device.
#pragma once

#include "core/loops/body.h"

namespace kerf {

// Returns its name.
std::string add_parameter(loops::Function& function, std::string_view wish, loops::Type type, bool writable,
                          loops::Argument argument);
std::string add_counters(loops::Function& function, std::string_view wish, int64_t count);

// The buffers, the numbers and the fault word: all that is at hand when a kernel starts.
Scope declare_parameters(const Kernel& kernel, loops::Function& function);

std::string name_of_value(const Scalar& scalar);
loops::Type accumulator_type(const Kernel& kernel, ScalarId reduction);

}  // namespace kerf
