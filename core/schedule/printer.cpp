#include "core/schedule/text.h"

namespace kerf {
namespace {

std::string digits_of(const Group& group) {
  std::vector<std::string> digits;
  digits.reserve(group.digits.size());
  for (const auto& [binding, extent] : group.digits)
    digits.push_back(fmt::format("{}({})", name_of(binding), extent == kOpen ? "*" : std::to_string(extent)));
  return digits.empty() ? "serial(1)" : fmt::to_string(fmt::join(digits, " "));
}

// What the digits ask of the group's extent.
std::string facts_of(const Group& group, const Kernel& kernel) {
  std::string facts = kernel.extent(group.axes).text();
  if (!group.is_open()) facts += fmt::format(" <= {}", group.reach() - group.slack());
  if (group.vector() > 1 && kernel.elements(group.axis_set()) % group.vector() == 0)
    facts += fmt::format(", a multiple of {}", group.vector());
  return facts;
}

std::string text_of(const ThreadLayout& layout) {
  std::vector<std::string> groups;
  groups.reserve(layout.tiling.size());
  for (const Group& group : layout.tiling) groups.push_back(group.name + " = " + digits_of(group));
  return fmt::format("layout {}: {}", layout.name, fmt::join(groups, ", "));
}

std::string text_of(const Placement& placement, const Schedule& schedule) {
  const SharedLayout& shared = placement.shared;
  std::string text(name_of(placement.space));
  if (!shared.order.empty()) text += fmt::format("[{}]", fmt::join(shared.order, ", "));
  if (shared.pad > 0)
    text += shared.period > 0 ? fmt::format(" pad({}, {})", shared.pad, shared.period)
                              : fmt::format(" pad({})", shared.pad);
  if (shared.skew > 0) text += fmt::format(" skew({})", shared.skew);
  if (shared.swizzle > 0) text += fmt::format(" swizzle({})", shared.swizzle);
  return placement.layout < 0 ? text : text + " by " + schedule.layouts[placement.layout].name;
}

}  // namespace

std::string to_string(const Schedule& schedule, const Kernel& kernel) {
  std::string text = fmt::format("scheduler {}\nindex {}\n", schedule.scheduler, schedule.wide_index ? "i64" : "i32");
  const auto line = [&](const std::string& statement, const std::string& comment = "") {
    text += comment.empty() ? statement + "\n" : fmt::format("{:<63} # {}\n", statement, comment);
  };
  if (schedule.online) line("statistics online");
  if (schedule.blocks_per_sm > 0) line(fmt::format("blocks_per_sm {}", schedule.blocks_per_sm));
  for (const Group& group : schedule.tiling) {
    line(fmt::format("tile {}[{}{}] = {}", group.name, group.axes.empty() ? "" : "$", fmt::join(group.axes, ", $"),
                     digits_of(group)),
         facts_of(group, kernel));
  }
  for (const Group& group : schedule.tiling) {
    const std::optional<Anchor>& at = group.anchor;
    if (group.is_peeled)
      line("peel " + group.name + (at ? fmt::format(" at {}{}", at->is_store ? "store " : "%", at->id) : ""));
  }
  if (schedule.swept >= 0) {
    const Group& swept = schedule.tiling[schedule.swept];
    line("sweep " + swept.name);
    if (swept.shortest > 0) line(fmt::format("shortest {}", swept.shortest));
  }
  if (schedule.instruction != Instruction::kFma) line(fmt::format("multiply {}", name_of(schedule.instruction)));
  if (schedule.stages > 1) line(fmt::format("stages {}", schedule.stages));
  if (schedule.band > 1) line(fmt::format("band {}", schedule.band));
  if (schedule.has_tensor_copies) line("copies tensor");
  for (const ThreadLayout& layout : schedule.layouts) line(text_of(layout));
  if (schedule.finish >= 0) line("finish by " + schedule.layouts[schedule.finish].name);
  for (const auto& [value, placement] : schedule.keeps)
    line(fmt::format("keep %{} {}", value, text_of(placement, schedule)), kernel[value].name);
  for (const auto& [store, placement] : schedule.tiled_stores)
    line(fmt::format("store {} {}", store, text_of(placement, schedule)),
         kernel.buffers[kernel.stores[store].buffer].name);
  for (const ScalarId value : schedule.splits) line(fmt::format("split %{}", value), kernel[value].name);
  if (schedule.streams) line("stores streaming");
  if (schedule.prefetch >= 0) line(fmt::format("prefetch {}", schedule.prefetch));
  return text;
}

}  // namespace kerf
