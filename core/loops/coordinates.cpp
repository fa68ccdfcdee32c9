#include "core/loops/coordinates.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/schedule/flat.h"

namespace kerf {
namespace {

using loops::Block;
using loops::For;
using Digits = Coordinates::Digits;
using enum Binding;

Block unrolled(const Index& counter, For::Kind kind, Block body) {
  if (counter == 0 || body.empty()) return body;
  return loops::only({For{counter, 0, counter.max() + 1, 1, kind, std::move(body)}});
}

// Whether the tiles follow each other: the outer digits come first, and only the first of them loops.
bool is_in_tile_order(const Group& group) {
  return std::ranges::is_partitioned(group.digits, &Digit::is_outer) &&
         std::ranges::none_of(group.digits, [&](const Digit& digit) {
           return &digit != group.digits.data() && (digit.binding == kSerial || digit.extent == kOpen);
         });
}

bool overhangs(const Group& group, const Size& extent, bool fitted) {
  if (extent.is_dynamic() || group.any_blocks || group.shortest > 0 || group.is_peeled) return true;
  if (!group.is_open()) return group.reach() > extent.value();
  if (!is_in_tile_order(group)) return true;
  // A loop ends at the first tile that lies outside, but every block of an open digit runs.
  const int64_t step = group.digits[0].binding == kSerial ? group.tile() : group.reach();
  return fitted ? !divides(step, extent) : step > group.vector();
}

// Takes the least significant digit off a counter. The last one needs no remainder.
Index take(Index& counter, const Size& extent, bool is_last) {
  if (is_last) return std::exchange(counter, 0);
  Index digit = counter % extent;
  counter = counter / extent;
  return digit;
}

// Counts of blocks and of a loop's turns are arguments, so that the code serves other sizes.
std::vector<Size> extents_of_digits(const Kernel& kernel, const Group& group) {
  std::vector<Size> extents;
  const auto first_block = std::ranges::find_if(
      group.digits, [](const Digit& digit) { return digit.picks_block() && digit.binding != kCluster; });
  for (auto digit = group.digits.begin(); digit != group.digits.end(); ++digit) {
    const int64_t value = digit->extent == kOpen ? group.open_extent(kernel) : digit->extent;
    extents.push_back(digit == first_block     ? Size::symbol(group.name + ".blocks", value, group.any_blocks)
                      : digit->extent == kOpen ? Size::symbol(group.name + ".steps", value)
                                               : value);
  }
  return extents;
}

// Whether no digit before this one has its binding.
bool is_first_of_its_kind(const Group& group, size_t at) {
  return std::ranges::find(group.digits, group.digits[at].binding, &Digit::binding) - group.digits.begin() ==
         static_cast<ptrdiff_t>(at);
}

// What the digits that are not outer add up to, if each counts `extents[at]` times what the next one does.
Index sum_of_inner_digits(const Digits& digits, const std::vector<Size>& extents) {
  const Group& group = digits.group;
  const int64_t lanes_of_warp = group.product(kThread);
  Index warp = digits.thread;
  Index thread = take(warp, lanes_of_warp, !group.has(kWarp));
  Index unroll = digits.unroll;
  Index sum;
  Size stride = 1;
  for (size_t at = group.digits.size(); at-- > 0; stride = stride * extents[at]) {
    const Digit& digit = group.digits[at];
    if (digit.is_outer() || digit.binding == kVector) continue;
    Index& counter = digit.binding == kWarp ? warp : digit.binding == kThread ? thread : unroll;
    sum = sum + take(counter, digit.extent, is_first_of_its_kind(group, at)) * stride;
  }
  return sum;
}

}  // namespace

Coordinates::Coordinates(const Kernel& kernel, const Tiling& tiling, loops::Function& function, AxisSet fitted)
    : tiling_(tiling), digits_(tiling.size()), whole_vectors_(function.lanes > 0) {
  Index blocks_left = function.grids.back().block;
  const Index rank = take(blocks_left, cluster_size(tiling), false);
  for (int at = static_cast<int>(tiling.size()) - 1; at >= 0; --at) {
    const Group& group = tiling[at];
    Digits& digits = digits_[at] = {group, kernel.extent(group.axes), extents_of_digits(kernel, group)};
    digits.position = new_variable(function.names, group.name, digits.extent + group.slack(), group.vector());
    if (group.has(kCluster)) digits.block = rank;
    count_tiles(digits, blocks_left, std::none_of(tiling.begin(), tiling.begin() + at, std::mem_fn(&Group::is_on_grid)),
                function.names);
    if (overhangs(group, digits.extent, (group.axis_set() & fitted) != 0))
      digits.guard = {{digits.position, digits.extent + group.slack()}};
    count_elements(kernel, at, function.thread, function.names);
  }
  for (const Digits& digits : digits_) {
    if (digits.group.anchor) align(kernel, digits, function);
  }
}

void Coordinates::align(const Kernel& kernel, const Digits& digits, loops::Function& function) {
  const int lanes = digits.group.vector();
  const Buffer& buffer = buffer_of(kernel, *digits.group.anchor);
  Index start = flattening_.apply(*aligned_row_start(kernel, digits.group));
  aligned_offset_ = start + first_element(digits);
  if (buffer.alignment < std::min(lanes * size_of(buffer.dtype), kMaxAccessBytes)) {
    misaligned_ = function.parameters[&buffer - kernel.buffers.data()].name;
    const Index past = new_variable(function.names, "misalignment", lanes);
    prologue_ = {{loops::Declare{past.text(), {DType::kI32}}},
                 {loops::Call{.helper = "past_boundary",
                              .template_arguments = {std::to_string(lanes)},
                              .arguments = {loops::Pointer{misaligned_}},
                              .result = loops::Variable{past.text()}}}};
    start = start + past;
  }
  // Behind a name, the stride's factors are unknown, so that one kernel serves every stride.
  const Index named = new_variable(function.names, "row_start", start.max() + lanes + 1);
  shift_definition_ = {{loops::Let{named, start}}, {loops::Let{shift_, named % lanes}}};
  // In this form, both the index algebra and the compiler see the alignment, also of a random number's position.
  if (misaligned_.empty()) flattening_.add_identity(start + shift_ * -1, named / lanes * lanes);
}

Coordinates::Coordinates(const Kernel& kernel, const Tiling& layout, loops::Function& function,
                         const Coordinates& outer)
    : tiling_(layout), digits_(layout.size()), whole_vectors_(false) {
  if (is_flat(layout)) {
    const Digits& rows = outer[0];
    const Size length = row_length(kernel, outer.tiling());
    Group& group = tiling_[0];
    group.is_peeled = !divides(group.vector(), rows.extent);
    Digits& digits = digits_[0] = {group, rows.extent * length, extents_of_digits(kernel, group)};
    digits.position = new_variable(function.names, "i", digits.extent, group.vector());
    digits.tile_start = rows.tile_start * length;
    count_elements(kernel, 0, function.thread, function.names);
    digits.guard = {{digits.from_tile_start, length * rows.group.tile()}, {digits.position, digits.extent}};
    digits.whole_steps.clear();
    return;
  }
  for (int at = static_cast<int>(layout.size()) - 1; at >= 0; --at) {
    const Group& group = layout[at];
    const Digits& tiled = outer[find_group(outer.tiling(), group.name)];
    Digits& digits = digits_[at] = {group, tiled.extent, extents_of_digits(kernel, group)};
    digits.position = new_variable(function.names, group.name, digits.extent, group.vector());
    digits.tile_start = tiled.tile_start;
    if (!tiled.guard.empty()) digits.guard = {{digits.position, digits.extent}};
    count_elements(kernel, at, function.thread, function.names);
    digits.whole_steps.clear();
  }
}

Coordinates Coordinates::up_to(int group, const Size& end) const {
  Coordinates shorter = *this;
  Digits& digits = shorter.digits_[group];
  digits.guard = {{digits.position, end}};
  digits.whole_steps.clear();
  if (whole_vectors_) digits.extent = end;
  if (is_in_tile_order(digits.group) && !digits.loops.empty() && digits.group.is_open()) digits.loops[0].end = end;
  return shorter;
}

Coordinates Coordinates::unguarded() const {
  Coordinates inside = *this;
  for (Digits& digits : inside.digits_) {
    digits.guard.clear();
    digits.group.is_peeled = false;
  }
  return inside;
}

void Coordinates::count_tiles(Digits& digits, Index& blocks_left, bool is_outermost, Names& names) const {
  const Group& group = digits.group;
  const std::vector<Size>& extents = digits.extents;
  for (size_t at = 0; at < extents.size(); ++at) {
    if (group.digits[at].picks_block()) digits.blocks = digits.blocks * extents[at];
  }
  if (group.is_on_grid()) digits.block = take(blocks_left, digits.blocks, is_outermost);
  if (whole_vectors_ && group.loops()) {
    // A CPU walks its shares with loops of its own.
    digits.tile_start = new_variable(names, group.name + "_tile", digits.extent, group.tile());
    return;
  }

  Index block = digits.block;
  Size stride = 1;
  Size own_stride = 1;
  for (size_t at = extents.size(); at-- > 0; stride = stride * extents[at]) {
    const Digit& digit = group.digits[at];
    if (digit.picks_block()) {
      digits.tile_start = digits.tile_start + take(block, extents[at], is_first_of_its_kind(group, at)) * stride;
    } else if (digit.binding == kSerial && digit.extent == kOpen && is_in_tile_order(group)) {
      // The loop runs over the position itself, so a block stops at its last tile.
      const Size end = digits.extent + group.slack();
      const Index start = new_variable(names, group.name + "_tile", end, group.tile());
      digits.loops.insert(digits.loops.begin(), {start, digits.tile_start, end, stride});
      digits.tile_start = start;
      digits.earlier_tiles = start / stride * own_stride;
    } else if (digit.binding == kSerial) {
      const Index turn = new_variable(names, group.name + "_turn", extents[at]);
      digits.loops.insert(digits.loops.begin(), {turn, 0, extents[at]});
      digits.tile_start = digits.tile_start + turn * stride;
      digits.earlier_tiles = digits.earlier_tiles + turn * own_stride;
    }
    if (!digit.picks_block()) own_stride = own_stride * extents[at];
  }
}

void Coordinates::count_elements(const Kernel& kernel, int at, const Index& thread, Names& names) {
  Digits& digits = digits_[at];
  const Group& group = digits.group;
  for (const Binding binding : {kWarp, kThread}) {
    const int64_t count = group.product(binding);
    if (count > 1) digits.thread = digits.thread * count + thread / thread_stride(tiling_, at, binding) % count;
  }
  if (group.unroll() > 1) digits.unroll = new_variable(names, "u", group.unroll());
  if (group.vector() > 1) digits.lane = new_variable(names, "v", group.vector());
  if (group.anchor) shift_ = new_variable(names, "shift", group.vector());
  digits.from_tile_start = sum_of_inner_digits(digits, digits.extents);

  if (group.unroll() > 1 && group.reach() == group.tile() && !group.is_open() && group.is_whole() &&
      !digits.extent.is_dynamic() && group.digits[0].extent == group.unroll() && group.digits[0].binding == kUnroll) {
    const int64_t extent = digits.extent.value();
    const int64_t shortest = group.shortest > 0 ? std::min(group.shortest, extent) : extent;
    if (const int64_t whole = shortest / (group.tile() / group.unroll()); whole > 0) {
      digits.whole_steps = {{digits.unroll, whole}};
      // The first step has the head.
      if (group.anchor) digits.whole_steps.push_back({digits.unroll, 1, false});
    }
  }
  flattening_.add_group(kernel, group.axes, first_element(digits), digits.lane);
}

Index Coordinates::first_element(const Digits& digits) const {
  return digits.group.anchor ? digits.position + shift_ * -1 : digits.position;
}

Coordinates::Joint Coordinates::joint(const Groups& groups) const {
  Joint joint;
  for (const int at : groups) {
    const Digits& digits = digits_[at];
    const Group& group = digits.group;
    joint = {.blocks = joint.blocks * digits.blocks,
             .block = joint.block * digits.blocks + digits.block,
             .threads = joint.threads * group.threads(),
             .thread = joint.thread * group.threads() + digits.thread,
             .slot = (joint.slot * group.unroll() + digits.unroll) * group.vector() + digits.lane,
             .extent = joint.extent * digits.extent,
             .element = joint.element * digits.extent + first_element(digits) + digits.lane};
  }
  return joint;
}

Groups Coordinates::all_groups() const {
  Groups groups(digits_.size());
  std::iota(groups.begin(), groups.end(), 0);
  return groups;
}

AxisSet Coordinates::axes_of(const Groups& groups) const {
  AxisSet axes = 0;
  for (const int group : groups) axes |= tiling_[group].axis_set();
  return axes;
}

Groups Coordinates::spanned_by(AxisSet axes, const Groups& groups) const {
  Groups spanned = groups;
  std::erase_if(spanned, [&](int group) { return (tiling_[group].axis_set() & axes) == 0; });
  return spanned;
}

Index Coordinates::lane(const Groups& groups) const {
  for (const int group : groups) {
    if (!digits_[group].lane.terms().empty()) return digits_[group].lane;
  }
  return 0;
}

Mask Coordinates::lane_mask(const Groups& groups) const {
  for (const int group : groups) {
    const Digits& digits = digits_[group];
    if (!digits.group.is_peeled) continue;
    const Index element = first_element(digits) + digits.lane;
    if (!digits.group.anchor) return {{element, digits.extent}};
    return {{element, 0, false}, {element, digits.extent}};
  }
  return {};
}

Index Coordinates::in_tile(int group) const {
  std::vector<Size> extents;
  for (const Digit& digit : tiling_[group].digits) extents.emplace_back(digit.is_outer() ? 1 : digit.extent);
  return sum_of_inner_digits(digits_[group], extents) + digits_[group].lane;
}

Index Coordinates::in_block(int group) const {
  const Digits& digits = digits_[group];
  if (digits.group.is_whole()) return digits.position + digits.lane;
  std::vector<Size> extents = digits.extents;
  for (size_t at = 0; at < extents.size(); ++at) extents[at] = digits.group.digits[at].picks_block() ? 1 : extents[at];
  return digits.earlier_tiles + sum_of_inner_digits(digits, extents) + digits.lane;
}

std::vector<int> Coordinates::array_extents(const Groups& groups) const {
  std::vector<int> extents;
  for (const Index& subscript : array_subscripts(groups)) extents.push_back(static_cast<int>(subscript.max()) + 1);
  return extents;
}

std::vector<Index> Coordinates::array_subscripts(const Groups& groups) const {
  std::vector<Index> subscripts;
  for (const int group : groups) {
    if (!digits_[group].unroll.terms().empty()) subscripts.push_back(digits_[group].unroll);
  }
  return subscripts;
}

static loops::Statement define_position(const Digits& digits) {
  return {loops::Let{digits.position, digits.tile_start + digits.from_tile_start}};
}

Block Coordinates::for_tiles(const Groups& groups, Block body) const {
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    const Digits& digits = digits_[*group];
    if (digits.group.unroll() == 1) body.insert(body.begin(), define_position(digits));
    for (auto loop = digits.loops.rbegin(); loop != digits.loops.rend(); ++loop) {
      For turns = *loop;
      turns.body = std::move(body);
      body = loops::only({std::move(turns)});
    }
  }
  return body;
}

Block Coordinates::for_slots(const Groups& groups, Block body) const {
  for (auto group = groups.rbegin(); group != groups.rend(); ++group)
    body = unrolled(digits_[*group].unroll, For::kUnrolled, std::move(body));
  return body;
}

Block Coordinates::for_vectors(const Groups& groups, Block body, Mask guard) const {
  if (body.empty()) return body;
  // A peeled group's guard is the innermost, as its lanes have masks of their own.
  for (const int group : groups) {
    const Digits& digits = digits_[group];
    if (digits.group.anchor) body.insert(body.begin(), shift_definition_.begin(), shift_definition_.end());
    if (digits.group.is_peeled) body = loops::guarded(digits.guard, std::move(body), digits.whole_steps);
  }

  // Unrolled groups innermost, so that no other group's guard comes between their steps.
  Groups inner_first(groups.rbegin(), groups.rend());
  std::stable_partition(inner_first.begin(), inner_first.end(), [&](int group) { return tiling_[group].unroll() > 1; });
  for (const int group : inner_first) {
    const Digits& digits = digits_[group];
    if (!digits.group.is_peeled) body = loops::guarded(digits.guard, std::move(body), digits.whole_steps);
    if (digits.group.unroll() > 1) body.insert(body.begin(), define_position(digits));
    body = unrolled(digits.unroll, For::kUnrolled, std::move(body));
  }
  return loops::guarded(std::move(guard), std::move(body));
}

Block Coordinates::for_lanes(const Groups& groups, Block body) const {
  return unrolled(lane(groups), For::kLanes, std::move(body));
}

Block Coordinates::for_elements(const Groups& groups, Block body) const {
  return for_lanes(groups, loops::guarded(lane_mask(groups), std::move(body)));
}

const Buffer& buffer_of(const Kernel& kernel, Anchor anchor) {
  return kernel.buffers[anchor.is_store ? kernel.stores[anchor.id].buffer : kernel[anchor.id].source];
}

std::optional<Index> aligned_row_start(const Kernel& kernel, const Group& group) {
  const auto [id, is_store] = *group.anchor;
  if (is_store && kernel.stores[id].is_scattered) return std::nullopt;
  if (!is_store && (kernel[id].op != Op::kLoad || !kernel[id].operands.empty() || !kernel[id].mask.empty()))
    return std::nullopt;
  const Index position(Variable{.name = "?", .extent = kernel.extent(group.axes)});
  Flattening flattening;
  flattening.add_group(kernel, group.axes, position, 0);
  Index start = flattening.apply(is_store ? kernel.stores[id].offset : kernel[id].index) + position * -1;
  if (start.uses(position) || !start.is_at_least(0)) return std::nullopt;
  return start;
}

Counters owner_of(const Tiling& tiling, int at, const Index& in_tile) {
  const Group& group = tiling[at];
  Counters owner;
  Index warp;
  Index thread;
  int64_t stride = group.tile();
  for (const auto& [binding, extent] : group.digits) {
    stride /= extent;
    Index& counter = binding == kWarp     ? warp
                     : binding == kThread ? thread
                     : binding == kUnroll ? owner.unroll
                                          : owner.lane;
    counter = counter * extent + in_tile / stride % extent;
  }
  owner.thread = warp * thread_stride(tiling, at, kWarp) + thread * thread_stride(tiling, at, kThread);
  return owner;
}

}  // namespace kerf
