// Normalisations across the innermost axis, such as channels-last batch norm. A block holds a strip of columns in
// registers. Columns too tall for that are long rows.
#include <numeric>

#include "schedulers/cuda/long_rows.h"
#include "schedulers/cuda/persistent_buffers.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kMinThreads = 128;
// Of the 128 registers that each of 512 threads may have. The rest goes to statistics and weights, which every lane
// has its own of. From ptxas on the benchmark suite.
constexpr int kMaxBufferRegisters = 40;
constexpr int kWantedBufferRegisters = 16;
// Each step has an offset and a guard of its own, whatever it holds.
constexpr int kMaxUnroll = 24;
// A strip is as wide as a sector, so a column may take this much before its block is full.
constexpr int64_t kRoomyColumnBytes = 1 << 10;
// Each lane has online statistics of its own, to hold and to merge.
constexpr int kMostLanesOfLongColumns = 4;
// With fewer across a strip, a warp's access has too many cache lines for L1.
constexpr int kLeastTallThreads = 4;

// How a block would hold its strip in registers.
struct Strip {
  int registers = 1;  // of a vector
  int most_steps = 1;
  int wanted_steps = 1;
  int width = 1;  // in threads

  bool fits(const Rows& rows, int threads) const { return rows.length <= int64_t{most_steps} * kMaxThreads / threads; }
};

// The threads that take a cache line, or all of a shorter innermost axis.
int line_of_threads(const Kernel& kernel, int lanes) {
  const int vector_bytes = lanes * widest_element(major_accesses(kernel));
  return power_of_two_near(ceil_div(kernel.axes.back().value(), lanes), 1, std::max(kCacheLineBytes / vector_bytes, 1));
}

// Those that take a sector; or two, if the rows start within sectors and the strip's ends are partly written.
int least_threads(const Kernel& kernel, int lanes) {
  const int element = widest_element(major_accesses(kernel));
  const bool is_ragged = element >= 4 && kernel.axes.back().value() * element % kSectorBytes != 0;
  return std::max((is_ragged ? 2 : 1) * kSectorBytes / (lanes * element), 1);
}

// A power of two lets warps shuffle, but a narrow strip would then leave too many threads idle. Its rows are
// contiguous.
int width_of_tall_strip(const Problem& problem, Rows rows) {
  const Kernel& kernel = problem.kernel;
  const int lanes = rows.kept.vector;
  const int line = line_of_threads(kernel, lanes);
  const int64_t vectors = kernel.axes.back().value() / lanes;
  const bool is_wasteful =
      vectors > 0 && 4 * vectors <= 3 * line && std::lcm(vectors, kWarp) <= 3 * kMaxBlockThreads / 4;
  if (is_wasteful) return static_cast<int>(vectors);
  // A narrower strip may fit a cluster. In a single wave, a grid sync costs more than its short runs do.
  const Target& target = problem.target;
  for (rows.kept.threads = line; rows.kept.threads >= std::max(least_threads(kernel, lanes), kLeastTallThreads);
       rows.kept.threads /= 2) {
    const Sharing sharing = share_out(problem, rows);
    if (sharing.blocks == 0 || sharing.blocks > target.blocks_per_cluster()) continue;
    const bool is_one_wave = sharing.blocks * rows.tiles() <= int64_t{sharing.blocks_per_sm} * target.multiprocessors;
    return is_one_wave ? rows.kept.threads : line;
  }
  return line;
}

// From a cache line down to a sector, until a block holds the strip and there are strips for all multiprocessors.
Strip strip_in_registers(const Problem& problem, const Rows& rows, int lanes, Decisions unrecorded) {
  const Kernel& kernel = problem.kernel;
  Strip strip{PersistentBuffers(kernel, rows.sweeps, Space::kRegister, kRoomyColumnBytes, unrecorded).registers(lanes)};
  strip.most_steps = std::clamp(kMaxBufferRegisters / strip.registers, 1, kMaxUnroll);
  strip.wanted_steps = std::clamp(kWantedBufferRegisters / strip.registers, 1, strip.most_steps);
  const int64_t vectors = rows.count / lanes;
  const int narrowest = power_of_two_near(vectors, 1, least_threads(kernel, lanes));
  const int depth = power_of_two_near(rows.length / strip.wanted_steps, 1, kMinThreads);
  strip.width = power_of_two_near(vectors, 1, std::max(line_of_threads(kernel, lanes), kMinThreads / depth));
  while (strip.width > narrowest &&
         (!strip.fits(rows, strip.width) || ceil_div(vectors, strip.width) < problem.target.multiprocessors))
    strip.width /= 2;
  return strip;
}

Schedule hold_in_registers(const Problem& problem, Rows& rows, const Strip& strip, const Reason& why,
                           Decisions& decisions) {
  const PersistentBuffers buffers(problem.kernel, rows.sweeps, Space::kRegister, kRoomyColumnBytes, decisions);
  const int width = rows.kept.threads;
  const int depth = rows.reduced.threads =
      decisions.choose("threads",
                       power_of_two_near(ceil_div(rows.length, strip.wanted_steps), std::max(kWarp / width, 1),
                                         std::max(kMaxThreads / width, 1)),
                       because<"each vector takes {} registers">(strip.registers));
  spread_in_registers(rows, ceil_div(rows.length, int64_t{strip.most_steps} * depth), problem.target, decisions);
  Schedule schedule = rows.schedule();
  buffers.place(Space::kRegister, why, schedule, decisions);
  return schedule;
}

OrRefusal<Schedule> schedule_outer_persistent(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  OrRefusal<Rows> found = rows_of(kernel);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  Rows& rows = std::get<Rows>(found);
  if (rows.inner) return refuse<"the innermost axis is reduced">();
  if (rows.sweeps.list.size() == 1 && !problem.forced) return refuse<"no value is needed after a reduction">();

  const Strip widest =
      strip_in_registers(problem, rows, widest_vector(kernel, rows.kept.axes, major_accesses(kernel)).lanes, decisions);
  const bool is_short = widest.fits(rows, widest.width);
  rows.kept.vector =
      choose_vector_width(kernel, rows.kept.axes, decisions, is_short ? kMostLanes : kMostLanesOfLongColumns);
  const Strip strip = strip_in_registers(problem, rows, rows.kept.vector, decisions);
  rows.kept.threads = decisions.choose("column threads", is_short ? strip.width : width_of_tall_strip(problem, rows),
                                       because<"{} columns of {} elements">(rows.count, rows.length));
  rows.kept.blocks = kOpen;

  const Sharing sharing = is_short ? Sharing() : share_out(problem, rows);
  if (!is_short && sharing.blocks == 0 && !problem.forced)
    return refuse<"one strip of columns takes {} bytes, more than the device's shared memory">(sharing.bytes);
  const Reason why = is_short
                         ? because<"a strip fits the registers of one block">()
                         : because<"a strip is too tall for a block's registers, and takes {} bytes">(sharing.bytes);
  const std::string_view place =
      decisions.choose_among<"placement", "register", "shared">(is_short ? "register" : "shared", why, {"reload"});
  if (place == "register") return hold_in_registers(problem, rows, strip, why, decisions);
  return loop_over_rows(problem, rows, place == "shared" ? Space::kShared : Space::kRecompute, why, decisions);
}

}  // namespace

Scheduler outer_persistent_scheduler() {
  return {"outer_persistent",
          schedule_outer_persistent,
          {"vector width", "projection", "column threads", "threads", "placement", "statistics", "blocks per row",
           "exchange", "unroll", "prefetch", "broadcast buffers"}};
}

}  // namespace kerf
