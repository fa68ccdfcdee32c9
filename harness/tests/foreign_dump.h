#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

inline std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline void dump_kernel(const std::string& value) {
  std::ofstream(setting("KERF_DUMP") + "/kernel.cu") << "__global__ void fill(int* p) { *p = 1" << value << "; }\n";
}
