// Kernels that reduce the same data along rows and along columns, such as a norm's backward pass with its weight
// gradients. A resident grid walks over the rows, and each thread keeps the sums of its columns in registers. The
// blocks then wait for each other, and finish the columns together.
#include <cmath>

#include "core/cuda/resources.h"
#include "schedulers/cuda/long_rows.h"
#include "schedulers/cuda/persistent_buffers.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// Two blocks of 256 threads or one of 512 fill a multiprocessor at 128 registers a thread. More blocks would each
// add a row of partial sums to write and to read.
constexpr int kThreadsPerSm = 512;
constexpr int kBlockThreads = 256;
// Registers beside the buffers and the column sums. From ptxas on the benchmark suite.
constexpr int kOverheadRegisters = 52;
// The compiler keeps something of each step alive around the loop over the rows.
constexpr int kMaxUnroll = 16;
// A block with fewer turns spends more on its partial sums than on its rows.
constexpr int kMinTurns = 2;
constexpr int64_t kMinTurnsOfLongRows = 4;
// Of a row that blocks share. With less, their grid sync costs more than a second read.
constexpr int64_t kLeastShareBytes = 32 << 10;

// The unroll digit that leaves the fewest threads idle and has the most loads in flight, or 0 if a row does not fit.
int best_unroll(int64_t vectors, int registers_per_vector, int threads_per_sm, int overhead, const Target& target) {
  const int room = target.registers_per_thread(threads_per_sm, 1) - overhead;
  int best = 0;
  double lowest = INFINITY;
  for (int unroll = 1; unroll * registers_per_vector <= room && unroll <= kMaxUnroll; ++unroll) {
    const int threads = threads_for(vectors, unroll);
    if (threads > threads_per_sm) continue;
    if (unroll > 1 && threads < kWarp) break;
    const int64_t in_flight = vectors * (threads_per_sm / threads);
    const double penalty =
        (static_cast<double>(int64_t{threads} * unroll) / static_cast<double>(vectors)) - 0.25 * std::log2(in_flight);
    if (penalty < lowest) best = unroll;
    lowest = std::min(lowest, penalty);
  }
  return best;
}

// How the sums of the columns fit into registers.
struct Fit {
  int64_t vectors;
  // The registers of a vector.
  int sums;
  int held;
  // The unroll digit of one block, with the row in its registers and without; or 0.
  int with_buffers;
  int without;
  int64_t blocks;
};

Fit fit_of(const Kernel& kernel, const Rows& rows, int lanes, const Target& target) {
  const Overrides none;
  Decisions unrecorded("", none);
  Fit fit{.vectors = ceil_div(rows.length + rows.reduced.on_gpu().slack(), lanes),
          .held = PersistentBuffers(kernel, rows.sweeps, Space::kRegister, 0, unrecorded).registers(lanes)};
  for (const ScalarId id : rows.sweeps.outer_reductions) fit.sums += lanes * accumulator_bytes(kernel, kernel[id]) / 4;
  fit.with_buffers = best_unroll(fit.vectors, fit.sums + fit.held, kThreadsPerSm, kOverheadRegisters, target);
  // Half the threads pay the overhead half as often, which leaves more for the sums and for loads in flight.
  fit.without = best_unroll(fit.vectors, fit.sums, kBlockThreads, 2 * kOverheadRegisters, target);
  const int steps = std::min((kMaxThreadRegisters - 2 * kOverheadRegisters) / fit.sums, kMaxUnroll);
  fit.blocks = fit.with_buffers > 0 ? 1 : steps > 0 ? ceil_div(fit.vectors, int64_t{steps} * kBlockThreads) : INT32_MAX;
  return fit;
}

// Each block takes its share of the columns in one go if it can, and at least a sector of them.
Tiling finishing_tiling(const Rows& rows, int threads) {
  constexpr int kSectorColumns = kSectorBytes / 4;
  constexpr int kMaxColumnsPerThread = 4;
  const int64_t blocks = rows.kept.blocks * rows.reduced.blocks;
  const int64_t share = ceil_div(rows.length, blocks);
  // A few partial sums are not worth dealing out.
  const bool are_few = rows.kept.blocks <= kMaxColumnsPerThread && share >= threads;
  const int columns = are_few ? threads : power_of_two_near(share, kSectorColumns, kWarp);
  return on_gpu({{.name = rows.kept.name, .axes = rows.kept.axes, .threads = threads / columns},
                 {.name = rows.reduced.name,
                  .axes = rows.reduced.axes,
                  .serial = true,
                  .blocks = blocks,
                  .unroll = power_of_two_near(ceil_div(share, columns), 1, are_few ? kMaxUnroll : kMaxColumnsPerThread),
                  .threads = columns}});
}

// Shared memory has left L1 no room for them, so each step would wait for L2.
void keep_weights(const Kernel& kernel, const Rows& rows, const Target& target, Schedule& schedule) {
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    if (kernel[id].op != Op::kLoad || kernel[id].axes != rows.sweeps.swept || kernel[id].depth > 0) continue;
    schedule.keeps.push_back({id, {Space::kShared}});
    if (allocate_shared_memory(kernel, schedule).bytes.value() > target.shared_per_block) schedule.keeps.pop_back();
  }
}

OrRefusal<Schedule> schedule_inner_outer_persistent(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  const Target& target = problem.target;
  OrRefusal<Rows> found = rows_of(kernel, 2);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  Rows& rows = std::get<Rows>(found);

  VectorWidth width = widest_vector(kernel, rows.reduced.axes, major_accesses(kernel));
  // A peeled block has one row at a time, so single elements are quicker for as long as a block holds their sums.
  if (fit_of(kernel, rows, width.lanes, target).blocks == 1 || rows.kept.axes.size() > 1) {
    rows.reduced.vector = choose_vector_width(kernel, rows.reduced.axes, decisions);
  } else {
    choose_vector(kernel, rows.reduced, std::move(width), kShortestPeeledRow, decisions);
  }
  // Rows that lie a multiple of the lanes apart have the same head.
  const int row_step = rows.reduced.anchor ? rows.reduced.vector : 1;
  auto [vectors, sums, held, with_buffers, without, needed] = fit_of(kernel, rows, rows.reduced.vector, target);
  const int64_t share = bytes_loaded_per_element(kernel) * rows.length / needed;
  if (needed * row_step > target.multiprocessors || (needed > 1 && share < kLeastShareBytes && !problem.forced)) {
    return refuse<"the sums of {} columns take {} bytes, more than a block's registers can spare">(rows.length,
                                                                                                   4 * sums * vectors);
  }
  rows.reduced.blocks =
      decisions.choose("blocks per row", needed, because<"the sums of the columns take the registers of {}">(needed));
  if (rows.reduced.blocks > 1 || rows.reduced.is_peeled) {
    vectors = ceil_div(vectors, rows.reduced.blocks);
    with_buffers = 0;
    without = static_cast<int>(ceil_div(vectors, kBlockThreads));
  }
  if (with_buffers == 0 && rows.count * needed < kMinTurnsOfLongRows * target.multiprocessors && !problem.forced)
    return refuse<"the partial sums of only {} long rows would cost more than reading them again">(rows.count);
  const Reason why =
      because<"each of {} vectors takes {} registers for column sums and {} for buffers">(vectors, sums, held);
  const bool in_registers = decisions.choose_among<"placement", "register", "shared">(
                                with_buffers > 0 ? "register" : "shared", why) == "register";

  rows.reduced.threads = decisions.choose("threads", threads_for(vectors, with_buffers > 0 ? with_buffers : without),
                                          because<"a row has {} vectors">(vectors));
  rows.reduced.unroll =
      decisions.choose("unroll", ceil_div(vectors, rows.reduced.threads), because<"what is left for each thread">());
  const int block_limit = kBlockThreads % rows.reduced.threads == 0 || !in_registers ? kBlockThreads : kThreadsPerSm;
  rows.kept.threads =
      decisions.choose("rows per block", row_step > 1 ? 1 : std::max(block_limit / rows.reduced.threads, 1),
                       because<"a block may have {} threads">(block_limit));
  const int threads =
      static_cast<int>(std::min<int64_t>(int64_t{rows.kept.threads} * rows.reduced.threads, 2 * kMaxBlockThreads));
  const int per_sm = in_registers ? std::max(kThreadsPerSm / threads, 1) : 1;
  const int64_t turns = ceil_div(rows.count, rows.kept.threads);
  rows.kept.serial = true;
  const int64_t blocks = std::min(turns / kMinTurns, int64_t{per_sm} * target.multiprocessors / rows.reduced.blocks);
  rows.kept.blocks =
      decisions.choose("blocks", std::max<int64_t>(blocks / row_step, 1) * row_step,
                       because<"{} turns for {} multiprocessors of {} blocks">(turns, target.multiprocessors, per_sm));

  Schedule schedule = rows.schedule();
  schedule.layouts = {{"columns", finishing_tiling(rows, threads)}};
  schedule.finish = 0;
  const Space space = in_registers ? Space::kRegister : Space::kShared;
  PersistentBuffers(kernel, rows.sweeps, space, 0, decisions).place(space, why, schedule, decisions);
  schedule.blocks_per_sm = per_sm;
  choose_prefetch(kernel, rows, target, schedule, decisions);
  if (schedule.prefetch >= 0) keep_weights(kernel, rows, target, schedule);
  return schedule;
}

}  // namespace

Scheduler inner_outer_persistent_scheduler() {
  return {"inner_outer_persistent",
          schedule_inner_outer_persistent,
          {"vector width", "projection", "placement", "threads", "unroll", "rows per block", "blocks per row", "blocks",
           "prefetch", "broadcast buffers"}};
}

}  // namespace kerf
