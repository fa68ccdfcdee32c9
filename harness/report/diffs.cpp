#include "harness/report/diffs.h"

#include <algorithm>
#include <map>
#include <set>

#include "harness/judge/kernel_forms.h"
#include "harness/report/changes.h"
#include "harness/system/digest.h"
#include "harness/system/files.h"
#include "harness/system/libgit2.h"
#include "harness/system/parallel.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

// The lines of a file that a kernel uses, so that its diff shows neither other kernels nor unused helpers.
struct Excerpt {
  std::string text;
  std::vector<int> line_numbers;

  int in_file(int line) const { return line >= 1 && line <= std::ssize(line_numbers) ? line_numbers[line - 1] : 0; }
};

Excerpt excerpt_of(const Kernel* kernel) {
  Excerpt excerpt;
  if (kernel == nullptr) return excerpt;
  const std::string source = read_file(kernel->source.path);
  using Spans = std::vector<std::pair<size_t, size_t>>;
  const Spans spans = kernel->is_dumped() ? normal_form(*kernel).spans : Spans{{0, source.size()}};
  auto span = spans.begin();
  int number = 1;
  for (size_t start = 0, end = 0; start < source.size(); start = end + 1, ++number) {
    end = std::min(source.find('\n', start), source.size());
    while (span != spans.end() && span->first + span->second <= start) ++span;
    if (span == spans.end() || start < span->first) continue;
    std::string line = source.substr(start, end - start);
    std::erase_if(line, [](char c) { return c == '\r' || c == '\0'; });
    // One line added to a CUDA source moves every `.loc` of its PTX.
    if (trim(line).starts_with(".loc ") || trim(line).starts_with(".loc\t")) continue;
    excerpt.text.append(line).append("\n");
    excerpt.line_numbers.push_back(number);
  }
  return excerpt;
}

std::string diff_hunks(const KernelPair& pair) {
  const Excerpt base = excerpt_of(pair.base);
  const Excerpt head = excerpt_of(pair.head);
  git_diff_options options;
  git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = GIT_DIFF_PATIENCE | GIT_DIFF_FORCE_TEXT | GIT_DIFF_IGNORE_WHITESPACE_CHANGE;
  const auto patch = git_make("compare two sources", git_patch_free, git_patch_from_buffers, base.text.data(),
                              base.text.size(), nullptr, head.text.data(), head.text.size(), nullptr, &options);
  std::string hunks;
  for (size_t i = 0; i < git_patch_num_hunks(patch.get()); ++i) {
    const git_diff_hunk* hunk = nullptr;
    size_t lines = 0;
    check_git(git_patch_get_hunk(&hunk, &lines, patch.get(), i), "read a diff");
    hunks += fmt::format("@@ -{},{} +{},{} @@\n", base.in_file(hunk->old_start), hunk->old_lines,
                         head.in_file(hunk->new_start), hunk->new_lines);
    for (size_t j = 0; j < lines; ++j) {
      const git_diff_line* line = nullptr;
      check_git(git_patch_get_line_in_hunk(&line, patch.get(), i, j), "read a diff");
      hunks.append(1, line->origin).append(line->content, line->content_len);
    }
  }
  return printable(hunks);
}

// The words and signs that an edit brings in or takes out. Numbers all count as one word.
std::string edit_pattern(const std::string& hunks) {
  std::string sides[2];
  for (const std::string& line : split(hunks, '\n')) {
    if (line[0] == '-' || line[0] == '+') sides[line[0] == '+' ? 1 : 0].append(line, 1).append("\n");
  }
  std::map<std::string, int> balance;
  for (const int side : {0, 1}) {
    const Tokens tokens(sides[side], Language::kCuda);
    for (int i = 0; i < tokens.size(); ++i) {
      std::string word(tokens[i].kind == Token::kLiteral ? "" : tokens.text(i));
      std::erase_if(word, [](char c) { return c >= '0' && c <= '9'; });
      balance[word] += side == 0 ? -1 : 1;
    }
  }
  Digest pattern;
  for (const auto& [word, surplus] : balance) {
    if (surplus != 0) pattern.add(word).add(surplus > 0 ? "+" : "-");
  }
  return pattern.finish();
}

std::string cause_of(const KernelDiff& diff) {
  const std::vector<Change> changes = changes_of(*diff.pair);
  if (changes.empty() || changes[0].kind == Change::kCode) return edit_pattern(diff.hunks);
  // Later decisions mostly follow from the first.
  return fmt::format("{} {}", diff.pair->either().scheduler, changes[0].subject);
}

std::string kernel_title(const Kernel& kernel) {
  if (!kernel.is_dumped()) return kernel.name;
  return kernel.name.empty() ? kernel.file : kernel.file + ": " + kernel.name;
}

std::string identity_of(const Kernel* kernel) { return kernel != nullptr ? kernel->source.hash + kernel->name : "-"; }

}  // namespace

std::vector<KernelDiff> collect_diffs(const Comparison& comparison) {
  std::vector<KernelDiff> diffs;
  std::map<std::string, size_t> positions;
  for (const CaseResult& result : comparison.cases) {
    for (const KernelPair& pair : result.pairs) {
      if (!result.differs() || pair.is_equivalent()) continue;
      const auto [position, is_new] = positions.emplace(identity_of(pair.base) + identity_of(pair.head), diffs.size());
      if (is_new) diffs.push_back({&pair});
      std::vector<const CaseResult*>& cases = diffs[position->second].cases;
      if (cases.empty() || cases.back() != &result) cases.push_back(&result);
    }
  }
  parallel_for(diffs.size(), [&](size_t i) {
    if (!diffs[i].pair->same_meaning) diffs[i].hunks = diff_hunks(*diffs[i].pair);
  });
  return diffs;
}

std::vector<DiffGroup> group_diffs(const std::vector<KernelDiff>& diffs) {
  // A diff of code says more than none, however small.
  const auto size_of = [](const KernelDiff& diff) { return diff.hunks.empty() ? SIZE_MAX : diff.hunks.size(); };
  std::vector<DiffGroup> groups;
  std::map<std::string, size_t> positions;
  std::set<std::pair<size_t, const CaseResult*>> members;
  for (const KernelDiff& diff : diffs) {
    const auto [position, is_new] = positions.emplace(cause_of(diff), groups.size());
    if (is_new) groups.push_back({&diff});
    DiffGroup& group = groups[position->second];
    if (size_of(diff) < size_of(*group.smallest)) group.smallest = &diff;
    for (const CaseResult* result : diff.cases) group.cases += members.emplace(position->second, result).second ? 1 : 0;
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const DiffGroup& a, const DiffGroup& b) { return a.cases > b.cases; });
  return groups;
}

std::string kernel_title(const KernelPair& pair) {
  std::string title = kernel_title(pair.either());
  if (pair.part_of != nullptr)
    return title + (pair.base != nullptr ? ", merged into " : ", split from ") + pair.part_of->name;
  return pair.has_both() && kernel_title(*pair.base) != title ? kernel_title(*pair.base) + " -> " + title : title;
}

std::string case_title(const CaseKey& key) { return key.device.empty() ? key.name : key.name + " on " + key.device; }

std::string render_diff_file(const std::vector<KernelDiff>& diffs) {
  std::string text;
  for (const KernelDiff& diff : diffs) {
    if (diff.hunks.empty()) continue;
    for (const CaseResult* result : diff.cases) text += fmt::format("# {}\n", printable(case_title(result->key)));
    const auto side = [](const Kernel* kernel) {
      return kernel != nullptr ? printable(kernel_title(*kernel)) : "(none)";
    };
    text += fmt::format("--- base/{}\n+++ head/{}\n{}\n", side(diff.pair->base), side(diff.pair->head), diff.hunks);
  }
  return text;
}

}  // namespace kerf::harness
