#include "emulator/profile/time_model.h"

#include <algorithm>
#include <cmath>

namespace kerf::emu {
namespace {

constexpr double kSchedulersPerMultiprocessor = 4;  // Each issues one warp instruction a cycle.
constexpr double kPassBytes = 128;                  // What shared memory and the L1 cache, one unit, move in a cycle.
// Assumed: a warp's own instructions partly depend on each other, and a barrier drains them.
constexpr double kCyclesPerInstruction = 2;
constexpr double kCyclesPerBarrier = 30;
// The limits combine as a p-norm: the largest rules, but one that comes close to it still shows.
constexpr double kOverlap = 4;

// The spill instructions that ptxas adds, if they run as often as the average instruction.
double spill_instructions(const Launch& launch, const Resources& resources, const Counters& counters, double warps) {
  const double in_code = (resources.spill_store_bytes + resources.spill_load_bytes) / 4.0;
  const double code_size = std::max<double>(launch.program->steps.back().cost.instructions, 1);
  return in_code * std::max(warps, counters.warp_instructions / code_size);
}

}  // namespace

Estimate estimate(const Device& device, const Launch& launch, const Resources& resources, const Counters& counters) {
  const BlockNeeds needs{static_cast<uint32_t>(launch.block.volume()), resources.registers,
                         uint64_t{launch.program->static_shared_bytes} + launch.dynamic_shared_bytes};
  const double resident = std::max(blocks_per_multiprocessor(device, needs), 1);
  const double blocks = launch.grid.volume(), warps = blocks * launch.warps_per_block();
  const double busiest = std::ceil(blocks / device.multiprocessors);  // Blocks on the multiprocessor that gets most.
  const double share = busiest / blocks, waves = std::ceil(busiest / resident);
  const double schedulers =
      std::min(kSchedulersPerMultiprocessor, std::min(busiest, resident) * launch.warps_per_block());

  const double spills = spill_instructions(launch, resources, counters, warps);
  const double instructions = counters.warp_instructions + spills;
  const double l1_bytes =
      (counters.global_load_sectors + counters.global_store_sectors) * kSectorBytes + counters.local_bytes;
  const double peak_bytes_per_us = 2.0 * device.memory_clock_mhz * device.memory_bus_bits / 8;
  const double warp_us =
      (counters.memory_waits * device.memory_latency_ns / 1000 +
       (instructions * kCyclesPerInstruction + counters.barriers * kCyclesPerBarrier) / device.clock_mhz) /
      warps;

  const std::pair<double, std::string_view> limits[] = {
      {counters.dram_bytes / (peak_bytes_per_us * device.dram_efficiency), "dram"},
      {waves * warp_us, "latency"},
      {share * instructions / schedulers / device.clock_mhz, "issue"},
      {share * (counters.shared_passes + spills + l1_bytes / kPassBytes) / device.clock_mhz, "shared_memory"},
  };
  double sum = 0;
  for (const auto& [us, name] : limits) sum += std::pow(us, kOverlap);
  const auto& [largest_us, largest] = *std::max_element(std::begin(limits), std::end(limits));
  return {.occupancy = resident * launch.warps_per_block() * kLanes / device.threads_per_multiprocessor,
          .waves = waves,
          .time_us = device.launch_us + std::pow(sum, 1 / kOverlap),
          .bound = largest_us < device.launch_us ? "launch" : largest};
}

}  // namespace kerf::emu
