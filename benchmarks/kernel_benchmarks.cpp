// A benchmark for each workload, type and size. Its time is the device's.
#include <algorithm>

#include "benchmarks/registry.h"
#include "benchmarks/workloads.h"
#include "core/text.h"
#include "runtime/environment.h"
#include "runtime/profile.h"

namespace kerf::bench {
namespace {

class KernelCase {
 public:
  KernelCase(std::shared_ptr<const Workload> workload, std::string sizes)
      : workload_(std::move(workload)), sizes_(std::move(sizes)) {}

  void capture() const {
    Executor executor = make_executor();
    executor.plan(call_for(executor).layouts);
  }

  // Google Benchmark calls this until it has enough iterations; the device is asked once.
  void time(benchmark::State& state) {
    if (label_.empty()) profile();
    while (state.KeepRunning()) state.SetIterationTime(time_us_ * 1e-6);
    state.SetBytesProcessed(state.iterations() * ideal_bytes_);
    state.SetLabel(label_);
  }

 private:
  Executor make_executor() const {
    return {parse_fusion(workload_->text, workload_->name), device(), environment::controls()};
  }

  ResolvedCall call_for(const Executor& executor) const {
    return resolve(executor.graph(), parse_call_words(executor.graph(), sizes_ + " " + workload_->scalars));
  }

  void profile() {
    Executor executor = make_executor();
    const Profile profile = profile_call(executor, call_for(executor));
    time_us_ = profile.time_us;
    ideal_bytes_ = profile.ideal_bytes;
    label_ = profile.measured ? "measured:" : "estimated:";
    for (const PlannedKernel& kernel : profile.call.plan->kernels) label_ += " " + kernel.scheduled.schedule.scheduler;
  }

  std::shared_ptr<const Workload> workload_;
  std::string sizes_;
  double time_us_ = 0;
  int64_t ideal_bytes_ = 0;
  std::string label_;
};

}  // namespace

void add_kernel_benchmarks() {
  for (Workload& loaded : load_workloads()) {
    const auto workload = std::make_shared<const Workload>(std::move(loaded));
    for (const std::string& sizes : workload->sizes) {
      std::string name = workload->name + "/" + sizes;
      std::ranges::replace(name, ' ', '/');
      const auto one = std::make_shared<KernelCase>(workload, sizes);
      add({name, [one] { one->capture(); }, [one](benchmark::State& state) { one->time(state); }, true});
    }
  }
}

}  // namespace kerf::bench
