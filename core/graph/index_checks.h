// Every index of a lookup or a scatter is checked, whether or not its element is used. Were it otherwise, a call would
// fail or not by where its kernels are cut.
#pragma once

#include "core/graph/program.h"

namespace kerf {

struct Lookup {
  // As the graph has it, with the program's operands.
  Node node;
  NodeId became = 0;
};

// The nodes of which every element is sure to be computed. Any tensor of a general program may be empty.
std::vector<bool> computed_whole(const Program& program);

// Adds an effect that checks the indices, for each lookup that the program may compute only in part.
void add_index_checks(Program& program, std::span<const Lookup> lookups);

// A kernel reads element 0 in place of a bad index's, so an empty axis must be refused before. Throws Error.
void refuse_lookups_in_nothing(const Graph& graph, const SymbolValues& symbols);

}  // namespace kerf
