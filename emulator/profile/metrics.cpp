#include "emulator/profile/metrics.h"

#include <algorithm>
#include <array>

#include "emulator/profile/frequencies.h"
#include "emulator/profile/scoreboard.h"

namespace kerf::emu {
namespace {

void count_instructions(std::span<const MachineInstruction> code, std::span<const double> frequencies,
                        Metrics& metrics) {
  using enum MachineInstruction::Kind;
  for (size_t i = 0; i < code.size(); ++i) {
    const MachineInstruction::Kind kind = code[i].kind;
    const double runs = frequencies[i];
    metrics.warp_instructions += runs;
    metrics.stack_passes += runs * code[i].stack_words;
    if (kind == kStackStore) metrics.stack_store_passes += runs * code[i].stack_words;
    if (code[i].reads_three_registers) metrics.port_stalls += runs / 2;  // The register file reads two a cycle.
    if (kind == kFloat || kind == kMultiply) metrics.f32_instructions += runs;
    if (kind == kInteger) metrics.integer_instructions += runs;
    if (kind == kDouble || kind == kWideConversion) metrics.f64_instructions += runs;
    if (kind == kSpecial) metrics.special_instructions += runs;
    if (kind == kConversion || kind == kWideConversion) metrics.conversion_instructions += runs;
  }
}

void count_products(const Program& program, std::span<const double> runs, Metrics& metrics) {
  for (const Product& product : program.products) {
    const int bits = product.a.bits;
    const double count =
        runs[product.step] * product.copies() * product.m * product.n * product.k / (bits == 4 ? 2 : 1);
    if (bits <= 8) metrics.tensor_8bit += count;
    if (bits == 16) metrics.tensor_16bit += count;
    if (bits == 32) metrics.tensor_tf32 += count;
    if (bits == 64) metrics.tensor_f64 += count;
    if (product.b_is_shared) metrics.tensor_by_wgmma += count;
  }
}

// The counters hold the change from each step to the next.
std::vector<double> runs_of(const Counters& counters, double StepCounts::*change) {
  std::vector<double> runs;
  runs.reserve(counters.steps.size());
  double sum = 0;
  for (const StepCounts& step : counters.steps) {
    sum += step.*change;
    runs.push_back(sum < 1e-3 ? 0 : sum);  // Weights that cancel leave a rounding error.
  }
  return runs;
}

LoadShares load_shares_of(const Program& program, const Counters& counters, std::span<const double> runs) {
  LoadShares shares;
  for (size_t i = Program::kEntry; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    if (step.access.bytes == 0 || step.access.space > Space::kGlobal || runs[i] == 0) continue;
    LoadShare& share = shares[step.statement->line];
    share.global = std::max(share.global, counters.steps[i].global_reads / runs[i]);
    share.past_l1 = std::max(share.past_l1, counters.steps[i].l2_reads / runs[i]);
  }
  return shares;
}

// The machine code does not show how many bulk copies an mbarrier's wait leaves on their way. So a block is taken to
// keep all its shared memory in flight, and to work during each trip but the first.
void add_trips_of_bulk_copies(const Program& program, const Counters& counters, Metrics& metrics) {
  double reads = 0;
  for (size_t i = Program::kEntry; i < program.steps.size(); ++i) {
    const double own = counters.steps[i].l2_reads;
    if (own > 0 && program.steps[i].statement->mnemonic().starts_with("cp.async.bulk")) reads += own;
  }
  if (reads == 0) return;
  const double bytes = metrics.l2_read_bytes * reads / metrics.l2_reads / metrics.blocks;
  const double trips = std::max(bytes / std::max(metrics.block_shared_bytes, 1.0), 1.0);
  metrics.memory_waits += trips * metrics.blocks * metrics.block_warps;
  metrics.path_l2_waits += trips;
  metrics.path_covered_waits += trips - 1;
}

}  // namespace

std::span<const NamedMetric> named_metrics() {
#define KERF_FIGURE(name) \
  NamedMetric { #name, &Metrics::name }
  // clang-format off
  static constexpr std::array kMetrics{
      KERF_FIGURE(blocks), KERF_FIGURE(block_warps), KERF_FIGURE(resident_blocks), KERF_FIGURE(block_shared_bytes),
      KERF_FIGURE(stack_bytes), KERF_FIGURE(dram_bytes), KERF_FIGURE(dram_pages), KERF_FIGURE(stored_bytes),
      KERF_FIGURE(l2_read_bytes), KERF_FIGURE(l2_reads), KERF_FIGURE(global_store_sectors), KERF_FIGURE(partial_stores),
      KERF_FIGURE(l1_passes), KERF_FIGURE(shared_passes), KERF_FIGURE(stack_passes), KERF_FIGURE(warp_instructions),
      KERF_FIGURE(f32_instructions), KERF_FIGURE(integer_instructions), KERF_FIGURE(f64_instructions),
      KERF_FIGURE(special_instructions), KERF_FIGURE(conversion_instructions), KERF_FIGURE(barriers),
      KERF_FIGURE(memory_waits), KERF_FIGURE(path_cycles), KERF_FIGURE(path_l2_waits), KERF_FIGURE(path_stack_waits),
      KERF_FIGURE(path_grid_barriers), KERF_FIGURE(port_stalls), KERF_FIGURE(stack_store_passes),
      KERF_FIGURE(tensor_16bit), KERF_FIGURE(tensor_tf32), KERF_FIGURE(tensor_8bit), KERF_FIGURE(tensor_f64),
      KERF_FIGURE(tensor_by_wgmma), KERF_FIGURE(path_covered_waits)};
  // clang-format on
#undef KERF_FIGURE
  static_assert(kMetrics.size() * sizeof(double) == sizeof(Metrics));
  return kMetrics;
}

Metrics metrics_of(const Device& device, const Launch& launch, const Assembled& kernel, const Counters& counters) {
  const Program& program = *launch.program;
  const BlockNeeds needs{static_cast<uint32_t>(launch.block.volume()), kernel.resources.registers,
                         uint64_t{program.static_shared_bytes} + launch.dynamic_shared_bytes};
  const Requests& requests = counters.requests;
  Metrics metrics{.blocks = static_cast<double>(launch.grid.volume()),
                  .block_warps = static_cast<double>(launch.warps_per_block()),
                  .resident_blocks = static_cast<double>(std::max(blocks_per_multiprocessor(device, needs), 1)),
                  .block_shared_bytes = static_cast<double>(needs.shared_bytes),
                  .stack_bytes = static_cast<double>(kernel.resources.stack_bytes),
                  .dram_bytes = counters.dram_bytes,
                  .dram_pages = requests.dram_pages,
                  .stored_bytes = requests.stored_bytes,
                  .l2_read_bytes = requests.l2_read_bytes,
                  .global_store_sectors = counters.global_store_sectors,
                  .partial_stores = requests.partial_stores,
                  .l1_passes = requests.l1_passes,
                  .shared_passes = counters.shared_passes,
                  .barriers = counters.barriers};
  for (const StepCounts& step : counters.steps) metrics.l2_reads += step.l2_reads;

  const std::vector<MachineInstruction> code = decode_machine_code(kernel.code, device.compute_capability);
  const std::vector<double> runs = runs_of(counters, &StepCounts::more_runs);
  const LoadShares loads = load_shares_of(program, counters, runs);
  const PtxLines lines = lines_of(program, runs);
  const std::vector<double> frequencies = frequencies_of(code, lines);
  count_instructions(code, frequencies, metrics);
  count_products(program, runs, metrics);
  const Stalls all = stalls_of(code, frequencies, lines, loads);
  metrics.memory_waits = all.memory_waits;

  // A block lasts as long as its slowest warp. That is mostly the first, which does what only one thread must do.
  const std::vector<double> first_runs = runs_of(counters, &StepCounts::more_first_warp_runs);
  const PtxLines first_lines = lines_of(program, first_runs);
  const Stalls first = stalls_of(code, frequencies_of(code, first_lines), first_lines, loads);
  const auto on_path = [&](double Stalls::*stall) {
    return std::max(first.*stall, all.*stall / metrics.block_warps) / metrics.blocks;
  };
  metrics.path_cycles = on_path(&Stalls::cycles);
  metrics.path_l2_waits = on_path(&Stalls::l2_waits);
  // The turns of a pipeline share their trips, but even a few turns need a whole one.
  if (metrics.path_l2_waits > 0 &&
      std::ranges::count(code, MachineInstruction::kAsyncWait, &MachineInstruction::kind) > 0)
    metrics.path_l2_waits = std::max(metrics.path_l2_waits, 1.0);
  metrics.path_covered_waits = on_path(&Stalls::covered_waits);
  metrics.path_stack_waits = on_path(&Stalls::stack_waits);
  add_trips_of_bulk_copies(program, counters, metrics);
  for (size_t i = Program::kEntry; i < program.steps.size(); ++i) {
    if (program.steps[i].access.marker != ptx::Marker::kWait) continue;
    metrics.path_grid_barriers += lines.at(program.steps[i].statement->line).loop_entries / metrics.blocks;
  }
  return metrics;
}

}  // namespace kerf::emu
