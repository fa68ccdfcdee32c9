#include "core/loops.h"

namespace kerf::loops {
namespace {

std::string subscripted(std::string name, const std::vector<Index>& at) {
  for (const Index& index : at) name += "[" + index.text() + "]";
  return name;
}

std::string masked(const Mask& mask) { return mask.empty() ? "" : " if " + to_string(mask); }

std::string text(const Variable& variable) { return subscripted(variable.name, variable.at); }
std::string text(const Index& index) { return index.text(); }

std::string text(const Type& type) {
  if (type.reduction) return fmt::format("{}<{}>", info(*type.reduction).name, name_of(type.dtype));
  return type.lanes > 0 ? fmt::format("{}x{}", name_of(type.dtype), type.lanes) : std::string(name_of(type.dtype));
}

std::string text(const Address& address) {
  const std::string lanes = address.lanes > 1 ? fmt::format(" : {} by {}", address.lanes, address.width) : "";
  return fmt::format("{}{}[{}{}]", address.streams ? "streaming " : "", address.memory, address.offset.text(), lanes);
}

std::string text(const std::vector<Expression>& operands);

std::string text(const Expression& e) {
  if (is_reduction(e.op)) return fmt::format("result({})", subscripted(e.name, e.at));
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
    if (s.unrolled) return fmt::format("unroll {} < {}:", text(s.counter), s.end.text());
    return fmt::format("for {} from {} below {} by {}:", text(s.counter), text(s.begin), s.end.text(), s.step.text());
  }
  std::string operator()(const If& s) const {
    return fmt::format("if {}{}:", s.known.empty() ? "" : to_string(s.known) + " or ", to_string(s.mask));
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
  std::string operator()(const PackLanes& s) const { return fmt::format("{} = pack({})", text(s.to), s.array); }
  std::string operator()(const Accumulate& s) const {
    return fmt::format("{} takes {}", text(s.accumulator), text(s.operands));
  }
  std::string operator()(const Shuffle& s) const {
    return fmt::format("shuffle {} across {} lanes, {} apart", text(s.accumulator), s.lanes, s.stride);
  }
  std::string operator()(const Conceal& s) const { return "conceal " + text(s.pack); }
  std::string operator()(const Reset& s) const { return "reset " + text(s.accumulator); }
  std::string operator()(const Publish& s) const {
    return fmt::format("{}[{}] = {}", s.memory, text(s.offset), text(s.accumulator));
  }
  std::string operator()(const Merge& s) const {
    return fmt::format("{} merges {}[{}]", text(s.accumulator), s.memory, text(s.offset));
  }
  std::string operator()(const Barrier&) const { return "barrier"; }
  std::string operator()(const Meet& s) const {
    return fmt::format("{} blocks meet at {}[{}]; {}", s.count.text(), s.memory, text(s.counter),
                       s.only_last_goes_on ? "the last goes on" : "all go on");
  }
  std::string operator()(const Tasks& s) const {
    return fmt::format("{}, for any {} below {}:", s.name, text(s.block), s.count.text());
  }
  std::string operator()(const Clip& s) const {
    return fmt::format("{} = min({}, {})", text(s.name), text(s.value), text(s.limit));
  }
  std::string operator()(const Tail& s) const { return fmt::format("on {} lanes:", text(s.lanes)); }
  std::string operator()(const Prefetch& s) const { return "prefetch " + text(s.from); }
  std::string operator()(const Transpose& s) const {
    return fmt::format("{} = transpose({}, {} by {})", text(s.to), text(s.from), text(s.rows), text(s.columns));
  }
};

void print(const Block& block, int depth, std::string& out) {
  for (const Statement& statement : block) {
    out += fmt::format("{:{}}{}\n", "", 2 * depth, std::visit(Line(), statement.is));
    std::visit(
        [&](const auto& s) {
          if constexpr (requires { s.body; }) print(s.body, depth + 1, out);
        },
        statement.is);
  }
}

// Two walks of one group do, and then each needs its own scope.
bool name_the_same_index(const Block& first, const Block& second) {
  for (const Statement& statement : second) {
    const auto* let = std::get_if<Let>(&statement.is);
    for (size_t at = 0; let != nullptr && at < first.size(); ++at) {
      if (const auto* other = std::get_if<Let>(&first[at].is); other != nullptr && other->name == let->name)
        return true;
    }
  }
  return false;
}

}  // namespace

void append(Block& block, Block more) {
  for (Statement& statement : more) {
    auto* last = block.empty() ? nullptr : std::get_if<If>(&block.back().is);
    auto* next = std::get_if<If>(&statement.is);
    if (last != nullptr && next != nullptr && to_string(last->mask) == to_string(next->mask) &&
        !name_the_same_index(last->body, next->body)) {
      append(last->body, std::move(next->body));
    } else {
      block.push_back(std::move(statement));
    }
  }
}

Block only(Statement statement) {
  Block block;
  block.push_back(std::move(statement));
  return block;
}

Block guarded(Mask mask, Block body, Mask known) {
  if (mask.empty() || body.empty()) return body;
  return only({If{std::move(mask), std::move(body), std::move(known)}});
}

std::string to_string(const Function& function) {
  std::string out = fmt::format("{}: {} blocks of {} threads{}\n", function.name, function.launch.blocks,
                                function.launch.threads, function.launch.cooperative ? ", cooperative" : "");
  for (const SharedArray& array : function.shared) {
    out += fmt::format("  {}: shared {} at byte {}\n", array.name, text(array.type), array.offset.text());
  }
  print(function.body, 1, out);
  return out;
}

}  // namespace kerf::loops
