#pragma once

#include <cstddef>
#include <functional>

namespace kerf::harness {

// The number of cores that this process may use.
size_t core_count();

// Calls `work` for 0 to count - 1 on all cores. The first exception stops further calls, and is thrown again.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

}  // namespace kerf::harness
