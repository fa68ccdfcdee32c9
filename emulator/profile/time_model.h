// Estimates a launch's time from its counters. The model is described in docs/emulator.md, and has not been checked
// against hardware.
#pragma once

#include <string_view>

#include "emulator/devices/device.h"
#include "emulator/machine/launch.h"
#include "emulator/profile/counters.h"
#include "emulator/profile/resources.h"

namespace kerf::emu {

struct Estimate {
  double occupancy = 0;  // The share of a multiprocessor's warps that blocks of this launch can fill.
  double waves = 0;
  double time_us = 0;
  std::string_view bound;
};

Estimate estimate(const Device& device, const Launch& launch, const Resources& resources, const Counters& counters);

}  // namespace kerf::emu
