// Normalisations along the innermost axis. A row stays in a block's registers between sweeps, unless it is a long one.
#include <cmath>

#include "core/cuda/resources.h"
#include "schedulers/cuda/long_rows.h"
#include "schedulers/cuda/persistent_buffers.h"
#include "schedulers/cuda/short_rows.h"
#include "schedulers/cuda/size_class.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// Registers beside the buffers: addresses, row values and one vector's temporaries. From ptxas on the benchmark suite.
constexpr int kOverheadRegisters = 40;
// Enough elements to outweigh a thread's share of the exchanges, and still 32 warps on a multiprocessor.
constexpr int kWantedBufferRegisters = 32;
// At that rate, what gives each of a multiprocessor's four schedulers one warp.
constexpr int64_t kFillingElements = 4 * kWarp * kWantedBufferRegisters;
// Unrolled code grows with these, and NVRTC's time with it.
constexpr int kMaxBufferRegisters = 64;
constexpr int kMaxUnroll = 24;
// Blocks that share a row also need registers for its loop and for their grid syncs.
constexpr int kSpreadBufferRegisters = 40;
constexpr int kMinBlockThreads = 128;
constexpr int kSectorElements = kSectorBytes / sizeof(float);
// Up to here the natural cut leaves a multiprocessor room for four rows.
constexpr int64_t kRoomyRowBytes = 32 << 10;
constexpr int kAddressRegisters = 2;
// Of blocks that hold a row in their registers together.
constexpr int kSpreadThreads = 512;
constexpr int64_t kScratchBytes = 2 << 10;

// What counts against an unroll digit, in a unit of their own. They rank the choices, and no measurement fixes them.
// Each idle slot is a load that is not in flight, so a quarter of them idle is as bad as anything else here.
constexpr double kIdlePenalty = 4;
// For each factor of two between the registers held and those wanted.
constexpr double kDoublingPenalty = 0.5;
// A row of several warps needs a barrier after each sweep, which is worth a little more than one such factor.
constexpr double kBarrierPenalty = 0.6;
// A block of over 512 threads leaves a multiprocessor little else to run while it waits.
constexpr double kCrowdingPenalty = 1;

// ptxas wants as many again as are held, for what it computes of them and for the weights.
int needed_registers(int held) { return 2 * held + kOverheadRegisters; }

int64_t blocks_to_hold(const Rows& rows, int registers_per_vector) {
  const int steps = std::clamp(kSpreadBufferRegisters / registers_per_vector, 1, kMaxUnroll);
  return ceil_div(rows.length / rows.reduced.vector, int64_t{steps} * kSpreadThreads);
}

// The unroll digit that holds a row in registers best, or 0 if none does.
int best_unroll(const Kernel& kernel, const Rows& rows, int registers_per_vector, const Target& target) {
  const int lanes = rows.reduced.vector;
  const int64_t vectors = rows.length / lanes;
  // With few rows or short ones, the only parallelism to be had is within them.
  const bool is_small =
      rows.count < target.multiprocessors || rows.count * rows.length < target.multiprocessors * kFillingElements;
  const double wanted = is_small ? registers_per_vector : kWantedBufferRegisters;
  // A block that has a multiprocessor to itself leaves memory idle between its sweeps, unless there is no other row.
  const int least_blocks = rows.count > target.multiprocessors ? 2 : 1;
  // Neighbouring threads should share their sectors, and with vectors write them whole.
  int sector = kSectorElements;
  for (const Access& access : major_accesses(kernel)) {
    if (access.is_store() && lanes > 1) sector = std::max(sector, kSectorBytes / size_of(access.buffer->dtype));
  }
  int best = 0;
  double lowest = INFINITY;
  for (int unroll = 1; unroll <= kMaxUnroll; ++unroll) {
    const int threads = threads_for(vectors, unroll);
    const int held = unroll * registers_per_vector;
    if (threads > kMaxBlockThreads || (unroll > 1 && held > kMaxBufferRegisters)) continue;
    if (unroll > 1 &&
        needed_registers(held) > target.registers_per_thread(std::max(threads, kMinBlockThreads), least_blocks))
      continue;
    if (unroll > 1 && threads * lanes < sector && rows.length > kSectorElements) break;
    const double idle = static_cast<double>(int64_t{threads} * unroll - vectors) / static_cast<double>(vectors);
    const double penalty = kIdlePenalty * idle + kDoublingPenalty * std::abs(std::log2(held / wanted)) +
                           (threads > kWarp ? kBarrierPenalty : 0) +
                           (threads > kMaxBlockThreads / 2 ? kCrowdingPenalty : 0);
    if (penalty < lowest) best = unroll;
    lowest = std::min(lowest, penalty);
  }
  return best;
}

Schedule hold_in_registers(const Kernel& kernel, Rows& rows, int unroll, int registers_per_vector, int least_rows,
                           const Target& target, Decisions& decisions) {
  const int64_t vectors = rows.length / rows.reduced.vector;
  const int threads = unroll > 0 ? threads_for(vectors, unroll) : kSpreadThreads;
  rows.reduced.threads = decisions.choose(
      "threads", threads, because<"a row has {} vectors of {} registers">(vectors, registers_per_vector));
  const int least = rows.count == 1 ? kWarp : kMinBlockThreads;
  rows.kept.threads = decisions.choose("rows per block", std::max(least / rows.reduced.threads, least_rows),
                                       because<"a block should have {} threads">(least));
  spread_in_registers(rows, unroll > 0 ? 1 : blocks_to_hold(rows, registers_per_vector), target, decisions);
  choose_rows_per_thread(kernel, rows, target, decisions);

  return rows.schedule();
}

// As many blocks as the registers allow.
void bound_launch(const Kernel& kernel, Schedule& schedule, const Rows& rows, int registers_per_vector,
                  const Target& target) {
  const int64_t shared = std::max(allocate_shared_memory(kernel, schedule).bytes.value(), kScratchBytes);
  const int block = thread_count(schedule.tiling);
  const int wanted = needed_registers(rows.kept.unroll * rows.reduced.unroll * registers_per_vector);
  schedule.blocks_per_sm = 1;
  while (rows.reduced.blocks == 1 && block % kWarp == 0 &&
         schedule.blocks_per_sm < target.resident_blocks(block, shared) &&
         target.registers_per_thread(block, schedule.blocks_per_sm + 1) >= wanted) {
    ++schedule.blocks_per_sm;
  }
}

// With all rows in flight at once, nothing hides the wait for a weight behind a barrier. Returns the registers that
// a vector of them takes.
int load_early(const Problem& problem, const Rows& rows, const std::vector<ScalarId>& loads, int registers_per_vector,
               Schedule& schedule, Decisions& decisions) {
  if (loads.empty()) return 0;
  int registers = 0;
  for (const ScalarId id : loads)
    registers += static_cast<int>(ceil_div(rows.reduced.vector * size_of(problem.kernel[id].storage_type()), 4));
  const int threads = std::clamp(thread_count(schedule.tiling), kWarp, kMaxBlockThreads);
  const int64_t per_sm = ceil_div(rows.tiles(), problem.target.multiprocessors);
  const bool pays = per_sm <= problem.target.resident_blocks(threads, kScratchBytes) &&
                    needed_registers(rows.reduced.unroll * (registers_per_vector + registers)) <=
                        problem.target.registers_per_thread(threads, static_cast<int>(per_sm));
  if (decisions.choose_among<"weights", "early", "late">(
          pays ? "early" : "late", because<"they take {} more registers, and a multiprocessor gets {} blocks">(
                                       rows.reduced.unroll * registers, per_sm)) == "late")
    return 0;
  for (const ScalarId id : loads) schedule.keeps.push_back({id, {Space::kRegister}});
  return registers;
}

// Chooses the vector. A row whose length may grow is then taken for the longest of its class. Returns whether the
// stores are flat.
bool choose_class(const Problem& problem, Rows& rows, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  const bool may_grow = kernel.extent(rows.reduced.axes).is_linear();
  VectorWidth width = widest_vector(kernel, rows.reduced.axes, major_accesses(kernel));
  const int most = width.most;
  if (may_grow && rows.length <= kLongestOfTwoWidths && rows.length % most != 0)
    width = {1, because<"the extent {} is no multiple of {}, and all such share their kernels">(rows.length, most),
             most};
  Rows scalar = rows;
  if (may_grow) scalar.length = size_class(rows.length, false).longest;
  const bool is_flat = width.lanes == 1 && choose_flat_stores(kernel, scalar, problem.target, decisions);
  // A row of a few steps is quicker without vectors, as each step with an end waits for its own loads. But a warp's
  // store of single bytes would have only parts of sectors, and four neighbours share their random bits.
  const bool needs_vectors = std::ranges::count(kernel.scalars, Op::kRand, &Scalar::op) > 0 ||
                             std::ranges::any_of(major_accesses(kernel), [](const Access& access) {
                               return access.is_store() && size_of(access.buffer->dtype) == 1;
                             });
  choose_vector(kernel, rows.reduced, std::move(width),
                needs_vectors && !is_flat ? kShortestPeeledRow : kLongestOfTwoWidths + 1, decisions);
  const int lanes = rows.reduced.vector;
  if (may_grow) {
    const SizeClass lengths = size_class(rows.length, lanes > 1 && lanes >= most && !rows.reduced.is_peeled);
    rows.reduced.shortest = lengths.shortest;
    rows.length = lengths.longest;
  }
  rows.length = round_up(rows.length + rows.reduced.on_gpu().slack(), lanes);
  return is_flat && lanes == 1;
}

OrRefusal<Schedule> schedule_inner_persistent(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  OrRefusal<Rows> found = rows_of(kernel);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  Rows& rows = std::get<Rows>(found);
  if (!rows.inner) return refuse<"the innermost axis is not reduced">();
  if (rows.sweeps.list.size() == 1 && !problem.forced) return refuse<"no value is needed after a reduction">();

  rows.kept.blocks = kOpen;
  const bool is_flat = choose_class(problem, rows, decisions);
  Decisions unrecorded = decisions;
  const PersistentBuffers trial(kernel, rows.sweeps, Space::kRegister, kRoomyRowBytes, unrecorded);
  // Where the reduced axes are not contiguous, each step also has an address of its own.
  const int registers = trial.registers(rows.reduced.vector) + (rows.reduced.axes.size() > 1 ? kAddressRegisters : 0);
  const int unroll = is_flat ? unroll_of_short_row(rows) : best_unroll(kernel, rows, registers, problem.target);
  Rows exact = rows;
  exact.reduced.shortest = 0;
  exact.length = kernel.elements(rows.reduced.axis_set());
  const Sharing sharing = unroll > 0 ? Sharing() : share_out(problem, exact);
  const Reason why = unroll > 0
                         ? because<"a row fits the registers of one block">()
                         : because<"a row is too long for a block's registers, and takes {} bytes">(sharing.bytes);
  const std::string_view place =
      decisions.choose_among<"placement", "register", "shared", "reload">(unroll > 0           ? "register"
                                                                          : sharing.blocks > 0 ? "shared"
                                                                                               : "reload",
                                                                          why);
  if (place != "register")
    return loop_over_rows(problem, exact, place == "shared" ? Space::kShared : Space::kRecompute, why, decisions);

  const PersistentBuffers buffers(kernel, rows.sweeps, Space::kRegister, kRoomyRowBytes, decisions);
  Schedule schedule =
      hold_in_registers(kernel, rows, unroll, registers, is_flat ? kRowsOfARun : 1, problem.target, decisions);
  buffers.place(Space::kRegister, why, schedule, decisions);
  const int early = load_early(problem, rows, buffers.late_loads(), registers, schedule, decisions);
  if (is_flat) add_flat_stores(kernel, rows, schedule);
  bound_launch(kernel, schedule, rows, registers + early, problem.target);
  return schedule;
}

}  // namespace

Scheduler inner_persistent_scheduler() {
  return {"inner_persistent",
          schedule_inner_persistent,
          {"vector width", "projection", "placement", "threads", "unroll", "rows per block", "blocks per row",
           "exchange", "rows per thread", "weights", "statistics", "prefetch", "stores", "broadcast buffers"}};
}

}  // namespace kerf
