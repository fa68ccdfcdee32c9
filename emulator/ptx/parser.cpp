#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "emulator/error.h"
#include "emulator/ptx/constants.h"
#include "emulator/ptx/lexer.h"
#include "emulator/ptx/scopes.h"
#include "emulator/ptx/syntax.h"

namespace kerf::emu::ptx {
namespace {

// Limits far above what any compiler emits, so that a broken file is refused before it exhausts the host.
constexpr uint64_t kMaxRegisters = 1 << 22;
constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 40;
constexpr uint64_t kMaxAlignment = 1 << 12;
constexpr int kMaxNesting = 256;

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  Module parse_module() {
    parse_header();
    while (lexer_.peek().kind != Token::kEnd) parse_top_level();
    for (Variable& variable : module_.variables) {
      for (Variable::Initial& initial : variable.initial) {
        scopes_.resolve(initial.value, Scopes::kModule);
        note_address_taken(initial.value);
      }
    }
    for (const auto& [alias, original] : aliases_) define_alias(alias, original);
    return std::move(module_);
  }

 private:
  [[noreturn]] void fail_here(std::string_view problem) const { fail_at(lexer_.peek().line, problem); }

  // For valid PTX that only the functions which have it should be refused for.
  void note_lacking(std::string_view what) {
    if (!lacking_) lacking_ = {lexer_.peek().line, fmt::format("the emulator does not support {}", what)};
  }

  void parse_header() {
    lexer_.expect(".version");
    const std::optional<Version> version = version_named(lexer_.peek().text);
    if (!version) lexer_.fail_expected("a version such as 8.0");
    module_.version = *version;
    lexer_.next();
    lexer_.expect(".target");
    do {
      const std::string_view word = lexer_.expect(Token::kName, "a target");
      if (word == "debug") module_.is_debug = true;
      if (word.starts_with("sm_")) {
        module_.target = word;
        std::from_chars(word.data() + 3, word.data() + word.size(), module_.architecture);
      }
    } while (lexer_.accept(","));
    if (module_.architecture <= 0) fail_here(".target names no architecture such as sm_90");
    lexer_.expect(".address_size");
    if (lexer_.expect_integer() != 64) fail_here("only .address_size 64 is supported");
  }

  void parse_top_level() {
    if (lexer_.accept(".file")) {
      const uint32_t key = lexer_.expect_integer();
      module_.files[key] = lexer_.expect(Token::kString, "a file name");
      while (lexer_.accept(",")) lexer_.expect_integer();
    } else if (lexer_.accept(".section")) {
      skip_past("}");
    } else if (lexer_.accept(".pragma")) {
      skip_past(";");
    } else if (lexer_.accept(".alias")) {
      const Operand names = parse_list(";", 0);
      if (names.elements.size() != 2) fail_here("an .alias has two names");
      aliases_.emplace_back(names.elements[0], names.elements[1]);
    } else {
      const bool is_extern = lexer_.accept(".extern");
      while (lexer_.accept(".visible") || lexer_.accept(".weak") || lexer_.accept(".common")) continue;
      if (lexer_.peek().text == ".entry" || lexer_.peek().text == ".func") return parse_function();
      parse_variables(is_extern);
    }
  }

  void skip_past(std::string_view text) {
    while (!lexer_.accept(text)) lexer_.next();
  }

  // Takes the rest of an .attribute(...), and returns whether it says .managed.
  bool parse_attributes() {
    bool is_managed = false;
    lexer_.expect("(");
    for (int open = 1; open != 0;) {
      const std::string_view text = lexer_.next().text;
      open += text == "(" ? 1 : text == ")" ? -1 : 0;
      is_managed |= text == ".managed";
    }
    return is_managed;
  }

  void define_alias(Operand alias, Operand original) {
    scopes_.resolve(alias, Scopes::kModule);
    scopes_.resolve(original, Scopes::kModule);
    if (alias.kind != Operand::kFunction || original.kind != Operand::kFunction)
      fail_here("an .alias names no function");
    Function& function = module_.functions[alias.index];
    const bool address_taken = function.address_taken;
    function = module_.functions[original.index];
    function.name = alias.name;
    function.address_taken = address_taken;
  }

  void declare(std::string_view name, Operand meaning) {
    if (!scopes_.declare(name, std::move(meaning))) fail_here(fmt::format("'{}' is declared twice", name));
  }

  // Declarations

  // The type of the elements, and their number. A .b128 has two of 64 bits.
  std::pair<Type, uint32_t> parse_type() {
    const uint32_t elements = lexer_.accept(".v2") ? 2 : lexer_.accept(".v4") ? 4 : lexer_.accept(".v8") ? 8 : 1;
    if (lexer_.accept(".b128")) return {kB64, 2 * elements};
    const auto type = type_named(lexer_.peek().text);
    if (!type) lexer_.fail_expected("a type");
    lexer_.next();
    return {*type, elements};
  }

  // All of a declaration that comes before the name. Nothing for a texture, a sampler or a surface.
  std::optional<Variable> parse_qualifiers() {
    const auto space = space_named(lexer_.peek().text);
    if (!space) lexer_.fail_expected("a declaration that the emulator supports");
    lexer_.next();
    Variable variable{.space = *space};
    uint64_t alignment = 1;
    for (;;) {
      if (lexer_.accept(".align")) {
        alignment = lexer_.expect_integer();
      } else if (lexer_.accept(".attribute")) {
        variable.is_managed = parse_attributes();
      } else {
        break;
      }
    }
    if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) {
      fail_here(fmt::format("an alignment must be a power of two up to {}", kMaxAlignment));
    }
    if (lexer_.accept(".texref") || lexer_.accept(".samplerref") || lexer_.accept(".surfref")) return std::nullopt;
    const auto [type, elements] = parse_type();
    variable.type = type;
    variable.bytes = uint64_t{type.bytes()} * elements;
    variable.alignment = std::max(alignment, variable.bytes);
    if (lexer_.accept(".ptr")) {  // Describes what a parameter points to, not the parameter.
      if (lexer_.peek().kind == Token::kDirective && lexer_.peek().text != ".align") lexer_.next();
      if (lexer_.accept(".align")) lexer_.expect_integer();
    }
    return variable;
  }

  uint32_t parse_declarator(Variable variable) {
    variable.name = lexer_.expect(Token::kName, "a name");
    while (lexer_.accept("[")) {
      const uint64_t extent = lexer_.peek().text == "]" ? 0 : parse_constant(lexer_).bits;
      if (extent != 0 && variable.bytes > kMaxVariableBytes / extent) fail_here("the variable is too large");
      variable.bytes *= extent;
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) {
      parse_initialiser(variable, 0);
      const uint64_t initial_bytes = variable.initial.size() * variable.type.bytes();
      if (variable.bytes == 0) variable.bytes = initial_bytes;
      if (initial_bytes > variable.bytes) fail_here(fmt::format("too many values for '{}'", variable.name));
    }
    const uint32_t index = module_.variables.size();
    declare(variable.name, {.kind = Operand::kVariable, .index = index});
    module_.variables.push_back(std::move(variable));
    return index;
  }

  void parse_initialiser(Variable& variable, int depth) {
    if (depth > kMaxNesting) fail_here("braces are nested too deeply");
    if (lexer_.accept("{")) {
      do parse_initialiser(variable, depth + 1);
      while (lexer_.accept(","));
      return lexer_.expect("}");
    }
    Operand value = parse_address_or_number();
    uint8_t shift = 0;
    if (value.kind == Operand::kInteger && lexer_.accept("(")) {  // 0xFF00(x) is the second byte of x.
      shift = std::countr_zero(value.bits) % 64;
      value = parse_address_or_number();
      lexer_.expect(")");
    }
    scopes_.resolve(value, scopes_.current());
    variable.initial.push_back({std::move(value), shift});
  }

  Operand parse_address_or_number() {
    if (!lexer_.accept("generic")) return parse_scalar();
    lexer_.expect("(");
    Operand symbol = parse_scalar();
    lexer_.expect(")");
    if (lexer_.accept("+")) symbol.bits += parse_constant(lexer_).bits;
    return symbol;
  }

  std::vector<uint32_t> parse_variables(bool is_extern) {
    std::optional<Variable> qualifiers = parse_qualifiers();
    if (!qualifiers) {  // Its name stays undeclared, which refuses whatever uses it.
      skip_past(";");
      return {};
    }
    qualifiers->is_extern = is_extern;
    std::vector<uint32_t> variables;
    do variables.push_back(parse_declarator(*qualifiers));
    while (lexer_.accept(","));
    lexer_.expect(";");
    return variables;
  }

  std::vector<uint32_t> parse_parameters() {
    std::vector<uint32_t> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do {
      if (lexer_.accept(".reg")) {
        note_lacking("parameters in registers");
        parse_type();
        lexer_.expect(Token::kName, "a name");
      } else if (lexer_.peek().text != ".param") {
        lexer_.fail_expected("a .param");
      } else if (const std::optional<Variable> qualifiers = parse_qualifiers()) {
        parameters.push_back(parse_declarator(*qualifiers));
      } else {
        note_lacking("textures, samplers and surfaces");
        lexer_.expect(Token::kName, "a name");
      }
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  void parse_registers(Function& function) {
    const auto [type, parts] = parse_type();
    do {
      const std::string_view name = lexer_.expect(Token::kName, "a register's name");
      const uint32_t first = function.registers.size();
      uint64_t count = 1;
      if (lexer_.accept("<")) {
        count = lexer_.expect_integer();
        lexer_.expect(">");
        scopes_.declare_registers(name, first, count, parts);
      } else {
        declare(name, Scopes::register_at(first, parts));
      }
      if (count > (kMaxRegisters - first) / parts) fail_here(fmt::format("more than {} registers", kMaxRegisters));
      function.registers.resize(first + count * parts, type);
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  // Functions

  void parse_function() {
    Function function{.is_kernel = lexer_.next().text == ".entry"};
    lacking_.reset();
    scopes_.open();
    if (lexer_.accept(".attribute")) parse_attributes();
    if (!function.is_kernel) function.results = parse_parameters();
    function.name = lexer_.expect(Token::kName, "a function's name");
    function.parameters = parse_parameters();
    parse_tuning_directives(function);
    statement_scopes_.clear();
    source_ = inlined_at_ = {};
    if (!lexer_.accept(";")) {
      lexer_.expect("{");
      parse_block(function, 0);
      function.is_defined = true;
    }
    scopes_.close();
    function.lacking = lacking_;

    Operand earlier{.name = function.name};
    scopes_.resolve(earlier, Scopes::kModule);
    const bool was_declared = earlier.kind == Operand::kFunction && !module_.functions[earlier.index].is_defined;
    if (earlier.kind == Operand::kFunction && !was_declared && !function.is_defined) return;
    const uint32_t index = was_declared ? earlier.index : module_.functions.size();
    if (!was_declared) {
      declare(function.name, {.kind = Operand::kFunction, .index = index});
      module_.functions.emplace_back();
    }
    function.address_taken = module_.functions[index].address_taken;
    module_.functions[index] = std::move(function);
    resolve_names(module_.functions[index]);
  }

  void parse_tuning_directives(Function& function) {
    while (lexer_.peek().kind == Token::kDirective) {
      const std::string_view directive = lexer_.next().text;
      if (directive == ".pragma") {
        skip_past(";");
        continue;
      }
      std::array<uint32_t, 3> values{1, 1, 1};
      for (uint32_t& value : values) {
        if (lexer_.peek().kind == Token::kNumber) value = lexer_.expect_integer();
        lexer_.accept(",");
      }
      const uint32_t product = values[0] * values[1] * values[2];
      if (directive == ".maxntid" || directive == ".reqntid") {
        function.max_threads = product;
        if (directive == ".reqntid") function.required_block = values;
      } else if (directive == ".minnctapersm") {
        function.min_blocks_per_multiprocessor = product;
      } else if (directive == ".maxnreg") {
        function.max_registers = product;
      } else if (directive == ".reqnctapercluster") {
        function.required_cluster = values;
      } else if (directive == ".maxclusterrank") {
        function.max_cluster_blocks = product;
      } else if (directive == ".explicitcluster") {
        function.needs_explicit_cluster = true;
      } else if (directive == ".blocksareclusters") {
        function.grid_counts_clusters = true;
      } else if (directive != ".noreturn" && directive != ".maxnctapersm" && !directive.starts_with(".abi_preserve")) {
        note_lacking(fmt::format("the directive {}", directive));
      }
    }
  }

  void parse_block(Function& function, int depth) {
    if (depth > kMaxNesting) fail_here("braces are nested too deeply");
    while (!lexer_.accept("}")) {
      if (lexer_.accept("{")) {
        scopes_.open();
        parse_block(function, depth + 1);
        scopes_.close();
      } else if (lexer_.accept(";")) {
        continue;
      } else if (lexer_.peek().kind != Token::kDirective) {
        parse_label_or_statement(function);
      } else if (lexer_.accept(".reg")) {
        parse_registers(function);
      } else if (lexer_.accept(".loc")) {
        parse_location();
      } else if (lexer_.accept(".pragma")) {
        skip_past(";");
      } else {
        for (const uint32_t variable : parse_variables(lexer_.accept(".extern")))
          function.variables.push_back(variable);
      }
    }
  }

  void parse_location() {
    const auto parse_position = [&] {
      Position position;
      for (uint32_t& part : position) part = lexer_.expect_integer();
      return position;
    };
    const Position position = parse_position();
    source_ = {position[0], position[1]};
    inlined_at_ = {};
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        const Position call = parse_position();
        const SourceLine outer = outermost_calls_[call];
        inlined_at_ = outer.file != 0 ? outer : SourceLine{call[0], call[1]};
      } else {
        lexer_.expect("function_name");
        parse_scalar();
      }
    }
    outermost_calls_[position] = inlined_at_;
  }

  void parse_label_or_statement(Function& function) {
    Statement statement{.line = lexer_.peek().line, .source = source_, .inlined_at = inlined_at_};
    if (lexer_.accept("@")) statement.guard = parse_scalar();
    statement.opcode = lexer_.expect(Token::kName, "an instruction");
    if (lexer_.accept(":")) return parse_label(statement.opcode, function);
    statement.has_label = std::exchange(after_label_, false);
    // The compiler may put address arithmetic between a marker and the access that it is meant for.
    if (statement.opcode == "atom" || statement.opcode == "ld" || statement.opcode == "st")
      statement.marker = lexer_.take_marker();
    while (lexer_.peek().kind == Token::kDirective) statement.modifiers.push_back(lexer_.next().text);
    if (lexer_.peek().text != ";") {
      do statement.operands.push_back(parse_operand(statement.opcode == "call"));
      while (lexer_.accept(","));
    }
    lexer_.expect(";");
    function.body.push_back(std::move(statement));
    statement_scopes_.push_back(scopes_.current());
  }

  void parse_label(std::string_view name, const Function& function) {
    if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) return skip_past(";");
    if (lexer_.accept(".branchtargets")) return declare(name, parse_list(";", 0));
    after_label_ = true;
    declare(name, {.kind = Operand::kLabel, .index = static_cast<uint32_t>(function.body.size())});
  }

  // Operands

  // Parentheses hold a list in a call, and elsewhere an expression.
  Operand parse_operand(bool in_call) {
    if (in_call && lexer_.accept("(")) return parse_list(")", 0);
    Operand first = parse_element(0);
    if (!lexer_.accept("|")) return first;
    return {.kind = Operand::kList, .elements = {first, parse_scalar()}};
  }

  Operand parse_element(int depth) {
    if (depth > kMaxNesting) fail_here("brackets are nested too deeply");
    if (lexer_.accept("{")) return parse_list("}", depth + 1);
    if (!lexer_.accept("[")) return parse_scalar();
    Operand address = parse_list("]", depth + 1);
    address.kind = Operand::kAddress;
    lexer_.accept(".unified");
    return address;
  }

  Operand parse_list(std::string_view closer, int depth) {
    Operand list{.kind = Operand::kList};
    if (lexer_.accept(closer)) return list;
    do list.elements.push_back(parse_element(depth));
    while (lexer_.accept(","));
    lexer_.expect(closer);
    return list;
  }

  Operand parse_scalar() {
    if (lexer_.accept("_")) return {.kind = Operand::kSink};
    const auto is_symbol = [](const Token& token) { return token.kind == Token::kName && token.text != "WARP_SZ"; };
    const std::string_view first = lexer_.peek().text;
    if ((first == "!" || first == "-") && is_symbol(lexer_.peek_further())) lexer_.next();
    if (!is_symbol(lexer_.peek())) return parse_constant(lexer_);
    if (first == "-") note_lacking("negated operands");
    Operand operand{.negated = first == "!", .name = lexer_.next().text};
    if (lexer_.peek().kind == Token::kDirective && lexer_.peek().text.data() == operand.name.end()) {  // %tid.x
      operand.name = {operand.name.begin(), lexer_.next().text.end()};
    }
    if (lexer_.accept("[")) {
      note_lacking("arrays with an index as operands");
      skip_past("]");
    }
    if (lexer_.peek().text == "+" || lexer_.peek().text == "-") operand.bits = parse_constant(lexer_).bits;
    return operand;
  }

  void resolve_names(Function& function) {
    for (size_t i = 0; i < function.body.size(); ++i) {
      Statement& statement = function.body[i];
      if (statement.guard) scopes_.resolve(*statement.guard, statement_scopes_[i]);
      for (Operand& operand : statement.operands) {
        scopes_.resolve(operand, statement_scopes_[i]);
        if (statement.opcode != "call") note_address_taken(operand);
      }
    }
  }

  void note_address_taken(const Operand& operand) {
    if (operand.kind == Operand::kFunction) module_.functions[operand.index].address_taken = true;
  }

  using Position = std::array<uint32_t, 3>;  // File, line and column.

  Lexer lexer_;
  Module module_;
  Scopes scopes_;
  std::vector<Scopes::Id> statement_scopes_;
  std::optional<std::pair<int, std::string>> lacking_;  // Of the current function.
  std::vector<std::pair<Operand, Operand>> aliases_;
  bool after_label_ = false;
  SourceLine source_, inlined_at_;
  std::map<Position, SourceLine> outermost_calls_;
};

}  // namespace

Module parse(std::string_view text) { return Parser(text).parse_module(); }

uint64_t bits_as(const Operand& number, Type type) {
  const bool is_exact = number.kind == (type.is_wide() ? Operand::kFloat64 : Operand::kFloat32);
  if (type.kind != Type::kFloat || type.packed || is_exact) return number.bits;
  double value = std::bit_cast<double>(number.bits);
  if (number.kind == Operand::kFloat32) value = std::bit_cast<float>(static_cast<uint32_t>(number.bits));
  if (number.kind == Operand::kInteger) value = static_cast<int64_t>(number.bits);
  return type.is_wide() ? std::bit_cast<uint64_t>(value) : std::bit_cast<uint32_t>(static_cast<float>(value));
}

}  // namespace kerf::emu::ptx
