#include "core/loops/loops.h"

namespace kerf::loops {
namespace {

std::string subscripted(std::string name, const std::vector<Index>& at) {
  for (const Index& index : at) name += "[" + index.text() + "]";
  return name;
}

std::string masked(const Mask& mask) { return mask.empty() ? "" : " if " + to_string(mask); }

std::string text(const Variable& variable) { return subscripted(variable.name, variable.at); }
std::string text(const Index& index) { return index.text(); }
std::string text(const Pointer& pointer) { return fmt::format("&{}[{}]", pointer.memory, pointer.offset.text()); }

std::string text(const Type& type) {
  if (type.reduction) return fmt::format("{}<{}>", info(*type.reduction).name, name_of(type.dtype));
  return type.lanes > 0 ? fmt::format("{}x{}", name_of(type.dtype), type.lanes) : std::string(name_of(type.dtype));
}

std::string text(const Address& address) {
  const std::string lanes = address.lanes > 1 ? fmt::format(" : {} by {}", address.lanes, address.width) : "";
  const std::string where = address.lane_mask.empty() ? "" : " where " + to_string(address.lane_mask);
  return fmt::format("{}{}[{}{}{}]", address.streams ? "streaming " : "", address.memory, address.offset.text(), lanes,
                     where);
}

std::string text(const std::vector<Expression>& operands);

std::string text(const Expression& e) {
  if (accumulates(e.op)) return fmt::format("result({})", subscripted(e.name, e.at));
  switch (e.op) {
    case Op::kScalar: return subscripted(e.name, e.at);
    case Op::kLiteral: return to_string(e.constant, e.dtype);
    case Op::kIota: return e.index.text();
    case Op::kTest: return to_string(e.mask);
    case Op::kLoad: return subscripted(e.name, {e.index}) + masked(e.mask);
    case Op::kCast: return fmt::format("{}({})", name_of(e.stored), text(e.operands));
    case Op::kRand:
    case Op::kCheckedIndex:
      return fmt::format("{}({}, {}){}", info(e.op).name, text(e.operands), e.index.text(), masked(e.mask));
    default: return fmt::format("{}({})", info(e.op).name, text(e.operands));
  }
}

std::string text(const std::vector<Expression>& operands) {
  std::string list;
  for (const Expression& operand : operands) list += (list.empty() ? "" : ", ") + text(operand);
  return list;
}

struct Line {
  std::string operator()(const For& s) const {
    if (s.kind != For::kSerial)
      return fmt::format("{} {} < {}:", s.kind == For::kLanes ? "lanes" : "unroll", text(s.counter), s.end.text());
    return fmt::format("for {} from {} below {} by {}:", text(s.counter), text(s.begin), s.end.text(), s.step.text());
  }
  std::string operator()(const If& s) const {
    if (s.mask.empty()) return "do:";
    std::vector<std::string> tests;
    tests.reserve(s.mask.size());
    for (const Condition& test : s.mask)
      tests.push_back(test.picks_the_first() ? text(test.index) + " == 0" : test.text());
    return fmt::format("if {}{}:", s.known.empty() ? "" : to_string(s.known) + " or ", fmt::join(tests, " & "));
  }
  std::string operator()(const Declare& s) const {
    return fmt::format("{}: {}", s.name, subscripted(text(s.type), {s.extents.begin(), s.extents.end()}));
  }
  std::string operator()(const Let& s) const {
    return fmt::format("{} = {}", text(s.name), std::visit([](const auto& value) { return text(value); }, s.value));
  }
  std::string operator()(const Assign& s) const { return fmt::format("{} = {}", text(s.to), text(s.value)); }
  std::string operator()(const Load& s) const {
    return fmt::format("{} = {}{}", text(s.to), text(s.from), masked(s.from.mask));
  }
  std::string operator()(const Store& s) const {
    return fmt::format("{} = {}{}", text(s.to), text(s.value), masked(s.to.mask));
  }
  std::string operator()(const Accumulate& s) const {
    return fmt::format("{} takes {}", text(s.accumulator), text(s.operands));
  }
  std::string operator()(const Reset& s) const { return "reset " + text(s.accumulator); }
  std::string operator()(const Publish& s) const {
    return fmt::format("{}[{}] = {}", s.memory, text(s.offset), text(s.accumulator));
  }
  std::string operator()(const Merge& s) const {
    return fmt::format("{} merges {}[{}]", text(s.accumulator), s.memory, text(s.offset));
  }
  std::string operator()(const Call& s) const {
    std::string call(s.helper);
    if (!s.template_arguments.empty()) call += fmt::format("<{}>", fmt::join(s.template_arguments, ", "));
    std::vector<std::string> arguments;
    arguments.reserve(s.arguments.size());
    for (const auto& argument : s.arguments)
      arguments.push_back(std::visit([](const auto& value) { return text(value); }, argument));
    call += fmt::format("({})", fmt::join(arguments, ", "));
    return s.effect == Call::kBarrierOrExit ? "exit unless " + call : s.result ? text(*s.result) + " = " + call : call;
  }
  std::string operator()(const Comment& s) const { return "# " + s.text; }
  std::string operator()(const Clip& s) const {
    return fmt::format("{} = min({}, {})", text(s.name), text(s.value), text(s.limit));
  }
};

void print(const Block& block, int depth, std::string& out) {
  for (const Statement& statement : block) {
    out += fmt::format("{:{}}{}\n", "", 2 * depth, std::visit(Line(), statement.is));
    if (const auto* loop = std::get_if<For>(&statement.is)) print(loop->body, depth + 1, out);
    if (const auto* branch = std::get_if<If>(&statement.is)) {
      print(branch->body, depth + 1, out);
      if (!branch->otherwise.empty()) out += fmt::format("{:{}}else:\n", "", 2 * depth);
      print(branch->otherwise, depth + 1, out);
    }
  }
}

}  // namespace

std::string to_string(const Function& function) {
  std::string out =
      fmt::format("{}: {} blocks of {} threads{}\n", function.name, function.launch.blocks, function.launch.threads,
                  function.launch.cooperative       ? ", cooperative"
                  : function.blocks_per_cluster > 1 ? fmt::format(", in clusters of {}", function.blocks_per_cluster)
                                                    : "");
  for (const SharedArray& array : function.shared) {
    out += fmt::format("  {}: shared {} at byte {}\n", array.name, text(array.type), array.offset.text());
  }
  for (const Grid& grid : function.grids) {
    if (!grid.name.empty()) out += fmt::format("  {}, for any block below {}:\n", grid.name, grid.blocks.text());
    print(grid.body, grid.name.empty() ? 1 : 2, out);
  }
  return out;
}

}  // namespace kerf::loops
