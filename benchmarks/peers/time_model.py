"""emulator/profile/time_model.cpp as a function of its constants. The calibration fails if the two drift apart."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .card import figure_of
from .kerfc import Json

Constants = dict[str, float]

LANES, SCHEDULERS, SECTOR_BYTES, PASS_BYTES = 32, 4, 32, 128
CYCLES_PER_INSTRUCTION, CYCLES_PER_BARRIER = 2, 30
OVERLAP = 4


@dataclass(frozen=True)
class Kernel:
    peak_dram_us: float
    # Of one warp in each wave, summed.
    memory_waits: float
    working_us: float
    issue_us: float
    shared_memory_us: float

    def time_us(self, constants: Constants) -> float:
        dram = self.peak_dram_us / constants["dram_efficiency"]
        latency = self.memory_waits * constants["memory_latency_ns"] / 1000 + self.working_us
        total = sum(limit**OVERLAP for limit in (dram, latency, self.issue_us, self.shared_memory_us))
        return constants["launch_us"] + math.pow(total, 1 / OVERLAP)


def kernel_of(figures: Json, device_file: str) -> Kernel:
    """From the figures of `kerfc profile` for a kernel that does not spill."""

    def device(key: str) -> float:
        return figure_of(device_file, key)

    blocks, block_warps = math.prod(figures["grid"]), math.ceil(math.prod(figures["block"]) / LANES)
    busiest, clock = math.ceil(blocks / device("multiprocessors")), device("clock_mhz")
    resident_warps = round(figures["occupancy"] * device("threads_per_multiprocessor") / LANES)
    schedulers = min(SCHEDULERS, busiest * block_warps, resident_warps)
    in_series, share = figures["waves"] / (blocks * block_warps), busiest / blocks

    cycles = figures["warp_instructions"] * CYCLES_PER_INSTRUCTION + figures["barriers"] * CYCLES_PER_BARRIER
    l1_bytes = (figures["global_load_sectors"] + figures["global_store_sectors"]) * SECTOR_BYTES + figures[
        "local_bytes"
    ]
    return Kernel(
        peak_dram_us=figures["dram_bytes"] / (2 * device("memory_clock_mhz") * device("memory_bus_bits") / 8),
        memory_waits=in_series * figures["memory_waits"],
        working_us=in_series * cycles / clock,
        issue_us=share * figures["warp_instructions"] / schedulers / clock,
        shared_memory_us=share * (figures["shared_passes"] + l1_bytes / PASS_BYTES) / clock,
    )
