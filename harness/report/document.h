#pragma once

// A report as plain data. It is composed once, and each output format only lays it out.

#include "harness/judge/verdict.h"
#include "harness/report/findings.h"

namespace kerf::harness {

struct Block {
  enum Kind { kHeading, kSubheading, kLines, kTable, kLog, kDiff };

  Kind kind = kLines;
  std::string text;                            // Never markup, whatever it holds.
  std::vector<std::vector<std::string>> rows;  // A table's, with the heading first.
};

struct Document {
  Verdict verdict;
  std::vector<Block> blocks;
};

// How much is shown. The report says what it left out.
struct Limits {
  size_t rows = 0;
  size_t diffs = 0;
  size_t diff_lines = 0;
};

Document compose(const Comparison& comparison, const Verdict& verdict, const Analysis& analysis, const Limits& limits);

std::string render_terminal(const Document& document, bool in_colour);
// Leaves out the blocks that would take it beyond `most_bytes`, and says so.
std::string render_markdown(const Document& document, size_t most_bytes = SIZE_MAX);

}  // namespace kerf::harness
