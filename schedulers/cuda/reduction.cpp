// Kernels that read their data once and reduce it, along the innermost axis or across it. With too few rows to fill
// the device, several blocks share a row, and the last one to finish merges their results.
#include "schedulers/cuda/streaming.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

constexpr int kBlockThreads = 256;
// Of a row. With less, merging costs a thread more than loading.
constexpr int kLeastBytesPerThread = 64;
// The same for a column.
constexpr int kMinVectorsPerThread = 4;
// Each thread of the last block merges at most this many partial results, while all other multiprocessors idle.
constexpr int kMaxPartialsPerThread = 16;

void tile_inner(const Kernel& kernel, Rows& rows, Decisions& decisions) {
  choose_vector(kernel, rows.reduced, widest_vector(kernel, rows.reduced.axes, major_accesses(kernel)),
                kShortestPeeledRow, decisions);
  const int64_t vectors = ceil_div(rows.length, rows.reduced.vector);
  const int64_t bytes = rows.length * widest_element(major_accesses(kernel));
  // A warp that reads less than a sector from each row would fetch every sector several times.
  const int least = power_of_two_near(
      std::min<int64_t>(vectors, kSectorBytes / (rows.reduced.vector * widest_element(major_accesses(kernel)))), 1,
      kWarp);
  rows.reduced.threads =
      decisions.choose("threads", power_of_two_near(bytes / kLeastBytesPerThread, least, kBlockThreads),
                       because<"a row has {} bytes">(bytes));
  rows.kept.threads = decisions.choose("rows per block",
                                       rows.count == 1 ? std::max(kWarp / rows.reduced.threads, 1)
                                                       : std::max(kBlockThreads / 2 / rows.reduced.threads, 1),
                                       because<"{} rows, of {} threads each">(rows.count, rows.reduced.threads));
}

void tile_outer(const Kernel& kernel, Rows& rows, Decisions& decisions) {
  rows.kept.vector = choose_vector_width(kernel, rows.kept.axes, decisions);
  const int64_t vectors = rows.count / rows.kept.vector;
  const int line =
      kCacheLineBytes / std::min(rows.kept.vector * widest_element(major_accesses(kernel)), kCacheLineBytes);
  const int deep = power_of_two_near(rows.length / kMinVectorsPerThread, 1, kBlockThreads);
  int wide = power_of_two_near(vectors, 1, std::max(line, kBlockThreads / deep));
  // Threads beside a few tall columns would idle, and single elements leave the others too little in flight.
  // A block of three columns would be too small for the partial results that the last one can merge.
  const bool is_exact =
      rows.kept.vector == 1 && deep == kBlockThreads && vectors > 4 && vectors < kWarp / 2 && 4 * vectors <= 3 * wide;
  if (is_exact) wide = static_cast<int>(vectors);
  rows.kept.threads = decisions.choose("column threads", wide,
                                       because<"{} vectors lie side by side, and {} fill a cache line">(vectors, line));
  rows.reduced.threads = decisions.choose("threads",
                                          is_exact ? kWarp
                                                   : std::clamp(deep, std::max(kWarp / rows.kept.threads, 1),
                                                                std::max(kBlockThreads / rows.kept.threads, 1)),
                                          because<"each column has {} elements">(rows.length));
}

int choose_split(const Rows& rows, int threads_per_sm, const Target& target, Decisions& decisions) {
  const int64_t blocks = ceil_div(rows.count, rows.kept.tile());
  const int64_t steps = ceil_div(rows.length, rows.reduced.tile());
  const int64_t to_fill =
      int64_t{target.multiprocessors} * threads_per_sm / (blocks * rows.kept.threads * rows.reduced.threads);
  const int64_t useful = std::min<int64_t>(
      {to_fill, steps / (2 * kMinVectorsPerThread), int64_t{kMaxPartialsPerThread} * rows.reduced.threads});
  return decisions.choose(
      "blocks per row", std::max<int64_t>(useful, 1),
      useful > 1
          ? because<"{} blocks would not fill {} multiprocessors">(blocks, target.multiprocessors)
          : because<"{} blocks of {} steps each, for {} multiprocessors">(blocks, steps, target.multiprocessors));
}

OrRefusal<Schedule> schedule_reduction(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.form(true);
  OrRefusal<Rows> found = rows_of(kernel);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  Rows& rows = std::get<Rows>(found);
  if (rows.sweeps.list.size() > 1) return refuse<"a reduction's result is used along the axes that it reduces">();

  decisions.note("reduced axis", rows.inner ? "inner" : "outer",
                 because<"{} reductions of {} elements">(rows.count, rows.length));
  if (problem.online != nullptr) decisions.note("statistics", "online", because<"the data is read once">());
  rows.inner ? tile_inner(kernel, rows, decisions) : tile_outer(kernel, rows, decisions);
  rows.kept.blocks = kOpen;
  const int threads_per_sm = streaming_threads_per_sm(kernel, rows);
  rows.reduced.blocks = choose_split(rows, threads_per_sm, problem.target, decisions);
  const int64_t steps =
      ceil_div(rows.length + rows.reduced.on_gpu().slack(), rows.reduced.blocks * rows.reduced.tile());
  // Idle steps cost less than a second trip to memory.
  rows.reduced.unroll = choose_streaming_unroll(kernel, rows, threads_per_sm, 2 * steps - 1, decisions);
  if (rows.inner) choose_rows_per_thread(kernel, rows, problem.target, decisions);
  rows.reduced.serial = true;
  Schedule schedule = rows.schedule();
  schedule.online = problem.online != nullptr;
  // A grid that could be resident at once should be, since a second wave of such long blocks would run nearly alone.
  const int resident = resident_blocks(kernel, schedule, threads_per_sm, problem.target);
  const int64_t per_sm = ceil_div(block_count(kernel, schedule.tiling), problem.target.multiprocessors);
  if (rows.reduced.blocks > 1 || (!rows.inner && per_sm > 2 && per_sm <= resident)) schedule.blocks_per_sm = resident;
  return schedule;
}

}  // namespace

Scheduler reduction_scheduler() {
  return {
      "reduction",
      schedule_reduction,
      {"vector width", "threads", "rows per block", "rows per thread", "column threads", "blocks per row", "unroll"}};
}

}  // namespace kerf
