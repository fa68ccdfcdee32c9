#include "harness/report/diffs.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/report/alignment.h"
#include "harness/report/line_diff.h"
#include "harness/system/files.h"
#include "harness/system/parallel.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

constexpr int kContext = 3;
constexpr int kWideContext = 40;

size_t count_edits(const std::vector<LinePair>& lines) {
  return std::count_if(lines.begin(), lines.end(), [](const LinePair& line) { return line.is_edit(); });
}

TextDiff laid_out(const std::vector<LinePair>& lines, const Excerpt& base, const Excerpt& head) {
  return {unified_hunks(lines, base, head, kContext), unified_hunks(lines, base, head, kWideContext)};
}

std::string kernel_title(const Kernel& kernel) {
  if (!kernel.is_dumped()) return kernel.name;
  return kernel.name.empty() ? kernel.file : kernel.file + ": " + kernel.name;
}

std::string identity_of(const Kernel* kernel) { return kernel != nullptr ? kernel->source.hash + kernel->name : "-"; }

}  // namespace

TextDiff diff_code(const Excerpt& base, const Excerpt& head, Language language, bool wants_pattern) {
  const std::vector<LinePair> as_written = diff_lines(base.text, head.text);
  if (base.text.empty() || head.text.empty()) return laid_out(as_written, base, head);
  const Outline before(base.text, language, Outline::kMeanings);
  const Outline after(head.text, language, Outline::kMeanings);
  const Alignment alignment = align_names(base.text, before, after, language);
  const std::vector<LinePair> aligned = alignment.renamed > 0 ? diff_lines(alignment.text, head.text) : as_written;
  // Other names must make a diff shorter, and never make it vanish.
  const bool helps = count_edits(aligned) > 0 && count_edits(aligned) < count_edits(as_written);
  TextDiff diff =
      helps ? laid_out(aligned, {alignment.text, base.line_numbers}, head) : laid_out(as_written, base, head);
  diff.renamed = helps ? alignment.renamed : 0;
  if (wants_pattern) diff.pattern = edit_pattern(before, after);
  return diff;
}

TextDiff diff_text(std::string_view base, std::string_view head) {
  const Excerpt before = excerpt_of(base);
  const Excerpt after = excerpt_of(head);
  return laid_out(diff_lines(before.text, after.text), before, after);
}

std::optional<TextDiff> diff_ptx(const KernelPair& pair) {
  std::array<Excerpt, 2> sides;
  for (const int side : {0, 1}) {
    if ((side == 0 ? pair.base : pair.head) == nullptr) continue;
    const std::string& file = (side == 0 ? pair.base_compiled : pair.head_compiled).ptx_file;
    if (!fs::is_regular_file(file)) return std::nullopt;
    sides[side] = excerpt_of(read_file(file));
  }
  return diff_code(sides[0], sides[1], Language::kPtx, /*wants_pattern=*/false);
}

Diffs::Diffs(const Comparison& comparison) {
  std::map<std::string, size_t> by_identity;
  for (const CaseResult& result : comparison.cases) {
    for (const KernelPair& pair : result.pairs) {
      if (!result.differs() || pair.is_equivalent()) continue;
      const auto [position, is_new] = by_identity.emplace(identity_of(pair.base) + identity_of(pair.head), all.size());
      if (is_new) all.push_back({&pair});
      positions[&pair] = position->second;
      std::vector<const CaseResult*>& cases = all[position->second].cases;
      if (cases.empty() || cases.back() != &result) cases.push_back(&result);
    }
  }
  parallel_for(all.size(), [&](size_t i) {
    const KernelPair& pair = *all[i].pair;
    if (pair.same_meaning) return;
    const std::array<Excerpt, 2> excerpts = excerpts_of(pair);
    all[i].source = diff_code(excerpts[0], excerpts[1], pair.either().source.language);
  });
}

std::string kernel_title(const KernelPair& pair) {
  std::string title = kernel_title(pair.either());
  if (pair.part_of != nullptr)
    return title + (pair.base != nullptr ? ", merged into " : ", split from ") + pair.part_of->name;
  return pair.has_both() && kernel_title(*pair.base) != title ? kernel_title(*pair.base) + " -> " + title : title;
}

std::string case_title(const CaseKey& key) { return key.device.empty() ? key.name : key.name + " on " + key.device; }

std::string render_diff_file(const Diffs& diffs) {
  std::string text;
  for (const KernelDiff& diff : diffs.all) {
    if (diff.source.hunks.empty()) continue;
    for (const CaseResult* result : diff.cases) text += fmt::format("# {}\n", printable(case_title(result->key)));
    const auto side = [](const Kernel* kernel) {
      return kernel != nullptr ? printable(kernel_title(*kernel)) : "(none)";
    };
    text +=
        fmt::format("--- base/{}\n+++ head/{}\n{}\n", side(diff.pair->base), side(diff.pair->head), diff.source.hunks);
  }
  return text;
}

}  // namespace kerf::harness
