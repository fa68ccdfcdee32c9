#include "core/cuda/sort.h"

#include <algorithm>
#include <bit>

#include "core/kernel/scans.h"
#include "core/loops/sorts.h"
#include "core/schedule/factors.h"
#include "core/schedule/requirements.h"
#include "core/schedule/target.h"

namespace kerf::cuda {
namespace {

using loops::Call;
using loops::Pointer;

// Of a thread. A selection has a bit for each.
constexpr int kMostElements = 32;
// As in device/radix_sort.h.
constexpr int kRadixGroup = 16;

enum class Method : uint8_t { kNetwork, kSelection, kRadix };

// How the helpers see a schedule.
struct Arrangement {
  Arrangement(const Kernel& kernel, const Schedule& schedule, const Sort& sort)
      : swept(schedule.tiling[schedule.swept]),
        threads(thread_count(schedule.tiling)),
        rows(static_cast<int>(tile_elements(schedule.tiling, groups_across(schedule.tiling, swept.axis_set())))),
        team(std::max(threads / rows, 1)),
        share(static_cast<int>(std::max<int64_t>(std::bit_ceil<uint64_t>(swept.tile()) / team, 1))),
        bytes(size_of(sort.type)),
        vector(std::min({swept.vector(), share, kMaxAccessBytes / bytes})) {
    const int64_t window = sort.window ? sort.window->value() : INT32_MAX;
    if (swept.loops()) {
      method = window <= widest_long_window(threads) ? Method::kSelection : Method::kRadix;
      share = static_cast<int>(swept.tile() / team);
    } else if (team <= kWarp && window <= std::min<int64_t>(share, kWidestShortWindow)) {
      kept = static_cast<int>(std::bit_ceil<uint64_t>(window));
    }
    has_positions = std::ranges::any_of(sort.results, [&](ScalarId id) { return kernel[id].op == Op::kArgSort; });
  }

  // Of a key with its position.
  int item_words() const { return bytes == 8 ? 3 : bytes == 4 || method == Method::kSelection ? 2 : 1; }
  // Padded, so that the teams of a warp meet no bank twice.
  int pitch() const { return team * share + (team < kWarp ? team : 1) * vector; }
  // A team of several warps passes its items through the same array.
  int pitch_of_positions() const { return kept > 0 ? kept : team * share * (team > kWarp ? item_words() : 1) + 4; }

  // The bytes of each array in shared memory.
  std::vector<int64_t> arrays() const {
    const int64_t tile = int64_t{team} * share;
    switch (method) {
      case Method::kNetwork: return {int64_t{rows} * pitch() * bytes, int64_t{rows} * pitch_of_positions() * 4};
      case Method::kSelection:
        return {tile * bytes, (3 * threads * item_words() + 2) * 4, widest_long_window(threads) * bytes,
                widest_long_window(threads) * 4};
      default: return {(threads / kWarp + 1) * kRadix * 4 + tile * (bytes + (has_positions ? 4 : 0)) + 64};
    }
  }

  const Group& swept;
  int threads;
  // Of a block; the threads of each, and the elements of those.
  int rows, team, share;
  int bytes, vector;
  Method method = Method::kNetwork;
  // What a network selects, or 0.
  int kept = 0;
  bool has_positions = false;
};

class SortLowering {
 public:
  SortLowering(ExchangeContext& context, const Coordinates& coordinates, const Sort& sort, Scope& scope, Body& body)
      : context_(context),
        coordinates_(coordinates),
        sort_(sort),
        routing_(context.kernel, sort, coordinates, context.function, scope, body),
        at_(context.kernel, context.schedule, sort),
        swept_(context.schedule.swept),
        rows_(groups_across(coordinates.tiling(), at_.swept.axis_set())) {}

  void lower(SortCode& code, Sweeps& sweeps, const std::function<loops::Statement()>& grid_sync) {
    if (at_.method == Method::kNetwork) return code.after.push_back(by_network());
    const CallArguments team = at_.swept.is_whole() ? CallArguments() : std::get<Call>(grid_sync().is).arguments;
    at_.method == Method::kSelection ? by_selection(code, team) : by_radix(code, team, sweeps);
  }

 private:
  // The next of Arrangement::arrays(). Only a network leaves barriers to be placed.
  std::string add_array(std::string_view suffix, DType type) {
    const Size offset = context_.memory.scalars.at(sort_.results[0]) + used_bytes_;
    used_bytes_ += round_up(at_.arrays()[arrays_++], kMaxAccessBytes);
    return context_.add_shared(routing_.name(suffix), {type}, offset, at_.method == Method::kNetwork);
  }

  loops::Statement call(std::string_view helper, const std::vector<int64_t>& numbers, CallArguments arguments) const {
    Call call{helper, {routing_.ordering()}, std::move(arguments), Call::kBarrier};
    for (const int64_t number : numbers) call.template_arguments.push_back(std::to_string(number));
    return {std::move(call)};
  }

  // A block may have no row.
  void for_the_row(loops::Block& block, loops::Statement statement) const {
    append(block, loops::guarded(rows_.empty() ? Mask() : coordinates_[rows_[0]].guard, only(std::move(statement))));
  }

  Pointer in_workspace(std::string_view suffix, DType type, const Size& extent) {
    const Coordinates::Joint rows = coordinates_.joint(rows_);
    return routing_.in_workspace(suffix, type, extent, rows.element, rows.extent.value());
  }

  Mask in_window() const { return {{routing_.position(), sort_.window.value()}}; }

  loops::Statement by_network() {
    const std::string values = add_array("_values", sort_.type);
    const std::string positions = add_array("_positions", DType::kI32);
    const Index row = rows_.empty() ? 0 : coordinates_.in_tile(rows_[0]);
    const Mask mask = at_.kept > 0 ? in_window() : Mask();
    routing_.take_row_to(values, row * at_.pitch() + routing_.position());
    routing_.find_results_at(Op::kSort, values, row * at_.pitch() + routing_.position(), mask);
    routing_.find_results_at(Op::kArgSort, positions, row * at_.pitch_of_positions() + routing_.position(), mask);

    const Index team = context_.function.thread / at_.team;
    const Index rows_left = rows_.empty() ? 1 : coordinates_[rows_[0]].tile_start * -1 + coordinates_[rows_[0]].extent;
    const Size& length = routing_.length();
    const int64_t shortest =
        length.is_dynamic() ? 0 : std::min(length.value(), at_.swept.shortest > 0 ? at_.swept.shortest : INT32_MAX);
    const int step = at_.team * at_.vector;
    return call("sort_short_row", {at_.team, at_.share, at_.vector, shortest / step * step, at_.kept},
                {Pointer{values, team * at_.pitch()}, Pointer{positions, team * at_.pitch_of_positions()},
                 rows_left + team * -1, Index(length)});
  }

  void by_selection(SortCode& code, const CallArguments& team) {
    const Pointer tile{add_array("_tile", sort_.type)};
    const Pointer state{add_array("_selection", DType::kI32)};
    const Pointer values{add_array("_values", sort_.type)};
    const Pointer positions{add_array("_positions", DType::kI32)};
    routing_.take_row_to(tile.memory, coordinates_.in_tile(swept_));
    routing_.find_results_at(Op::kSort, values.memory, routing_.position(), in_window());
    routing_.find_results_at(Op::kArgSort, positions.memory, routing_.position(), in_window());

    const Coordinates::Digits& swept = coordinates_[swept_];
    const Size kept = sort_.window.value();
    code.before.push_back(call("start_selection", {at_.threads}, {state, Index(kept)}));
    for_the_row(code.per_tile, call("select_from_tile", {at_.threads, at_.share, at_.vector},
                                    {state, tile, Index(kept), swept.tile_start, Index(routing_.length())}));
    if (!team.empty()) {
      // In doubles, which are aligned as an item is.
      const Size doubles = ceil_div(swept.blocks * kept * at_.item_words(), 2);
      CallArguments arguments = {state, in_workspace("_selected", DType::kF64, doubles), Index(kept)};
      arguments.insert(arguments.end(), team.begin(), team.end());
      for_the_row(code.after, call("join_selections", {at_.threads}, std::move(arguments)));
    }
    for_the_row(code.after,
                call("finish_selection", {at_.threads}, {state, values, positions, Index(kept), swept.block}));
  }

  void by_radix(SortCode& code, const CallArguments& team, Sweeps& sweeps) {
    const Coordinates::Joint rows = coordinates_.joint(rows_);
    auto [arguments, position_bytes] =
        routing_.through_memory(rows.element, rows.extent.value(), routing_.length(), std::nullopt, sweeps);
    arguments.insert(arguments.begin(), Pointer{add_array("_scratch", DType::kI32)});
    for (const char* suffix : {"_even_keys", "_odd_keys"})
      arguments.emplace_back(in_workspace(suffix, sort_.type, routing_.length()));
    for (const char* suffix : {"_even_positions", "_odd_positions"})
      arguments.emplace_back(in_workspace(suffix, DType::kI32, at_.has_positions ? routing_.length() : 0));
    arguments.emplace_back(Index(routing_.length()));
    if (!team.empty()) {
      const Size& parts = coordinates_[swept_].blocks;
      arguments.emplace_back(
          in_workspace("_counts", DType::kI32, (parts + ceil_div(parts, kRadixGroup) * at_.bytes + 1) * kRadix));
      arguments.insert(arguments.end(), team.begin(), team.end());
      code.after.push_back({Call{"MARK_WHOLE"}});
    }
    for_the_row(code.after,
                call("radix_sort", {at_.threads, at_.share, position_bytes, at_.arrays()[0]}, std::move(arguments)));
  }

  ExchangeContext& context_;
  const Coordinates& coordinates_;
  const Sort& sort_;
  SortRouting routing_;
  const Arrangement at_;
  const int swept_;
  // At most one group.
  const Groups rows_;
  size_t arrays_ = 0;
  int64_t used_bytes_ = 0;
};

}  // namespace

void check_sorts(const Kernel& kernel, const Schedule& schedule) {
  const Tiling& tiling = schedule.tiling;
  const Group& swept = tiling[schedule.swept];
  require(tiling.size() <= 2 && reduced_axis_sets(kernel) == std::vector{swept.axis_set()},
          "beside a sort, one group has the sorted axes, all reductions are over it, and one more has the other axes");
  require(in_index_order(kernel, swept.axis_set()) == swept.axes, "'{}' must have the sorted axes in their order",
          swept.name);
  require(kernel.elements(swept.axis_set()) <= INT32_MAX - swept.reach(), "a sorted row must have under 2^31 elements");
  require(schedule.layouts.empty() && schedule.prefetch < 0 && cluster_size(tiling) == 1 &&
              std::ranges::none_of(tiling, &Group::is_peeled),
          "a kernel with a sort has no layout, prefetch, cluster or peeled group");
  for (const Group& group : tiling) {
    require(std::ranges::is_partitioned(group.digits, &Digit::is_outer),
            "beside a sort, '{}' needs its serial and block digits first", group.name);
  }
  for (const Sort& sort : sorts_of(kernel)) {
    const Arrangement at(kernel, schedule, sort);
    require(at.team * at.rows == at.threads && std::has_single_bit<unsigned>(at.team) && at.share <= kMostElements,
            "to sort, each of a block's {} rows needs a power of two of threads, with at most {} elements each",
            at.rows, kMostElements);
    if (at.method == Method::kNetwork) {
      require(swept.is_whole(), "without a serial digit, the sorted group '{}' may have no block digit", swept.name);
      continue;
    }
    require(at.rows == 1 && swept == factors_of(swept).on_gpu(),
            "with a loop, a block sorts one row, and '{}' is serial(*) block(N) unroll(N) thread(N) vector(N)",
            swept.name);
    require(at.threads >= (at.method == Method::kRadix ? kRadix : 2 * kWarp),
            "a radix sort needs {} threads, and a selection {}", kRadix, 2 * kWarp);
  }
}

int64_t shared_bytes_of(const Kernel& kernel, const Schedule& schedule, const Sort& sort) {
  int64_t total = 0;
  for (const int64_t bytes : Arrangement(kernel, schedule, sort).arrays()) total += round_up(bytes, kMaxAccessBytes);
  return total;
}

SortCode lower_sorts(ExchangeContext& context, const Coordinates& coordinates, Sweeps& sweeps, int sweep, Scope& scope,
                     Body& body, const std::function<loops::Statement()>& grid_sync) {
  SortCode code;
  if (sweeps.list[sweep].sorts.empty()) return code;
  for (const Sort& sort : sorts_of(context.kernel)) {
    if (std::ranges::count(sweeps.list[sweep].sorts, sort.results[0]) > 0)
      SortLowering(context, coordinates, sort, scope, body).lower(code, sweeps, grid_sync);
  }
  return code;
}

}  // namespace kerf::cuda
