// Normalisations along the innermost axis. A row stays on chip between sweeps: in registers if it fits, else in shared
// memory. A longer one is read again, by as many blocks as it takes to fill the device.
#include <cmath>

#include "schedulers/persistent_buffers.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// Registers beside the buffers: addresses, row values and one vector's temporaries. From ptxas on the benchmark suite.
constexpr int kOverheadRegisters = 48;
// Four 16-byte loads in flight, and still 32 warps or more on a multiprocessor.
constexpr int kWantedBufferRegisters = 16;
// Unrolled code grows with these, and NVRTC's time with it.
constexpr int kMaxBufferRegisters = 64;
constexpr int kMaxElementsPerThread = 128;
constexpr int kMinBlockThreads = 128;
// Up to here the natural cut leaves a multiprocessor room for eight rows.
constexpr int64_t kRoomyRowBytes = 24 << 10;
// For rows in shared memory or read again.
constexpr int kStreamingThreads = 512;
constexpr int kBytesInFlight = 64;
constexpr int64_t kScratchBytes = 2 << 10;

// The unroll digit that holds a row in registers best, or 0 if none does.
int best_unroll(const Rows& rows, int registers_per_vector, const Target& target) {
  const int lanes = rows.reduced.vector;
  const int64_t vectors = rows.length / lanes;
  // With few rows, the only parallelism to be had is within them.
  const double wanted = rows.count < target.multiprocessors ? registers_per_vector : kWantedBufferRegisters;
  int best = 0;
  double lowest = INFINITY;
  for (int unroll = 1; unroll * lanes <= kMaxElementsPerThread; ++unroll) {
    const int threads = threads_for(vectors, unroll);
    const int held = unroll * registers_per_vector;
    if (threads > kMaxBlockThreads || (unroll > 1 && held > kMaxBufferRegisters)) continue;
    if (unroll > 1 && held + kOverheadRegisters > target.registers_per_thread(std::max(threads, kMinBlockThreads), 1))
      continue;
    // Neighbouring threads should share their sectors.
    if (unroll > 1 && threads * lanes < kSectorBytes / 4) break;
    const double idle = static_cast<double>(int64_t{threads} * unroll - vectors) / static_cast<double>(vectors);
    const double barriers = threads > kWarp ? 0.6 : 0;
    const double crowding = threads > kMaxBlockThreads / 2 ? 1 : 0;
    const double penalty = 4 * idle + 0.5 * std::abs(std::log2(held / wanted)) + barriers + crowding;
    if (penalty < lowest) best = unroll;
    lowest = std::min(lowest, penalty);
  }
  return best;
}

Schedule hold_in_registers(Rows& rows, int unroll, int registers_per_vector, Decisions& decisions) {
  const int64_t vectors = rows.length / rows.reduced.vector;
  rows.reduced.threads =
      decisions.choose("threads", threads_for(vectors, unroll), fmt::format("a row has {} vectors", vectors));
  rows.reduced.unroll = decisions.choose("unroll", std::min<int64_t>(ceil_div(vectors, rows.reduced.threads), 1 << 20),
                                         fmt::format("each vector takes {} registers", registers_per_vector));
  const int least = rows.count == 1 ? kWarp : kMinBlockThreads;
  rows.kept.threads = decisions.choose("rows per block", std::max(least / rows.reduced.threads, 1),
                                       fmt::format("a block should have {} threads", least));
  return rows.schedule();
}

Schedule stream(const Kernel& kernel, Rows& rows, int blocks, Decisions& decisions) {
  rows.reduced.serial = true;
  rows.reduced.blocks = blocks;
  rows.reduced.threads =
      decisions.choose("threads", kStreamingThreads, "one or two blocks have a multiprocessor to themselves");
  rows.reduced.unroll = choose_unroll(kernel, rows.reduced.vector, kBytesInFlight,
                                      ceil_div(rows.length, blocks * rows.reduced.tile()), decisions);
  return rows.schedule();
}

Schedule reload(const Problem& problem, Rows& rows, Decisions& decisions) {
  const bool online =
      problem.online != nullptr &&
      decisions.choose_among("statistics", "online", {"online", "two_pass"}, "it saves a read of the row") == "online";
  const int64_t steps = ceil_div(rows.length, int64_t{kStreamingThreads} * rows.reduced.vector);
  const int64_t spare = problem.target.multiprocessors / rows.count;
  const int blocks =
      decisions.choose("blocks per row", std::max<int64_t>(std::min(spare, steps / 4), 1),
                       fmt::format("{} rows for {} multiprocessors", rows.count, problem.target.multiprocessors));
  Schedule schedule = stream(problem.form(online), rows, blocks, decisions);
  schedule.online = online;
  schedule.blocks_per_sm = blocks > 1 ? 1 : 0;
  return schedule;
}

OrRefusal<Schedule> schedule_inner_persistent(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  OrRefusal<Rows> found = rows_of(kernel);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  Rows& rows = std::get<Rows>(found);
  if (!rows.inner) return refuse("the innermost axis is not reduced");
  if (rows.sweeps.passes.size() == 1 && !problem.forced) return refuse("no value is needed after a reduction");

  rows.kept.blocks = kCover;
  rows.reduced.vector = choose_vector_width(kernel, rows.reduced.axes, decisions);
  const PersistentBuffers buffers(kernel, rows, kRoomyRowBytes, decisions);
  const int registers = buffers.registers(rows.reduced.vector);
  const int unroll = best_unroll(rows, registers, problem.target);
  const int64_t bytes = buffers.total_bytes() * rows.length;
  const int64_t room = problem.target.shared_per_block - kScratchBytes;
  const std::string why =
      unroll > 0
          ? fmt::format("a row takes {} bytes of registers", 4 * registers * rows.length / rows.reduced.vector)
          : fmt::format("a row is too long for registers, and takes {} of {} bytes of shared memory", bytes, room);
  const std::string_view place = decisions.choose_among("placement",
                                                        unroll > 0      ? "register"
                                                        : bytes <= room ? "shared"
                                                                        : "reload",
                                                        {"register", "shared", "reload"}, why);
  if (place == "reload") {
    Schedule schedule = reload(problem, rows, decisions);
    // The buffers are those of the two-pass kernel.
    if (!schedule.online) buffers.place(Placement::kRecompute, why, schedule, decisions);
    return schedule;
  }
  Schedule schedule = place == "shared"
                          ? stream(kernel, rows, 1, decisions)
                          : hold_in_registers(rows, unroll > 0 ? unroll : kMaxElementsPerThread, registers, decisions);
  buffers.place(place == "shared" ? Placement::kShared : Placement::kRegister, why, schedule, decisions);
  return schedule;
}

}  // namespace

Scheduler inner_persistent_scheduler() {
  return {"inner_persistent",
          schedule_inner_persistent,
          {"vector width", "projection", "placement", "threads", "unroll", "rows per block", "blocks per row",
           "statistics", "broadcast buffers"}};
}

}  // namespace kerf
