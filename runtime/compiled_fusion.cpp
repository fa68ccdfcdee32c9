#include "runtime/compiled_fusion.h"

#include <future>

#include "runtime/general/kernel.h"
#include "runtime/general/routine.h"

namespace kerf {
namespace {

// Calls work(0) to work(count - 1) on as many threads as there are cores.
void side_by_side(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t at = next++; at < count; at = next++) work(at);
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency()))
    others.push_back(std::async(std::launch::async, drain));
  drain();
  for (std::future<void>& other : others) other.get();
}

}  // namespace

CompiledFusion::CompiledFusion(Graph graph, std::shared_ptr<Device> device, Controls controls, int max_variants)
    : graph_(std::move(graph)),
      device_(std::move(device)),
      controls_(std::move(controls)),
      max_variants_(max_variants) {
  if (max_variants < 0) fail("the limit on variants is {}; it must be 0 or more", max_variants);
}

void CompiledFusion::allow_compiling(bool allowed) {
  if (!allowed) general_kernel();
  const std::scoped_lock lock(compiling_);
  allowed_ = allowed;
}

SharedKernel CompiledFusion::general_kernel() {
  const std::scoped_lock lock(loading_general_);
  if (general_kernel_ == nullptr) general_kernel_ = general::load_kernel(*device_);
  return general_kernel_;
}

std::shared_ptr<const Plan> CompiledFusion::plan(std::span<const Layout> inputs) const {
  return std::make_shared<const Plan>(make_plan(graph_, inputs, device_->target(), controls_));
}

std::vector<SharedKernel> CompiledFusion::loaded_kernels(const Plan& plan) {
  const std::scoped_lock lock(tables_);
  std::vector<SharedKernel> kernels;
  for (const PlannedKernel& planned : plan.kernels) {
    const auto found = kernels_.find(planned.source.text);
    kernels.push_back(found == kernels_.end() ? nullptr : found->second);
  }
  return kernels;
}

int CompiledFusion::compile_missing(const Plan& plan) {
  const std::vector<SharedKernel> loaded = loaded_kernels(plan);
  std::map<std::string_view, const PlannedKernel*> by_source;
  std::vector<const PlannedKernel*> missing;
  for (size_t at = 0; at < loaded.size(); ++at) {
    const PlannedKernel& planned = plan.kernels[at];
    if (loaded[at] == nullptr && by_source.emplace(planned.source.text, &planned).second) missing.push_back(&planned);
  }
  std::vector<SharedKernel> fresh(missing.size());
  side_by_side(missing.size(),
               [&](size_t at) { fresh[at] = device_->load(missing[at]->name, missing[at]->source.text); });
  const std::scoped_lock lock(tables_);
  for (size_t at = 0; at < missing.size(); ++at) kernels_[missing[at]->source.text] = std::move(fresh[at]);
  ++variants_;
  return static_cast<int>(missing.size());
}

Routine CompiledFusion::make_routine(std::span<const Layout> inputs, const std::function<void(const Plan&)>& announce,
                                     int& compiled) {
  // New sizes often come to kernels that are already there, which is worth a plan even if nothing may be compiled.
  if (may_compile() || variants_ > 0) {
    const std::shared_ptr<const Plan> fused = plan(inputs);
    const auto is_loaded = [&] { return std::ranges::count(loaded_kernels(*fused), nullptr) == 0; };
    std::unique_lock compiling(compiling_, std::defer_lock);
    if (may_compile() && !is_loaded()) compiling.lock();
    const bool is_new = !is_loaded();
    if (!is_new || (compiling.owns_lock() && may_compile())) {
      announce(*fused);
      if (is_new) compiled += compile_missing(*fused);
      return compiled_routine(fused, loaded_kernels(*fused));
    }
  }
  const auto unfused = std::make_shared<const Plan>(Plan{specialize(graph_, inputs), device_->target()});
  announce(*unfused);
  return general::routine(unfused, general_kernel(), device_->is_cpu());
}

CompiledFusion::Choice CompiledFusion::choose(const std::vector<Layout>& inputs,
                                              const std::function<void(const Plan&)>& announce, int& compiled) {
  std::unique_lock tables(tables_);
  const auto found = choices_.find(inputs);
  Choice choice = found == choices_.end() || is_stale(found->second) ? Choice{nullptr, variants_} : found->second;
  tables.unlock();
  if (choice.routine != nullptr) {
    announce(*choice.routine->plan);
    return choice;
  }
  choice.routine = std::make_shared<const Routine>(make_routine(inputs, announce, compiled));
  tables.lock();
  if (choices_.size() == kMaxLayouts) choices_.clear();
  return choices_[inputs] = choice;
}

}  // namespace kerf
