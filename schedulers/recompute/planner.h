// Chooses which values a forward pass saves and which its backward pass computes again (docs/reference/training.md). It
// knows only classes of ops and sizes, so it serves any framework's graphs; training.h applies it to fusions.
//
// The choice is a minimum cut. A value costs its traffic: one read if it is written anyway, else a write and a read. A
// saved byte adds an eighth of a byte for its memory, and arithmetic that is repeated costs the traffic that would take
// as long. Under a budget, the price of memory rises first; if no cut fits, reductions and then opaque ops may be
// computed again. Every budget that can be met is met, but a part of it may stay unused.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace kerf::recompute {

enum class OpClass : uint8_t {
  kInput,      // of the forward pass
  kGradient,   // an input of the backward pass
  kPointwise,  // also fills
  kRandom,     // numbers that come out the same again; others are opaque
  kView,       // shares the storage of its operand, so what is saved and counted is that storage
  kMovement,   // a slice, gather or transpose of its first operand, which has storage of its own when saved
  kReduction,  // if it needs no gradient, it belongs to the forward pass
  kOpaque,     // reads and writes memory itself, as a matrix product does
};

// Whether a value may be computed again. It means nothing for an input or a view. A required one is never saved.
enum class Permission : uint8_t { kByClass, kAllowed, kBanned, kRequired };

struct Value {
  OpClass op_class = OpClass::kPointwise;
  int64_t bytes = 0;
  // Positions of earlier values.
  std::vector<int> operands;
  bool is_forward_result = false;
  bool is_backward_result = false;
  // An input or a result that the backward pass can read although nobody saves it.
  bool is_in_memory = false;
  Permission permission = Permission::kByClass;
  // Earlier values that the backward pass must compute if it computes this one, because it depends on how they round.
  std::vector<int> computed_with;
  // Its users lie on both sides of an opaque op, so a pass that computes it also writes it.
  bool spans_kernels = false;
  // The bytes that the device moves in the time that it takes to compute the value from its operands.
  int64_t arithmetic = 0;
  // An opaque op that can compute its operands as it reads them, so that they need not be in memory.
  bool has_prologue = false;
};

enum class Policy : uint8_t { kMinCut, kSaveAll, kRecomputeAll };

enum class Fate : uint8_t {
  kDropped,     // the backward pass does without it
  kSaved,       // the forward pass writes it for the backward pass
  kRead,        // the backward pass finds it in memory
  kRecomputed,  // both passes compute it
  kBackward,    // only the backward pass has it
};

struct Verdict {
  Fate fate = Fate::kDropped;
  std::string_view why;
};

struct Choice {
  // One for each value.
  std::vector<Verdict> verdicts;
  int64_t saved_bytes = 0;
  // The bytes that are written and read to bring forward values to the backward pass, and its arithmetic as bytes.
  int64_t traffic_bytes = 0;
};

// Throws Error if the policy cannot keep the saved bytes within the budget.
Choice choose(std::span<const Value> values, Policy policy, std::optional<int64_t> budget = std::nullopt);

}  // namespace kerf::recompute
