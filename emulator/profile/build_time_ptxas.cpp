// Alone in its file, so that the path does not spoil the compiler cache for the rest.
#include "emulator/profile/resources.h"

namespace kerf::emu {

const char* build_time_ptxas() { return KERF_PTXAS; }

}  // namespace kerf::emu
