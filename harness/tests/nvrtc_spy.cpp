// Stands in for NVRTC, and adds a line to the file $NVRTC_SPY_LOG for each compilation. It is linked with the real
// library, in which dlsym finds all other functions.

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdlib>
#include <fstream>

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  if (const char* log = std::getenv("NVRTC_SPY_LOG")) std::ofstream(log, std::ios::app) << "nvrtcCompileProgram\n";
  const auto real = reinterpret_cast<decltype(&nvrtcCompileProgram)>(dlsym(RTLD_NEXT, "nvrtcCompileProgram"));
  return real(prog, numOptions, options);
}

// The runtime records the library that holds this function as its compiler, and the harness then loads that one.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  return reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(RTLD_NEXT, "nvrtcVersion"))(major, minor);
}
