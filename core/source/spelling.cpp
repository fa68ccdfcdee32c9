#include "core/source/spelling.h"

#include <algorithm>
#include <bit>

namespace kerf {
namespace {

std::array<uint32_t, 3> words_of(uint64_t bits) {
  return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)};
}

}  // namespace

std::string bracketed(const std::string& text) {
  int depth = 0;
  for (const char c : text) {
    depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
    if (depth == 0 && c == ' ') return "(" + text + ")";
  }
  return text[0] == '-' ? "(" + text + ")" : text;
}

std::string Spelling::without_names(std::string_view code) const {
  std::string key;
  key.reserve(code.size());
  // What stands for each word so far.
  std::unordered_map<std::string_view, std::string> stand_ins;
  for (size_t at = 0, end = 0; at < code.size(); at = end) {
    while (end < code.size() && is_identifier_char(code[end])) ++end;
    const std::string_view word = code.substr(at, end - at);
    if (word.empty() && code[at] == '/' && (code[at + 1] == '*' || code[at + 1] == '/')) {
      end = code[at + 1] == '*' ? code.find("*/", at) + 2 : code.find('\n', at);
    } else if (word.empty()) {
      key += code[end++];
    } else if (key.ends_with('.')) {
      key += word;
    } else {
      const auto [entry, is_new] = stand_ins.try_emplace(word, word);
      if (is_new && names_.is_taken(entry->second)) entry->second = fmt::format("#{}", stand_ins.size());
      key += entry->second;
    }
  }
  return key;
}

void Spelling::emit_block(const loops::Block& block) {
  for (const loops::Statement& statement : block) emit_statement(statement);
}

void Spelling::emit_nested(const loops::Block& block) {
  ++depth_;
  emit_block(block);
  --depth_;
  line("}}");
}

void Spelling::operator()(const loops::If& s) {
  std::string test = text(s.mask, /*is_guard=*/true);
  if (!s.known.empty()) {
    const auto operand = [](const Mask& mask, const std::string& all) {
      return mask.size() > 1 ? "(" + all + ")" : all;
    };
    test = operand(s.known, text(s.known)) + " || " + operand(s.mask, test);
  }
  line("{}{{", s.mask.empty() ? "" : "if (" + test + ") ");
  emit_nested(s.body);
  if (s.otherwise.empty()) return;
  body_.back() = ' ';
  body_ += "else {\n";
  emit_nested(s.otherwise);
}

void Spelling::operator()(const loops::Reset& s) { line("{} = {{}};", text(s.accumulator)); }

void Spelling::operator()(const loops::Publish& s) {
  const std::string offset = text(s.offset);
  line("{}[{}] = {};", s.memory, offset, text(s.accumulator));
}

void Spelling::operator()(const loops::Call& s) {
  std::string call(s.helper);
  if (!s.template_arguments.empty()) call += fmt::format("<{}>", fmt::join(s.template_arguments, ", "));
  std::vector<std::string> arguments;
  arguments.reserve(s.arguments.size());
  for (const auto& argument : s.arguments)
    arguments.push_back(std::visit([&](const auto& value) { return text(value); }, argument));
  call += fmt::format("({})", fmt::join(arguments, ", "));
  if (s.effect == loops::Call::kBarrierOrExit) return line("if (!{}) return;", call);
  line("{}{};", s.result ? text(*s.result) + " = " : "", call);
}

void Spelling::operator()(const loops::Comment& s) { line("// {}", s.text); }

void Spelling::open_loop(const loops::For& loop) {
  const std::string counter = text(loop.counter);
  line("for ({} {} = {}; {} < {}; {}) {{", index_type_, counter, text(loop.begin), counter, text(loop.end),
       loop.step == 1 ? "++" + counter : counter + " += " + text(loop.step));
}

std::vector<DeclaredArgument> Spelling::size_arguments() const {
  std::vector<DeclaredArgument> arguments;
  arguments.reserve(sizes_.size());
  for (const auto& entry : sizes_) arguments.push_back(entry.second);
  return arguments;
}

// `role` tells apart parameters for the same size.
std::string Spelling::size_parameter(const Size& size, std::string_view type, std::string_view role,
                                     std::array<uint32_t, 3> bits) {
  // Or the stride of a flipped axis would be named as its opposite.
  const std::string wish = std::string(role) + (size.text().starts_with('-') ? "minus" : "") + size.text();
  const auto [entry, is_new] = sizes_.try_emplace({wish, size.value()});
  DeclaredArgument& parameter = entry->second;
  if (is_new) {
    const std::string name = names_.claim(wish);
    parameter = {name, "", {.constant = bits, .bytes = type == "Divisor" ? 12 : 8, .name = name}};
    parameter.declaration =
        fmt::format("{} {}{}", type, parameter.name, size.is_symbol() ? "" : " /* " + size.text() + " */");
  }
  return parameter.name;
}

std::string Spelling::text(const Size& size) {
  if (size.is_constant()) return size.text();
  return size_parameter(size, index_type_, "", words_of(size.value()));
}

// Granlund and Montgomery, "Division by invariant integers using multiplication", figure 4.1.
std::string Spelling::divisor(const Size& size) {
  if (size.is_constant() || (wide_index_ && !size.is_dynamic())) return text(size);
  // Where a dynamic size is 0, the quotient is not used, but it may be computed.
  const auto value = static_cast<uint64_t>(std::max<int64_t>(size.value(), 1));
  if (wide_index_) return size_parameter(size, index_type_, "by ", words_of(value));
  const auto shift = static_cast<uint32_t>(std::bit_width(value - 1));
  const auto magic = static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1);
  return size_parameter(size, "Divisor", "by ", {static_cast<uint32_t>(value), magic, shift});
}

// Dividends are not negative, which the compiler cannot know.
std::string Spelling::atom_text(const Atom& atom) {
  if (atom.variable) return atom.variable->name;
  const auto is_power_of_two = [](const Size& size) {
    return size.is_constant() && std::has_single_bit<uint64_t>(size.value());
  };
  std::string digit = text(atom.dividend);
  if (!same(atom.divisor, 1)) {
    digit = bracketed(digit) + (is_power_of_two(atom.divisor)
                                    ? fmt::format(" >> {}", std::countr_zero<uint64_t>(atom.divisor.value()))
                                    : " / " + divisor(atom.divisor));
  }
  if (!atom.modulus) return digit;
  return bracketed(digit) +
         (is_power_of_two(*atom.modulus) ? " & " + text(*atom.modulus - 1) : " % " + divisor(*atom.modulus));
}

std::string Spelling::text(const Index& index) {
  std::vector<const Index::Term*> terms;
  for (const Index::Term& term : index.terms()) terms.push_back(&term);
  // Outer steps first, as a person would write them; symbols before constants, so that sizes do not change the order.
  std::ranges::stable_sort(terms, std::greater(), [](const Index::Term* term) {
    return term->coefficient.is_constant() ? term->coefficient.value() : INT64_MAX;
  });
  if (terms.size() == 1 && terms[0]->coefficient == 1 && index.offset() == 0) return atom_text(*terms[0]->atom);
  const auto is_negative = [](const Index::Term* term) {
    return term->coefficient.is_constant() && term->coefficient.value() < 0;
  };
  const bool offset_leads = !terms.empty() && is_negative(terms[0]) && index.offset() != 0;
  std::string sum = offset_leads ? text(index.offset()) : "";
  for (const Index::Term* term : terms) {
    const bool subtracts = !sum.empty() && is_negative(term);
    const Size factor = subtracts ? term->coefficient * -1 : term->coefficient;
    sum += (sum.empty() ? "" : subtracts ? " - " : " + ") + bracketed(atom_text(*term->atom));
    if (factor != 1) sum += " * " + text(factor);
  }
  if (sum.empty() || index.offset() == 0 || offset_leads) return sum.empty() ? text(index.offset()) : sum;
  return at_most(index.offset(), -1) ? sum + " - " + text(0 - index.offset()) : sum + " + " + text(index.offset());
}

std::string Spelling::plus(const std::string& pointer, const Index& offset) {
  return offset.terms().empty() && offset.offset() == 0 ? pointer : pointer + " + " + bracketed(text(offset));
}

// Only a guard says `== 0`. The masks of a concat's parts stay `< 1` and `>= 1`, which the compiler knows for
// opposites.
std::string Spelling::text(const Mask& mask, bool is_guard) {
  std::string all;
  for (const Condition& condition : mask) {
    const std::string index = text(condition.index);
    all += (all.empty() ? "" : " && ") + bracketed(index);
    all +=
        is_guard && condition.picks_the_first() ? " == 0" : (condition.below ? " < " : " >= ") + text(condition.bound);
  }
  return all.empty() ? "true" : all;
}

std::string Spelling::text(const loops::Variable& variable) {
  std::string name = variable.name;
  for (const Index& subscript : variable.at) name += "[" + text(subscript) + "]";
  return name;
}

}  // namespace kerf
