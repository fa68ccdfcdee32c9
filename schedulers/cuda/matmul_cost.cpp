#include "schedulers/cuda/matmul_cost.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/cuda/dots/plan.h"
#include "core/kernel/branches.h"
#include "core/kernel/visibility.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

using enum DotOperand::Part;
using enum Instruction;

// The compiler takes over a second for a thread that stages more vectors in a turn.
constexpr double kMostVectors = 32;

// For addresses, counters and what the stores compute, by ptxas's reports.
constexpr int kPlainRegisters = 30;
constexpr int kFragmentRegisters = 32;
// An exponential and most masks take fewer instructions than their ops cost elsewhere. Each turn also tests the
// maximum.
constexpr double kSavedScoreWork = 4;
constexpr double kRowWork = 16;
constexpr double kWideningWork = 3.5;
// For the functions that a thread has under way while it still holds all its sums.
constexpr double kMostStoreRegisters = 20;
// The rest are in cycles, or in a cycle of a multiprocessor, as in the emulator's device files.
constexpr double kTripCycles = 750;
constexpr double kL2TripCycles = 250;
constexpr double kTurnoverCycles = 400;
// Of a turn's barrier, and of each further step that a warpgroup waits for: its products, and their fences.
constexpr double kTurnCycles = 200;
constexpr double kTensorMapCycles = 800;
constexpr double kL2Bytes = 35;
constexpr double kPartialSectorBytes = 116;
constexpr double kPortBytes = 64;
constexpr double kSharedBytes = 128;
constexpr double kIssuedLanes = 128;
// The share of resident blocks that work in step, so that they cannot hide each other's waits.
constexpr double kLockstep = 0.4;
// The share of its time by which a loaded memory delays a block that waits for it, and one whose copies run ahead.
constexpr double kQueueing = 0.2;
constexpr double kCoveredQueueing = 0.02;
// These three are guesses at what the emulator does not see. Rows of less than a cache line load L2 more; copies that
// are only a turn ahead have no slack; and without a lag, the tensor cores run dry at each barrier.
constexpr double kShortRowsPenalty = 0.05;
constexpr double kNoSlackPenalty = 0.015;
constexpr double kDrainPenalty = 0.03;
// Of equals, the smaller pipeline leaves more to L1.
constexpr double kStagePenalty = 0.0001;
// For each word that a thread merges from other warps. That code is unrolled, and may double the time to compile.
constexpr double kMergePenalty = 0.0001;

// NVIDIA's peaks. From Hopper on, mma is taken to reach 60% of an H100's.
double multiply_adds_per_cycle(const Target& target, Instruction instruction, DType type) {
  const int capability = target.compute_capability;
  const bool is_for_graphics = capability % 10 != 0 || capability >= 120;
  if (type == DType::kF64 && is_for_graphics) return 2;
  if (instruction == kFma) return (capability == 80 || !is_float(type) ? 256.0 : 512.0) / size_of(type);
  const double halves = is_for_graphics ? 512 : capability == 80 ? 1024 : instruction == kWgmma ? 2048 : 1228;
  return halves * 2 / size_of(type);
}

// The largest rules, but one that comes close to it still shows.
double overlapped(std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += limit * limit * limit * limit;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

DotCost::DotCost(const DotProblem& problem)
    : problem_(problem),
      kernel_(problem.kernel),
      target_(problem.target),
      dots_(problem.dots),
      rows_(problem.planned(dots_.rows)),
      terms_(problem.planned(dots_.swept)),
      is_masked_(!dots_.inner.empty() && !find_visibilities(kernel_, dots_.swept).empty()) {
  for (ScalarId id = 0; id < kernel_.size(); ++id) {
    const Scalar& scalar = kernel_[id];
    if (scalar.op == Op::kDot) continue;
    if (dots_.is_score[id] || scalar.reduced != 0) score_work_ += work_of(scalar);
    if ((scalar.axes & dots_.rows) != 0 && (scalar.axes & dots_.columns) != 0) store_work_ += work_of(scalar);
  }
  for (const Access& access : accesses_of(kernel_)) {
    double bytes = size_of(access.buffer->dtype) * static_cast<double>(kernel_.elements(access.axes));
    for (const AxisSet group : {dots_.batch, dots_.rows, dots_.swept, dots_.columns}) {
      if ((access.axes & group) != 0)
        bytes *= static_cast<double>(problem.planned(group)) / static_cast<double>(kernel_.elements(group));
    }
    bytes_ += bytes;
  }
  for (const Store& store : kernel_.stores) stored_bytes_ += size_of(kernel_.buffers[store.buffer].dtype);
}

void DotCost::count_products(const DotShape& shape, DotTurn& turn) const {
  const int words = size_of(computed_as(problem_.type())) / 4;
  const int warp_rows = shape.rows / shape.row_warps();
  const auto count = [&](const Dot& dot, int columns, int terms, bool reads_left) {
    const Instruction instruction = is_narrow(dot.type) ? shape.instruction : kFma;
    const double bytes = size_of(dot.type);
    const double products = 1.0 * shape.rows * columns * terms;
    const double cycles = products / multiply_adds_per_cycle(target_, instruction, dot.type);
    (instruction == kFma ? turn.issue_cycles : turn.tensor_cycles) += cycles;
    const int readers = instruction == kWgmma ? shape.warps / 4 : shape.row_warps();
    const double right = terms * bytes * columns * readers;
    const double read = right + (reads_left ? terms * bytes * shape.rows * shape.column_warps : 0);
    // A plain load serves only the eight or four different lanes of a warp.
    turn.shared_cycles += (instruction == kFma ? 2 * read + 4 * right : read) / kSharedBytes;
    if (instruction != kWgmma) turn.issue_cycles += read / kSharedBytes / (instruction == kFma ? 2 : 8);
    if (instruction == kMma) turn.issue_cycles += products * bytes / 4096 / 4;
    turn.registers += warp_rows * columns / shape.column_warps / kWarp * words;
  };
  for (const Dot& dot : dots_.inner) count(dot, shape.depth, problem_.padded(kernel_[dot.id].reduced), true);
  for (const Dot& dot : dots_.outer)
    count(dot, shape.columns, shape.depth,
          dots_.inner.empty() && (&dot == dots_.outer.data() || shape.instruction == kWgmma));
  const int warp_columns = shape.columns / shape.column_warps;
  if (!is_narrow(problem_.last_type())) turn.registers += warp_rows / 2 + warp_columns * std::ssize(dots_.outer) + 14;
  if (shape.instruction == kMma) turn.registers += kFragmentRegisters;
  if (shape.instruction == kWgmma) turn.registers += static_cast<int>(std::min(store_work_, kMostStoreRegisters));
  if (dots_.inner.empty()) return;
  turn.issue_cycles += shape.rows * (shape.depth * (score_work_ - kSavedScoreWork) + kRowWork) / kIssuedLanes;
  // Where a tile may be masked, its scores are live before and after that at once.
  const bool is_planned_exactly = rows_ * terms_ == kernel_.elements(dots_.rows | dots_.swept);
  const bool has_masks = is_masked_ || !is_planned_exactly || rows_ % shape.rows != 0 || terms_ % shape.depth != 0;
  const int scores = warp_rows * shape.depth / kWarp * words;
  turn.registers += warp_rows / 4 + (has_masks ? scores * 3 / 4 : shape.instruction == kWgmma ? scores / 2 : 0);
}

std::optional<DotTurn> DotCost::turn_of(const DotShape& shape) const {
  DotTurn turn{.registers = kPlainRegisters};
  count_products(shape, turn);
  double vectors = 0;
  for (const DotOperand& operand : problem_.operands) {
    const int own = problem_.extent_of(shape, operand.own, operand.own_axes);
    const int depth = problem_.extent_of(shape, operand.depth, operand.depth_axes);
    const double elements = own * depth;
    const auto tile_bytes = static_cast<int64_t>(elements) * size_of(operand.type);
    const double steps = elements / operand.lanes / (kWarp * std::bit_floor<unsigned>(shape.warps));
    if (steps > (operand.is_swept() ? 1 : 4) * kMostVectors) return std::nullopt;
    turn.arrays += 1 + operand.prefetched_loads;
    if (!operand.is_swept()) {
      turn.fixed_bytes += tile_bytes;
      continue;
    }
    (operand.is_copied ? turn.stage_bytes : turn.computed_bytes) += tile_bytes;
    turn.stage_bytes += static_cast<int64_t>(elements * operand.prefetched_bytes);
    const double filled = std::min<double>(own, problem_.planned(operand.own_axes)) * depth;
    const double row_bytes = (operand.is_transposed ? own : depth) * std::max(operand.loaded_bytes(), 1.0);
    turn.loaded_bytes += filled * operand.loaded_bytes() * (row_bytes < kCacheLineBytes ? 1 + kShortRowsPenalty : 1);
    turn.shared_cycles += static_cast<double>(tile_bytes) / kSharedBytes;
    turn.shared_cycles += filled * operand.loaded_bytes() / std::min(row_bytes, kSharedBytes) +
                          2 * elements * operand.prefetched_bytes / kSharedBytes;
    if (shape.has_tensor_copies) continue;
    vectors += steps;
    turn.issue_cycles += elements * (4.0 / operand.lanes + (operand.is_copied ? 0 : operand.work + 3)) / kIssuedLanes;
    if (operand.is_widened) {
      const double widened = elements * (operand.own == kRows ? shape.column_warps : shape.row_warps());
      // Across the terms, each byte takes a load of its own, so twice the passes of a pair.
      turn.issue_cycles += widened * (kWideningWork + operand.is_transposed) / kIssuedLanes;
      if (operand.is_transposed) turn.shared_cycles += 2 * widened / kSharedBytes;
    }
    turn.waits = turn.waits || operand.is_gathered;
    turn.loads_registers = turn.loads_registers || operand.register_bytes > 0;
    turn.registers += static_cast<int>(
        steps * (1 + (operand.is_gathered ? operand.lanes : std::ceil(operand.register_bytes * operand.lanes / 4))));
  }
  if (shape.term_warps > 1) {
    turn.arrays += std::ssize(dots_.outer);
    turn.scratch_bytes =
        std::ssize(dots_.outer) * shape.rows * shape.columns * shape.term_warps * size_of(computed_as(problem_.type()));
  }
  // The barrier, and the loop's own instructions.
  turn.issue_cycles += 5 * shape.warps;
  return vectors <= 2 * kMostVectors ? std::optional(turn) : std::nullopt;
}

double DotCost::cycles_of(const DotShape& shape, const DotTurn& turn) const {
  const double share = static_cast<double>(shape.blocks) / target_.multiprocessors;
  const double blocks = std::ceil(share);
  const double residents = std::min<double>(blocks, shape.residents);
  const double waves = std::ceil(blocks / residents);
  // A mask is taken to be causal: a tile of rows sees half of the terms, and its part of the diagonal.
  const int64_t terms = is_masked_ ? std::min(terms_, (terms_ + shape.rows) / 2) : terms_;
  const auto turns = static_cast<double>(ceil_div(terms, int64_t{shape.depth} * shape.splits));
  const double sums = shape.rows * shape.columns * static_cast<double>(dots_.outer.size());
  const double partial_bytes = shape.splits > 1 ? 4 * sums : 0;
  const double results = std::min<double>(shape.rows, rows_) * shape.columns / shape.splits;
  // A quad's stores are one run.
  const int vector = shape.columns / shape.column_warps % kWideColumns == 0 ? problem_.vector : cuda::kPair;
  const double runs = results / cuda::kQuad / vector;
  const double parts_of_sectors = stored_bytes_ * cuda::kQuad * vector < kSectorBytes ? runs : 0;

  const double busy_schedulers = std::min(residents * shape.warps / 4, 1.0);
  const double merged_words = static_cast<double>(turn.scratch_bytes) / 4;
  const double ending = (results * (store_work_ + 2) + 4 * sums + 2 * merged_words) / kIssuedLanes +
                        30.0 * shape.warps / shape.term_warps;
  const double on_chip =
      blocks * overlapped({turns * turn.tensor_cycles / busy_schedulers,
                           turns * turn.shared_cycles + runs + (sums + 2 * merged_words) / kWarp + partial_bytes / 64,
                           (turns * turn.issue_cycles + ending) / busy_schedulers});
  const double loaded = turns * turn.loaded_bytes + static_cast<double>(turn.fixed_bytes) + partial_bytes;
  const double written = 2 * (results * stored_bytes_ + partial_bytes) + parts_of_sectors * kPartialSectorBytes;
  const double memory =
      std::max({(loaded + written) * share / kL2Bytes, loaded * blocks / kPortBytes,
                (bytes_ / target_.multiprocessors + share * partial_bytes) / dram_bytes_per_cycle(target_)});

  const bool lags = turn.computed_bytes == 0 && cuda::lag_of(dots_, shape.instruction, shape.stages) > 0;
  const double distance = shape.stages - 1 - lags;
  // The emulator gives fma no credit for a single turn.
  const bool waits = turn.waits || distance < (shape.instruction == kFma ? 2 : 1);
  const double trips = turn.loads_registers ? turns : turns / std::max(distance, 1.0);
  const double merging = shape.splits == 1 ? 0 : kL2TripCycles * (4 + shape.splits * sums / shape.warps / kWarp / 64);
  const double own = on_chip * (1 + kLockstep * (residents - 1)) / residents;
  // A warp's instructions follow each other at a share of its scheduler's peak, and so do its products. Only the first
  // warp along the terms has an ending.
  const double issued = (turns * turn.issue_cycles + ending * shape.term_warps) * 4 * 2 / shape.warps;
  const int waits_in_turn = shape.instruction != kWgmma ? 1 : dots_.inner.empty() ? 2 : 4;
  const double path = issued + turns * (kTurnCycles * waits_in_turn +
                                        (shape.instruction == kMma ? 2 * turn.tensor_cycles * 2 / shape.warps : 0));
  const double latency = waves * (kTurnoverCycles + (shape.has_tensor_copies ? kTensorMapCycles : 0) + merging +
                                  (waits ? turns * kTripCycles : kTripCycles)) +
                         overlapped({own, waves * path, waits ? 0 : waves * trips * kTripCycles});
  // No transfer hides the first trip, and a loaded memory answers late.
  const double filling = latency / waves / (trips + 1);
  const double busy = filling + std::max(latency - filling, memory) +
                      (waits ? kQueueing : kCoveredQueueing) * std::min(latency, memory);
  const double total = std::sqrt(std::sqrt(std::pow(busy, 4) + std::pow(on_chip, 4) - std::pow(own, 4)));
  const bool drains = shape.instruction == kWgmma && dots_.inner.empty() && !lags && residents == 1;
  return total * (1 + (distance < 2 ? kNoSlackPenalty : 0) + (drains ? kDrainPenalty : 0) +
                  kStagePenalty * shape.stages + kMergePenalty * merged_words * shape.term_warps / shape.warps / kWarp);
}

}  // namespace kerf
