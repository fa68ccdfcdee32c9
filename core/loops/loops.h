// A scheduled kernel as one thread's program: loops, guards, accesses and exchanges. Emitters only spell it out.
#pragma once

#include <array>
#include <variant>

#include "core/kernel/kernel.h"
#include "core/support/names.h"

namespace kerf {

// A variable of the loops, which takes the multiples of `step` below `extent`.
Index new_variable(Names& names, std::string_view wish, const Size& extent, int64_t step = 1);

}  // namespace kerf

namespace kerf::loops {

struct Type {
  DType dtype = DType::kF32;
  // From 1 up it is a pack: lanes that lie together as they do in memory.
  int lanes = 0;
  // Makes it the accumulator of that reduction.
  std::optional<Op> reduction;
};

// As a Scalar, but a tree over named things: kScalar is the variable `name[at]`, kLoad reads the memory `name`, and a
// reduction is the result of the accumulator `name[at]`.
struct Expression {
  Op op = Op::kScalar;
  DType dtype = DType::kF32;
  DType stored = DType::kF32;
  std::string name;
  std::vector<Index> at;
  std::vector<Expression> operands;
  Index index;
  Mask mask;
  Element constant;
  // Whether the lanes of a vector may differ.
  bool per_lane = false;
};

struct Variable {
  std::string name;
  std::vector<Index> at;
};

// `lanes` elements from `offset` on, `width` at a time.
struct Address {
  std::string memory;
  DType dtype = DType::kF32;
  Index offset;
  Mask mask;
  int lanes = 1;
  int width = 1;
  // Whether a store passes the caches by.
  bool streams = false;
  // Of a vector that may be partial: which values of `lane` it has.
  Mask lane_mask;
  Index lane;
};

struct Pointer {
  std::string memory;
  Index offset;
};

struct Statement;
using Block = std::vector<Statement>;

// Of a loop whose first statement only starts copies into the slot `stage` of shared memory. pipeline_loops() runs it
// for later turns.
struct Pipeline {
  Index stage;
  // The turns after its own for which a slot is still being read.
  int lag = 0;
  // If set, the copies are tensor copies, and each slot has one of these barriers in shared memory to arrive at.
  std::string arrivals;
};

struct For {
  // Where every variable is a whole vector, as on a CPU, the lanes take one turn together.
  enum Kind : uint8_t { kSerial, kUnrolled, kLanes };
  Index counter;
  Index begin;
  Index end;
  Size step = 1;
  Kind kind = kSerial;
  Block body;
  // Bounds the turns, where the range of `begin` and `end` would overstate them.
  std::optional<Size> trips;
  std::optional<Pipeline> pipeline;
};

struct If {
  Mask mask;
  Block body;
  // Where this holds, so do `mask` and the masks of all lanes in `body`. An unrolled loop then drops the test.
  Mask known;
  Block otherwise;
};

// Of a helper of the target's library. What only one target can do is such a call, so every emitter spells all
// statements.
struct Call {
  enum Effect : uint8_t {
    kNone,
    kBarrier,
    kBarrierOrExit,  // the block ends where the call gives false
  };
  std::string_view helper;
  std::vector<std::string> template_arguments;
  std::vector<std::variant<Index, Variable, Pointer>> arguments;
  Effect effect = kNone;
  std::optional<Variable> result;
};

// clang-format off
// Accumulators start empty. Memory is an array that is loaded from and stored to. The entries of `is_one_result` are
// merged in the end, so any may take another's terms.
struct Declare { std::string name; Type type; std::vector<int> extents; bool is_memory = false; bool is_one_result = false; };
// Names an index, or an integer that is used as one.
struct Let { Index name; std::variant<Index, Expression> value; };
// Names the lesser of two indices.
struct Clip { Index name; Index value; Index limit; };
// What `can_go_first` reads only memory that the statements around it leave alone, and has a register of its own.
struct Assign { Variable to; Expression value; bool declares; bool can_go_first = false; };
// Gives a pack, of zeros outside the masks.
struct Load { Variable to; Address from; bool declares; bool can_go_first = false; };
// Rounds. Several lanes come from an array.
struct Store { Address to; Expression value; };
struct Accumulate { Variable accumulator; std::vector<Expression> operands; };
struct Reset { Variable accumulator; };
struct Publish { Variable accumulator; std::string memory; Index offset; };
struct Merge { Variable accumulator; std::string memory; Index offset; bool from_other_block; };
// For the reader of the source. It names no size and none of the user's words, so it never parts two equal kernels.
struct Comment { std::string text; };
// clang-format on

struct Statement {
  std::variant<For, If, Declare, Let, Clip, Assign, Load, Store, Accumulate, Reset, Publish, Merge, Call, Comment> is;
};

// Runs `body` for each value of `block`, in any order. It sees only the parameters, and the grids before it are done.
struct Grid {
  std::string name;
  // In the end 0 if nothing uses it, as is the function's `thread`.
  Index block;
  Size blocks;
  Index lane;
  Block body;
};

// What the host passes for a parameter.
struct Argument {
  enum class Kind : uint8_t {
    kBuffer,
    kWorkspace,  // `offset` bytes into memory that lasts for one launch
    kCounters,   // likewise, but zero before the first launch, and fit for the next after each
    kFault,      // a word that receives the node whose index was out of range
    kNumber,     // the value of `node`, or `constant` if that is -1
    kConstant,
    kTensorMap,  // as kBuffer, but the launch puts one of its maps in the place of the address
  };
  Kind kind = Kind::kConstant;
  Buffer buffer;
  int64_t offset = 0;
  NodeId node = 0;
  DType dtype = DType::kI32;
  std::array<uint32_t, 3> constant{};
  int bytes = 8;     // 12 for a divisor
  std::string name;  // of its parameter
};

struct Parameter {
  std::string name;
  Type type;
  bool writable = false;
  Argument argument;
};

struct SharedArray {
  std::string name;
  Type type;
  Size offset;
  // Whether a thread reads what another wrote, and place_barriers() is to see to that.
  bool crosses_threads = true;
};

// A tensor as the unit that copies tiles sees it, the contiguous axis first and in elements.
struct TensorMap {
  size_t argument = 0;
  int element_bytes = 0;
  int64_t offset = 0;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
  std::vector<int> tile;
  int swizzle = 0;  // as in SharedLayout
};

constexpr size_t kMaxTensorMaps = 8;
constexpr size_t kMaxTensorMapRank = 5;

struct Launch {
  int64_t blocks = 1;
  int threads = 1;
  int64_t shared_bytes = 0;
  bool cooperative = false;
  int64_t workspace_bytes = 0;
  int64_t counters = 0;
  std::vector<TensorMap> maps;
};

struct Function {
  std::string name;
  Names names;
  bool wide_index = false;
  int blocks_per_sm = 0;
  int blocks_per_cluster = 1;
  // Of every variable on a CPU, and 0 on a GPU.
  int lanes = 0;
  Launch launch;
  std::vector<Parameter> parameters;
  std::vector<SharedArray> shared;
  // The thread's number in its block.
  Index thread;
  // A GPU's kernel has one.
  std::vector<Grid> grids;
};

void append(Block& block, Block more);
Block only(Statement statement);
Block guarded(Mask mask, Block body, Mask known = {});
// `body` after a comment, unless it is empty.
Block commented(std::string text, Block body);

std::string to_string(const Function& function);

}  // namespace kerf::loops
