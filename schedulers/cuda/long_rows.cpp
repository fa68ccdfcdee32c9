#include "schedulers/cuda/long_rows.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/backend/backend.h"
#include "core/cuda/resources.h"
#include "schedulers/cuda/persistent_buffers.h"
#include "schedulers/cuda/streaming.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// While one block waits at a barrier, the others of its multiprocessor keep memory busy.
constexpr int kMostBlocksPerSm = 4;
constexpr int kLeastThreads = 256;
// Shared memory is handed out in granules, and each array is aligned.
constexpr int kSpareBytes = 512;
// A block with less spends more on meeting the others than on its share.
constexpr int64_t kLeastShareBytes = 16 << 10;

// The threads along the rows with which a block has whole warps, and its share of a multiprocessor's threads.
int depth_for(const Kernel& kernel, const Rows& rows, int blocks_per_sm) {
  auto threads = static_cast<int>(std::bit_floor<unsigned>(streaming_threads_per_sm(kernel, rows) / blocks_per_sm));
  // Three blocks round up, or a third of the threads would be missing.
  threads = std::max(threads, blocks_per_sm < kMostBlocksPerSm ? kLeastThreads : 0);
  const int unit = kWarp / std::gcd(kWarp, rows.threads_across());
  const int64_t useful = round_up(ceil_div(rows.length, rows.reduced.vector), unit);
  return static_cast<int>(std::clamp<int64_t>(threads / rows.threads_across() / unit * unit, unit, useful));
}

int64_t filling_blocks(const Rows& rows, int64_t bytes, const Target& target) {
  return std::max<int64_t>(std::min(target.multiprocessors / rows.tiles(), bytes / kLeastShareBytes), 1);
}

// The blocks that share a tile of rows, and whether they meet in a cluster or through the grid.
void spread_over_blocks(Rows& rows, int64_t blocks, Reason why, int most_in_cluster, Decisions& decisions) {
  const int chosen = decisions.choose("blocks per row", blocks, std::move(why));
  if (chosen == 1) return;
  const bool in_cluster = decisions.choose_among<"exchange", "cluster", "grid">(
                              chosen <= most_in_cluster ? "cluster" : "grid",
                              because<"a cluster is of use for up to {} blocks">(most_in_cluster)) == "cluster";
  if (in_cluster) {
    rows.reduced.cluster = chosen;
  } else {
    rows.reduced.blocks = chosen;
  }
}

// Blocks that meet through the grid must all be resident, so with more tiles than fit at once, they take turns.
void take_turns(Rows& rows, int blocks_per_sm, const Target& target) {
  const int64_t resident = std::max<int64_t>(blocks_per_sm * target.multiprocessors / rows.reduced.blocks, 1);
  rows.kept.serial = rows.reduced.blocks > 1 && rows.tiles() > resident;
  rows.kept.blocks = rows.kept.serial ? resident : kOpen;
}

}  // namespace

void spread_in_registers(Rows& rows, int64_t blocks, const Target& target, Decisions& decisions) {
  Factors& reduced = rows.reduced;
  spread_over_blocks(rows, blocks, because<"a tile takes the registers of {}">(blocks), target.blocks_per_cluster(),
                     decisions);
  reduced.unroll = decisions.choose(
      "unroll", std::min<int64_t>(ceil_div(rows.length, reduced.blocks * reduced.cluster * reduced.tile()), 1 << 20),
      because<"what is left for each thread">());
  take_turns(rows, 1, target);
}

static Sharing share_out(const Kernel& kernel, const Rows& rows, const Target& target) {
  const Sweeps sweeps = std::get<Sweeps>(plan_sweeps(kernel, rows.sweeps.swept));
  const Overrides none;
  Decisions unrecorded("", none);
  const int64_t across =
      PersistentBuffers(kernel, sweeps, Space::kShared, 0, unrecorded).total_bytes() * rows.elements_across();
  const int64_t bytes = across * rows.length;
  // The blocks that hold a tile, in whole steps and beside the scratch for merging, if so many share a multiprocessor.
  const auto needed = [&](int per_sm) {
    Rows trial = rows;
    trial.reduced.threads = depth_for(kernel, rows, per_sm);
    trial.reduced.cluster = target.blocks_per_cluster();
    const int64_t room = std::min(target.shared_per_sm / per_sm - target.shared_reserved_per_block - kSpareBytes,
                                  target.shared_per_block) -
                         allocate_shared_memory(kernel, trial.schedule()).bytes.value();
    const int64_t steps = room / std::max<int64_t>(across * trial.reduced.tile(), 1);
    return steps <= 0 ? INT32_MAX : ceil_div(rows.length + rows.reduced.on_gpu().slack(), steps * trial.reduced.tile());
  };

  const int64_t filling = filling_blocks(rows, bytes, target);
  for (int per_sm = kMostBlocksPerSm; per_sm > 0 && filling <= 2 * target.blocks_per_cluster(); --per_sm) {
    // Powers of two pack best into the parts of the device that a cluster cannot leave.
    const auto blocks = static_cast<int64_t>(
        std::bit_ceil<uint64_t>(std::max(needed(per_sm), std::min<int64_t>(filling, target.blocks_per_cluster()))));
    if (blocks > target.blocks_per_cluster()) continue;
    return {bytes, blocks,
            static_cast<int>(std::min<int64_t>(per_sm, ceil_div(blocks * rows.tiles(), target.multiprocessors)))};
  }
  if (needed(1) > target.multiprocessors) return {bytes};
  // Blocks that must wait for each other anyway may as well use the idle multiprocessors.
  const int64_t turns = ceil_div(rows.tiles(), target.multiprocessors / needed(1));
  // Each turn reads the weights again, and large ones no longer come from L2.
  int64_t weights = 0;
  for (const Scalar& scalar : kernel.scalars) {
    if (scalar.op == Op::kLoad && scalar.axes == sweeps.swept) weights += rows.length * size_of(scalar.storage_type());
  }
  if (weights > target.l2_bytes / 4 && 2 * weights * (turns - 1) > bytes * rows.tiles()) return {bytes};
  const int64_t most =
      std::max(needed(1), std::min(target.multiprocessors / ceil_div(rows.tiles(), turns), bytes / kLeastShareBytes));
  // All wait for those with the most steps, so more blocks help only if they take a step off each.
  const int64_t steps =
      ceil_div(rows.length + rows.reduced.on_gpu().slack(), int64_t{depth_for(kernel, rows, 1)} * rows.reduced.vector);
  return {bytes, ceil_div(steps, ceil_div(steps, most))};
}

Sharing share_out(const Problem& problem, const Rows& rows) {
  return share_out(problem.form(true), rows, problem.target);
}

bool clusters_reread_from_l2(const Kernel& kernel, const Rows& rows, const Target& target) {
  const int64_t bytes = bytes_loaded_per_element(kernel) * rows.length * rows.elements_across();
  // The rest of L2 is for the results on their way out.
  return target.blocks_per_cluster() > 1 && bytes >= target.blocks_per_cluster() * kLeastShareBytes &&
         bytes * (target.multiprocessors / target.blocks_per_cluster()) <= target.l2_bytes * 3 / 4;
}

// Online statistics take over twice the instructions, which pays only where a sweep costs a trip through memory.
static bool choose_online(const Problem& problem, const Rows& rows, Space space, Decisions& decisions) {
  if (problem.online == nullptr) return false;
  const Sharing one = share_out(problem, rows);
  const Sharing two = share_out(problem.kernel, rows, problem.target);
  // Without vectors nothing is prefetched, and a sweep that only copies would wait for each load.
  const bool is_near = space == Space::kShared && rows.kept.vector * rows.reduced.vector * rows.run.vector > 1 &&
                       one.blocks <= problem.target.blocks_per_cluster() && two.blocks > 0 && two.blocks <= one.blocks;
  return decisions.choose_among<"statistics", "online", "two_pass">(
             is_near ? "two_pass" : "online", is_near ? because<"another sweep over shared memory costs less">()
                                                      : because<"it saves a sweep and an exchange">()) == "online";
}

void choose_prefetch(const Kernel& kernel, const Rows& rows, const Target& target, Schedule& schedule,
                     Decisions& decisions) {
  Schedule ahead = schedule;
  ahead.prefetch = static_cast<int>(rows.sweeps.list.size()) - 1;
  ahead.wide_index = true;
  if (verify(kernel, ahead, target)) return;
  const bool pays = rows.reduced.blocks == 1 || schedule.finish >= 0;
  if (decisions.choose_among<"prefetch", "on", "off">(
          pays ? "on" : "off", pays ? because<"registers would hold only a few loads in flight">()
                                    : because<"a block would have nothing to do until its whole share has come">()) ==
      "on")
    schedule.prefetch = ahead.prefetch;
}

Schedule loop_over_rows(const Problem& problem, Rows rows, Space space, const Reason& why, Decisions& decisions) {
  const Target& target = problem.target;
  const bool online = choose_online(problem, rows, space, decisions);
  const Kernel& kernel = problem.form(online);
  rows.sweeps = std::get<Sweeps>(plan_sweeps(kernel, rows.sweeps.swept));
  Sharing sharing = share_out(kernel, rows, target);
  if (space == Space::kShared) {
    spread_over_blocks(rows, std::max<int64_t>(sharing.blocks, 1),
                       because<"each of {} tiles holds {} bytes">(rows.tiles(), sharing.bytes),
                       target.blocks_per_cluster(), decisions);
  } else if (rows.sweeps.outer != 0 && clusters_reread_from_l2(kernel, rows, target)) {
    sharing = {sharing.bytes, target.blocks_per_cluster(), 1};
    spread_over_blocks(rows, sharing.blocks, because<"so few rows are in hand at once that L2 keeps them">(),
                       target.blocks_per_cluster(), decisions);
  } else {
    // These blocks run for the whole launch, so one cluster that found no room would double its time.
    const int64_t bytes = bytes_loaded_per_element(kernel) * rows.length * rows.elements_across();
    sharing = {bytes, filling_blocks(rows, bytes, target), rows.tiles() > target.multiprocessors ? 2 : 1};
    spread_over_blocks(rows, sharing.blocks,
                       because<"{} tiles for {} multiprocessors">(rows.tiles(), target.multiprocessors), 1, decisions);
  }

  // A block of 1,024 threads that streams several tensors would spill, and half of them keep as much in flight.
  const bool is_halved = space == Space::kRecompute &&
                         depth_for(kernel, rows, sharing.blocks_per_sm) == kMaxBlockThreads &&
                         rows.reduced.vector * bytes_loaded_per_element(kernel) > kMaxAccessBytes;
  const int per_sm = streaming_threads_per_sm(kernel, rows) / (is_halved ? 2 : 1);
  Factors& reduced = rows.reduced;
  reduced.threads =
      decisions.choose("threads", depth_for(kernel, rows, sharing.blocks_per_sm) / (is_halved ? 2 : 1),
                       because<"{} blocks share a multiprocessor's {} threads">(sharing.blocks_per_sm, per_sm));
  const int64_t steps = ceil_div(rows.length, reduced.blocks * reduced.cluster * reduced.tile());
  reduced.unroll = choose_streaming_unroll(kernel, rows, per_sm, steps, decisions);
  reduced.serial = true;
  reduced.deals_steps = space == Space::kShared;

  Schedule schedule = rows.schedule();
  schedule.online = online;
  PersistentBuffers(kernel, rows.sweeps, Space::kShared, 0, decisions).place(space, why, schedule, decisions);
  schedule.blocks_per_sm = resident_blocks(kernel, schedule, per_sm, target);
  take_turns(rows, schedule.blocks_per_sm, target);
  schedule.tiling = rows.schedule().tiling;
  choose_prefetch(kernel, rows, target, schedule, decisions);
  return schedule;
}

}  // namespace kerf
