// What a node says beside its op, its type and its operands.
#pragma once

#include <bit>
#include <variant>

#include "core/graph/op.h"
#include "core/symbolic/size.h"

namespace kerf {
namespace attr {

struct None {
  bool operator==(const None&) const = default;
};

// Of an input or a scalar, among its kind.
struct Position {
  int position = 0;
  bool operator==(const Position&) const = default;
};

struct Literal {
  Element value;
  // By bits, so that NaN is itself and -0 is not 0.
  bool operator==(const Literal& other) const {
    return std::bit_cast<int64_t>(value) == std::bit_cast<int64_t>(other.value);
  }
};

// The value of a kSize.
struct Extent {
  Size value;
  bool operator==(const Extent&) const = default;
};

// A maximum or minimum that is one side of a clamp, whose gradient differs at the bound.
struct Clamp {
  bool operator==(const Clamp&) const = default;
};

// Keeps b * a apart from a * b, as the schedules of the first release expect.
struct Mirrored {
  bool operator==(const Mirrored&) const = default;
};

struct Reduced {
  std::vector<int> axes;  // ascending
  bool operator==(const Reduced&) const = default;
};

struct Permutation {
  std::vector<int> axes;  // the operand's, for each of the result's
  bool operator==(const Permutation&) const = default;
};

// Of a concat, a flip, a lookup, a scan or a scatter.
struct Axis {
  int axis = 0;
  bool operator==(const Axis&) const = default;
};

// Of a sort.
struct Order {
  int axis = 0;
  bool descending = false;
  bool operator==(const Order&) const = default;
};

struct Slice {
  int axis = 0;
  Size start;
  Size step;
  Size stop;
  bool operator==(const Slice&) const = default;
};

// A negative amount crops.
struct Pad {
  int axis = 0;
  Size before;
  Size after;
  bool operator==(const Pad&) const = default;
};

}  // namespace attr

using Attributes = std::variant<attr::None, attr::Position, attr::Literal, attr::Extent, attr::Clamp, attr::Mirrored,
                                attr::Reduced, attr::Permutation, attr::Axis, attr::Order, attr::Slice, attr::Pad>;

// Whether the op takes them, if its first operand has that rank.
bool attributes_suit(const Attributes& attributes, Op op, int rank);

// The same with each size replaced.
Attributes map_sizes(Attributes attributes, const std::function<Size(const Size&)>& replacement);

uint64_t hash_attributes(const Attributes& attributes);

}  // namespace kerf
