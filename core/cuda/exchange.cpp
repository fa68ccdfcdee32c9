#include "core/cuda/exchange.h"

#include <algorithm>

#include "core/loops/signature.h"
#include "core/schedule/flat.h"
#include "core/schedule/target.h"

namespace kerf::cuda {

using loops::Block;

RegisterSource find_in_registers(const Coordinates& main, const Tiling& layout, const Index& thread) {
  RegisterSource source;
  bool is_one_register = true;
  for (int at = 0; at < std::ssize(layout); ++at) {
    const Counters& owner =
        source.counters.emplace_back(owner_of(layout, at, main.in_tile(find_group(main.tiling(), layout[at].name))));
    source.thread = source.thread + owner.thread;
    is_one_register = is_one_register && !owner.unroll.uses(thread) && !owner.lane.uses(thread);
  }
  if (is_one_register && source.thread / kWarp == thread / kWarp)
    source.distance = source.thread == thread ? RegisterSource::kSameThread : RegisterSource::kSameWarp;
  return source;
}

std::string ExchangeContext::add_shared(const std::string& wish, loops::Type type, const Size& offset,
                                        bool crosses_threads) {
  function.shared.push_back({function.names.claim(wish), type, offset, crosses_threads});
  return function.shared.back().name;
}

Block run(const Kernel& kernel, const Coordinates& coordinates, const Body& body, Scope& scope, Names& names,
          Block after) {
  BodyCode code = lower_body(kernel, coordinates, body, scope, names);
  append(code.step, std::move(after));
  append(code.declarations, coordinates.for_vectors(body.groups, std::move(code.step), body.guard));
  return std::move(code.declarations);
}

Exchanges::Exchanges(ExchangeContext& context, const Coordinates& main, Scope& scope, const std::vector<int>& stores,
                     Body& body)
    : context_(context), kernel_(context.kernel), main_(main), scope_(scope), groups_(body.groups) {
  const std::vector<TiledStore>& tiled_stores = context.schedule.tiled_stores;
  std::vector<int> direct = stores;
  std::erase_if(direct, [&](int id) { return std::ranges::count(tiled_stores, id, &TiledStore::store) > 0; });
  add_stores(kernel_, main, scope, direct, body);
  for (const TiledStore& tiled : tiled_stores) {
    if (std::ranges::count(stores, tiled.store) > 0) route_store(tiled, body);
  }

  const std::vector<Keep> needed = needed_by(body);
  for (const auto& [value, placement] : needed) {
    Side& from = side(placement.layout);
    if (placement.space == Space::kRegister) {
      from.entry.holds.push_back(value);
      if (std::ranges::count(body.holds, value) == 0) lent_registers_.push_back(value);
      continue;
    }
    std::string& tile = context.tile_names[value];
    if (tile.empty()) {
      tile = context.add_shared(name_of_value(kernel_[value]) + "_tile", {slot_type(kernel_[value])},
                                context.memory.tiles.at(value));
    }
    from.entry.writes.emplace_back(value, slot(from.coordinates, placement, tile, value));
    scope.shared[value] = slot(main, placement, tile, value);
    lent_tiles_.push_back(value);
  }
  for (auto& [layout, from] : sides_) {
    Scope own = context.parameters;
    append(entries_, run(kernel_, from.coordinates, from.entry, own, context.function.names));
    for (const Keep& keep : needed) {
      if (keep.placement.layout == layout && keep.space() == Space::kRegister)
        take_from_registers(keep, own.registers.at(keep.value));
    }
  }
}

// The groups that a layout leaves out keep their place, if they have no tile to deal out.
Exchanges::Side& Exchanges::side(int layout) {
  if (const auto known = sides_.find(layout); known != sides_.end()) return known->second;
  const Tiling& listed = context_.schedule.layouts[layout].tiling;
  Tiling tiling;
  for (const int at : groups_) {
    const Group& group = main_.tiling()[at];
    if (group.tile() == 1 && find_group(listed, group.name) < 0 && !is_flat(listed))
      tiling.push_back({group.name, group.axes});
  }
  tiling.insert(tiling.end(), listed.begin(), listed.end());
  Coordinates coordinates(kernel_, tiling, context_.function, main_);
  const Body empty{coordinates.all_groups()};
  return sides_.emplace(layout, Side{std::move(coordinates), empty, empty, context_.parameters}).first->second;
}

Place Exchanges::slot(const Coordinates& coordinates, const Placement& placement, const std::string& tile,
                      ScalarId value) const {
  if (is_flat(context_.schedule.layouts[placement.layout].tiling)) {
    Index position;
    for (const int group : coordinates.all_groups())
      position = position * coordinates[group].extent + coordinates.in_tile(group);
    return {tile, slot_type(kernel_[value]), kMaxAccessBytes, position};
  }
  std::vector<Index> positions;
  for (const int group : tile_order(context_.schedule, placement))
    positions.push_back(coordinates.in_tile(find_group(coordinates.tiling(), main_.tiling()[group].name)));
  return {tile, slot_type(kernel_[value]), kMaxAccessBytes, tile_slot(context_.schedule, placement, positions)};
}

void Exchanges::route_store(const TiledStore& tiled, Body& body) {
  const ScalarId value = kernel_.stores[tiled.store].value;
  Side& to = side(tiled.placement.layout);
  // Another store of the value may have brought it already.
  if (!to.exit_scope.shared.contains(value)) {
    const std::string tile = context_.add_shared(name_of_value(kernel_[value]) + "_tile", {slot_type(kernel_[value])},
                                                 context_.memory.stores.at(tiled.store));
    body.writes.emplace_back(value, slot(main_, tiled.placement, tile, value));
    to.exit_scope.shared[value] = slot(to.coordinates, tiled.placement, tile, value);
  }
  add_stores(kernel_, to.coordinates, scope_, {tiled.store}, to.exit);
}

std::vector<Keep> Exchanges::needed_by(const Body& body) const {
  std::vector<Keep> keeps = context_.schedule.keeps;
  std::erase_if(keeps, [&](const Keep& keep) { return !keep.changes_layout() || scope_.has(keep.value); });
  if (keeps.empty()) return keeps;
  Scope with_all = scope_;
  for (const Keep& keep : keeps) with_all.shared[keep.value] = {};
  const std::vector<ScalarId> cone = cone_of(kernel_, with_all, body);
  std::erase_if(keeps, [&](const Keep& keep) { return !std::ranges::binary_search(cone, keep.value); });
  return keeps;
}

// No guard stands around it, since every lane of a warp must take part in a shuffle.
void Exchanges::take_from_registers(const Keep& keep, const Registers& source) {
  const Scalar& value = kernel_[keep.value];
  const Tiling& layout = sides_.at(keep.placement.layout).coordinates.tiling();
  const RegisterSource found = find_in_registers(main_, layout, context_.function.thread);
  loops::Variable from{source.name};
  for (const int group : source.groups) {
    if (layout[group].unroll() > 1) from.at.push_back(found.counters[group].unroll);
  }
  if (source.per_lane || source.packed) {
    Index& lane = from.at.emplace_back();
    for (const Counters& counters : found.counters) lane = lane + (source.per_lane ? counters.lane : 0);
  }

  const Groups groups = main_.spanned_by(value.axes, groups_);
  const Index lane = main_.lane(groups);
  const Registers& own =
      scope_.registers[keep.value] = {context_.function.names.claim(name_of_value(value)), groups, lane != 0};
  std::vector<int> extents = main_.array_extents(groups);
  if (own.per_lane) extents.push_back(static_cast<int>(lane.max()) + 1);
  entries_.push_back({loops::Declare{own.name, {value.dtype}, std::move(extents)}});
  loops::Statement copy =
      found.distance == RegisterSource::kSameThread
          ? loops::Statement{loops::Assign{
                own.at(main_), {.dtype = value.dtype, .name = from.name, .at = from.at}, false}}
          : loops::Statement{
                loops::Call{.helper = "from_lane", .arguments = {from, found.thread % kWarp}, .result = own.at(main_)}};
  append(entries_, main_.for_slots(groups, main_.for_lanes(groups, loops::only(std::move(copy)))));
}

Block Exchanges::around(Block code, const Mask& writers) {
  for (const ScalarId value : lent_tiles_) scope_.shared.erase(value);
  for (const ScalarId value : lent_registers_) scope_.registers.erase(value);
  const bool has_entries = !entries_.empty();
  Block block = loops::commented("Bring the tile in under another layout.", std::move(entries_));
  append(block, has_entries ? loops::commented("Compute on the tile.", std::move(code)) : std::move(code));
  for (auto& [layout, to] : sides_) {
    to.exit.guard = writers;
    append(block, loops::commented("Store the tile under another layout.",
                                   run(kernel_, to.coordinates, to.exit, to.exit_scope, context_.function.names)));
    block = to.coordinates.for_tiles(to.coordinates.all_groups(), std::move(block));
  }
  return block;
}

}  // namespace kerf::cuda
