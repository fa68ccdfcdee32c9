#include "schedulers/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/backend/backend.h"
#include "core/kernel/builder.h"
#include "schedulers/families.h"
#include "schedulers/general.h"
#include "schedulers/launches.h"
#include "schedulers/migration/first_schedulers.h"
#include "schedulers/migration/migration.h"
#include "schedulers/scatter/forms.h"
#include "schedulers/segment/scores.h"

namespace kerf {
namespace {

class Planner {
 public:
  Planner(Plan& plan, const Target& target, const Controls& controls)
      : plan_(plan),
        program_(plan.program),
        target_(target),
        controls_(controls),
        untuned_{.scheduler = controls.scheduler} {}

  void run() {
    if (!controls_.segments.empty()) return adopt_segments();
    const Pieces pieces = pieces_without_scores(program_, [&](const Segment& piece) {
      return std::holds_alternative<Scheduled>(schedule_segment(piece, untuned_, Purpose::kTrial));
    });
    if (pieces.all().empty()) return;
    // Most programs are one kernel that repeats little, and then nothing needs to be searched.
    std::vector<int> everything(pieces.all().size());
    std::iota(everything.begin(), everything.end(), 0);
    if (!pieces.has_many_tensors()) try_to_add_kernel(pieces.join(everything));
    if (const std::optional<Price> whole = total_price(); !whole || whole->is_wasteful) {
      std::vector<PlannedKernel> one = std::exchange(plan_.kernels, {});
      cut(pieces);
      if (const std::optional<Price> apart = total_price(); whole && apart && !whole->is_dearer_than(apart->bytes)) {
        plan_.kernels = std::move(one);
        plan_.cuts.clear();
      }
    }
    // Before the controls, which must not change how many kernels there are to control.
    settle_updates();
    apply_controls();
  }

 private:
  OrRefusal<Kernel> build(const Segment& segment) const {
    return build_kernel(program_, segment, target_.cpu.has_value());
  }

  OrRefusal<Scheduled> schedule_segment(const Segment& segment, const Controls& controls,
                                        Purpose purpose = Purpose::kKeep) {
    OrRefusal<Kernel> kernel = build(segment);
    if (const auto* refusal = std::get_if<Refusal>(&kernel)) return noted(*refusal);
    // A migration only asks where the call was cut.
    if (controls_.schedule_format < kScheduleFormat && !target_.cpu) {
      if (!first_release::takes(std::get<Kernel>(kernel), target_))
        return refuse<"no scheduler of that release took it">();
      return Scheduled{std::get<Kernel>(std::move(kernel))};
    }
    OrRefusal<Scheduled> scheduled =
        program_.is_general ? schedule_general(std::get<Kernel>(std::move(kernel)), target_)
                            : dispatch(std::get<Kernel>(std::move(kernel)), target_, controls, purpose, plan_.refusals);
    if (const auto* refusal = std::get_if<Refusal>(&scheduled)) return noted(*refusal);
    return scheduled;
  }

  Refusal noted(Refusal refusal) {
    plan_.refusals.insert(refusal.site);
    return refusal;
  }

  std::optional<Refusal> try_to_add_kernel(Segment segment) {
    OrRefusal<Scheduled> scheduled = schedule_segment(segment, untuned_);
    if (const auto* refusal = std::get_if<Refusal>(&scheduled)) return *refusal;
    plan_.kernels.push_back({.segment = std::move(segment), .scheduled = std::get<Scheduled>(std::move(scheduled))});
    return std::nullopt;
  }

  void add_certain_kernel(Segment segment) {
    // Pieces and copies fit some scheduler, unless the device itself cannot hold them.
    if (const std::optional<Refusal> refusal = try_to_add_kernel(std::move(segment)))
      fail("cannot make a kernel: {}", refusal->why);
  }

  // Of the kernels so far. Nothing if there is none, or one is too long.
  std::optional<Price> total_price() const {
    std::optional<Price> total;
    for (const PlannedKernel& kernel : plan_.kernels) {
      const OrRefusal<Price> own = price_of(program_, kernel.segment, kernel.scheduled.kernel, target_);
      const auto* price = std::get_if<Price>(&own);
      if (price == nullptr) return std::nullopt;
      total = {total.value_or(Price()).bytes + price->bytes, price->is_wasteful};
    }
    return total;
  }

  void cut(const Pieces& pieces) {
    Segmentation segmentation = segment(pieces, [&](const Segment& candidate) -> OrRefusal<Price> {
      OrRefusal<Scheduled> scheduled = schedule_segment(candidate, untuned_, Purpose::kTrial);
      if (auto* refusal = std::get_if<Refusal>(&scheduled)) return std::move(*refusal);
      return price_of(program_, candidate, std::get<Scheduled>(scheduled).kernel, target_);
    });
    for (Segment& segment : segmentation.segments) add_certain_kernel(std::move(segment));
    plan_.cuts = std::move(segmentation.cuts);
    plan_.refusals.merge(segmentation.refusals);
  }

  // An update overwrites its input directly if nothing can still be reading it, and is copied back at the end if not.
  void settle_updates() {
    std::vector<size_t> last_reader(program_.inputs.size());
    std::map<NodeId, size_t> writer;
    for (size_t at = 0; at < plan_.kernels.size(); ++at) {
      for (const auto& [node, buffer] : plan_.kernels[at].segment.loads) {
        if (buffer.role == Buffer::Role::kInput) last_reader[buffer.id] = at;
      }
      for (const auto& store : plan_.kernels[at].segment.stores) writer[store.first] = at;
    }
    for (const Output& update : program_.graph.outputs) {
      if (update.updates < 0 || !writer.contains(update.value)) continue;
      const size_t at = writer[update.value];
      const Buffer& input = program_.inputs[update.updates];
      Segment direct = plan_.kernels[at].segment;
      const Buffer temporary = std::exchange(
          std::ranges::find(direct.stores, update.value, &std::pair<NodeId, Buffer>::first)->second, input);
      OrRefusal<Scheduled> scheduled = last_reader[update.updates] > at
                                           ? noted(refuse<"a later kernel still reads '{}'">(input.name))
                                           : schedule_segment(direct, untuned_);
      if (auto* accepted = std::get_if<Scheduled>(&scheduled)) {
        plan_.kernels[at] = {.segment = std::move(direct), .scheduled = std::move(*accepted)};
      } else {
        plan_.cuts.push_back({update.value, static_cast<int>(at), static_cast<int>(plan_.kernels.size()),
                              std::get<Refusal>(scheduled).why});
        add_certain_kernel({.loads = {{update.value, temporary}}, .stores = {{update.value, input}}});
      }
    }
  }

  void adopt_segments() {
    const auto resize = [&](NodeId node, Buffer& buffer) {
      if (program_.homes.contains(node)) {
        buffer = program_.homes.at(node);
      } else if (buffer.role == Buffer::Role::kInput) {
        buffer = program_.inputs[buffer.id];
      } else {
        buffer.shape = program_.graph[node].shape;
        buffer.strides = dense_strides(buffer.shape);
      }
    };
    for (Segment segment : controls_.segments) {
      for (auto& [node, buffer] : segment.loads) resize(node, buffer);
      for (auto& [node, buffer] : segment.stores) resize(node, buffer);
      OrRefusal<Kernel> kernel = build(segment);
      if (const auto* refusal = std::get_if<Refusal>(&kernel)) fail("the given segment is illegal: {}", refusal->why);
      const Schedule& schedule = controls_.schedules.at(plan_.kernels.size());
      plan_.kernels.push_back(
          {.segment = std::move(segment), .scheduled = adopt(std::get<Kernel>(std::move(kernel)), schedule, target_)});
    }
  }

  void apply_controls() {
    if (!controls_.schedules.empty() && controls_.schedules.size() != plan_.kernels.size()) {
      fail("the call has {} kernels, but there are {} schedules", plan_.kernels.size(), controls_.schedules.size());
    }
    for (size_t at = 0; at < plan_.kernels.size(); ++at) {
      PlannedKernel& kernel = plan_.kernels[at];
      if (!controls_.schedules.empty()) {
        kernel.scheduled = adopt(std::get<Kernel>(build(kernel.segment)), controls_.schedules[at], target_);
      } else if (!controls_.overrides.empty()) {
        const Controls own = controls_.for_kernel(at, kernel.scheduled.schedule.scheduler);
        kernel.scheduled = std::get<Scheduled>(schedule_segment(kernel.segment, own));
      }
    }
    if (controls_.scheduler.empty() || controls_.only_preferred || !controls_.schedules.empty()) return;
    const auto taken = [&](const PlannedKernel& kernel) {
      return kernel.scheduled.schedule.scheduler == controls_.scheduler;
    };
    if (std::ranges::any_of(plan_.kernels, taken)) return;
    const Scheduled& first = plan_.kernels[0].scheduled;
    const bool was_asked = !first.refusals.empty() && first.refusals[0].scheduler == controls_.scheduler;
    fail("the scheduler {} refuses: {}; {} would accept", controls_.scheduler,
         was_asked ? first.refusals[0].why : "it is for another kind of kernel", first.schedule.scheduler);
  }

  Plan& plan_;
  const Program& program_;
  const Target& target_;
  const Controls& controls_;
  const Controls untuned_;
};

// A kernel that differs from an earlier one only in its names becomes that one, with arguments of its own.
void generate_sources(Plan& plan) {
  std::unordered_map<std::string_view, const PlannedKernel*> firsts;
  for (PlannedKernel& kernel : plan.kernels) {
    generate_source(kernel, plan.target);
    const auto [entry, is_new] = firsts.emplace(kernel.source.key, &kernel);
    if (is_new) continue;
    const PlannedKernel& first = *entry->second;
    kernel.name = first.name;
    kernel.source.text = first.source.text;
    for (size_t at = 0; at < first.source.arguments.size(); ++at)
      kernel.source.arguments[at].name = first.source.arguments[at].name;
  }
}

// Among the decisions of the kernel that completes it. A tuner leaves them alone, for they change the kernels.
void record(const DecidedScatter& scatter, Plan& plan) {
  const auto completes = [&](const PlannedKernel& kernel) {
    return std::ranges::binary_search(kernel.segment.nodes, plan.program.graph[scatter.result].operands[0]);
  };
  const auto kernel = std::ranges::find_if(plan.kernels, completes);
  ensure(kernel != plan.kernels.end(), "some kernel completes each scatter");
  Overrides& pinned = plan.scatters.emplace_back();
  for (const Decision& decision : scatter.decisions) {
    pinned[decision.name] = decision.value;
    kernel->scheduled.decisions.push_back({decision.name, decision.value, decision.why});
  }
  std::ranges::copy(scatter.branches, std::back_inserter(kernel->scheduled.branches));
}

// The usual inputs have general kernels of their own: a GPU's then have vectors, and a CPU's lanes run across rows.
Inputs usual_inputs(const Target& target) { return target.cpu ? Inputs::kDense : Inputs::kAligned; }

// Those of a GPU are not worth compiling ahead for huge tensors too.
bool is_left_out(Inputs known, const Schedule& schedule) { return known == Inputs::kAligned && schedule.wide_index; }

}  // namespace

Plan schedule_program(Program program, const Target& target, const Controls& controls) {
  Plan plan{std::move(program), target};
  const std::vector<DecidedScatter> scatters = give_scatters_forms(plan.program, target, controls);
  Planner(plan, target, controls).run();
  for (const DecidedScatter& scatter : scatters) record(scatter, plan);
  return plan;
}

loops::Function lower(const PlannedKernel& kernel, const Target& target, std::string_view last_pass) {
  const Scheduled& scheduled = kernel.scheduled;
  const auto& stores = kernel.segment.stores;
  const auto largest =
      std::ranges::max_element(stores, {}, [](const auto& store) { return store.second.nominal_bytes(); });
  const std::string name = scheduled.schedule.scheduler + "_" + largest->second.name;
  return lower(scheduled.kernel, scheduled.schedule, target, name, last_pass);
}

void generate_source(PlannedKernel& kernel, const Target& target) {
  const loops::Function function = lower(kernel, target);
  kernel.name = function.name;
  kernel.launch = function.launch;
  kernel.source = emit(function, target);
}

Plan make_plan(const Graph& graph, std::span<const Layout> inputs, const Target& target, const Controls& controls) {
  const bool is_old = controls.schedule_format < kScheduleFormat;
  Sites met;
  Plan plan = schedule_program(specialize(graph, inputs), target,
                               is_old ? migrate(graph, inputs, target, controls, met) : controls);
  plan.refusals.merge(met);
  const bool is_steered = !controls.schedules.empty() || !controls.overrides.empty() || !controls.scheduler.empty();
  if (!is_steered && !target.cpu) make_room(plan);
  pass_differing_constants(plan);
  generate_sources(plan);
  plan.launches = plan_launches(plan, controls);
  return plan;
}

Plan make_general_plan(const Graph& graph, std::span<const Layout> inputs, const Target& target) {
  const auto plan_for = [&](Inputs known) { return schedule_program(generalize(graph, inputs, known), target, {}); };
  const Inputs known = are(usual_inputs(target), graph, inputs) ? usual_inputs(target) : Inputs::kAny;
  Plan plan = plan_for(known);
  if (std::ranges::any_of(plan.kernels,
                          [&](const auto& kernel) { return is_left_out(known, kernel.scheduled.schedule); }))
    plan = plan_for(Inputs::kAny);
  const std::vector<NodeId>& checks = plan.program.graph.effects;
  const bool needs_checks = !checks.empty() && !specialize(graph, inputs).graph.effects.empty();
  const size_t idle = std::erase_if(plan.kernels, [&](const PlannedKernel& kernel) {
    return std::ranges::all_of(kernel.segment.stores, [&](const auto& store) {
      const Node& node = plan.program.graph[store.first];
      return plan.program.elements(is_scatter(node.op) ? node.operands[1] : store.first) == 0 ||
             (!needs_checks && std::ranges::binary_search(checks, store.first));
    });
  });
  if (idle > 0) plan.cuts.clear();
  for (const PlannedKernel& kernel : plan.kernels) {
    if (const std::optional<Refusal> fault = verify(kernel.scheduled.kernel, kernel.scheduled.schedule, target))
      fail("cannot make a general kernel: {}", fault->why);
  }
  generate_sources(plan);
  plan.launches = plan_launches(plan, {});
  return plan;
}

std::vector<PlannedKernel> all_general_kernels(const Graph& graph, const Target& target) {
  std::vector<PlannedKernel> kernels;
  for (const Inputs known : {usual_inputs(target), Inputs::kAny}) {
    for (const PlannedKernel& kernel : schedule_program(generalize(graph, known), target, {}).kernels) {
      for (Schedule& schedule : general_schedules(kernel.scheduled, target)) {
        if (is_left_out(known, schedule)) continue;
        kernels.emplace_back(kernel).scheduled.schedule = std::move(schedule);
        generate_source(kernels.back(), target);
      }
    }
  }
  return kernels;
}

}  // namespace kerf
