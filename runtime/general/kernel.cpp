#include "runtime/general/kernel.h"

#include <cstring>

#include "core/builder.h"
#include "core/cuda_library.h"

namespace kerf::general {

// step.h, which the build embeds.
extern const char* const kStepText;

namespace {

static_assert(kAxes == kMaxRank);

constexpr int kBlockThreads = 128;
constexpr int64_t kMaxBlocks = 1 << 16;
// A CPU finds its place by division once in so many elements.
constexpr int64_t kCpuRun = 4096;

// What core's dtype.h, op.h and philox.h give the host. Like the host, it computes in doubles and in 64 bits.
constexpr std::string_view kCudaBasis = R"(
#define KERF_ON_DEVICE __device__
enum class DType : unsigned char {{ kBool, kI32, kI64, kF16, kBF16, kF32, kF64 }};
enum class Op : unsigned char {{}};
union Element {{ long long integer = 0; double real; }};

__device__ Element from_real(double x) {{ Element e; e.real = x; return e; }}
__device__ Element from_integer(long long x) {{ Element e; e.integer = x; return e; }}

__device__ __noinline__ Element convert(Element x, DType from, DType to) {{
  const bool real = from >= DType::kF16;
  const double wide = real ? x.real : double(x.integer);
  const float narrow = real ? float(x.real) : float(x.integer);
  if (to == DType::kBool) return from_integer(wide != 0);
  if (to == DType::kI32) return from_integer(real ? truncate<int>(wide) : int(x.integer));
  if (to == DType::kI64) return from_integer(real ? truncate<long long>(wide) : x.integer);
  if (to == DType::kF16) return from_real(float(f16(wide)));
  if (to == DType::kBF16) return from_real(float(bf16(narrow)));
  return from_real(to == DType::kF32 ? narrow : wide);
}}

__device__ __noinline__ Element read_element(const void* at, DType type) {{
  if (type == DType::kF32) return from_real(*static_cast<const float*>(at));
  if (type == DType::kF16) return from_real(float(*static_cast<const f16*>(at)));
  if (type == DType::kBF16) return from_real(float(*static_cast<const bf16*>(at)));
  if (type == DType::kBool) return from_integer(*static_cast<const unsigned char*>(at) != 0);
  if (type == DType::kI32) return from_integer(*static_cast<const int*>(at));
  return *static_cast<const Element*>(at);
}}

__device__ void write_element(void* at, DType type, Element x) {{
  if (type == DType::kF32) *static_cast<float*>(at) = x.real;
  else if (type == DType::kF16) *static_cast<f16*>(at) = f16(x.real);
  else if (type == DType::kBF16) *static_cast<bf16*>(at) = bf16(float(x.real));
  else if (type == DType::kBool) *static_cast<bool*>(at) = x.integer != 0;
  else if (type == DType::kI32) *static_cast<int*>(at) = x.integer;
  else *static_cast<Element*>(at) = x;
}}

__device__ __noinline__ Element apply(Op op, DType type, Element first, Element second) {{
  if (type >= DType::kF16) {{
    const double a = first.real, b = second.real;
    switch (int(op)) {{
{}    }}
  }}
  const long long a = first.integer, b = second.integer;
  switch (int(op)) {{
{}  }}
  return first;
}}

__device__ float uniform_at(unsigned long long seed, unsigned long long at) {{ return uniform(seed, at / 4, at % 4); }}
__device__ void report_fault(int* word, int node) {{ atomicMax(word, node); }}
)";

constexpr std::string_view kCudaEntry = R"(
extern "C" __global__ void general_step(const __grid_constant__ kerf::general::Step step) {
  const long long threads = gridDim.x * blockDim.x;
  for (long long item = blockIdx.x * blockDim.x + threadIdx.x; item < step.items; item += threads) run_item(step, item);
}
)";

std::string cuda_source() {
  std::string real_cases;
  std::string integer_cases;
  for (const OpInfo& op : all_ops()) {
    const bool is_predicate = op.typing == Typing::kPredicate;
    const auto case_of = [&](std::string_view result, std::string_view spelling) {
      return fmt::format("    case {}: return {};\n", static_cast<int>(op.op),
                         fmt::format(fmt::runtime(result), fmt::format(fmt::runtime(spelling), "a", "b")));
    };
    if (op.real != nullptr) real_cases += case_of(is_predicate ? "from_integer({})" : "from_real({})", op.cuda_real);
    if (op.integer != nullptr) {
      integer_cases +=
          case_of(is_predicate ? "from_integer({})" : "convert(from_integer({}), DType::kI64, type)", op.cuda_integer);
    }
  }
  const std::string basis = fmt::format(fmt::runtime(kCudaBasis), real_cases, integer_cases);
  return fmt::format("{}{}{}{}", cuda_library().needed_by(basis), basis, kStepText, kCudaEntry);
}

class HostKernel : public DeviceKernel {
  void launch(const loops::Launch&, void** arguments, const Queue&) const override {
    const Step& step = *static_cast<const Step*>(arguments[0]);
    const Strided& to = step.tensors[0];
    const Strided& from = step.tensors[1];
    if (step.action == Action::kCopy && step.rank == 1 && from.dtype == step.type && to.dtype == step.type &&
        from.strides[0] == step.result_bytes && to.strides[0] == step.result_bytes) {
      std::memcpy(reinterpret_cast<void*>(to.address), reinterpret_cast<const void*>(from.address),
                  step.row_length * step.result_bytes);
      return;
    }
    for (int64_t item = 0; item < step.items; ++item) run_item(step, item);
  }
};

}  // namespace

std::unique_ptr<DeviceKernel> load_kernel(const Device& device) {
  if (device.is_cpu()) return std::make_unique<HostKernel>();
  return device.load("general_step", cuda_source());
}

loops::Launch launch_of(const Step& step) {
  return {.blocks = std::min(ceil_div(int64_t{step.items}, int64_t{kBlockThreads}), kMaxBlocks),
          .threads = kBlockThreads};
}

Step step_over(const std::vector<int64_t>& shape, std::span<const Walk> tensors, bool on_cpu) {
  Step step{.extents = {1}, .row_length = element_count(shape), .run_length = on_cpu ? kCpuRun : 1, .rank = 1};
  step.items = ceil_div(int64_t{step.row_length}, int64_t{step.run_length});
  step.result_bytes = size_of(tensors[0].dtype);
  for (size_t at = 0; at < tensors.size(); ++at) step.tensors[at].dtype = tensors[at].dtype;
  for (size_t axis = 0; axis < shape.size() && step.items > 0; ++axis) {
    if (shape[axis] == 1) continue;
    const auto stride = [&](size_t at) {
      return tensors[at].strides.empty() ? 0 : tensors[at].strides[axis] * size_of(tensors[at].dtype);
    };
    bool continues = true;
    for (size_t at = 0; at < tensors.size(); ++at)
      continues = continues && step.tensors[at].strides[step.rank - 1] == stride(at) * shape[axis];
    if (!continues && step.extents[step.rank - 1] > 1) step.extents[step.rank++] = 1;
    step.extents[step.rank - 1] *= shape[axis];
    for (size_t at = 0; at < tensors.size(); ++at) step.tensors[at].strides[step.rank - 1] = stride(at);
  }
  return step;
}

Step copy_from_dense(const Layout& to, DType dtype, bool on_cpu) {
  const std::array<Walk, 2> tensors = {{{dtype, to.strides}, {dtype, Layout::dense(to.shape).strides}}};
  Step step = step_over(to.shape, tensors, on_cpu);
  step.type = dtype;
  return step;
}

}  // namespace kerf::general
