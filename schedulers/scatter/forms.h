// Decides how each scatter is done. Unlike other decisions this one comes before the cuts, for it changes the program.
#pragma once

#include "schedulers/controls.h"
#include "schedulers/scheduler.h"

namespace kerf {

struct DecidedScatter {
  // What stands for it in the new program.
  NodeId result = 0;
  std::vector<Decision> decisions;
  std::vector<const Site*> branches;
};

// In the order of the old nodes. A program without scatters stays as it is.
std::vector<DecidedScatter> give_scatters_forms(Program& program, const Target& target, const Controls& controls);

}  // namespace kerf
