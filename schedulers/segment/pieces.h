// The smallest parts that a program can be cut into. Each is certain to make a kernel, and segments are unions of them.
//
// A piece is a root and all that it is computed from, back to inputs and other pieces' roots. A value that is
// cheaper to compute again than to store is no root, and so is in every piece that needs it.
#pragma once

#include "core/kernel/segment.h"

namespace kerf {

struct Piece {
  NodeId root = 0;
  std::vector<NodeId> nodes;
  std::vector<NodeId> reads;
};

class Pieces {
 public:
  // `scores` marks the nodes that each reader computes again, however much work that is (scores.h).
  explicit Pieces(const Program& program, const std::vector<bool>& scores = {});

  const Program& program() const { return program_; }
  // Producers come before their consumers.
  const std::vector<Piece>& all() const { return pieces_; }
  // The piece whose root the node is, or -1.
  int producer_of(NodeId id) const { return producers_[id]; }
  const std::vector<int>& readers_of(NodeId id) const { return readers_[id]; }
  bool is_output(NodeId id) const { return output_positions_[id] >= 0; }
  // Whether a piece only scales or combines reduced values, which is best done once, where they are reduced.
  bool is_epilogue(int piece) const { return epilogues_[piece]; }

  // Whether a kernel that has its readers too computes it several times.
  bool is_repeated(int piece) const { return repeated_[pieces_[piece].root]; }
  // Whether it reads and gives only single elements.
  bool is_scalar(int piece) const;
  // Whether the program does the same to each of a list of tensors, as an optimiser does.
  bool has_many_tensors() const { return has_many_tensors_; }

  // Where other kernels find an input or a root.
  Buffer home_of(NodeId id) const;
  // `members` is sorted. An update goes to a buffer of its own.
  Segment join(const std::vector<int>& members) const;

 private:
  std::vector<bool> find_boundaries(const std::vector<bool>& scores);
  void wait_for_readers(NodeId scatter);
  Buffer dense_buffer(Buffer::Role role, int id, std::string name, DType dtype, NodeId node) const;

  const Program& program_;
  std::vector<Piece> pieces_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> output_positions_;  // or -1; each output of a program is a node of its own
  std::vector<bool> epilogues_;
  std::vector<bool> finishes_reduction_;
  std::vector<bool> repeated_;
  bool has_many_tensors_ = false;
};

}  // namespace kerf
