#include "core/cpu/emitter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/cpu/expressions.h"
#include "core/cpu/library.h"
#include "core/cpu/nest.h"

namespace kerf::cpu {
namespace {

using loops::Argument;

// Streaming stores are this wide, and must be aligned to it.
constexpr int kStreamedBytes = 16;

// What runs one task of a grid.
struct GridFunction {
  std::string name;
  std::string block;
  std::string count;  // empty for a single task
  std::string body;
};

class Emitter final : Expressions {
 public:
  explicit Emitter(const loops::Function& function) : Expressions(function), function_(function) {}

  Source emit(InstructionSet set) {
    for (const loops::Grid& grid : function_.grids) emit_grid(grid);
    std::vector<DeclaredArgument> arguments;
    arguments.reserve(function_.parameters.size());
    for (const loops::Parameter& parameter : function_.parameters) arguments.push_back(declared(parameter));
    for (DeclaredArgument& size : size_arguments()) arguments.push_back(std::move(size));

    std::string code;
    std::string calls;
    for (const GridFunction& grid : grids_) {
      // A function takes only what it uses, and as parameters, since only those can be restricted.
      const auto used = identifiers_in(grid.body);
      std::string parameters;
      std::string passed;
      std::string count;
      for (size_t at = 0; at < arguments.size(); ++at) {
        if (arguments[at].name == grid.count) count = fmt::format("a[{}]", at);
        if (!used.contains(arguments[at].name)) continue;
        parameters += fmt::format("    {},\n", arguments[at].declaration);
        passed += fmt::format("a[{}], ", at);
      }
      code += fmt::format("__attribute__((noinline, flatten)) static void {}(\n{}    long{}) {{\n{}}}\n\n", grid.name,
                          parameters, grid.block, grid.body);
      calls += count.empty() ? fmt::format("  {}({}0);\n", grid.name, passed)
                             : fmt::format("  run_tasks({}, threads, [=](long block) {{ {}({}block); }});\n", count,
                                           grid.name, passed);
    }
    const bool is_parallel = std::ranges::any_of(grids_, [](const GridFunction& grid) { return !grid.count.empty(); });
    code += fmt::format(
        "extern \"C\" void {}(void* const* arguments, int{}) {{\n"
        "  const Argument* const a = reinterpret_cast<const Argument*>(arguments);\n{}}}\n",
        function_.name, is_parallel ? " threads" : "", calls);

    Source source{prelude() + library(set).needed_by(code) + code, {}, prelude() + without_names(code)};
    for (DeclaredArgument& argument : arguments) source.arguments.push_back(std::move(argument.argument));
    return source;
  }

  using Spelling::operator();
  void operator()(const loops::For& s) {
    if (s.kind == loops::For::kLanes) {
      tail_ = text(s.end);
      emit_block(s.body);
      return tail_.clear();
    }
    if (s.kind == loops::For::kUnrolled && s.end.max() <= kMaxUnrolled)
      body_ += fmt::format("#pragma GCC unroll {}\n", kMaxUnrolled);
    open_loop(s);
    emit_nested(s.body);
  }
  void operator()(const loops::Clip& s) {
    const std::string value = text(s.value);
    line("const long {} = lesser({}, {});", text(s.name), value, text(s.limit));
  }
  void operator()(const loops::Declare& s) {
    const std::string variable = text(loops::Variable{s.name, {s.extents.begin(), s.extents.end()}});
    if (s.is_memory) return line("alignas(64) {} {};", element_type(s.type.dtype), variable);
    line("{} {};", spelled(s.type), variable);
  }
  void operator()(const loops::Let& s) {
    const auto* value = std::get_if<loops::Expression>(&s.value);
    if (value == nullptr || !value->per_lane)
      return line("const long {} = {};", text(s.name),
                  value != nullptr ? scalar(*value) : text(std::get<Index>(s.value)));
    line("const {} {} = {};", vector_type(value->dtype), text(s.name), text(*value));
    lane_indices_.insert(text(s.name));
  }
  void operator()(const loops::Assign& s) {
    const std::string to = text(s.to);
    if (s.declares && s.value.op == Op::kIota) iotas_[to] = s.value.index;
    line("{}{} = {};", s.declares ? fmt::format("const {} ", vector_type(s.value.dtype)) : "", to, text(s.value));
  }
  void operator()(const loops::Load& s) {
    const std::string_view type = vector_type(s.from.dtype);
    std::string value = fmt::format("{}({}{})", tail_.empty() ? "load" : "load_first", address(s.from), in_tail());
    if (!s.from.mask.empty()) value = fmt::format("{} ? {} : {}()", text(s.from.mask), value, type);
    line("const {} {} = {};", type, text(s.to), value);
  }
  void operator()(const loops::Store& s) {
    // Lanes that add into one place must see each other's sums.
    if (adds_in_place(s)) return scatter(s.to, text(s.value.operands[1]), s.value.operands[1].dtype);
    const std::string value = text(s.value);
    if (s.to.lanes == 1 && varies(s.to)) return scatter(s.to, value);
    const std::string guard = s.to.mask.empty() ? "" : fmt::format("if ({}) ", text(s.to.mask));
    if (s.to.lanes == 1) return line("{}store_one({}, {});", guard, address(s.to), value);
    const bool streams = s.to.streams && tail_.empty() && s.to.width * size_of(s.to.dtype) >= kStreamedBytes;
    has_streamed_ = has_streamed_ || streams;
    line("{}{}({}, {}{});", guard,
         streams         ? "stream"
         : tail_.empty() ? "store"
                         : "store_first",
         address(s.to), value, in_tail());
  }
  void operator()(const loops::Accumulate& s) {
    const loops::Expression& first = s.operands[0];
    std::string operands = first.dtype == DType::kBool ? "-" + bracketed(text(first)) : text(first);
    // A second one that is an integer is a position.
    if (s.operands.size() > 1)
      operands +=
          ", " + (kind_of(s.operands[1].dtype) == Kind::kInteger ? position(s.operands[1]) : text(s.operands[1]));
    if (tail_.empty()) return line("{}.add({});", text(s.accumulator), operands);
    line("add_first({}, {}, {});", tail_, text(s.accumulator), operands);
  }
  void operator()(const loops::Merge& s) {
    const std::string offset = text(s.offset);
    line("{}.merge({}[{}]);", text(s.accumulator), s.memory, offset);
  }

 private:
  void emit_statement(const loops::Statement& statement) override { std::visit(*this, statement.is); }

  void emit_grid(const loops::Grid& grid) {
    lane_ = grid.lane;
    lane_indices_.clear();
    iotas_.clear();
    has_streamed_ = false;
    emit_block(grid.body);
    if (has_streamed_) line("finish_streams();");
    grids_.push_back({names_.claim(function_.name + "_" + grid.name), grid.block == 0 ? "" : " " + text(grid.block),
                      grid.blocks == 1 ? "" : text(grid.blocks), std::exchange(body_, {})});
  }

  std::string prelude() const {
    std::vector<int> lanes(function_.lanes);
    std::iota(lanes.begin(), lanes.end(), 0);
    return fmt::format(
        "constexpr int kLanes = {};\ntemplate <int...> struct LaneList {{}};\nusing AllLanes = LaneList<{}>;\n\n",
        function_.lanes, fmt::join(lanes, ", "));
  }

  std::string spelled(const loops::Type& type) const {
    if (!type.reduction) return std::string(vector_type(type.dtype));
    if (is_scan(*type.reduction)) {
      return fmt::format("{}<{}<{}>>", type.lanes > 0 ? "RowScan" : "ColumnScan",
                         info(*type.reduction).accumulator.name, vector_type(type.dtype));
    }
    const bool finds = finds_position(*type.reduction);
    return fmt::format("{}<{}{}>", info(*type.reduction).accumulator.name, vector_type(type.dtype),
                       !finds  ? ""
                       : wide_ ? ", longs"
                               : ", ints");
  }

  DeclaredArgument declared(const loops::Parameter& parameter) const {
    const DType dtype = parameter.type.dtype;
    std::string type = parameter.type.reduction ? spelled(parameter.type) : std::string(element_type(dtype));
    if (parameter.argument.kind != Argument::Kind::kNumber) {
      type = fmt::format("{}{}* __restrict", parameter.writable ? "" : "const ", type);
    } else if (dtype == DType::kBool) {
      type = "bool";
    }
    return {parameter.name, type + " " + parameter.name, parameter.argument};
  }

  std::string address(const loops::Address& at) { return plus(at.memory, at.offset); }

  bool varies(const loops::Address& at) const {
    return at.offset.uses(lane_) ||
           std::ranges::any_of(at.mask, [&](const Condition& condition) { return condition.index.uses(lane_); });
  }

  static bool adds_in_place(const loops::Store& s) {
    if (s.value.op != Op::kAdd) return false;
    const loops::Expression& old = s.value.operands[0];
    return old.op == Op::kLoad && old.per_lane && old.name == s.to.memory && old.stored == old.dtype;
  }

  void scatter(const loops::Address& to, const std::string& value, std::optional<DType> added = std::nullopt) {
    const auto ramp = added ? std::nullopt : as_ramp(to.offset);
    if (ramp && same(ramp->second, -1) && to.mask.empty() && tail_.empty())
      return line("store({}, reversed({}));", plus(to.memory, ramp->first + -lane_.max()), value);
    if (ramp && ramp->second.is_dynamic() && to.mask.empty()) {
      const std::string first = plus(to.memory, ramp->first);
      return line("store_strided({}, {}, {}{});", first, text(ramp->second), value, in_tail());
    }
    if (element_.empty()) element_ = names_.claim("element");
    const std::string active = is_active(to.mask);
    const std::string_view type = element_type(added.value_or(to.dtype));
    line("scatter<{0}>({1}, [&](int {2}, {0} {3}) {{ {4}{7}_at({5}, {6}, {3}); }});", type, value, lane_.text(),
         element_, active.empty() ? "" : "if (" + active + ") ", to.memory, in_lane(to.offset),
         added ? "add" : "write");
  }

  const loops::Function& function_;
  std::vector<GridFunction> grids_;
  std::string element_;
  bool has_streamed_ = false;
};

}  // namespace

Source emit(const loops::Function& function, InstructionSet set) { return Emitter(function).emit(set); }

}  // namespace kerf::cpu
