#pragma once

#include "harness/judge/comparison.h"

namespace kerf::harness {

// One difference between two texts, with all the cases that show it.
struct KernelDiff {
  const KernelPair* pair = nullptr;  // Of the first case.
  std::vector<const CaseResult*> cases;
  std::string hunks;  // Unified format. Empty if only the launch or the compiler differs.
};

// Each distinct diff, in the order of the cases.
std::vector<KernelDiff> collect_diffs(const Comparison& comparison);

// Diffs with one cause: the same decisions changed, or else the same edit was made.
struct DiffGroup {
  const KernelDiff* smallest = nullptr;
  size_t cases = 0;
};

// The group with most cases first.
std::vector<DiffGroup> group_diffs(const std::vector<KernelDiff>& diffs);

// "softmax" or "kernel_1.cu: softmax"; "a -> b" if the two sides' differ.
std::string kernel_title(const KernelPair& pair);
// "Softmax.Masked on emu:h100"
std::string case_title(const CaseKey& key);

// All diffs in full, for a pager.
std::string render_diff_file(const std::vector<KernelDiff>& diffs);

}  // namespace kerf::harness
