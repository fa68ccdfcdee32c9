#include "core/cuda/dots/staging.h"

#include <algorithm>

#include "core/loops/signature.h"

namespace kerf::cuda {
namespace {

using loops::Block;
using loops::Call;
using loops::Pointer;

// The banks of shared memory, together.
constexpr int kBankRowBytes = 128;

loops::Expression integer(const Index& index, DType type = DType::kI32) {
  return {.op = Op::kIota, .dtype = type, .index = index};
}

Mask inside_extents(const Coordinates& dealt) {
  Mask inside;
  for (const int group : dealt.all_groups()) std::ranges::copy(dealt[group].guard, std::back_inserter(inside));
  return inside;
}

// Also for the vectors outside the extents.
Block for_all_vectors(const Coordinates& dealt, Block body) {
  for (const int group : dealt.all_groups()) {
    const Coordinates::Digits& digits = dealt[group];
    if (digits.group.unroll() > 1)
      body.insert(body.begin(), {loops::Let{digits.position, digits.tile_start + digits.from_tile_start}});
  }
  return dealt.for_slots(dealt.all_groups(), std::move(body));
}

Index lane_of(const Coordinates& dealt) { return dealt.lane(dealt.all_groups()); }
std::string lanes_of(const Coordinates& dealt) { return std::to_string(lane_of(dealt).max() + 1); }

}  // namespace

Index name_clamped(Names& names, std::string_view wish, const Index& value, const Index& least, const Index& most,
                   Block& block) {
  const DType type = std::max(value.magnitude(), most.magnitude()) > INT32_MAX ? DType::kI64 : DType::kI32;
  const auto bounded = [&](Op op, loops::Expression inner, const Index& bound) -> loops::Expression {
    return {.op = op, .dtype = type, .operands = {std::move(inner), integer(bound, type)}};
  };
  Index name = new_variable(names, wish, std::max(most.max(), least.max()) + 1);
  block.push_back({loops::Let{name, bounded(Op::kMaximum, bounded(Op::kMinimum, integer(value, type), most), least)}});
  return name;
}

ScalarId before_rounding(const Kernel& kernel, ScalarId value, DType type) {
  const Scalar& cast = kernel[value];
  const bool rounds = cast.op == Op::kCast && cast.stored == type && kernel[cast.operands[0]].dtype == cast.dtype;
  return rounds && is_float(type) ? cast.operands[0] : value;
}

Staging::Staging(const Kernel& kernel, const Schedule& schedule, const DotPlan& plan, const Coordinates& main,
                 const Scope& parameters, Index turn, loops::Function& function)
    : kernel_(kernel),
      schedule_(schedule),
      plan_(plan),
      main_(main),
      parameters_(parameters),
      turn_(std::move(turn)),
      function_(function) {
  const auto add_array = [&](const std::string& wish, DType type, int64_t offset) {
    // The pipeline has barriers of its own.
    function.shared.push_back({function.names.claim(wish), {type}, offset, /*crosses_threads=*/false});
    return function.shared.back().name;
  };
  for (const OperandTile& tile : plan.tiles) {
    tiles_[tile.value] = add_array(name_of_value(kernel[tile.value]) + "_tiles", tile.type, tile.offset);
    for (const auto& [load, offset] : tile.prefetched) {
      prefetched_[{tile.value, load}] =
          add_array(name_of_value(kernel[load]) + "_ahead", kernel[load].storage_type(), offset);
    }
  }
  if (schedule.has_tensor_copies) arrivals_ = add_array("arrivals", DType::kI64, plan.arrivals);
}

InSlot Staging::unswizzled(const OperandTile& tile, const Index& own, const Index& depth) const {
  const Index& row = tile.is_transposed() ? depth : own;
  const Index& column = tile.is_transposed() ? own : depth;
  const int panel = tile.panel_width();
  return {{tiles_.at(tile.value), turn_ % tile.slots * tile.elements()},
          (column / panel * tile.height + row) * panel + column % panel};
}

InSlot Staging::element(const OperandTile& tile, const Index& own, const Index& depth, Block& block) const {
  InSlot place = unswizzled(tile, own, depth);
  if (tile.swizzle == 0) return place;
  // Eight rows in a row then have the same chunk in different banks.
  const int chunks = tile.swizzle / kMaxAccessBytes;
  const int lanes = kMaxAccessBytes / size_of(tile.type);
  const Index plain = (tile.is_transposed() ? own : depth) / lanes % chunks;
  const Index by_row = (tile.is_transposed() ? depth : own) / (kBankRowBytes / tile.swizzle) % chunks;
  const Index chunk = new_variable(function_.names, "chunk", chunks);
  block.push_back({loops::Let{
      chunk, loops::Expression{.op = Op::kXor, .dtype = DType::kI32, .operands = {integer(plain), integer(by_row)}}}});
  place.offset = place.offset + (chunk + plain * -1) * lanes;
  return place;
}

Coordinates Staging::coordinates_of(const OperandTile& tile) const {
  const Group& batch = schedule_.tiling[plan_.batch];
  Tiling tiling = {{batch.name, batch.axes}};
  tiling.insert(tiling.end(), tile.layout->begin(), tile.layout->end());
  return {kernel_, tiling, function_, main_};
}

Block Staging::in_threads_of(const Coordinates& dealt, Block block) const {
  const int threads = thread_count(dealt.tiling());
  const Mask takes_part = threads < function_.launch.threads ? Mask{{function_.thread, threads}} : Mask();
  return loops::only({loops::If{takes_part, dealt.for_tiles(dealt.all_groups(), std::move(block))}});
}

// Of the thread's current vector.
InSlot Staging::vector_of(const OperandTile& tile, const Coordinates& dealt, Block& block) const {
  const auto position = [&](int group) {
    return dealt[find_group(dealt.tiling(), schedule_.tiling[group].name)].from_tile_start;
  };
  return element(tile, position(tile.own), position(tile.depth), block);
}

InSlot Staging::own_slot(const OperandTile& tile, const Coordinates& dealt, ScalarId load) const {
  const Index lane = lane_of(dealt);
  const Coordinates::Joint all = dealt.joint(dealt.all_groups());
  Index step;
  for (const int group : dealt.all_groups()) step = step * dealt[group].group.unroll() + dealt[group].unroll;
  return {{prefetched_.at({tile.value, load}), turn_ % schedule_.stages * tile.elements()},
          (step * all.threads + all.thread) * (lane.max() + 1)};
}

Block Staging::copy(const Coordinates& dealt, ScalarId load, const InSlot& to) const {
  Index offset = dealt.flattening().apply(kernel_[load].index);
  if (const Index lane = lane_of(dealt); lane != 0) offset = offset.substitute(lane, 0);
  Call call{"copy_or_zero",
            {lanes_of(dealt)},
            {to.slot, to.offset, Pointer{parameters_.buffer_names[kernel_[load].source], offset}}};
  const Mask inside = inside_extents(dealt);
  if (inside.empty()) return loops::only({std::move(call)});
  const loops::Variable is_inside{function_.names.claim("is_inside")};
  call.arguments.emplace_back(is_inside);
  return {{loops::Assign{is_inside, {.op = Op::kTest, .dtype = DType::kBool, .mask = inside}, true}},
          {std::move(call)}};
}

Block Staging::copy_by_threads(const OperandTile& tile) const {
  const Coordinates dealt = coordinates_of(tile);
  Block step;
  if (tile.is_copied()) {
    const InSlot to = vector_of(tile, dealt, step);
    append(step, copy(dealt, *tile.copied, to));
  }
  for (const PrefetchedLoad& raw : tile.prefetched)
    append(step, copy(dealt, raw.load, own_slot(tile, dealt, raw.load)));
  return step.empty() ? step : in_threads_of(dealt, for_all_vectors(dealt, std::move(step)));
}

Block Staging::copy_tensors(bool swept) {
  const Pointer barrier{arrivals_, swept ? turn_ % schedule_.stages : schedule_.stages};
  Block block;
  int64_t bytes = 0;
  for (const OperandTile& tile : plan_.tiles) {
    if (tile.is_swept != swept) continue;
    std::vector<int> axes;
    loops::TensorMap map =
        *tensor_map_of(kernel_, tile.value, schedule_.tiling[tile.fast].axes, schedule_.tiling[tile.slow].axes, axes);
    map.argument = function_.parameters.size();
    map.swizzle = tile.swizzle;
    map.tile = {tile.panel_width(), tile.height};
    map.tile.resize(axes.size(), 1);
    function_.launch.maps.push_back(std::move(map));
    const Buffer& buffer = kernel_.buffers[kernel_[tile.value].source];
    const loops::Variable parameter{add_parameter(function_, buffer.name + "_map", {buffer.dtype}, false,
                                                  {loops::Argument::Kind::kTensorMap, buffer})};
    for (int column = 0; column < tile.width; column += tile.panel_width()) {
      Call call{"copy_tile",
                {std::to_string(axes.size())},
                {(tile.is_transposed() ? unswizzled(tile, column, 0) : unswizzled(tile, 0, column)).pointer(),
                 parameter, barrier, main_[tile.fast].tile_start + column, main_[tile.slow].tile_start}};
      for (const int axis : std::span(axes).subspan(2))
        call.arguments.emplace_back(main_.flattening().apply(kernel_.axis(axis)));
      block.push_back({std::move(call)});
    }
    bytes += int64_t{tile.elements()} * size_of(tile.type);
  }
  if (block.empty()) return block;
  block.insert(block.begin(), {Call{"expect_bytes", {}, {barrier, Index(bytes)}}});
  return loops::guarded({{function_.thread, 1}}, std::move(block));
}

Block Staging::start_copies(bool swept) {
  if (schedule_.has_tensor_copies) return copy_tensors(swept);
  Block block;
  for (const OperandTile& tile : plan_.tiles) {
    if (tile.is_swept == swept) append(block, copy_by_threads(tile));
  }
  return block;
}

void Staging::compute(const OperandTile& tile, Computation& all) const {
  const Coordinates dealt = coordinates_of(tile);
  const Index lane = lane_of(dealt);
  Scope scope = parameters_;
  for (const PrefetchedLoad& raw : tile.prefetched) {
    const Pointer slot = own_slot(tile, dealt, raw.load).pointer();
    scope.shared[raw.load] = {slot.memory, kernel_[raw.load].storage_type(), kMaxAccessBytes, slot.offset + lane};
  }

  Body loads{.groups = dealt.all_groups(), .holds = plain_loads_of(kernel_, tile.value), .packs_holds = true};
  std::erase_if(loads.holds, [&](ScalarId id) { return scope.has(id); });
  BodyCode ahead = lower_body(kernel_, dealt, loads, scope, function_.names);
  append(all.declarations, std::move(ahead.declarations));
  if (!loads.holds.empty())
    append(all.loads, in_threads_of(dealt, dealt.for_vectors(loads.groups, std::move(ahead.step))));

  Block step;
  const Pointer to = vector_of(tile, dealt, step).pointer();
  Body body{dealt.all_groups()};
  body.writes.emplace_back(before_rounding(kernel_, tile.value, tile.type),
                           Place{to.memory, tile.type, kMaxAccessBytes, to.offset + lane});
  BodyCode code = lower_body(kernel_, dealt, body, scope, function_.names);
  loops::If choice{inside_extents(dealt), std::move(code.step)};
  if (!choice.mask.empty()) choice.otherwise.push_back({Call{"store_zeros", {lanes_of(dealt)}, {to}}});
  step.push_back({std::move(choice)});
  append(code.declarations, for_all_vectors(dealt, std::move(step)));
  append(all.stores, in_threads_of(dealt, std::move(code.declarations)));
}

Staging::Computation Staging::compute(bool swept) const {
  Computation all;
  for (const OperandTile& tile : plan_.tiles) {
    if (tile.is_swept == swept && !tile.is_copied()) compute(tile, all);
  }
  return all;
}

Block Staging::start_turn(const loops::Statement& place, Block& declarations) {
  Computation computed = compute(true);
  append(declarations, std::move(computed.declarations));
  if (schedule_.instruction == Instruction::kWgmma && !schedule_.has_tensor_copies)
    computed.stores.push_back({Call{"fence_async_proxy"}});
  Block parts;
  for (Block part : {start_copies(true), computed.loads, computed.stores}) {
    part.insert(part.begin(), place);
    parts.push_back({loops::If{.body = std::move(part)}});
  }
  return parts;
}

Block Staging::before_sweep() {
  Block block;
  if (schedule_.has_tensor_copies) {
    const Call start{"start_arrivals", {std::to_string(schedule_.stages + 1)}, {Pointer{arrivals_}}};
    block = loops::guarded({{function_.thread, 1}}, loops::only({start}));
    block.push_back({Call{.helper = "__syncthreads", .effect = Call::kBarrier}});
  }
  append(block, start_copies(false));
  Computation computed = compute(false);
  for (Block* part : {&computed.declarations, &computed.loads, &computed.stores}) append(block, std::move(*part));
  return block;
}

}  // namespace kerf::cuda
