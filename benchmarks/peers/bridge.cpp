// Lets compare_cpu.py call Kerf's C++ interface on PyTorch's tensors, and copy memory with the same threads.
#include <kerf/kerf.h>

#include <cstring>
#include <exception>

namespace {

struct Call {
  kerf::Fusion fusion;
  kerf::Fusion::Executor executor{fusion};
  std::vector<DLTensor> inputs;
  std::vector<kerf::Fusion::Number> scalars;
  std::vector<DLTensor> outputs;
};

// The message of what it throws, or null.
template <class Action>
const char* attempt(Action action) {
  static std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" {

// `tensors` has the inputs and then the outputs, and must outlive the call.
const char* open_call(const char* text, DLManagedTensor* const* tensors, const double* scalars, Call** opened) {
  return attempt([&] {
    auto call = std::make_unique<Call>(Call{kerf::Fusion(text)});
    for (size_t at = 0; at < call->fusion.inputs().size(); ++at) call->inputs.push_back((*tensors++)->dl_tensor);
    for (size_t at = 0; at < call->fusion.outputs().size(); ++at) call->outputs.push_back((*tensors++)->dl_tensor);
    call->scalars.assign(scalars, scalars + call->fusion.scalars().size());
    *opened = call.release();
  });
}

// A new executor has no memory to use again.
const char* repeat_call(Call* call, int64_t times, bool with_fresh_outputs) {
  return attempt([&] {
    for (int64_t time = 0; time < times; ++time) {
      if (with_fresh_outputs) {
        kerf::Fusion::Executor(call->fusion).run(call->inputs, call->scalars);
      } else {
        call->executor.run(call->inputs, call->scalars, call->outputs);
      }
    }
  });
}

void close_call(Call* call) { delete call; }

void repeat_copy(char* to, const char* from, int64_t bytes, int64_t times, int threads) {
  const int64_t share = bytes / threads;
  for (int64_t time = 0; time < times; ++time) {
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; ++thread) std::memcpy(to + thread * share, from + thread * share, share);
  }
}
}
