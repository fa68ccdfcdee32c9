// PTX says nothing of how many registers a kernel will take, so ptxas is asked.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kerf::emu {

struct Resources {
  uint32_t registers = 0;
  uint32_t stack_bytes = 0;
  uint32_t spill_store_bytes = 0, spill_load_bytes = 0;
};

// What `ptxas -v` prints for a module, from the disk cache if it is there. Throws if ptxas is missing or fails.
std::string assemble(std::string_view ptx, const std::string& architecture);

Resources resources_in(std::string_view log, std::string_view kernel);

// The ptxas of the toolkit that the emulator was built with, which need not exist on this host.
const char* build_time_ptxas();

}  // namespace kerf::emu
