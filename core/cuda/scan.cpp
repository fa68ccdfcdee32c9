#include "core/cuda/scan.h"

#include <algorithm>
#include <utility>

#include "core/cuda/combine.h"
#include "core/kernel/scans.h"
#include "core/loops/branches.h"
#include "core/loops/signature.h"
#include "core/schedule/requirements.h"
#include "core/schedule/target.h"

namespace kerf::cuda {
namespace {

using loops::Block;
using loops::Call;

class ScanLowering {
 public:
  ScanLowering(ExchangeContext& context, const Coordinates& coordinates, Scope& scope)
      : context_(context),
        kernel_(context.kernel),
        names_(context.function.names),
        coordinates_(coordinates),
        scope_(scope),
        along_(coordinates[context.schedule.swept]),
        rows_(groups_across(coordinates.tiling(), along_.group.axis_set())),
        kept_(coordinates.joint(rows_)),
        lanes_(static_cast<int>(along_.group.product(Binding::kThread))),
        warps_(static_cast<int>(along_.group.product(Binding::kWarp))) {}

  // A scan of a scan needs a pass of its own.
  ScanCode lower(const Body& body) {
    std::vector<int> depth(kernel_.scalars.size());
    std::vector<std::vector<ScalarId>> passes;
    for (const ScalarId id : cone_of(kernel_, scope_, body)) {
      if (scope_.has(id)) continue;
      for (const ScalarId operand : needs_of(kernel_, scope_, id)) depth[id] = std::max(depth[id], depth[operand]);
      if (!is_scan(kernel_[id].op)) continue;
      passes.resize(std::max<size_t>(passes.size(), ++depth[id]));
      passes[depth[id] - 1].push_back(id);
    }
    for (const std::vector<ScalarId>& scans : passes) lower_pass(body, scans);
    return std::move(code_);
  }

 private:
  struct Scan {
    ScalarId id;
    loops::Type type;
    // For each vector, and for each of the thread's rows.
    Registers start;
    Registers total;
    Registers before;
    // In shared memory, for each warp.
    std::string totals;
  };

  void lower_pass(const Body& body, const std::vector<ScalarId>& ids) {
    Body pass{.groups = body.groups,
              .reductions = ids,
              .packs_holds = body.packs_holds,
              .has_spare_registers = body.has_spare_registers};
    pass.holds = needed_later(pass, body);
    std::ranges::copy_if(pass.holds, std::back_inserter(code_.lent),
                         [&](ScalarId id) { return std::ranges::count(body.holds, id) == 0; });
    Block block;
    scans_.clear();
    for (const ScalarId id : ids) {
      Scan& scan = scans_.emplace_back(Scan{id, accumulator_type(kernel_, id)});
      scan.start = scope_.registers[id] = declare(scan, "_running", scan.type, body.groups, block);
      scan.total = declare(scan, "_total", scan.type, rows_, block);
    }
    append(block, run(kernel_, coordinates_, pass, scope_, names_));
    const int stride = thread_stride(coordinates_.tiling(), context_.schedule.swept, Binding::kThread);
    append(
        block, for_vectors(each([&](const Scan& scan) {
          return Call{"warp_scan", {std::to_string(lanes_), std::to_string(stride)}, {at(scan.start), at(scan.total)}};
        })));
    append(code_.ahead, loops::commented("Scan within the warp.", std::move(block)));
    if (warps_ > 1 || along_.group.loops() || !along_.group.is_whole())
      append(code_.ahead, loops::commented("Go on from the earlier warps and tiles.", add_what_is_before()));
    for (const Scan& scan : scans_) {
      scope_.registers.erase(scan.id);
      scope_.running[scan.id] = scan.start;
    }
  }

  // What a pass computes and the rest of the body uses.
  std::vector<ScalarId> needed_later(const Body& pass, const Body& body) const {
    std::vector<ScalarId> own = cone_of(kernel_, scope_, pass);
    std::vector<ScalarId> used = body.holds;
    for (const auto& write : body.writes) used.push_back(write.first);
    std::vector<ScalarId> users = cone_of(kernel_, scope_, body);
    std::erase_if(users, [&](ScalarId id) { return scope_.has(id) || std::ranges::binary_search(own, id); });
    users.insert(users.end(), body.reductions.begin(), body.reductions.end());
    for (const ScalarId id : users) std::ranges::copy(needs_of(kernel_, scope_, id), std::back_inserter(used));
    std::ranges::sort(used);
    std::erase_if(own, [&](ScalarId id) {
      return scope_.has(id) || kernel_[id].is_immediate() || !std::ranges::binary_search(used, id);
    });
    return own;
  }

  Block add_what_is_before() {
    Block block;
    for (Scan& scan : scans_) scan.before = declare(scan, "_before", scan.type, rows_, block);
    const Index warp = along_.thread / lanes_;
    if (warps_ > 1) {
      for (Scan& scan : scans_) scan.totals = shared(scan, "_totals", context_.memory.results);
      append(block, for_rows(by_first_lane(each([&](const Scan& scan) {
               return loops::Publish{at(scan.total), scan.totals, slot_of(warp)};
             }))));
    }
    if (along_.group.loops()) append(block, carry());
    if (!along_.group.is_whole()) append(block, look_back(warp));
    if (warps_ > 1) append(block, for_rows(merge_warps(&Scan::before, warp)));
    append(block, for_vectors(each([&](const Scan& scan) {
             return Call{"put_behind", {}, {at(scan.before), at(scan.start)}};
           })));
    return block;
  }

  // A sum is carried as a double, or its error would grow with the number of tiles.
  Block carry() {
    Block block = total_of_tile();
    for (const Scan& scan : scans_) {
      loops::Type type = scan.type;
      if (is_float(type.dtype) && info(*type.reduction).combiner == Op::kAdd) type.dtype = DType::kF64;
      const loops::Variable carried = at(declare(scan, "_carry", type, rows_, code_.carries));
      block.push_back({Call{"merge_into", {}, {at(scan.before), carried}}});
      block.push_back({Call{"merge_into", {}, {carried, at(scan.total)}}});
    }
    return for_rows(std::move(block));
  }

  // One warp does it for all, and another for each further row of a thread.
  Block look_back(const Index& warp) {
    Block block = total_of_tile();
    Block takes;
    for (const Scan& scan : scans_) {
      block.push_back({Call{"look_back",
                            {std::to_string(lanes_)},
                            {at(scan.total), messages_of(scan), along_.block, Index(along_.blocks)}}});
      if (warps_ == 1) {
        block.push_back({Call{"merge_into", {}, {at(scan.before), at(scan.total)}}});
        continue;
      }
      const std::string inbox = shared(scan, "_earlier", context_.memory.inboxes);
      const Index slot = kept_.slot * kept_.threads + kept_.thread;
      append(block, by_first_lane(loops::only({loops::Publish{at(scan.total), inbox, slot}})));
      takes.push_back({loops::Merge{at(scan.before), inbox, slot, false}});
    }
    const Index distance = (warp + kept_.slot * (warps_ - 1)) % warps_;
    block = for_rows(loops::guarded(warps_ > 1 ? Mask{{distance, 1}} : Mask(), std::move(block)));
    append(block, for_rows(std::move(takes)));
    return block;
  }

  // The nodes of a tree for each row. A message takes two counters, and one more is spare for their alignment.
  loops::Pointer messages_of(const Scan& scan) {
    const int64_t tiles = along_.blocks.value();
    const Size nodes = Size::symbol("tree_nodes", tiles + tiles / (lanes_ - 1), along_.blocks.is_dynamic());
    const Size tree = nodes * (accumulator_bytes(kernel_, kernel_[scan.id]) / 2 * kept_.threads);
    const int64_t slots = kept_.slot.max() + 1;
    const std::string name = add_counters(context_.function, name_of_value(kernel_[scan.id]) + "_messages",
                                          kept_.blocks.value() * slots * tree.value() + 1);
    return {name, (kept_.block * slots + kept_.slot) * tree};
  }

  Block total_of_tile() {
    if (warps_ == 1) return {};
    Block block = each([&](const Scan& scan) { return loops::Reset{at(scan.total)}; });
    append(block, merge_warps(&Scan::total, warps_));
    return block;
  }

  Block merge_warps(Registers Scan::*into, const Index& end) {
    const Index warp = new_variable(names_, "warp", warps_);
    Block merges = each([&](const Scan& scan) {
      return loops::Merge{at(scan.*into), scan.totals, slot_of(warp), false};
    });
    if (end != warps_) merges = loops::guarded({{warp + end * -1, 0}}, std::move(merges));
    return loops::only({loops::For{warp, 0, warps_, 1, loops::For::kUnrolled, std::move(merges)}});
  }

  Index slot_of(const Index& warp) const { return (kept_.slot * warps_ + warp) * kept_.threads + kept_.thread; }
  loops::Variable at(const Registers& registers) const { return registers.at(coordinates_); }

  Block by_first_lane(Block body) const {
    return loops::guarded(lanes_ > 1 ? Mask{{along_.thread % lanes_, 1}} : Mask(), std::move(body));
  }

  // A later sweep that scans again has the same array.
  std::string shared(const Scan& scan, const char* suffix, const std::map<ScalarId, Size>& offsets) {
    const std::vector<loops::SharedArray>& arrays = context_.function.shared;
    const auto known = std::ranges::find(arrays, offsets.at(scan.id), &loops::SharedArray::offset);
    if (known != arrays.end()) return known->name;
    return context_.add_shared(name_of_value(kernel_[scan.id]) + suffix, scan.type, offsets.at(scan.id));
  }

  Registers declare(const Scan& scan, const char* suffix, const loops::Type& type, const Groups& groups, Block& block) {
    return declare_accumulator(coordinates_, names_.claim(name_of_value(kernel_[scan.id]) + suffix), type, groups,
                               coordinates_.lane(rows_), block);
  }

  template <class Make>
  Block each(Make make) const {
    Block block;
    for (const Scan& scan : scans_) block.push_back({make(scan)});
    return block;
  }

  // For each of the thread's rows, and for each of its vectors of those.
  Block for_rows(Block body) const {
    return coordinates_.for_slots(rows_, coordinates_.for_lanes(rows_, std::move(body)));
  }
  Block for_vectors(Block body) const {
    return coordinates_.for_slots({context_.schedule.swept}, for_rows(std::move(body)));
  }

  ExchangeContext& context_;
  const Kernel& kernel_;
  Names& names_;
  const Coordinates& coordinates_;
  Scope& scope_;
  const Coordinates::Digits& along_;
  const Groups rows_;
  const Coordinates::Joint kept_;
  const int lanes_;
  const int warps_;
  // Of the current pass.
  std::vector<Scan> scans_;
  ScanCode code_;
};

}  // namespace

Block take_turn(ExchangeContext& context, Index& block) {
  loops::Function& function = context.function;
  const Size& blocks = function.grids.front().blocks;
  const Index launched = std::exchange(block, new_variable(function.names, "turn", blocks));
  const loops::Pointer counter{add_counters(function, "turns", 1)};
  const loops::Pointer slot{context.add_shared("turn_drawn", {DType::kI32}, context.memory.turn.value())};
  return {
      {loops::Declare{block.text(), {function.wide_index ? DType::kI64 : DType::kI32}}},
      {Call{"take_turn", {}, {counter, slot, launched, Index(blocks)}, Call::kBarrier, loops::Variable{block.text()}}}};
}

ScanCode lower_scans(ExchangeContext& context, const Coordinates& coordinates, const Body& body, Scope& scope) {
  return context.kernel.has(OpKind::kScan) ? ScanLowering(context, coordinates, scope).lower(body) : ScanCode();
}

void check_scans(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps) {
  const Tiling& tiling = schedule.tiling;
  const Group& group = tiling[schedule.swept];
  require(in_index_order(kernel, sweeps.swept) == group.axes,
          "'{}' must have all the axes of the scans, in their order", group.name);
  require(sweeps.outer == 0 && schedule.layouts.empty() && schedule.prefetch < 0 && cluster_size(tiling) == 1,
          "a kernel with a scan has no outer reduction, other layout, prefetch or cluster");
  const auto rank = [](const Digit& digit) {
    constexpr Binding kOrder[] = {Binding::kWarp, Binding::kUnroll, Binding::kThread, Binding::kVector};
    return digit.is_outer() ? -1 : std::ranges::find(kOrder, digit.binding) - kOrder;
  };
  require(std::ranges::adjacent_find(group.digits, std::greater_equal(), rank) == group.digits.end(),
          "a scanned group is serial or block, then warp unroll thread vector, or a part of that; '{}' is not",
          group.name);
  const int64_t lanes = group.product(Binding::kThread);
  const int stride = thread_stride(tiling, schedule.swept, Binding::kThread);
  require(lanes == 1 || kWarp % (lanes * stride) == 0,
          "the threads of '{}' must lie within a warp, a power of two apart", group.name);
  if (group.is_whole()) return;
  require(sweeps.row_stores.empty() || kernel.has(OpKind::kReduction),
          "with a block digit in '{}', a result for a whole row needs a reduction, whose last block writes it",
          group.name);
  require(lanes > 1 && lanes * stride == kWarp && thread_count(tiling) == group.threads() * stride &&
              std::ranges::none_of(tiling, &Group::loops),
          "with a block digit, '{}' needs all warps and the outermost thread digit, and no group may be serial",
          group.name);
}

}  // namespace kerf::cuda
