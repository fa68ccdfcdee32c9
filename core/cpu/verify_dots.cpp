// The verifier's rules for a CPU's kernel with dots.
#include <algorithm>

#include "core/cpu/dot_nest.h"
#include "core/cpu/nest.h"
#include "core/cpu/verify.h"
#include "core/loops/passes.h"
#include "core/schedule/requirements.h"

namespace kerf::cpu {
namespace {

using enum Binding;

// The helpers unroll a block this far.
constexpr int kMaxBlockRows = 16;

void check_digits(const Group& group, std::initializer_list<Binding> order, std::string_view form) {
  const auto* next = order.begin();
  for (const Digit& digit : group.digits) {
    next = std::find(next, order.end(), digit.binding);
    require(next != order.end() && (digit.binding != kSerial || digit.extent == kOpen),
            "beside dots, '{}' is {}, or a part of that", group.name, form);
    ++next;
  }
  require(!group.is_peeled, "on a CPU, '{}' needs no peeling", group.name);
}

void check_shared_out(const Kernel& kernel, const Group& group) {
  require(group.loops() || (group.is_whole() && kernel.elements(group.axis_set()) <= group.tile()),
          "'{}' needs serial(*), unless one tile covers it", group.name);
}

void check_tiled(const Kernel& kernel, const Group& group) {
  require(group.is_whole() ? kernel.elements(group.axis_set()) <= group.tile() : group.is_open(),
          "'{}' needs task(*), unless one tile covers it", group.name);
}

void check_groups(const Kernel& kernel, const Schedule& schedule, const Dots& dots) {
  const Tiling& tiling = schedule.tiling;
  const bool is_nested = !dots.inner.empty();
  const auto has_sides = [&](AxisSet rows, AxisSet columns) {
    return tiling[1].axis_set() == rows && tiling.back().axis_set() == columns;
  };
  require(tiling.size() == (is_nested ? 5 : 4) && tiling[0].axis_set() == dots.batch &&
              schedule.swept == std::ssize(tiling) - 2 && tiling[schedule.swept].axis_set() == dots.swept &&
              (has_sides(dots.rows, dots.columns) || (!is_nested && has_sides(dots.columns, dots.rows))),
          "these dots need the groups: batch [{}], rows [{}], {}swept [{}] and columns [{}]",
          fmt::join(axes_in(dots.batch), ", "), fmt::join(axes_in(dots.rows), ", "),
          is_nested ? "the inner dots' terms, " : "", fmt::join(axes_in(dots.swept), ", "),
          fmt::join(axes_in(dots.columns), ", "));
  const Group& swept = tiling[schedule.swept];
  const Group& columns = tiling.back();
  check_digits(tiling[0], {kTask, kSerial}, "task(N) serial(*)");
  check_digits(tiling[1], {kTask, kStrip, kUnroll}, "task(*) strip(N) unroll(N)");
  check_digits(columns, {kTask, kStrip, kUnroll, kVector}, "task(*) strip(N) unroll(N) vector(N)");
  if (is_nested) {
    check_digits(tiling[2], {kSerial, kVector}, "serial(*) vector(N)");
    check_digits(swept, {kTask, kSerial, kStrip, kUnroll, kVector}, "task(N) serial(*) strip(N) unroll(N) vector(N)");
  } else {
    check_digits(swept, {kTask, kSerial, kStrip, kVector}, "task(N) serial(*) strip(N) vector(N)");
  }
  check_shared_out(kernel, tiling[0]);
  check_shared_out(kernel, swept);
  check_tiled(kernel, tiling[1]);
  check_tiled(kernel, columns);
  require((tiling[2].vector() == 1 || tiling[2].vector() == columns.vector()) &&
              (!is_nested || swept.vector() == columns.vector()) && swept.tile() % columns.vector() == 0,
          "every vector has the {} lanes of '{}', and a tile of '{}' is whole vectors", columns.vector(), columns.name,
          swept.name);
  require(tiling[1].product(kUnroll) <= kMaxBlockRows &&
              std::max(swept.product(kUnroll), columns.product(kUnroll)) <= kMaxUnrolled,
          "a block has at most {} rows of {} vectors", kMaxBlockRows, kMaxUnrolled);
}

void check_operands(const Kernel& kernel, const Schedule& schedule, const DotNest& nest) {
  for (const Keep& keep : schedule.keeps) {
    const Placement plain{.space = keep.space() == Space::kShared ? Space::kShared : Space::kStack,
                          .shared = {.order = keep.placement.shared.order}};
    require(std::ranges::count(nest.operands, keep.value, &DotOperand::id) > 0 && keep.placement == plain,
            "{} cannot be kept so: beside dots, only an operand that is no score is, on the stack or shared",
            describe(kernel, keep.value));
  }
  for (const DotOperand& operand : nest.operands) {
    const Side& slow = nest.sides[operand.slow];
    require(!operand.is_shared || (operand.slow == DotNest::kRows && operand.fast == DotNest::kSwept),
            "{} cannot be shared: only the left operand of an outer dot can", describe(kernel, operand.id));
    require(operand.is_packed || operand.is_shared || load_in_place(kernel, operand.id, slow, nest.sides[operand.fast]),
            "{} must be kept, as it is no plain load that is contiguous along '{}'", describe(kernel, operand.id),
            nest.sides[operand.fast].name);
    require(!operand.is_turned || slow.tile % nest.lanes == 0 || kernel.extent(slow.axes).value() <= slow.tile,
            "{} is computed along '{}', whose tile must then be whole vectors", describe(kernel, operand.id),
            slow.name);
  }
}

// The helpers' loops are hidden from the pass that bounds chains.
void check_chains(const Kernel& kernel, const Schedule& schedule, const DotNest& nest) {
  const Group& swept = schedule.tiling[schedule.swept];
  require((nest.parts - 1) * nest.share < kernel.elements(nest.dots.swept), "a task of '{}' would have no tile",
          swept.name);
  require(nest.dots.statistics.empty() || swept.tile() / nest.lanes <= loops::kMaxChain,
          "for accuracy, a tile of '{}' has at most {} vectors", swept.name, loops::kMaxChain);
  require(nest.additions(nest.share) <= loops::kMaxChain,
          "for accuracy, a task adds to a result at most {} times, so '{}' needs longer tiles or more tasks",
          loops::kMaxChain, swept.name);
}

}  // namespace

void check_dots(const Kernel& kernel, const Schedule& schedule) {
  OrRefusal<Dots> dots = find_dots(kernel);
  if (const auto* refusal = std::get_if<Refusal>(&dots)) throw Refusal(*refusal);
  check_groups(kernel, schedule, std::get<Dots>(dots));
  require(schedule.tiled_stores.empty() && schedule.splits.empty() && !schedule.streams && schedule.prefetch <= 0,
          "beside dots there is no store through a tile, no split, no streaming, and only prefetch 0");
  const DotNest nest(kernel, schedule, std::get<Dots>(std::move(dots)));
  check_stack(nest.stack_bytes(kernel));
  check_operands(kernel, schedule, nest);
  check_chains(kernel, schedule, nest);
}

}  // namespace kerf::cpu
