#include "emulator/ptx/lexer.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "emulator/error.h"

namespace kerf::emu::ptx {
namespace {

constexpr std::string_view kLongOperators[] = {"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};

template <class T, class... Base>
bool parse_whole(std::string_view text, T& value, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size();
}

bool parse_number(std::string_view text, Operand& number) {
  if (text.ends_with('U')) text.remove_suffix(1);
  const char prefix = text.size() > 2 && text[0] == '0' && is_letter(text[1]) ? text[1] | 0x20 : '\0';
  number.kind = prefix == 'f' ? Operand::kFloat32 : prefix == 'd' ? Operand::kFloat64 : Operand::kInteger;
  if (prefix == 'f' || prefix == 'd' || prefix == 'x') return parse_whole(text.substr(2), number.bits, 16);
  if (prefix == 'b') return parse_whole(text.substr(2), number.bits, 2);
  if (text.find_first_of(".eE") == std::string_view::npos) {
    return parse_whole(text, number.bits, text.starts_with('0') ? 8 : 10);
  }
  double value = 0;
  const bool parsed = parse_whole(text, value);
  number.kind = Operand::kFloat64;
  number.bits = std::bit_cast<uint64_t>(value);
  return parsed;
}

}  // namespace

void fail_at(int line, std::string_view problem) { fail(CUDA_ERROR_INVALID_PTX, "PTX line {}: {}", line, problem); }

Lexer::Lexer(std::string_view text) : text_(text) { token_ = scan(); }

Token Lexer::next() {
  if (token_.kind == Token::kEnd) fail_at(token_.line, "the text ends too early");
  return std::exchange(token_, scan());
}

bool Lexer::accept(std::string_view text) {
  if (token_.text != text || token_.kind == Token::kString) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expected(fmt::format("'{}'", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (token_.kind != kind) fail_expected(what);
  return next().text;
}

uint64_t Lexer::expect_integer() {
  const Operand number = expect_number();
  if (number.kind != Operand::kInteger) fail_at(token_.line, "expected an integer, found a floating-point number");
  return number.bits;
}

Operand Lexer::expect_number() {
  Operand number;
  if (token_.kind != Token::kNumber || !parse_number(token_.text, number)) fail_expected("a number");
  next();
  return number;
}

Marker Lexer::take_marker() { return std::exchange(marker_, Marker::kNone); }

void Lexer::fail_expected(std::string_view what) const {
  if (token_.kind == Token::kEnd) fail_at(token_.line, fmt::format("expected {}, but the text ends", what));
  fail_at(token_.line, fmt::format("expected {}, found '{}'", what, token_.text.substr(0, 40)));
}

void Lexer::skip_blanks_and_comments() {
  for (;;) {
    const char c = at(position_);
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
      line_ += c == '\n';
      ++position_;
    } else if (c == '/' && at(position_ + 1) == '/') {
      const std::string_view comment = text_.substr(position_, text_.find('\n', position_) - position_);
      if (comment.starts_with("// kerf.ticket")) marker_ = Marker::kTicket;
      if (comment.starts_with("// kerf.wait")) marker_ = Marker::kWait;
      if (comment.starts_with("// kerf.message")) marker_ = Marker::kMessage;
      // To the emulator, these markers are instructions.
      const bool is_instruction = comment.starts_with("// kerf.array ") || comment.starts_with("// kerf.parts ") ||
                                  comment.starts_with("// kerf.whole;");
      position_ += is_instruction ? 2 : comment.size();
    } else if (c == '/' && at(position_ + 1) == '*') {
      const size_t end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) fail_at(line_, "a comment is never closed");
      line_ += std::count(text_.begin() + position_, text_.begin() + end, '\n');
      position_ = end + 2;
    } else {
      return;
    }
  }
}

Token Lexer::scan() {
  skip_blanks_and_comments();
  if (position_ >= text_.size()) return {Token::kEnd, {}, line_};
  const size_t start = position_++;
  const char first = text_[start];
  Token::Kind kind = Token::kPunctuation;
  if (first == '"') {
    size_t end = position_;
    while (end < text_.size() && text_[end] != '"') end += text_[end] == '\\' ? 2 : 1;
    if (end >= text_.size()) fail_at(line_, "a string is never closed");
    position_ = end + 1;
    return {Token::kString, text_.substr(start + 1, end - start - 1), line_};
  }
  if (is_digit(first)) {
    kind = Token::kNumber;
    const bool decimal = first != '0' || !is_letter(at(position_));
    const auto is_exponent_sign = [&] {
      return decimal && (at(position_) == '-' || at(position_) == '+') && (at(position_ - 1) | 0x20) == 'e';
    };
    while (is_word(at(position_)) || at(position_) == '.' || is_exponent_sign()) ++position_;
  } else if (is_word(first) || first == '%' || first == '.') {
    kind = first == '.' ? Token::kDirective : Token::kName;
    for (;;) {
      while (is_word(at(position_))) ++position_;
      if (at(position_) != ':' || at(position_ + 1) != ':') break;
      position_ += 2;
    }
  } else if (std::ranges::count(kLongOperators, text_.substr(start, 2)) != 0) {
    ++position_;
  }
  return {kind, text_.substr(start, position_ - start), line_};
}

}  // namespace kerf::emu::ptx
