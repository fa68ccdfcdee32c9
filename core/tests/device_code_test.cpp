// How headers are cut into helpers, and that the host knows the sizes of the device's structs.
#include "core/cpu/expressions.h"
#include "core/cpu/library.h"
#include "core/cuda/expressions.h"
#include "core/cuda/library.h"
#include "core/kernel/accumulators.h"
#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

TEST(DeviceCode, AKernelGetsTheParagraphsThatItUses) {
  const std::string pair = "template <class T, int N = 2>\nstruct alignas(sizeof(T)) Pair {\n  T a;\n\n  T b;\n};\n";
  const std::string first = "// Unlike unused(x).\nint first(Pair<int> p) { return p.a; }\nint first(int a);\n";
  const std::string header =
      "// About (nothing).\n#pragma once\n\n#include \"other.h\"\n\n" + pair + "\nint unused(int);\n\n" + first;
  HelperLibrary library;
  library.add(header);
  EXPECT_EQ(library.needed_by("first(1)"), pair + "\n" + first + "\n");
  EXPECT_EQ(library.needed_by("Pair<float> a, N; // first"), pair + "\n");
  EXPECT_TRUE(library.is_reserved("unused"));
  library.add("int second() {\n#define TWO 2\n  return TWO;\n}\n");
  EXPECT_TRUE(library.is_reserved("TWO"));
  EXPECT_THROW(library.add("using first = int;\n"), InternalError);
}

TEST(DeviceCode, StructsHaveTheSizesThatTheHostPlansFor) {
  const std::optional<InstructionSet> cpu = target().cpu;
  std::string code = fmt::format("static_assert(sizeof(Divisor) == {});\n", sizeof(loops::Argument::constant));
  for (const OpInfo& op : all_ops()) {
    if (!is_reduction(op.op)) continue;
    for (const DType operand : {DType::kBool, DType::kI32, DType::kI64, DType::kF32, DType::kF64}) {
      if (has(op.op, Trait::kInternal) && !is_float(operand)) continue;
      const Kernel kernel{.scalars = {{.dtype = operand}, {.op = op.op, .operands = {0}}}};
      const DType type = accumulated_type(kernel, kernel[1]);
      const int bytes = accumulator_bytes(kernel, kernel[1]);
      code +=
          cpu ? fmt::format("static_assert(sizeof({}<{}{}>) <= kLanes * {});\n", op.accumulator.name,
                            cpu::vector_type(type), finds_position(op.op) ? ", longs" : "",
                            kCpuAccumulatorGrowth * bytes)
              : fmt::format("static_assert(sizeof({}<{}>) == {});\n", op.accumulator.name, cuda::spelled(type), bytes);
    }
  }
  const std::string source = cpu ? "constexpr int kLanes = 4;\ntemplate <int...> struct LaneList {};\nusing AllLanes = "
                                   "LaneList<0, 1, 2, 3>;\n" +
                                       cpu::library(*cpu).needed_by(code) + code +
                                       "extern \"C\" void sizes(void* const*, int) {}\n"
                                 : cuda::library().needed_by(code) + code + "extern \"C\" __global__ void sizes() {}\n";
  EXPECT_NO_THROW(device()->load("sizes", source));
}

}  // namespace
}  // namespace kerf::test
