// The lanes lie along one axis. A load tests its stride as it runs, and is a whole vector where that is 1.
#include "schedulers/general.h"

#include <algorithm>
#include <utility>

#include "core/cpu/nest.h"
#include "core/kernel/scatter.h"
#include "schedulers/cpu/fission.h"
#include "schedulers/cpu/work.h"

namespace kerf::cpu {
namespace {

// A transposed load fills a cache line for each column of the tile, and the rows then use it up.
constexpr int kTileHeight = 32;
constexpr int kTileVectors = 2;
constexpr int kStripVectors = 64;

class GeneralScheduler {
 public:
  explicit GeneralScheduler(const GeneralProblem& problem)
      : problem_(problem),
        kernel_(problem.kernel),
        lanes_(choose_lanes({kernel_, nullptr, problem.target}, decisions_)),
        tasks_(choose_tasks(kernel_, decisions_)) {}

  std::vector<GeneralChoice> without_reductions() {
    if (!ordered_axes(kernel_).empty()) return {{"indices in order", general_scatter(kernel_, lanes_, tasks_)}};
    std::vector<GeneralChoice> choices;
    std::vector<int> outer = problem_.kept;
    const std::vector<int> inner = take_last(outer);
    for (const int axis : problem_.crossing_axes()) {
      std::vector<int> batch = outer;
      std::erase(batch, axis);
      choices.push_back({"tiles",
                         nest_of({shares("batch", batch, tasks_), strip("across", {axis}, kTileHeight, 1),
                                  strip("along", inner, kTileVectors, lanes_)}),
                         problem_.crosses(axis)});
    }
    for (const int axis : problem_.crossing_axes()) {
      choices.push_back({"lanes across short rows", across_short_rows(axis), is_best_for_lanes(axis)});
    }
    const Factors row = shares("row", outer, tasks_);
    choices.push_back({"loops", nest_of({row, vectors(inner, tasks_ / row.blocks)})});
    return choices;
  }

  std::vector<GeneralChoice> with_reductions() {
    std::vector<GeneralChoice> choices;
    if (!problem_.kept.empty()) {
      const int64_t columns = kernel_.axes[problem_.kept.back()].value();
      const int64_t run = kernel_.axes[problem_.reduced.back()].value();
      const bool is_across =
          problem_.contiguous == problem_.kept.back() ? columns >= lanes_ / 2 : run < lanes_ && columns > run;
      const bool is_narrow = is_few(ceil_div(problem_.rows, int64_t{kStripVectors} * lanes_));
      choices = {{"across rows, split", across(true), is_across && is_narrow},
                 {"across rows", across(false), is_across}};
    }
    choices.push_back({"along rows, split", along(true), is_few(problem_.rows)});
    choices.push_back({"along rows", along(false)});
    if (kernel_.has(OpKind::kScan))
      std::erase_if(choices, [&](const GeneralChoice& choice) { return Nest(kernel_, choice.schedule).is_split; });
    return choices;
  }

 private:
  static std::vector<int> take_last(std::vector<int>& axes) {
    if (axes.empty()) return {};
    std::vector<int> last = {axes.back()};
    axes.pop_back();
    return last;
  }

  // The innermost axis that fills a vector, if the last does not fill half of one.
  bool is_best_for_lanes(int axis) const {
    const auto is_long = [&](const Size& extent) { return extent.value() >= lanes_; };
    return kernel_.axes.back().value() <= lanes_ / 2 && is_long(kernel_.axes[axis]) &&
           std::none_of(kernel_.axes.begin() + axis + 1, kernel_.axes.end(), is_long);
  }

  Schedule across_short_rows(int axis) {
    std::vector<int> others = problem_.kept;
    std::erase(others, axis);
    const Factors row = shares("row", others, tasks_);
    return nest_of({row, vectors({axis}, tasks_ / row.blocks)});
  }

  bool is_few(int64_t rows) const { return rows < enough_whole_rows(tasks_); }

  // With 0 tasks it is whole in every call.
  Factors shared_out(Factors group, int64_t tasks) const {
    share_out(kernel_, group, std::max<int64_t>(tasks, 1));
    group.any_blocks = tasks > 0 && !group.axes.empty();
    return group;
  }

  Factors shares(std::string name, std::vector<int> axes, int64_t tasks) const {
    return shared_out({.name = std::move(name), .axes = std::move(axes)}, tasks);
  }

  Factors vectors(std::vector<int> axes, int64_t tasks) {
    Factors group{.name = "col", .axes = std::move(axes), .vector = lanes_};
    const auto reductions = std::ranges::count_if(kernel_.scalars, is_reduction, &Scalar::op);
    group.unroll = choose_unroll(kernel_, group, static_cast<int>(reductions), decisions_);
    return shared_out(std::move(group), tasks);
  }

  static Factors strip(std::string name, std::vector<int> axes, int steps, int lanes) {
    return {.name = std::move(name),
            .axes = std::move(axes),
            .blocks = kOpen,
            .unroll = steps,
            .vector = lanes,
            .any_blocks = true};
  }

  // `swept` counts from the end.
  Schedule nest_of(std::vector<Factors> tiling, int swept = 0) {
    tiling.erase(
        std::remove_if(tiling.begin(), tiling.end() - 1, [](const Factors& group) { return group.axes.empty(); }),
        tiling.end() - 1);
    Schedule schedule{.tiling = on_cpu(tiling)};
    if (swept > 0) schedule.swept = static_cast<int>(schedule.tiling.size()) - swept;
    choose_splits(kernel_, schedule, decisions_);
    return schedule;
  }

  Schedule along(bool split) {
    std::vector<int> outer = problem_.reduced;
    const std::vector<int> inner = kernel_.has(OpKind::kScan) ? std::exchange(outer, {}) : take_last(outer);
    const Factors row = shares("row", problem_.kept, tasks_);
    const Factors slab = shares("slab", outer, split ? tasks_ / row.blocks : 0);
    return nest_of({row, slab, vectors(inner, split ? tasks_ / row.blocks / slab.blocks : 0)}, 1);
  }

  Schedule across(bool split) {
    std::vector<int> outer = problem_.kept;
    const Factors col = strip("col", take_last(outer), kStripVectors, lanes_);
    const int64_t spare = std::max<int64_t>(tasks_ / std::max<int64_t>(col.block_count(kernel_), 1), 1);
    const Factors batch = shares("batch", outer, spare);
    return nest_of({batch, shares("row", problem_.reduced, split ? spare / batch.blocks : 0), col}, 2);
  }

  const GeneralProblem& problem_;
  const Kernel& kernel_;
  const Overrides none_;
  Decisions decisions_{"general", none_};
  const int lanes_;
  const int64_t tasks_;
};

}  // namespace

std::vector<GeneralChoice> general_choices(const GeneralProblem& problem) {
  GeneralScheduler scheduler(problem);
  return problem.reduced.empty() ? scheduler.without_reductions() : scheduler.with_reductions();
}

}  // namespace kerf::cpu
