#include "harness/report/changes.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "harness/system/text.h"

namespace kerf::harness {
namespace {

constexpr const char* kAbsent = "none";
constexpr size_t kValuesPerSubject = 3;

std::string only_in(const std::vector<std::string>& these, const std::vector<std::string>& others) {
  std::vector<std::string> extra = these;
  std::erase_if(extra,
                [&](const std::string& one) { return std::find(others.begin(), others.end(), one) != others.end(); });
  return extra.empty() ? kAbsent : join(extra, " ");
}

// A name that is decided several times has all its values, in order.
std::string decided_value(const Kernel& kernel, const std::string& name) {
  std::vector<std::string> values;
  for (const Decision& decision : kernel.decisions) {
    if (decision.name == name) values.push_back(decision.value);
  }
  return values.empty() ? kAbsent : join(values, ", ");
}

class ChangeList {
 public:
  void add(Change change) {
    if (texts_.insert(change.text()).second) changes_.push_back(std::move(change));
  }

  void add_if_different(Change change) {
    if (change.from != change.to) add(std::move(change));
  }

  bool empty() const { return changes_.empty(); }

  std::vector<Change> sorted() && {
    std::stable_sort(changes_.begin(), changes_.end(),
                     [](const Change& a, const Change& b) { return a.kind < b.kind; });
    return std::move(changes_);
  }

 private:
  std::vector<Change> changes_;
  std::set<std::string> texts_;
};

void add_decisions(const Kernel& base, const Kernel& head, ChangeList& list) {
  list.add_if_different({Change::kDecision, "scheduler", base.scheduler, head.scheduler});
  if (base.scheduler != head.scheduler) return;  // Another scheduler's decisions are answers to other questions.
  for (const Kernel* side : {&head, &base}) {
    for (const Decision& decision : side->decisions) {
      list.add_if_different({Change::kDecision, decision.name, decided_value(base, decision.name),
                             decided_value(head, decision.name), side == &head ? decision.why : ""});
    }
  }
}

void add_launch(const Launch& base, const Launch& head, ChangeList& list) {
  list.add_if_different({Change::kLaunch, "block size", extent_text(base.block), extent_text(head.block)});
  list.add_if_different({Change::kLaunch, "grid size", extent_text(base.grid), extent_text(head.grid)});
  list.add_if_different(
      {Change::kLaunch, "dynamic shared bytes", std::to_string(base.shared_bytes), std::to_string(head.shared_bytes)});
  list.add_if_different(
      {Change::kLaunch, "cooperative launch", base.cooperative ? "yes" : "no", head.cooperative ? "yes" : "no"});
}

// Only where one launch takes the place of another is it known what changed in it.
void add_other_launches(const Case& base, const Case& head, ChangeList& list) {
  const std::set<Launch>& before = base.other_launches;
  const std::set<Launch>& after = head.other_launches;
  std::vector<Launch> gone;
  std::vector<Launch> come;
  std::set_difference(before.begin(), before.end(), after.begin(), after.end(), std::back_inserter(gone));
  std::set_difference(after.begin(), after.end(), before.begin(), before.end(), std::back_inserter(come));
  if (gone.size() == 1 && come.size() == 1) return add_launch(gone[0], come[0], list);
  if (before != after) list.add({Change::kLaunch, "launches changed"});
}

void add_figures(const KernelPair& pair, ChangeList& list) {
  for (const auto& [subject, figure] :
       {std::pair("registers", &Figures::registers), std::pair("spill bytes", &Figures::spill_bytes),
        std::pair("static shared bytes", &Figures::shared_bytes)}) {
    const std::optional<int> base = pair.base_compiled.figures.*figure;
    const std::optional<int> head = pair.head_compiled.figures.*figure;
    if (base && head) list.add_if_different({Change::kCode, subject, std::to_string(*base), std::to_string(*head)});
  }
}

}  // namespace

std::vector<Change> changes_of(const KernelPair& pair) {
  if (pair.is_equivalent()) return {};
  if (!pair.has_both()) {
    const bool is_gone = pair.base != nullptr;
    if (pair.part_of == nullptr) return {{Change::kKernels, is_gone ? "kernel removed" : "kernel added"}};
    return {{Change::kKernels, is_gone ? "kernels merged" : "kernel split"}};
  }
  const Kernel& base = *pair.base;
  const Kernel& head = *pair.head;
  ChangeList list;
  add_decisions(base, head, list);
  if (list.empty() && !pair.same_meaning) {
    list.add({Change::kCode, head.decisions.empty() ? "code changed" : "code changed under the same decisions"});
  }
  if (pair.same_meaning && !pair.same_ptx) list.add({Change::kCode, "PTX changed under the same source"});
  if (pair.same_meaning && !pair.same_figures) add_figures(pair, list);
  list.add_if_different({Change::kCompiler, "toolkit", base.toolkit, head.toolkit});
  if (base.options != head.options) {
    const Change options{Change::kCompiler, "compile options", only_in(base.options, head.options),
                         only_in(head.options, base.options)};
    list.add(options.from != options.to ? options : Change{Change::kCompiler, "compile options reordered"});
  }
  add_launch(base.launch.value_or(Launch()), head.launch.value_or(Launch()), list);
  return std::move(list).sorted();
}

std::vector<Change> changes_of(const CaseResult& result) {
  if (result.status != Status::kChanged && result.status != Status::kFailed) return {};
  std::vector<const KernelPair*> pairs(result.pairs.size());
  std::iota(pairs.begin(), pairs.end(), result.pairs.data());
  if (result.status == Status::kChanged) pairs.push_back(nullptr);
  return changes_of(result, pairs);
}

std::vector<Change> changes_of(const CaseResult& result, const std::vector<const KernelPair*>& pairs) {
  ChangeList list;
  for (const KernelPair* pair : pairs) {
    if (pair == nullptr) {
      add_other_launches(*result.base, *result.head, list);
      continue;
    }
    if (!pair->has_both()) {
      list.add_if_different({Change::kKernels, "kernels", std::to_string(count_kernels(*result.base)),
                             std::to_string(count_kernels(*result.head))});
    }
    for (Change& change : changes_of(*pair)) list.add(std::move(change));
  }
  return std::move(list).sorted();
}

std::vector<CountedChange> count_changes(const std::vector<std::vector<Change>>& cases) {
  std::map<std::string, CountedChange> by_text;
  std::map<std::string, size_t> by_subject;
  for (const std::vector<Change>& changes : cases) {
    for (const Change& change : changes) {
      ++by_text.try_emplace(change.text(), CountedChange{change}).first->second.cases;
      ++by_subject[change.subject];
    }
  }
  std::vector<CountedChange> counts;
  counts.reserve(by_text.size());
  for (const auto& [text, count] : by_text) counts.push_back(count);
  std::stable_sort(counts.begin(), counts.end(), [&](const CountedChange& a, const CountedChange& b) {
    return std::tie(a.change.kind, by_subject[b.change.subject], a.change.subject, b.cases) <
           std::tie(b.change.kind, by_subject[a.change.subject], b.change.subject, a.cases);
  });
  return counts;
}

std::vector<std::string> describe(const std::vector<CountedChange>& changes) {
  std::vector<std::string> lines;
  for (auto first = changes.begin(); first != changes.end();) {
    const std::string& subject = first->change.subject;
    const auto last =
        std::find_if(first, changes.end(), [&](const CountedChange& c) { return c.change.subject != subject; });
    const size_t values = last - first;
    // Launches follow the sizes, so a few of many values would say nothing.
    const size_t samples = first->change.kind == Change::kLaunch ? 0 : kValuesPerSubject;
    const size_t shown = values <= kValuesPerSubject + 1 ? values : samples;
    for (auto one = first; one != first + shown; ++one)
      lines.push_back(fmt::format("{} in {}", one->change.text(), counted(one->cases, "case")));
    if (shown < values)
      lines.push_back(
          fmt::format("{} changed in {}", subject, counted(values - shown, shown > 0 ? "other way" : "way")));
    first = last;
  }
  return lines;
}

}  // namespace kerf::harness
