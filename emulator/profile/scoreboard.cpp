#include "emulator/profile/scoreboard.h"

#include <algorithm>
#include <array>
#include <vector>

namespace kerf::emu {
namespace {

// A hit in L1 takes 33 cycles on an A100, as RRZE-HPC/gpu-benches measures. The others are assumed.
constexpr double kL1HitCycles = 33, kOtherResultCycles = 24, kBarrierCycles = 30;
// Asynchronous copies are counted apart from the scoreboards.
constexpr int kCopies = MachineInstruction::kScoreboards;

// The loads of one kind that are on their way: for each scoreboard, in how many of the code's runs there is one.
class LoadsInFlight {
 public:
  void issue(int board, double runs) { pending_[board] = std::max(pending_[board], runs); }

  // The round trips that waiting costs. All loads that were issued before it arrive during the same one.
  double await(uint32_t boards, double runs) {
    double awaited = 0;
    for (int board = 0; board <= kCopies; ++board) {
      if ((boards >> board & 1) != 0) awaited = std::max(awaited, pending_[board]);
    }
    awaited = std::min(awaited, runs);
    arrive(awaited);
    return awaited;
  }

  void arrive(double runs) {
    for (double& pending : pending_) pending = std::max(pending - runs, 0.0);
  }

 private:
  std::array<double, kCopies + 1> pending_{};
};

class WarpTimeline {
 public:
  WarpTimeline(const PtxLines& lines, const LoadShares& loads, bool has_products)
      : lines_(lines), loads_(loads), is_under_way_(!has_products) {}

  Stalls run(const MachineInstruction& one, double runs) {
    using enum MachineInstruction::Kind;
    const uint32_t boards = one.awaits | (one.kind == kAsyncWait ? 1U << kCopies : 0);
    Stalls stalls{.memory_waits = global_.await(boards, runs), .l2_waits = past_l1_.await(boards, runs)};
    cover(one, boards, stalls);
    if (one.kind == kFence && !fences_proxy(one)) stalls.l2_waits = runs;
    stack_.arrive(stalls.l2_waits);
    stalls.stack_waits = stack_.await(boards, runs);

    const double before = clock_;
    for (int board = 0; board < kCopies; ++board) {
      if ((boards >> board & 1) != 0) clock_ = std::max(clock_, ready_[board]);
    }
    const bool reads_global = one.kind == kGlobalLoad || one.kind == kAsyncCopy;
    if (one.sets < kCopies) {
      ready_[one.sets] = clock_ + (reads_global || one.kind == kStackLoad ? kL1HitCycles : kOtherResultCycles);
      if (one.kind == kStackLoad) stack_.issue(one.sets, runs);
    }
    if (one.kind == kAsyncCopy || (reads_global && one.sets < kCopies)) issue_global(one, runs);
    clock_ += std::max<double>(one.stall_cycles, 1) + (one.kind == kBarrier ? kBarrierCycles : 0);
    stalls.cycles = runs * (clock_ - before);
    return stalls;
  }

 private:
  bool fences_proxy(const MachineInstruction& one) const {
    const auto line = lines_.find(one.ptx_line);
    return line != lines_.end() && line->second.fences_proxy;
  }

  // A pipelined product loads the operands of later trips before it multiplies those of this one.
  void cover(const MachineInstruction& one, uint32_t boards, Stalls& stalls) {
    using enum MachineInstruction::Kind;
    if (one.kind == kProduct) {
      uncovered_ = 0;
      is_under_way_ = true;
    }
    if (one.kind == kAsyncCommit) ++commits_;
    if ((boards & uncovered_) == 0) stalls.covered_waits = stalls.l2_waits;
    if (one.kind != kAsyncWait) return;
    if (is_under_way_ && one.groups_left != 0) {
      // The groups of several trips are on their way together, and share one round trip.
      const double share = std::max(commits_, 1.0) / (std::max(commits_, 1.0) + one.groups_left);
      stalls.memory_waits *= share;
      stalls.covered_waits = stalls.l2_waits *= share;
    }
    commits_ = 0;
  }

  void issue_global(const MachineInstruction& one, double runs) {
    const int board = one.kind == MachineInstruction::kAsyncCopy ? kCopies : one.sets;
    LoadShare share{1, 1};
    if (const auto line = lines_.find(one.ptx_line); line != lines_.end() && line->second.accesses_memory) {
      runs = std::min(runs, line->second.runs);  // ptxas may have turned its branch into a predicate.
      if (const auto found = loads_.find(one.ptx_line); found != loads_.end()) share = found->second;
    }
    uncovered_ |= 1U << board;
    global_.issue(board, runs * share.global);
    past_l1_.issue(board, runs * share.past_l1);
  }

  const PtxLines& lines_;
  const LoadShares& loads_;
  LoadsInFlight global_, past_l1_, stack_;
  std::array<double, kCopies> ready_{};
  double clock_ = 0;
  uint32_t uncovered_ = 0;  // The scoreboards with a load since the last product.
  // Whether a pipeline has been filled. Only a product on the tensor cores shows when that is.
  bool is_under_way_;
  double commits_ = 0;  // Since the last wait for copies.
};

constexpr std::array kWaits{&Stalls::memory_waits, &Stalls::l2_waits, &Stalls::stack_waits};

Stalls sum_of(std::span<const Stalls> each) {
  Stalls sum;
  for (const Stalls& one : each) {
    sum.cycles += one.cycles;
    sum.covered_waits += one.covered_waits;
    for (const auto wait : kWaits) sum.*wait += one.*wait;
  }
  return sum;
}

}  // namespace

// A loop is walked twice. Its first trip awaits what was loaded before it, and its second what the first has left.
Stalls stalls_of(std::span<const MachineInstruction> code, std::span<const double> frequencies, const PtxLines& lines,
                 const LoadShares& loads) {
  WarpTimeline timeline(lines, loads,
                        std::ranges::count(code, MachineInstruction::kProduct, &MachineInstruction::kind) > 0);
  std::vector<Stalls> each(code.size());
  std::unordered_map<size_t, Stalls> first_trips;
  for (size_t next = 0; next < code.size();) {
    const size_t i = next++;
    const MachineInstruction& one = code[i];
    if (frequencies[i] == 0) continue;
    each[i] = timeline.run(one, frequencies[i]);
    if (!one.may_jump || one.target > i) continue;
    const Stalls trip = sum_of(std::span(each).subspan(one.target, next - one.target));
    const auto [first, is_first] = first_trips.try_emplace(i, trip);
    if (is_first) next = one.target;
    // A pipeline's first trip differs only in that it is not covered yet, and it runs once.
    if (trip.covered_waits > 0) continue;
    for (const auto wait : kWaits) each[i].*wait += std::max(first->second.*wait - trip.*wait, 0.0);
  }
  return sum_of(each);
}

}  // namespace kerf::emu
