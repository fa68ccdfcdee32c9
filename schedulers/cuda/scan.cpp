// Kernels with scans. A block walks its rows tile by tile, and carries the running results along. Where rows are too
// few for that, each tile has a block of its own, which looks back at the earlier ones.
#include <bit>

#include "schedulers/cuda/persistent_buffers.h"
#include "schedulers/scans.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// Of a thread, between the two passes over a tile. More would cost warps, and fewer more exchanges.
constexpr int kHeldRegisters = 32;
// A row that later sweeps need stays in registers up to here.
constexpr int kMostHeldRegisters = 48;
constexpr int kMostHoldingWarps = 16;
// Each thread merges the totals of the earlier warps one by one.
constexpr int kMostWarps = 8;
constexpr int kLeastBlockThreads = 128;
// With fewer of these for each multiprocessor, the last ones run alone for too much of the time.
constexpr int64_t kBlocksOfEvenLoad = 8;
constexpr int kWarpsOfEvenLoad = 256;
// Of blocks that hold a row together, on each multiprocessor. That leaves a thread 128 registers.
constexpr int64_t kResidentBlocks = 2;
// What one multiprocessor streams while two more kernels start: 64 bytes a cycle for 4 us.
constexpr int64_t kBytesOfALoneBlock = 448 << 10;
constexpr int64_t kRoomyRowBytes = 32 << 10;

// For one vector: a scan's operand is held between the passes, and so is a load that is needed after it.
int registers_of_step(const Kernel& kernel, int lanes) {
  int bytes = 0;
  for (const Scalar& scalar : kernel.scalars) bytes += is_scan(scalar.op) ? std::max(size_of(scalar.dtype), 4) : 0;
  return static_cast<int>(ceil_div(lanes * std::max(bytes, bytes_loaded_per_element(kernel)), 4));
}

class ScanScheduler {
 public:
  ScanScheduler(const Problem& problem, Rows rows, Decisions& decisions)
      : kernel_(problem.kernel),
        target_(problem.target),
        rows_(std::move(rows)),
        decisions_(decisions),
        has_online_form_(problem.online != nullptr) {
    rows_.kept.blocks = kOpen;
  }

  OrRefusal<Schedule> schedule() {
    rows_.inner ? deal_rows() : deal_columns();
    const int64_t sweeps = std::ssize(rows_.sweeps.list);
    if (std::optional<Schedule> held = sweeps > 1 ? hold_row() : std::nullopt) return *held;
    const int64_t bytes = sweeps * rows_.length * rows_.kept.tile() * bytes_loaded_per_element(kernel_);
    const bool may_share = sweeps == 1 && can_look_back(kernel_, rows_);
    if (!may_share && leaves_some_idle() && bytes > kBytesOfALoneBlock)
      return refuse<"few blocks would each walk {} bytes, and cannot share their rows">(bytes);
    choose_tile(may_share);
    Schedule schedule = scan_schedule(rows_, lanes_);
    schedule.online = has_online_form_;
    return schedule;
  }

 private:
  int64_t vectors() const { return ceil_div(rows_.length + rows_.reduced.on_gpu().slack(), rows_.reduced.vector); }
  int step_registers() const { return registers_of_step(kernel_, rows_.reduced.vector * rows_.kept.vector); }
  int full_unroll() const {
    return static_cast<int>(
        std::bit_floor<unsigned>(std::clamp(kHeldRegisters / step_registers(), 1, kMostStepsInFlight)));
  }
  // With a block for each row, or strip of them.
  bool leaves_some_idle() const { return rows_.tiles() < target_.multiprocessors; }
  bool has_whole_warps() const { return lanes_ > 1 && lanes_ * rows_.kept.threads == kWarp; }

  void deal_rows() {
    choose_vector(kernel_, rows_.reduced, widest_vector(kernel_, rows_.reduced.axes, major_accesses(kernel_)),
                  kShortestPeeledRow * kWarp, decisions_);
    const int sector = kSectorBytes / widest_element(major_accesses(kernel_)) / rows_.reduced.vector;
    lanes_ = power_of_two_near(
        std::max(ceil_div(vectors(), std::min(full_unroll(), 4)), std::min<int64_t>(vectors(), sector)), 1, kWarp);
  }

  // Narrower strips make more blocks, down to a sector each.
  void deal_columns() {
    Factors& columns = rows_.kept;
    columns.vector = choose_vector_width(kernel_, columns.axes, decisions_, 4);
    const int sector =
        std::clamp(kSectorBytes / widest_element(major_accesses(kernel_)) / columns.vector, 1, kWarp / 2);
    const int64_t length = ceil_div(rows_.length, full_unroll() * kMostWarps);
    columns.threads = power_of_two_near(rows_.count / columns.vector, 1, kWarp);
    while (columns.threads > sector && rows_.tiles() < 2 * target_.multiprocessors && kWarp / columns.threads < length)
      columns.threads /= 2;
    columns.threads = decisions_.choose("column threads", columns.threads,
                                        because<"{} columns make {} strips">(rows_.count, rows_.tiles()));
    if (kWarp % columns.threads != 0) fail("'column threads' cannot be {}; it must divide {}", columns.threads, kWarp);
    lanes_ = power_of_two_near(rows_.length, 1, kWarp / columns.threads);
  }

  void set_threads(int threads, Reason why) {
    rows_.reduced.threads = decisions_.choose("threads", threads, std::move(why));
    lanes_ = std::min(rows_.inner ? kWarp : kWarp / rows_.kept.threads, rows_.reduced.threads);
  }

  // The warps of a block lie along its rows, or else across them.
  void fill_block() {
    const int block = rows_.reduced.threads * rows_.kept.threads;
    if (rows_.reduced.threads == lanes_ && (rows_.inner || lanes_ == 1))
      rows_.kept.threads *= std::max((rows_.count > rows_.kept.tile() ? kLeastBlockThreads : kWarp) / block, 1);
    else if (block < kWarp)
      rows_.kept.threads *= kWarp / block;
  }

  // In one block, or else in several that are all resident.
  std::optional<Schedule> hold_row() {
    Decisions unrecorded = decisions_;
    const PersistentBuffers trial(kernel_, rows_.sweeps, Space::kRegister, kRoomyRowBytes, unrecorded);
    const int registers = std::max(trial.registers(rows_.reduced.vector * rows_.kept.vector), step_registers());
    const int unroll = std::clamp(kHeldRegisters / registers, 1, kMostStepsInFlight);
    int warps = power_of_two_near(ceil_div(vectors(), unroll * lanes_), 1, kMostHoldingWarps);
    const int64_t steps = ceil_div(vectors(), warps * lanes_);
    const bool fits = steps <= std::clamp(kMostHeldRegisters / registers, 1, 2 * kMostStepsInFlight);
    const int64_t blocks = rows_.tiles() * ceil_div(vectors(), unroll * lanes_ * kMostWarps);
    const bool spreads =
        !fits && leaves_some_idle() && has_whole_warps() && blocks <= kResidentBlocks * target_.multiprocessors;
    const Reason why = because<"{} threads would each hold {} vectors of {} registers, or the rows take {} blocks">(
        warps * lanes_, steps, registers, blocks);
    if (decisions_.choose_among<"placement", "register", "reload">(fits || spreads ? "register" : "reload", why) ==
        "reload")
      return std::nullopt;
    if (spreads) warps = kMostWarps;
    set_threads(warps * lanes_, why);
    fill_block();
    Factors& along = rows_.reduced;
    along.blocks = spreads ? kOpen : 1;
    along.unroll =
        spreads ? unroll : static_cast<int>(std::min<int64_t>(ceil_div(vectors(), along.threads), INT16_MAX));
    Schedule schedule = scan_schedule(rows_, lanes_);
    schedule.blocks_per_sm = spreads ? kResidentBlocks : 0;
    PersistentBuffers(kernel_, rows_.sweeps, Space::kRegister, kRoomyRowBytes, decisions_)
        .place(Space::kRegister, because<"the row fits the registers">(), schedule, decisions_);
    return schedule;
  }

  void choose_tile(bool may_share) {
    Factors& along = rows_.reduced;
    along.unroll = decisions_.choose("unroll", power_of_two_near(ceil_div(vectors(), lanes_), 1, full_unroll()),
                                     because<"a vector takes {} registers">(step_registers()));
    const int64_t runs = ceil_div(vectors(), int64_t{along.unroll} * lanes_);
    const int64_t wanted = int64_t{kWarpsOfEvenLoad} * target_.multiprocessors;
    set_threads(lanes_ * power_of_two_near(std::min(runs, ceil_div(wanted, rows_.tiles())), 1, kMostWarps),
                because<"a row has {} runs for a warp, and the device wants {} warps">(runs, wanted));
    const int64_t tiles = ceil_div(vectors(), int64_t{along.unroll} * along.threads);
    const bool is_few = rows_.inner ? rows_.tiles() < kBlocksOfEvenLoad * target_.multiprocessors : leaves_some_idle();
    along.serial = decisions_.choose_among<"carry", "loop", "look_back">(
                       may_share && has_whole_warps() && tiles > 2 && is_few ? "look_back" : "loop",
                       because<"{} blocks would walk {} tiles each">(rows_.tiles(), tiles)) == "loop";
    along.blocks = along.serial ? 1 : kOpen;
    if (along.serial) fill_block();
    if (rows_.inner && lanes_ < kWarp) choose_rows_per_thread(kernel_, rows_, target_, decisions_);
  }

  const Kernel& kernel_;
  const Target& target_;
  Rows rows_;
  Decisions& decisions_;
  const bool has_online_form_;
  // The threads of a warp that share a row.
  int lanes_ = 1;
};

OrRefusal<Schedule> schedule_scan(const Problem& problem, Decisions& decisions) {
  OrRefusal<Rows> rows = scanned_rows(problem.kernel);
  if (const auto* refusal = std::get_if<Refusal>(&rows)) return *refusal;
  return ScanScheduler(problem, std::get<Rows>(std::move(rows)), decisions).schedule();
}

}  // namespace

Scheduler scan_scheduler() {
  return {.name = "scan",
          .schedule = schedule_scan,
          .parameters = {"vector width", "column threads", "placement", "projection", "threads", "unroll", "carry",
                         "rows per thread", "broadcast buffers"},
          .takes_scans = true};
}

}  // namespace kerf
