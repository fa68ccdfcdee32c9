#include "harness/report/alignment.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "harness/report/line_diff.h"

namespace kerf::harness {
namespace {

constexpr int kNone = -1;
// Outweighs any number of uses: a name without a number was chosen, and means the same on both sides.
constexpr int kChosenNameBonus = 1 << 20;

size_t mixed(size_t hash, size_t more) { return hash * 1'000'003 + more; }

// A text as lines of tokens, in which each variable is known by the token that first names it.
struct Side {
  Side(const Outline& outline, Language language) : tokens(outline.tokens), variables(tokens.size(), kNone) {
    // A helper's name says what it does, but in PTX it is mangled with the kernel's number.
    std::unordered_set<std::string_view> free_names;
    for (const Declaration& declaration : outline.declarations) {
      if (declaration.is_kernel || (language == Language::kPtx && !declaration.keeps_name))
        free_names.insert(declaration.names.begin(), declaration.names.end());
    }
    std::unordered_map<int, int> locals;
    std::unordered_map<std::string_view, int> globals;
    for (int i = 0; i < tokens.size(); ++i) {
      const Meaning& meaning = outline.meanings[i];
      if (meaning.kind == Meaning::kLocal) {
        variables[i] = locals.try_emplace(meaning.local, i).first->second;
      } else if (meaning.kind == Meaning::kGlobal && free_names.contains(tokens.text(i))) {
        variables[i] = globals.try_emplace(tokens.text(i), i).first->second;
      }
      if (i == 0 || tokens[i].starts_line) lines.emplace_back();
      Line& line = lines.back();
      line.shape =
          mixed(line.shape, std::hash<std::string_view>()(variables[i] == kNone ? tokens.text(i) : meaning.detail));
      if (variables[i] != kNone) line.mentions.push_back(i);
    }
  }

  // A line for each line, without its names. With `origins`, a name counts as the shape of the line that brought it
  // in, which tells like instructions apart.
  std::string shapes(bool origins) const {
    std::vector<size_t> origin_of(tokens.size());
    std::string text;
    for (const Line& line : lines) {
      size_t shape = mixed(line.shape, line.mentions.size());
      for (const int mention : line.mentions) {
        origin_of[mention] = line.shape;
        if (origins) shape = mixed(shape, origin_of[variables[mention]]);
      }
      text.append(std::to_string(shape)).append("\n");
    }
    return text;
  }

  struct Line {
    size_t shape = 0;
    std::vector<int> mentions;
  };

  const Tokens& tokens;
  std::vector<int> variables;  // For each token.
  std::vector<Line> lines;
};

using Counterparts = std::pair<int, int>;

// Lines of the same shape vote for the variables that stand in the same places. Most votes first.
std::vector<Counterparts> rank_counterparts(const Side& base, const Side& head) {
  std::vector<std::pair<Counterparts, int>> votes;
  for (const bool origins : {true, false}) {
    for (const LinePair& line : diff_lines(base.shapes(origins), head.shapes(origins))) {
      if (line.is_edit()) continue;
      const std::vector<int>& before = base.lines[line.base].mentions;
      const std::vector<int>& after = head.lines[line.head].mentions;
      for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
        const Counterparts pair{base.variables[before[i]], head.variables[after[i]]};
        const bool is_definition = pair == Counterparts(before[i], after[i]);
        votes.emplace_back(pair, (origins ? 4 : 2) * (is_definition ? 2 : 1));
      }
    }
  }
  std::vector<std::pair<int, Counterparts>> ranked;
  std::sort(votes.begin(), votes.end());
  for (auto vote = votes.begin(); vote != votes.end();) {
    const Counterparts pair = vote->first;
    int count = 0;
    for (; vote != votes.end() && vote->first == pair; ++vote) count += vote->second;
    const std::string_view name = base.tokens.text(pair.first);
    const int bonus = name.find_first_of("0123456789") == std::string_view::npos ? kChosenNameBonus : 1;
    ranked.emplace_back(-count - (name == head.tokens.text(pair.second) ? bonus : 0), pair);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<Counterparts> pairs(ranked.size());
  std::transform(ranked.begin(), ranked.end(), pairs.begin(), [](const auto& one) { return one.second; });
  return pairs;
}

}  // namespace

Alignment align_names(std::string_view base_text, const Outline& base, const Outline& head, Language language) {
  const Side before(base, language);
  const Side after(head, language);
  Alignment alignment;
  std::vector<std::string_view> new_names(base.tokens.size());
  std::vector<bool> is_taken(head.tokens.size());
  std::unordered_set<std::string_view> reassigned;
  for (const auto& [variable, counterpart] : rank_counterparts(before, after)) {
    if (!new_names[variable].empty() || is_taken[counterpart]) continue;
    is_taken[counterpart] = true;
    new_names[variable] = head.tokens.text(counterpart);
    if (new_names[variable] == base.tokens.text(variable)) continue;
    reassigned.insert(new_names[variable]);
    ++alignment.renamed;
  }

  const char* copied_to = base_text.data();
  for (int i = 0; i < base.tokens.size(); ++i) {
    if (before.variables[i] == kNone) continue;
    const std::string_view name = base.tokens.text(i);
    const std::string_view new_name = new_names[before.variables[i]];
    alignment.text.append(copied_to, name.data()).append(new_name.empty() ? name : new_name);
    // Without a counterpart, it must not pass for the variable that now has its name.
    if (new_name.empty() && reassigned.contains(name)) alignment.text += "_old";
    copied_to = name.data() + name.size();
  }
  alignment.text.append(copied_to, base_text.data() + base_text.size());
  return alignment;
}

}  // namespace kerf::harness
