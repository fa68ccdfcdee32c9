#include "core/index.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"

namespace kerf {
namespace {

// Bounds saturate here, far above any tensor, so that they can be added without overflow.
constexpr int64_t kHuge = int64_t{1} << 61;

int64_t bounded(__int128 value) { return static_cast<int64_t>(std::clamp<__int128>(value, -kHuge, kHuge)); }
int64_t reach(const Index::Term& term) { return bounded(__int128{term.coefficient.value()} * term.atom->max); }

int64_t multiple_of(const Index::Term& term) {
  const __int128 multiple = __int128{std::abs(term.coefficient.value())} * term.atom->multiple;
  return multiple < kHuge ? static_cast<int64_t>(multiple) : term.atom->multiple;
}

bool divides(const Size& divisor, const Size& size) { return size.value() % divisor.value() == 0; }

std::string as_operand(const std::string& text) {
  return text.find(' ') == std::string::npos ? text : "(" + text + ")";
}

// The atom, if the index is nothing more.
const Atom* lone_atom(const Index& index) {
  const bool lone = index.terms().size() == 1 && index.terms()[0].coefficient.value() == 1 && index.offset() == 0;
  return lone ? index.terms()[0].atom.get() : nullptr;
}

Index digit(const Index& dividend, const Size& divisor, std::optional<Size> modulus) {
  Atom atom{.max = std::max<int64_t>(dividend.max(), 0) / divisor.value(), .dividend = dividend, .divisor = divisor};
  if (modulus && atom.max < modulus->value()) modulus.reset();
  if (!modulus && divisor.value() == 1) return dividend;
  atom.text = as_operand(dividend.text());
  if (divisor.value() != 1) atom.text += " / " + as_operand(divisor.text());
  if (dividend.multiple() % divisor.value() == 0) atom.multiple = dividend.multiple() / divisor.value();
  if (modulus) {
    atom.text += " % " + as_operand(modulus->text());
    atom.multiple = std::gcd(atom.multiple, modulus->value());
    atom.max = modulus->value() - atom.multiple;
    atom.modulus = modulus;
  }
  return atom.max == 0 ? Index() : Index(Index::Term{1, std::make_shared<const Atom>(std::move(atom))});
}

// a = quotient * d + aligned + scale * core + low, in which d divides `aligned` and `low` never carries into a / d.
struct Division {
  Index quotient;
  Index aligned;
  Index core;
  Size scale = 1;
  Index low;
};

// (high + low) / d = high / d   if 0 <= low < gcd(multiple(high), d)
void peel_low_terms(Division& parts, int64_t d) {
  std::vector<Index::Term> terms = parts.core.terms();
  std::ranges::stable_sort(terms, {}, multiple_of);
  const Index whole = parts.core;
  Index low;
  for (size_t taken = 0; taken < terms.size(); low = low + Index(terms[taken++])) {
    for (const Index& candidate : {low, low + whole.offset()}) {
      if (candidate.min() < 0 || candidate.max() >= d || candidate.max() <= parts.low.max()) continue;
      const Index high = whole + candidate * -1;
      if (candidate.max() >= std::gcd(high.multiple(), d)) continue;
      parts.core = high;
      parts.low = candidate;
    }
  }
}

// (c * x) / (c * e) = x / e
void cancel_common_factor(Division& parts, const Size& d) {
  const std::vector<Index::Term>& terms = parts.core.terms();
  if (terms.empty()) return;
  const Size factor =
      std::ranges::min(terms, {}, [](const auto& term) { return term.coefficient.value(); }).coefficient;
  if (factor.value() <= 1 || !divides(factor, d) || !divides(factor, parts.core.offset())) return;
  if (!std::ranges::all_of(terms, [&](const auto& term) { return divides(factor, term.coefficient); })) return;
  Index reduced = parts.core.offset() / factor;
  for (const Index::Term& term : terms) reduced = reduced + Index(Index::Term{term.coefficient / factor, term.atom});
  parts.core = reduced;
  parts.scale = factor;
}

Division divide(const Index& a, const Size& d) {
  ensure(d.value() > 0, "indices are divided by positive sizes");
  // (q * d + r) / d = q + r / d   if r >= 0
  Division parts;
  for (const Index::Term& term : a.terms()) {
    if (divides(d, term.coefficient)) {
      parts.quotient = parts.quotient + Index(Index::Term{term.coefficient / d, term.atom});
    } else {
      Index& part = multiple_of(term) % d.value() == 0 && term.coefficient.value() > 0 ? parts.aligned : parts.core;
      part = part + Index(term);
    }
  }
  if (divides(d, a.offset())) {
    parts.quotient = parts.quotient + a.offset() / d;
  } else {
    parts.core = parts.core + a.offset();
  }
  if (parts.core.min() < 0) parts = {.core = a};

  if (parts.core.min() >= 0 && parts.core.max() < d.value()) {
    std::swap(parts.core, parts.low);
    return parts;
  }
  peel_low_terms(parts, d.value());
  cancel_common_factor(parts, d);
  return parts;
}

// The digit that `index` is, if cutting it at `place` leaves two digits of the same dividend.
const Atom* divisible_digit(const Index& index, const Size& place) {
  const Atom* atom = lone_atom(index);
  return atom != nullptr && !atom->variable && (!atom->modulus || divides(place, *atom->modulus)) ? atom : nullptr;
}

Index quotient_digit(const Index& a, const Size& d) {
  if (a.terms().empty()) return a.offset() / d;
  // x / b % m / d = x / (b * d) % (m / d)   if d divides m
  if (const Atom* atom = divisible_digit(a, d)) {
    return digit(atom->dividend, atom->divisor * d, atom->modulus ? std::optional(*atom->modulus / d) : std::nullopt);
  }
  return digit(a, d, std::nullopt);
}

Index remainder_digit(const Index& a, const Size& d) {
  if (a.terms().empty()) return a.offset() - a.offset() / d * d;
  // x / b % m % d = x / b % d   if d divides m
  if (const Atom* atom = divisible_digit(a, d)) return digit(atom->dividend, atom->divisor, d);
  return digit(a, 1, d);
}

}  // namespace

Index::Index(Variable variable, int64_t step) {
  Atom atom{.text = variable.name, .max = (variable.extent - 1) / step * step, .multiple = step};
  atom.variable = std::move(variable);
  terms_.push_back({1, std::make_shared<const Atom>(std::move(atom))});
}

Index::Index(Term term) {
  if (term.coefficient.value() != 0) terms_.push_back(std::move(term));
}

int64_t Index::min() const {
  __int128 sum = offset_.value();
  for (const Term& term : terms_) sum += std::min<int64_t>(reach(term), 0);
  return bounded(sum);
}

int64_t Index::max() const {
  __int128 sum = offset_.value();
  for (const Term& term : terms_) sum += std::max<int64_t>(reach(term), 0);
  return bounded(sum);
}

int64_t Index::multiple() const {
  int64_t divisor = std::abs(offset_.value());
  for (const Term& term : terms_) divisor = std::gcd(divisor, multiple_of(term));
  return divisor;
}

int64_t Index::magnitude() const {
  __int128 sum = std::abs(offset_.value());
  int64_t inner = 0;
  for (const Term& term : terms_) {
    sum += std::abs(reach(term));
    inner = std::max({inner, std::abs(term.coefficient.value()), term.atom->dividend.magnitude()});
  }
  return std::max(bounded(sum), inner);
}

int Index::digit_count() const {
  int count = 0;
  for (const Term& term : terms_) count += term.atom->variable ? 0 : 1 + term.atom->dividend.digit_count();
  return count;
}

std::string Index::text() const {
  std::string text;
  for (const Term& term : terms_) {
    if (!text.empty()) text += " + ";
    text += term.atom->text;
    if (term.coefficient != 1) text += " * " + as_operand(term.coefficient.text());
  }
  if (text.empty()) return offset_.text();
  return offset_ == 0 ? text : text + " + " + offset_.text();
}

std::string Index::key() const {
  std::string key = std::to_string(offset_.value());
  for (const Term& term : terms_) key += fmt::format("+{}*{}", term.coefficient.value(), term.atom->text);
  return key;
}

void Index::for_each_variable(const std::function<void(const Variable&)>& visit) const {
  for (const Term& term : terms_) {
    term.atom->variable ? visit(*term.atom->variable) : term.atom->dividend.for_each_variable(visit);
  }
}

bool Index::uses(const Index& variable) const {
  const Atom* wanted = lone_atom(variable);
  return wanted != nullptr && std::ranges::any_of(terms_, [&](const Term& term) {
           return term.atom->variable ? term.atom->text == wanted->text : term.atom->dividend.uses(variable);
         });
}

Size Index::coefficient_of(const Index& variable) const {
  const Atom* wanted = lone_atom(variable);
  for (const Term& term : terms_) {
    if (wanted != nullptr && term.atom->text == wanted->text) return term.coefficient;
  }
  return 0;
}

Index Index::substitute(const std::function<std::optional<Index>(const Variable&)>& replacement) const {
  Index result = offset_;
  for (const Term& term : terms_) {
    const Atom& atom = *term.atom;
    std::optional<Index> replaced;
    if (atom.variable) {
      replaced = replacement(*atom.variable);
    } else {
      replaced = atom.dividend.substitute(replacement) / atom.divisor;
      if (atom.modulus) replaced = *replaced % *atom.modulus;
    }
    result = result + (replaced ? *replaced * term.coefficient : Index(term));
  }
  return result;
}

Index Index::substitute(const Index& variable, const Index& replacement) const {
  if (!uses(variable)) return *this;
  const std::string& name = lone_atom(variable)->text;
  return substitute(
      [&](const Variable& found) { return found.name == name ? std::optional(replacement) : std::nullopt; });
}

// c * (x / b % m) + c * m * (x / (b * m) % n) = c * (x / b % (m * n)). This undoes a reshape of dense data.
void Index::join_digits() {
  for (const Term& low : terms_) {
    if (!low.atom->modulus) continue;
    const __int128 base = low.atom->modulus->value();
    const auto high = std::ranges::find_if(terms_, [&](const Term& term) {
      return !term.atom->variable && term.coefficient.value() == low.coefficient.value() * base &&
             term.atom->divisor.value() == low.atom->divisor.value() * base &&
             term.atom->dividend == low.atom->dividend;
    });
    if (high == terms_.end()) continue;
    std::optional<Size> modulus;
    if (high->atom->modulus) modulus = *low.atom->modulus * *high->atom->modulus;
    const Index joined = digit(low.atom->dividend, low.atom->divisor, modulus) * low.coefficient;
    const std::pair used(low.atom, high->atom);
    std::erase_if(terms_, [&](const Term& term) { return term.atom == used.first || term.atom == used.second; });
    *this = *this + joined;
    return;
  }
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a;
  sum.offset_ = a.offset_ + b.offset_;
  for (const Index::Term& term : b.terms_) {
    const auto at =
        std::ranges::find_if(sum.terms_, [&](const auto& own) { return own.atom->text >= term.atom->text; });
    if (at == sum.terms_.end() || at->atom->text != term.atom->text) {
      sum.terms_.insert(at, term);
    } else if (at->coefficient = at->coefficient + term.coefficient; at->coefficient.value() == 0) {
      sum.terms_.erase(at);
    }
  }
  sum.join_digits();
  return sum;
}

Index operator*(const Index& a, const Size& b) {
  if (b.value() == 0) return {};
  Index product = a;
  product.offset_ = a.offset_ * b;
  for (Index::Term& term : product.terms_) term.coefficient = term.coefficient * b;
  return product;
}

bool operator==(const Index& a, const Index& b) {
  return a.offset_.value() == b.offset_.value() &&
         std::ranges::equal(a.terms_, b.terms_, [](const Index::Term& x, const Index::Term& y) {
           return x.coefficient.value() == y.coefficient.value() && x.atom->text == y.atom->text;
         });
}

Index operator/(const Index& a, const Size& divisor) {
  if (divisor.value() == 1) return a;
  const Division parts = divide(a, divisor);
  return parts.quotient + quotient_digit(parts.aligned, divisor) + quotient_digit(parts.core, divisor / parts.scale);
}

Index operator%(const Index& a, const Size& modulus) {
  const Division parts = divide(a, modulus);
  return remainder_digit(parts.core, modulus / parts.scale) * parts.scale + parts.low;
}

Index dot(const std::vector<Index>& indices, const std::vector<Size>& strides) {
  Index sum;
  for (size_t axis = 0; axis < indices.size(); ++axis) sum = sum + indices[axis] * strides[axis];
  return sum;
}

std::vector<Index> unflatten(const Index& position, const Shape& shape) {
  std::vector<Index> indices(shape.size());
  Index rest = position;
  for (size_t axis = shape.size(); axis > 1; --axis) {
    indices[axis - 1] = rest % shape[axis - 1];
    rest = rest / shape[axis - 1];
  }
  if (!shape.empty() && shape[0].value() != 1) indices[0] = rest;
  return indices;
}

std::string to_string(const Mask& mask) {
  std::string text;
  for (const Condition& condition : mask) text += (text.empty() ? "" : " & ") + condition.text();
  return text;
}

}  // namespace kerf
