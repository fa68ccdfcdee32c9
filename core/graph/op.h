// The ops, and what the stages ask about them. Each is a row of op_table.def. A pointwise op needs nothing else but its
// rule in core/gradients/rules.cpp; ops of other kinds have code of their own in the builder and in each evaluator.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "core/graph/dtype.h"

namespace kerf {

enum class Op : uint8_t {
#define OP(op, ...) op,
#include "core/graph/op_table.def"
#undef OP
};

enum class OpKind : uint8_t {
  kGiven,      // by the call or by the text
  kSource,     // makes a tensor from numbers
  kPointwise,  // an element comes from those at the same position
  kReduction,
  kMatmul,   // a program has it as a kDot
  kScan,     // reduces each element with those before it along an axis
  kSort,     // orders each row along an axis
  kScatter,  // a copy of operand 0, with operand 2 put where operand 1 says
  kView,     // shows one operand's elements in another arrangement
  kJoin,     // takes each element from the operand in whose part of an axis it lies
  kLookup,   // takes elements of operand 0 where operand 1 says
  kAccess,   // what views, joins and lookups become in a kernel
};

enum class Trait : uint8_t {
  kInternal,  // only in kernels, and not in the language
  kCommutative,
  kSelects,        // gives 0 or an operand's element, but for sign and type: all kernels get the same bits
  kApproximate,    // not correctly rounded
  kFarRoots,       // is 0 at an argument that is not, and has only an absolute bound on its error there
  kNonMonotone,    // not even on each side of zero
  kFindsPosition,  // a reduction over one axis that gives the position of the best element
  kNeedsElements,  // a reduction that has no value over an empty axis
  kLogical,        // a reduction that takes its operand as bool
  kWidens,         // a reduction or scan of integers and bools that is an i64, and wraps
  kSums,           // a reduction of floats whose error grows with the length of its chain of additions
};

class Traits {
 public:
  constexpr Traits(std::initializer_list<Trait> traits = {}) {
    for (const Trait trait : traits) bits_ |= 1U << static_cast<int>(trait);
  }
  constexpr bool contains(Trait trait) const { return (bits_ >> static_cast<int>(trait) & 1) != 0; }

 private:
  uint32_t bits_ = 0;
};

enum class Typing : uint8_t {
  kOwn,         // the builder has a rule for this op alone
  kArithmetic,  // the operands' common type, which must not be bool
  kSame,        // the operands' common type
  kFloat,       // the same, but integers become f32
  kPredicate,   // compares in the common type and gives bool
  kBitwise,     // integers and bools
  kShift,       // integers
};

// How tightly an operator of the language binds. It is Python's order, from the loosest.
enum class Precedence : uint8_t {
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kBitShift,
  kAdditive,
  kMultiplicative,
  kUnary,
  kPower,
  kPrimary,
};
inline Precedence tighter(Precedence level) { return static_cast<Precedence>(static_cast<int>(level) + 1); }

template <class T>
struct HostCode {
  T (*run)(T, T) = nullptr;
  std::string_view text;  // the same, as C++ over `a` and `b`
};

// A call of `function`, or a `formula` of operators, or the call of one on the other.
struct CudaForm {
  std::string_view function;
  std::string_view formula;  // a format string over the operands
};

// A struct of each target's device/accumulators.h.
struct AccumulatorInfo {
  std::string_view name;
  // Of the accumulated type. Any position comes on top.
  int values = 1;
};

constexpr int kAnyArity = -1;
// In cycles, as on Zen 3 and Skylake.
constexpr int kPlainLatency = 4;
constexpr int kDivisionLatency = 12;
constexpr int kFunctionLatency = 44;

struct OpInfo {
  Op op;
  std::string_view name;
  OpKind kind = OpKind::kGiven;
  int arity = 0;
  // Instructions for one f32 element, roughly. Decides between holding a value and computing it again.
  int cost = 0;
  // The cheapest function, exp2, costs 4.
  int cpu_latency = cost < 4 ? kPlainLatency : kFunctionLatency;
  std::string_view symbol;  // of an operator; empty for a function
  Precedence precedence = Precedence::kPrimary;
  Typing typing = Typing::kOwn;
  Traits traits;

  // Of a pointwise op.
  HostCode<double> real;
  HostCode<int64_t> integer;
  struct {
    CudaForm real;
    CudaForm integer;
  } cuda;

  // Of a reduction or a scan.
  AccumulatorInfo accumulator;
  // The pointwise op that it folds with. If it finds a position, the comparison by which an element wins.
  std::optional<Op> combiner;
  double identity = 0;
};

const OpInfo& info(Op op);
std::span<const OpInfo> all_ops();

inline bool has(Op op, Trait trait) { return info(op).traits.contains(trait); }
inline bool is_commutative(Op op) { return has(op, Trait::kCommutative); }
inline bool finds_position(Op op) { return has(op, Trait::kFindsPosition); }
inline bool is_pointwise(Op op) { return info(op).kind == OpKind::kPointwise; }
inline bool is_reduction(Op op) { return info(op).kind == OpKind::kReduction; }
inline bool is_scan(Op op) { return info(op).kind == OpKind::kScan; }
inline bool is_sort(Op op) { return info(op).kind == OpKind::kSort; }
inline bool is_scatter(Op op) { return info(op).kind == OpKind::kScatter; }
inline bool accumulates(Op op) { return is_reduction(op) || is_scan(op); }
// Whether an element depends on others of its row, so that a kernel must have that row's axes.
inline bool spans_rows(Op op) { return accumulates(op) || is_sort(op); }
inline bool is_lookup(Op op) { return info(op).kind == OpKind::kLookup; }
inline bool moves_elements(Op op) {
  const OpKind kind = info(op).kind;
  return kind == OpKind::kView || kind == OpKind::kJoin || kind == OpKind::kLookup;
}

// Applies a pointwise op of one or two operands of type `type`. Floats are computed in double precision.
Element apply(Op op, DType type, Element a, Element b = {});

// The result of reducing nothing.
Element identity_of(Op reduction, DType type);

}  // namespace kerf
