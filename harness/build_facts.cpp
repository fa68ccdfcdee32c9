#include "harness/build_facts.h"

namespace kerf::harness {

const char* const kVersion = KERF_VERSION;
const char* const kBuildTimeNvrtc = KERF_NVRTC_LIBRARY;

}  // namespace kerf::harness
