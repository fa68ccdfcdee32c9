// A cluster is sampled whole, so what is said here of blocks holds for the clusters of a launch that has them.
#include "emulator/profile/sampling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "emulator/machine/side_by_side.h"
#include "emulator/profile/meter.h"

namespace kerf::emu {
namespace {

// What starting a warp costs, in instructions, so that a kernel that does nothing is not sampled without end.
constexpr uint64_t kWarpStartCost = 16;
// The first block, the last, one that gets the last ticket, and an ordinary one with its neighbour.
constexpr uint64_t kFewestBlocks = 5;
// The errors that are worth more blocks, and how many times as many a sample may then get.
constexpr double kUnevenError = 0.01, kDoubtfulTraffic = 0.03;
constexpr uint64_t kMostGrowth = 4;
// From this many blocks on, a sample meets each kind of block often enough.
constexpr uint64_t kPlentyOfBlocks = 64;

// Samples of blocks 1 and up. Each follows its predecessor, which is not counted but leaves in the cache what the two
// share. They are spread by the golden section, so no period of the grid is met at one phase only.
std::vector<Sample> choose_samples(uint64_t blocks, uint64_t affordable, uint64_t blocks_per_ticket) {
  const uint64_t inner = blocks - 2;
  const double winners = blocks_per_ticket > 1 ? std::min<double>(1.0 * blocks / blocks_per_ticket, inner) : 0;
  const uint64_t count = std::clamp<uint64_t>(affordable / 2, 1, inner / 2);
  const uint64_t step = scattering_step(blocks);
  std::vector<uint64_t> chosen;
  for (uint64_t block = step; chosen.size() < count; block = (block + step) % blocks) {
    if (block != 0 && block != blocks - 1) chosen.push_back(block);
  }

  // Blocks that end a ticket do more than the others, and their number is known. If they are few, one block stands for
  // just them. Many need a sample of their own, as they differ in the rest of their work as all blocks do.
  const auto winning = static_cast<uint64_t>(static_cast<double>(count) * winners / static_cast<double>(inner));
  std::map<uint64_t, bool> wins;
  if (winners > 0 && winning < 2) wins[1] = true;
  for (uint64_t i = 0; i < count; ++i)
    wins.emplace(wins.contains(chosen[i]) ? 2 : chosen[i], winning >= 2 && i < winning);
  const auto sampled_winners =
      static_cast<double>(std::ranges::count_if(wins, [](const auto& one) { return one.second; }));

  std::vector<Sample> samples;
  for (const auto& [block, is_winner] : wins) {
    const uint64_t previous = samples.empty() ? 0 : samples.back().cluster;
    if (previous != block - 1) samples.push_back({block - 1, 0});
    samples.push_back({block,
                       is_winner ? winners / sampled_winners : (inner - winners) / (wins.size() - sampled_winners),
                       is_winner});
  }
  samples.push_back({blocks - 1});
  return samples;
}

// How many blocks a sample needs if they differ as these did, such as at the edges of tiles. The golden section's error
// falls with the number of samples itself, and not with its root.
uint64_t blocks_needed(const std::vector<Sample>& samples) {
  double spread = 0;
  for (const auto measure : {&Sample::instructions, &Sample::sectors}) {
    double count = 0, sum = 0, squares = 0;
    for (const Sample& sample : samples) {
      // The last block stands for no other, but in a small sample it may be the only one at an edge.
      if (sample.gets_last_ticket || (&sample == &samples.back() && samples.size() > 2 * kFewestBlocks)) continue;
      ++count;
      sum += sample.*measure;
      squares += sample.*measure * sample.*measure;
    }
    if (sum > 0) spread = std::max(spread, std::sqrt(std::max(count * squares / (sum * sum) - 1, 0.0)));
  }
  return static_cast<uint64_t>(2 * spread / kUnevenError);
}

// Blocks that are sampled together, and which samples number from 0.
struct Part {
  uint64_t first = 0, blocks = 0;
};

// Nothing unless the kernel has the marker, and its parameters keep the marker's promise.
std::vector<Part> parts_of(const Launch& launch) {
  const auto& body = launch.program->kernel->body;
  const auto marker = std::ranges::find_if(
      body, [](const ptx::Statement& one) { return one.opcode == "kerf" && one.mnemonic() == "kerf.parts"; });
  if (marker == body.end()) return {};
  std::vector<Part> parts(marker->operands[0].bits);
  uint64_t end = launch.clusters().volume();
  for (size_t i = parts.size(); i-- > 0; end = parts[i].first) {
    std::memcpy(&parts[i].first, launch.parameters.data() + i * sizeof(uint64_t), sizeof(uint64_t));
    parts[i].first /= launch.blocks_per_cluster();
    if (parts[i].first >= end) return {};
    parts[i].blocks = end - parts[i].first;
  }
  return end == 0 ? parts : std::vector<Part>();
}

void run_samples(const Launch& launch, GlobalMemory& memory, RunOptions options, Meter& meter,
                 std::vector<Sample> samples, uint64_t first = 0) {
  options.observer = &meter;
  meter.begin_run(std::move(samples));
  const auto cluster_at = [&](uint64_t position) { return first + meter.samples()[position].cluster; };
  run(launch, blocks_of_clusters(launch, meter.samples().size(), cluster_at), memory, options);
}

void begin_launch(L2Cache& cache, const Launch& launch, const RunOptions& options) {
  const uint32_t size = launch.blocks_per_cluster();
  cache.begin_launch(options.resident_blocks(launch.grid.volume()) / size, launch.warps_per_block() * size);
}

// Blocks that share sectors may be far apart and yet within the cache's reach, as when each takes a column. That shows
// in a row of blocks from the middle of the grid, whose first ones fill the cache.
void settle_doubt(const Launch& launch, GlobalMemory& memory, const RunOptions& options, L2Cache& cache,
                  uint64_t affordable, Part part) {
  const uint64_t blocks = part.blocks;
  if (affordable <= kFewestBlocks || cache.doubt(blocks) < kDoubtfulTraffic) return;
  const auto filling = static_cast<uint64_t>(2.0 * cache.capacity() * blocks / cache.asked_bytes());
  const uint64_t counted = std::min(affordable, blocks / 2);
  const uint64_t warming = std::min(std::max(filling, kFewestBlocks), counted);
  std::vector<Sample> samples;
  samples.reserve(warming + counted);
  for (uint64_t i = 0; i < warming + counted; ++i)
    samples.push_back({blocks / 2 - warming + i, i < warming ? 0.0 : 1.0});
  L2Cache row(cache.capacity());
  begin_launch(row, launch, options);
  Meter meter(row, heeds_markers(launch));
  run_samples(launch, memory, options, meter, std::move(samples), part.first);
  cache.take_misses_from(row);
}

Counters counters_of(const Meter& meter, L2Cache& cache, uint64_t sampled_from) {
  Counters counters = meter.counters();
  counters.dram_bytes = cache.end_launch(sampled_from);
  return counters;
}

// `least_blocks` is 0 at the first attempt.
Counters count_sample(const Launch& launch, GlobalMemory& memory, RunOptions options, L2Cache& cache, uint64_t budget,
                      uint64_t least_blocks) {
  const uint64_t blocks = launch.clusters().volume();
  L2Cache before = cache;
  begin_launch(cache, launch, options);
  Meter meter(cache, heeds_markers(launch));
  options.observer = &meter;
  run(launch, blocks_of_clusters(launch, 1, [](uint64_t) { return 0; }), memory, options);
  const uint64_t warps = uint64_t{launch.warps_per_block()} * launch.blocks_per_cluster();
  const uint64_t affordable = budget / (meter.counters().warp_instructions + kWarpStartCost * warps);
  const uint64_t size = std::max(affordable, least_blocks);
  if (budget == 0 || blocks <= std::max(size, kFewestBlocks)) {
    meter.begin_run({});
    run(launch, blocks_of_clusters(launch, blocks - 1, [](uint64_t position) { return position + 1; }), memory,
        options);
    return counters_of(meter, cache, 0);
  }
  run_samples(launch, memory, options, meter, choose_samples(blocks, size, meter.blocks_per_ticket()));
  const uint64_t ran = meter.counters().blocks_run / launch.blocks_per_cluster();
  const uint64_t needed = std::min(blocks_needed(meter.samples()), kMostGrowth * ran);
  if (least_blocks == 0 && ran < kPlentyOfBlocks && needed > ran) {
    cache = std::move(before);
    return count_sample(launch, memory, options, cache, budget, std::max(needed, 2 * ran));
  }
  settle_doubt(launch, memory, options, cache, affordable, {0, blocks});
  return counters_of(meter, cache, blocks);
}

// One sample of the whole grid would miss small parts, and most of each part's buffers.
Counters count_parts(const Launch& launch, GlobalMemory& memory, const RunOptions& options, L2Cache& cache,
                     uint64_t budget, const std::vector<Part>& parts) {
  Meter meter(cache, heeds_markers(launch));
  double dram_bytes = 0;
  for (const Part& part : parts) {
    begin_launch(cache, launch, options);
    run_samples(launch, memory, options, meter, {Sample()}, part.first);
    const uint64_t warps = uint64_t{launch.warps_per_block()} * launch.blocks_per_cluster();
    const double cost = meter.samples()[0].instructions + kWarpStartCost * warps;
    const auto affordable = static_cast<uint64_t>(1.0 * budget * part.blocks / launch.clusters().volume() / cost);
    const uint64_t size = std::max(affordable, kFewestBlocks), per_ticket = meter.blocks_per_ticket();
    const bool is_sampled = part.blocks > size;
    std::vector<Sample> samples = is_sampled ? choose_samples(part.blocks, size, per_ticket) : std::vector<Sample>();
    for (uint64_t block = 1; !is_sampled && block < part.blocks; ++block)
      samples.push_back({block, 1, per_ticket != 0 && (block + 1) % per_ticket == 0});
    if (!samples.empty()) run_samples(launch, memory, options, meter, std::move(samples), part.first);
    if (is_sampled) settle_doubt(launch, memory, options, cache, affordable, part);
    dram_bytes += cache.end_launch(is_sampled ? part.blocks : 0);
  }
  Counters counters = meter.counters();
  counters.dram_bytes = dram_bytes;
  return counters;
}

}  // namespace

bool heeds_markers(const Launch& launch) { return launch.blocks_per_cluster() == 1; }

bool can_be_sampled(const Launch& launch) {
  const auto is_marked_wait = [](const Step& step) { return step.access.marker == ptx::Marker::kWait; };
  const auto is_whole = [](const ptx::Statement& one) {
    return one.opcode == "kerf" && one.mnemonic() == "kerf.whole";
  };
  if (std::ranges::any_of(launch.program->kernel->body, is_whole)) return false;
  return !launch.cooperative || (heeds_markers(launch) && std::ranges::any_of(launch.program->steps, is_marked_wait));
}

uint64_t scattering_step(uint64_t count) {
  constexpr double kGoldenSection = 0.6180339887498949;
  auto step = static_cast<uint64_t>(count * kGoldenSection);
  while (std::gcd(step, count) > 1) ++step;
  return step;
}

Error as_failure_of_sample(const Error& error) {
  if (error.code() != CUDA_ERROR_LAUNCH_TIMEOUT) return error;
  return {error.code(),
          fmt::format("not measurable: run from a sample of its blocks, the kernel does not end\n  {}", error.what())};
}

Counters count_exactly(const Launch& launch, const BlockSequence& blocks, GlobalMemory& memory, RunOptions options,
                       L2Cache& cache) {
  begin_launch(cache, launch, options);
  L2Cache before = cache;
  Meter guessing(cache, false);
  options.observer = &guessing;
  if (run_side_by_side(launch, blocks, memory, options)) return counters_of(guessing, cache, 0);
  cache = std::move(before);
  Meter meter(cache, false);
  options.observer = &meter;
  run(launch, blocks, memory, options);
  return counters_of(meter, cache, 0);
}

Counters count_by_sampling(const Launch& launch, GlobalMemory& memory, RunOptions options, L2Cache& cache,
                           uint64_t budget) {
  options.checks = options.checks_shared_bounds = false;
  options.seed = 0;
  if (!can_be_sampled(launch)) {
    return count_exactly(launch, all_blocks(launch), memory, options, cache);
  }
  try {
    const std::vector<Part> parts = budget == 0 ? std::vector<Part>() : parts_of(launch);
    return parts.empty() ? count_sample(launch, memory, options, cache, budget, 0)
                         : count_parts(launch, memory, options, cache, budget, parts);
  } catch (const Error& error) {
    throw as_failure_of_sample(error);
  }
}

}  // namespace kerf::emu
