#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "core/support/limits.h"
#include "core/text/functions.h"
#include "core/text/lexer.h"
#include "core/text/text.h"

namespace kerf {
namespace {

std::optional<Op> operator_of(const Token& token, int arity) {
  if (token.kind != Token::Kind::kSymbol) return std::nullopt;
  for (const OpInfo& entry : all_ops()) {
    if (entry.arity == arity && entry.symbol == token.text) return entry.op;
  }
  return std::nullopt;
}

std::optional<Operand> named_literal(std::string_view word) {
  if (word == "true" || word == "false") return word == "true";
  if (word == "inf" || word == "nan") return static_cast<double>(word == "inf" ? INFINITY : NAN);
  return std::nullopt;
}

Operand number_literal(std::string_view spelling) {
  std::string digits(spelling);
  std::erase(digits, '_');
  const bool hex = digits.starts_with("0x") || digits.starts_with("0X");
  const char* const begin = digits.data() + (hex ? 2 : 0);
  const char* const end = digits.data() + digits.size();
  int64_t integer = 0;
  if (const auto result = std::from_chars(begin, end, integer, hex ? 16 : 10); result.ptr == end && begin != end) {
    if (result.ec != std::errc()) fail("{} does not fit in 64 bits", spelling);
    return integer;
  }
  double real = 0;
  const auto result = std::from_chars(begin, end, real);
  if (hex || result.ptr != end) fail("'{}' is not a number", spelling);
  if (result.ec != std::errc()) fail("{} is outside the range of f64", spelling);
  return real;
}

class Parser {
 public:
  Parser(std::string_view text, const std::string& file, Graph& graph) : lexer_(text, file), graph_(graph) {}

  void parse() {
    while (lexer_.peek().kind != Token::Kind::kEnd) {
      statement();
      lexer_.expect(Token::Kind::kNewline, "the end of the line");
    }
    if (graph_.outputs.empty()) lexer_.fail_at(lexer_.peek().location, "the fusion has no 'output' and no 'update'");
  }

 private:
  struct Definition {
    Value value;
    int line = 0;
  };

  // Runs a step of the builder. What it adds, and what it rejects, is blamed on `at`.
  template <class Step>
  auto located(Location at, Step step) {
    struct Stamp {
      Graph& graph;
      Location at;
      size_t nodes = graph.nodes.size();
      size_t checks = graph.checks.size();
      ~Stamp() {
        for (; nodes < graph.nodes.size(); ++nodes) graph.nodes[nodes].location = at;
        for (; checks < graph.checks.size(); ++checks) graph.checks[checks].location = at;
      }
    } stamp{graph_, at};
    try {
      return step();
    } catch (const Error& error) {
      lexer_.fail_at(at, error.what());
    }
  }

  void statement() {
    const Token first = lexer_.expect(Token::Kind::kName, "a statement");
    if (lexer_.accept("=")) {
      check_is_new(first);
      const Value value = value_expression();
      if (value.node().name.empty() && !value.node().is_number) graph_.nodes[value.id].name = first.text;
      define(first, value);
    } else if (first.text == "input" || first.text == "scalar") {
      declaration(first.text == "input");
    } else if (first.text == "output") {
      do {
        const Token name = lexer_.expect(Token::Kind::kName, "the name of a value");
        const Value value = lookup(name);
        located(name.location, [&] { output(std::string(name.text), value); });
      } while (lexer_.accept(",") && lexer_.peek().kind != Token::Kind::kNewline);
    } else if (first.text == "update") {
      const Token name = lexer_.expect(Token::Kind::kName, "the name of an input");
      const Value target = lookup(name);
      lexer_.expect("=");
      const Value value = value_expression();
      located(name.location, [&] { update(target, value); });
    } else if (lexer_.peek().kind == Token::Kind::kName) {
      lexer_.fail_at(first.location, fmt::format("unknown statement '{}'; expected input, scalar, output, update or "
                                                 "NAME = VALUE",
                                                 first.text));
    } else {
      lexer_.fail_expecting("'='");
    }
  }

  void declaration(bool is_tensor) {
    const Token name = lexer_.expect(Token::Kind::kName, "a name");
    check_is_new(name);
    lexer_.expect(":");
    const std::optional<DType> dtype = dtype_named(lexer_.peek().text);
    if (!dtype) lexer_.fail_expecting(fmt::format("a type ({})", dtype_names()));
    lexer_.next();
    Shape shape;
    if (is_tensor) {
      lexer_.expect("[");
      separated_by_commas("]", [&] { shape.push_back(input_extent()); });
      check_is_new(name);
    }
    define(name, located(name.location, [&] {
             const std::string text(name.text);
             return is_tensor ? input(graph_, text, *dtype, shape) : scalar(graph_, text, *dtype);
           }));
  }

  Size input_extent() {
    if (lexer_.peek().kind != Token::Kind::kName) return lexer_.expect_integer("an extent (a number or a symbol)");
    const Token name = lexer_.next();
    Size symbol = Size::symbol(std::string(name.text));
    const auto known = names_.find(name.text);
    if (known == names_.end() || known->second.value.node().attributes != Attributes(attr::Extent{symbol})) {
      check_is_new(name);
      define(name, number(graph_, symbol));
    }
    return symbol;
  }

  void check_is_new(const Token& name) const {
    // Stored fusions may have values with the names of the types that came later. Such a value hides the type.
    const std::optional<DType> dtype = dtype_named(name.text);
    if (named_literal(name.text) || (dtype && (is_half(*dtype) || !is_narrow(*dtype)))) {
      lexer_.fail_at(name.location, fmt::format("'{}' is a reserved word", name.text));
    }
    if (const auto known = names_.find(name.text); known != names_.end()) {
      lexer_.fail_at(name.location, fmt::format("'{}' is already defined on line {}; a name is assigned once",
                                                name.text, known->second.line));
    }
  }

  void define(const Token& name, Value value) { names_[name.text] = {value, name.location.line}; }

  Value lookup(const Token& name) const {
    if (const auto known = names_.find(name.text); known != names_.end()) return known->second.value;
    std::vector<std::string_view> candidates = {"true", "false", "inf", "nan"};
    for (const auto& entry : names_) candidates.push_back(entry.first);
    std::ranges::sort(candidates);
    lexer_.fail_at(name.location, fmt::format("unknown name '{}'{}", name.text, suggestion(name.text, candidates)));
  }

  template <class Item>
  void separated_by_commas(std::string_view closer, Item item) {
    while (!lexer_.accept(closer)) {
      item();
      if (!lexer_.accept(",") && lexer_.peek().text != closer)
        lexer_.fail_expecting(fmt::format("',' or '{}'", closer));
    }
  }

  Value value_expression(Precedence loosest = Precedence::kComparison) {
    const Location at = lexer_.peek().location;
    const Phrase phrase = expression(loosest);
    return located(at, [&] { return value_of(phrase); });
  }

  Phrase expression(Precedence loosest = Precedence::kComparison) {
    if (++nesting_ > kMaxNesting) {
      lexer_.fail_at(lexer_.peek().location, fmt::format("expressions nest at most {} deep", kMaxNesting));
    }
    Phrase left = unary();
    bool compared = false;
    while (const std::optional<Op> op = operator_of(lexer_.peek(), 2)) {
      const Precedence level = info(*op).precedence;
      if (level < loosest) break;
      const Location at = lexer_.next().location;
      if (level == Precedence::kComparison && std::exchange(compared, true)) {
        lexer_.fail_at(at, "comparisons do not chain; write (a < b) & (b < c)");
      }
      const Value right = value_expression(level == Precedence::kPower ? Precedence::kUnary : tighter(level));
      left = located(at, [&] { return pointwise(*op, {value_of(left), right}); });
    }
    --nesting_;
    return left;
  }

  Phrase unary() {
    if (lexer_.accept("+")) return value_expression(Precedence::kUnary);
    const std::optional<Op> op = operator_of(lexer_.peek(), 1);
    if (!op) return primary();
    const Location at = lexer_.next().location;
    const Value operand = value_expression(Precedence::kUnary);
    return located(at, [&] { return pointwise(*op, {operand}); });
  }

  Phrase primary() {
    if (lexer_.accept("(")) {
      Phrase inner = expression();
      lexer_.expect(")");
      return inner;
    }
    if (lexer_.accept("[")) {
      std::vector<Value> items;
      separated_by_commas("]", [&] { items.push_back(value_expression()); });
      return items;
    }
    if (lexer_.peek().kind == Token::Kind::kNumber) {
      const Token token = lexer_.next();
      return located(token.location, [&] { return number_literal(token.text).in(graph_); });
    }
    const Token name = lexer_.expect(Token::Kind::kName, "a value");
    if (lexer_.accept("(")) return call(name);
    if (const std::optional<Operand> literal = named_literal(name.text)) return literal->in(graph_);
    if (const std::optional<DType> dtype = dtype_named(name.text); dtype && !names_.contains(name.text)) return *dtype;
    return lookup(name);
  }

  Value call(const Token& function) {
    std::vector<CallArgument> arguments;
    separated_by_commas(")", [&] {
      std::string_view name;
      if (lexer_.peek().kind == Token::Kind::kName && lexer_.peek(1).text == "=") {
        name = lexer_.next().text;
        lexer_.next();
      }
      // ALL spells out the default of `axes`.
      const bool names_axes = name == "axes" || (name.empty() && arguments.size() == 1);
      if (names_axes && !names_.contains("ALL") && !arguments.empty() && lexer_.accept("ALL")) {
        arguments.push_back(
            {name, located(function.location, [&] { return every_axis(value_of(arguments[0].phrase)); })});
      } else {
        arguments.push_back({name, expression()});
      }
    });
    return located(function.location, [&] { return call_function(graph_, function.text, arguments); });
  }

  std::vector<Value> every_axis(Value x) {
    std::vector<Value> axes;
    for (const int axis : all_axes(x)) axes.push_back(Operand(axis).in(graph_));
    return axes;
  }

  Lexer lexer_;
  Graph& graph_;
  std::unordered_map<std::string_view, Definition> names_;
  int nesting_ = 0;
};

}  // namespace

Graph parse_fusion(std::string_view text, const std::string& file) {
  Graph graph{.file = file};
  Parser(text, file, graph).parse();
  return graph;
}

}  // namespace kerf
