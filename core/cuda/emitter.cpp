#include "core/cuda/emitter.h"

#include <algorithm>

#include "core/cuda/dots/plan.h"
#include "core/cuda/expressions.h"
#include "core/cuda/library.h"
#include "core/loops/walk.h"

namespace kerf::cuda {
namespace {

using loops::Argument;

// A warpgroup takes an operand's swizzle from the bits of its address.
int shared_alignment(const loops::Function& function) {
  bool has_descriptors = false;
  for (const loops::Statement& outer : function.grids.front().body) {
    loops::for_each_statement(outer, [&](const loops::Statement& statement) {
      const auto* call = std::get_if<loops::Call>(&statement.is);
      has_descriptors = has_descriptors || (call != nullptr && call->helper == "matrix_descriptor");
    });
  }
  return has_descriptors ? kSwizzlePeriod : kMaxAccessBytes;
}

class Emitter final : Expressions {
 public:
  explicit Emitter(const loops::Function& function) : Expressions(function), function_(function) {}

  Source emit() {
    const std::string body = emit_body("blockIdx.x", /*is_kernel=*/true);
    const std::string kernel =
        fmt::format("{} {}(\n    {}) {{\n{}}}\n",
                    kernel_head(function_.launch.threads, function_.blocks_per_sm, function_.blocks_per_cluster),
                    function_.name, fmt::join(parameters_, ",\n    "), body);
    return {library().needed_by(kernel) + kernel, std::move(arguments_), without_names(kernel)};
  }

  Callee emit_callee(std::string_view name) {
    const std::string block = names_.claim("block_in_part");
    const std::string body = emit_body(block, /*is_kernel=*/false);
    return {fmt::format("__device__ __forceinline__ void {}(\n    {},\n    int {}) {{\n{}}}\n", name,
                        fmt::join(parameters_, ",\n    "), block, body),
            parameters_, arguments_};
  }

  std::string emit_body(std::string_view block, bool is_kernel) {
    for (const loops::Parameter& parameter : function_.parameters) declare(parameter);
    if (!function_.shared.empty()) {
      const std::string shared = names_.claim("shared");
      line("extern __shared__ __align__({}) char {}[];", shared_alignment(function_), shared);
      for (const loops::SharedArray& array : function_.shared) {
        line("auto* const {} = reinterpret_cast<{}*>({});", array.name, spelled(array.type),
             plus(shared, array.offset));
      }
    }
    const loops::Grid& grid = function_.grids.front();
    if (function_.thread != 0) line("const {} {} = threadIdx.x;", index_type_, text(function_.thread));
    if (grid.block != 0) line("const {} {} = {};", index_type_, text(grid.block), block);
    emit_block(grid.body);
    const std::string marks = marks_of_arrays(is_kernel);
    for (DeclaredArgument& size : size_arguments()) {
      parameters_.push_back(std::move(size.declaration));
      arguments_.push_back(std::move(size.argument));
    }
    return marks + body_;
  }

  using Spelling::operator();
  void operator()(const loops::For& s) {
    if (s.kind != loops::For::kSerial) body_ += "#pragma unroll\n";
    open_loop(s);
    emit_nested(s.body);
  }
  void operator()(const loops::Declare& s) {
    line("{} {};", spelled(s.type), text(loops::Variable{s.name, {s.extents.begin(), s.extents.end()}}));
  }
  void operator()(const loops::Let& s) {
    line("const {} {} = {};", index_type_, text(s.name),
         std::visit([&](const auto& value) { return text(value); }, s.value));
  }
  void operator()(const loops::Clip& s) {
    const std::string value = text(s.value);
    line("const {0} {1} = {2} < {3} ? {2} : {3};", index_type_, text(s.name), value, text(s.limit));
  }
  void operator()(const loops::Assign& s) {
    line("{}{} = {};", s.declares ? fmt::format("const {} ", spelled(s.value.dtype)) : "", text(s.to), text(s.value));
  }
  void operator()(const loops::Load& s) {
    std::string value = vector_access("load", s.from, "");
    if (!s.from.mask.empty())
      value = fmt::format("{} ? {} : {}()", text(s.from.mask), value, spelled({s.from.dtype, s.from.lanes}));
    line("{}{} = {};", s.declares ? "const auto " : "", text(s.to), value);
  }
  void operator()(const loops::Store& s) {
    const std::string guard = s.to.mask.empty() ? "" : fmt::format("if ({}) ", text(s.to.mask));
    if (s.to.lanes > 1) return line("{}{};", guard, vector_access("store", s.to, ", " + text(s.value)));
    line("{}{}[{}] = {};", guard, s.to.memory, text(s.to.offset),
         is_narrow(s.to.dtype) ? converted(s.to.dtype, text(s.value)) : text(s.value));
  }
  void operator()(const loops::Accumulate& s) {
    line("{}.add({}{});", text(s.accumulator), text(s.operands[0]),
         s.operands.size() > 1 ? ", " + text(s.operands[1]) : "");
  }
  void operator()(const loops::Merge& s) {
    if (s.from_other_block)
      return line("{}.merge(from_other_block({}));", text(s.accumulator), plus(s.memory, s.offset));
    line("{}.merge({}[{}]);", text(s.accumulator), s.memory, text(s.offset));
  }

 private:
  void emit_statement(const loops::Statement& statement) override { std::visit(*this, statement.is); }

  void declare(const loops::Parameter& parameter) {
    const Argument::Kind kind = parameter.argument.kind;
    arguments_.push_back(parameter.argument);
    if (kind == Argument::Kind::kTensorMap)
      return parameters_.push_back("const __grid_constant__ TensorMap " + parameter.name);
    const char* pointer = kind == Argument::Kind::kNumber   ? " "
                          : kind == Argument::Kind::kBuffer ? "* __restrict__ "
                                                            : "* ";
    const bool constant = kind == Argument::Kind::kBuffer && !parameter.writable;
    parameters_.push_back(
        fmt::format("{}{}{}{}", constant ? "const " : "", spelled(parameter.type), pointer, parameter.name));
  }

  // The emulator holds an access to the arrays that its line names, so no line should name two. A symbolic offset is
  // given by the position of its parameter, since an operand of the mark would change the code around it. A callee's
  // parameters have no position, so such arrays go unmarked there.
  std::string marks_of_arrays(bool is_kernel) {
    if (function_.shared.size() < 2) return "";
    const std::vector<DeclaredArgument> sizes = size_arguments();
    std::string marks;
    for (const loops::SharedArray& array : function_.shared) {
      if (!is_kernel && !array.offset.is_constant()) continue;
      std::string offset = text(array.offset);
      if (const auto size = std::ranges::find(sizes, offset, &DeclaredArgument::name); size != sizes.end())
        offset = fmt::format("[{}]", parameters_.size() + (size - sizes.begin()));
      marks += fmt::format("  MARK_ARRAY({}, \"{}\");\n", array.name, offset);
    }
    return marks;
  }

  std::string vector_access(std::string_view helper, const loops::Address& at, const std::string& values) {
    const std::string pointer = plus(at.memory, at.offset);
    const std::string shape =
        fmt::format("<{}{}>", at.lanes, at.width == at.lanes ? "" : fmt::format(", {}", at.width));
    if (at.lane_mask.empty()) return fmt::format("{}{}({}{})", helper, shape, pointer, values);
    return fmt::format("{}_where{}({}{}, [&](int {}) {{ return {}; }})", helper, shape, pointer, values, text(at.lane),
                       text(at.lane_mask));
  }

  const loops::Function& function_;
  std::vector<std::string> parameters_;
  std::vector<Argument> arguments_;
};

}  // namespace

Source emit(const loops::Function& function) { return Emitter(function).emit(); }

std::string kernel_head(int threads, int blocks_per_sm, int blocks_per_cluster) {
  return fmt::format("extern \"C\" __global__ void __launch_bounds__({}{}){}", threads,
                     blocks_per_sm > 0 ? fmt::format(", {}", blocks_per_sm) : "",
                     blocks_per_cluster > 1 ? fmt::format(" __cluster_dims__({})", blocks_per_cluster) : "");
}

Callee emit_callee(const loops::Function& function, std::string_view name) {
  return Emitter(function).emit_callee(name);
}

}  // namespace kerf::cuda
