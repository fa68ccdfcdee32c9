// Kernels with sorts. Short rows go through a network, small windows of longer ones are selected as the row passes, and
// what is left is radix sorted.
#include "core/cuda/sort.h"

#include <algorithm>
#include <bit>

#include "schedulers/sorts.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// A network's instructions grow with the square of the logarithm. Here they reach those of four radix passes.
constexpr int64_t kLongestNetwork = 2048;
// Of a thread: the elements that a network holds in registers, and those that it selects from. Half for 64-bit keys.
constexpr int kSortedShare = 16;
constexpr int kSelectedShare = 32;
// A selection sorts about as many candidates as it has threads, twice or thrice, so the row must be longer.
constexpr int64_t kRowsOfWindows = 8;
constexpr int64_t kLongestUnselected = 512;
constexpr int kLeastThreads = 128;
constexpr int kMostThreads = 512;
constexpr int kLargestTile = kSortedShare * kMostThreads;
// What keeps a multiprocessor's schedulers busy with a network.
constexpr int kBusyThreads = 512;
// From ptxas, for the shares above.
constexpr int kNetworkRegisters = 96;
constexpr int kLoopRegisters = 64;
constexpr int kHeavyRadixRegisters = 80;
// Beside a sweep's loads, all of which are in flight at once.
constexpr int kSweepRegisters = 32;
constexpr int kBytesInFlight = 128;
constexpr size_t kMostHeldValues = 2;
// A general kernel's short rows.
constexpr int kGeneralTeam = 32;
constexpr int kGeneralShare = 8;

int ceil_power(int64_t number) { return static_cast<int>(std::bit_ceil<uint64_t>(number)); }

int64_t shared_bytes(const Kernel& kernel, const Schedule& schedule) {
  return allocate_shared_memory(kernel, schedule).bytes.value();
}

class SortScheduler {
 public:
  SortScheduler(const Problem& problem, Rows rows, Decisions& decisions)
      : problem_(problem),
        kernel_(problem.kernel),
        target_(problem.target),
        rows_(std::move(rows)),
        decisions_(decisions),
        sorts_(sorts_of(kernel_)) {
    for (const Sort& sort : sorts_) {
      window_ = std::max(window_, sort.window ? sort.window->value() : rows_.length);
      halvings_ = std::max(halvings_, size_of(sort.type) / 8);
    }
  }

  OrRefusal<Schedule> schedule() {
    const int64_t length = rows_.length;
    const int64_t longest_unselected =
        selects_in_registers() ? kWarp * (kSelectedShare >> halvings_) : kLongestUnselected;
    const bool selects = window_ <= cuda::widest_long_window(kMaxBlockThreads) &&
                         (length > kLongestNetwork ? window_ < length : window_ * kRowsOfWindows <= length) &&
                         length > longest_unselected && (rows_.inner || length > kLongestNetwork);
    const std::string_view method = decisions_.choose_among<"method", "network", "selection", "radix">(
        selects                     ? "selection"
        : length <= kLongestNetwork ? "network"
                                    : "radix",
        because<"the first {} of {} elements are used">(window_, length));
    if (method != "network" && sorts_.size() > 1)
      return refuse<"{} long sorts gain little from sharing a kernel">(sorts_.size());
    if (kernel_.has(OpKind::kScan) && (method != "network" || !rows_.inner))
      return refuse<"a scan shares a kernel only with the sort of a short, contiguous row">();
    rows_.kept.blocks = kOpen;
    choose_vector();
    if (method == "network") return by_network();
    Schedule schedule = method == "selection" ? by_selection() : by_radix();
    const bool is_selected = window_ < length && window_ <= cuda::widest_long_window(rows_.reduced.threads);
    if (is_selected != (method == "selection"))
      fail("'method' cannot be {} for a window of {} and {} threads", method, window_, rows_.reduced.threads);
    return schedule;
  }

 private:
  bool selects_in_registers() const {
    return window_ < rows_.length && window_ <= (cuda::kWidestShortWindow >> halvings_);
  }

  // Stores of a window are few, and must not narrow the loads.
  void choose_vector() {
    std::vector<Access> accesses = major_accesses(kernel_);
    std::erase_if(accesses,
                  [&](const Access& access) { return access.is_store() && !kernel_.stores[access.id].mask.empty(); });
    VectorWidth width = widest_vector(kernel_, rows_.reduced.axes, accesses);
    rows_.reduced.vector = decisions_.choose("vector width", rows_.inner ? width.lanes : 1, std::move(width.why));
  }

  int loaded_bytes() const { return std::max(bytes_loaded_per_element(kernel_), 1); }

  // As many blocks as leave a thread the registers for its loads, and so many for the sort.
  Schedule bounded(int registers) const {
    const Factors& row = rows_.reduced;
    registers =
        std::max(registers, kSweepRegisters + row.unroll * static_cast<int>(ceil_div(row.vector * loaded_bytes(), 4)));
    Schedule schedule = kernel_.has(OpKind::kScan) ? scan_schedule(rows_, kWarp) : rows_.schedule();
    const int threads = std::clamp(thread_count(schedule.tiling), kWarp, kMaxBlockThreads);
    schedule.blocks_per_sm = target_.resident_blocks(threads, shared_bytes(kernel_, schedule));
    while (schedule.blocks_per_sm > 1 && target_.registers_per_thread(threads, schedule.blocks_per_sm) < registers)
      --schedule.blocks_per_sm;
    return schedule;
  }

  Schedule by_network() {
    Factors& row = rows_.reduced;
    const int capacity = ceil_power(std::min(rows_.length, int64_t{1} << 20));
    const bool selects = selects_in_registers() && capacity <= kWarp * (kSelectedShare >> halvings_);
    const int least_share = std::max(selects ? ceil_power(window_) : 2, row.vector);
    const int most = std::clamp(capacity / least_share, 1, selects ? kWarp : kMostThreads);
    int team = std::clamp(capacity / ((selects ? kSelectedShare : kSortedShare) >> halvings_), 1, most);
    // Neighbouring threads should share their sectors, and few rows should still fill the device.
    while (team < most && ((rows_.inner && team * row.vector * 4 < kSectorBytes) ||
                           rows_.count * team < int64_t{target_.multiprocessors} * kBusyThreads))
      team *= 2;
    row.threads = decisions_.choose("threads", team, because<"{} rows have {} slots each">(rows_.count, capacity));
    row.unroll = static_cast<int>(ceil_div(capacity, int64_t{row.threads} * row.vector));
    if (kernel_.extent(row.axes).is_linear() && rows_.length < capacity) row.shortest = capacity / 2 + 1;

    const int least = std::max((rows_.count == 1 ? kWarp : kLeastThreads) / row.threads, 1);
    // Rows that lie side by side are loaded together.
    rows_.kept.threads = rows_.inner ? least : std::max(least, std::min(kMostThreads / row.threads, kWarp));
    while (rows_.kept.threads > least && shared_bytes(kernel_, rows_.schedule()) > target_.shared_per_block / 2)
      rows_.kept.threads /= 2;
    rows_.kept.threads = decisions_.choose("rows per block", rows_.kept.threads,
                                           because<"a block should have {} threads, and whole sectors">(kLeastThreads));
    Schedule schedule = bounded(kNetworkRegisters);
    schedule.keeps = held_until_the_sort();
    return schedule;
  }

  // The network needs the registers, but until then a row can stay in them, as for a softmax.
  std::vector<Keep> held_until_the_sort() const {
    std::vector<bool> whole(kernel_.scalars.size());
    for (ScalarId id = 0; id < kernel_.size(); ++id) whole[id] = kernel_[id].axes == kernel_.all_axes();
    const std::vector<Lifetime> lifetimes = trace_lifetimes(kernel_, rows_.sweeps, whole);
    std::vector<Keep> keeps;
    for (ScalarId id = 0; id < kernel_.size() && keeps.size() < kMostHeldValues; ++id) {
      if (whole[id] && lifetimes[id].crosses_sweeps() &&
          lifetimes[id].last < rows_.sweeps.earliest[sorts_[0].results[0]])
        keeps.push_back({id, {Space::kRegister}});
    }
    return keeps;
  }

  Schedule by_selection() {
    const int threads =
        decisions_.choose("threads", std::clamp(ceil_power(4 * window_), kLeastThreads, kMaxBlockThreads),
                          because<"they hold candidates for a window of {}">(window_));
    const bool fills =
        rows_.count * rows_.length >= int64_t{target_.multiprocessors} * kMaxBlockThreads * kSelectedShare;
    const int share =
        std::min({kBytesInFlight / loaded_bytes(), fills ? kSelectedShare : kSortedShare, kLargestTile / threads});
    loop(threads, static_cast<int>(std::bit_floor<unsigned>(share)) >> halvings_);
    return share_rows(kLoopRegisters);
  }

  // Larger tiles write longer runs, but a short row is done sooner by many blocks.
  Schedule by_radix() {
    const int64_t each = rows_.count * rows_.length / target_.multiprocessors;
    const int most = kLargestTile >> halvings_;
    const int tile = std::clamp(ceil_power(std::min(each, rows_.length)), 4 * cuda::kRadix, most);
    const int threads = decisions_.choose("threads", tile < most ? cuda::kRadix : kMostThreads,
                                          because<"a multiprocessor gets {} elements">(each));
    loop(threads, tile / threads);
    const bool is_heavy =
        tile > most / 4 && (halvings_ > 0 || std::ranges::count(kernel_.scalars, Op::kArgSort, &Scalar::op) > 0);
    return share_rows(is_heavy ? kHeavyRadixRegisters : kLoopRegisters);
  }

  void loop(int threads, int share) {
    Factors& row = rows_.reduced;
    row.serial = true;
    row.threads = threads;
    row.unroll =
        decisions_.choose("unroll", std::max(share / row.vector, 1), because<"a thread holds {} keys at once">(share));
  }

  Schedule share_rows(int registers) {
    const int64_t resident = int64_t{bounded(registers).blocks_per_sm} * target_.multiprocessors;
    const int64_t tiles = ceil_div(rows_.length, rows_.reduced.tile());
    rows_.reduced.blocks = decisions_.choose(
        "blocks per row", std::clamp<int64_t>(resident / rows_.count, 1, tiles),
        because<"{} rows have {} tiles each, and {} blocks are resident">(rows_.count, tiles, resident));
    Schedule schedule = bounded(registers);
    schedule.online = problem_.online != nullptr;
    return schedule;
  }

  const Problem& problem_;
  const Kernel& kernel_;
  const Target& target_;
  Rows rows_;
  Decisions& decisions_;
  const std::vector<Sort> sorts_;
  // The widest of all sorts, or the row.
  int64_t window_ = 0;
  // Of a thread's elements: 1 for 64-bit keys.
  int halvings_ = 0;
};

OrRefusal<Schedule> schedule_sort(const Problem& problem, Decisions& decisions) {
  OrRefusal<Rows> rows = scanned_rows(problem.kernel);
  if (const auto* refusal = std::get_if<Refusal>(&rows)) return *refusal;
  return SortScheduler(problem, std::get<Rows>(std::move(rows)), decisions).schedule();
}

}  // namespace

Scheduler sort_scheduler() {
  return {.name = "sort",
          .schedule = schedule_sort,
          .parameters = {"method", "vector width", "threads", "unroll", "rows per block", "blocks per row"},
          .takes_scans = true,
          .takes_sorts = true};
}

std::vector<GeneralChoice> general_sorts_on_gpu(const Rows& rows, const Target& target) {
  const auto tiled = [&](int rows_per_block, const Factors& swept) {
    Factors kept{.name = "row", .axes = rows.kept.axes, .threads = rows_per_block};
    kept.any_blocks = !kept.axes.empty();
    kept.blocks = kept.any_blocks ? kOpen : 1;
    return Schedule{.tiling = on_gpu({kept, swept}), .swept = 1, .blocks_per_sm = 1};
  };
  const Factors team{.name = "col", .axes = rows.reduced.axes, .unroll = kGeneralShare, .threads = kGeneralTeam};
  Factors loop = team;
  loop.serial = true;
  loop.threads = cuda::kRadix;
  Factors split = loop;
  split.any_blocks = true;
  split.blocks = std::max<int64_t>(
      std::min(target.multiprocessors / std::max<int64_t>(rows.count, 1), rows.length / loop.tile()), 1);
  return {{"short rows", tiled(kLeastThreads / kGeneralTeam, team), rows.length <= team.tile()},
          {"long rows, split", tiled(1, split), split.blocks > 1},
          {"long rows", tiled(1, loop)}};
}

}  // namespace kerf
