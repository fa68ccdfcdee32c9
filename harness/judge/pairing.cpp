#include "harness/judge/pairing.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <unordered_map>
#include <utility>

#include "harness/judge/kernel_forms.h"

namespace kerf::harness {
namespace {

// Kernels with less in common are shown as one removed and one added.
constexpr double kLeastSimilarity = 0.3;

using Words = std::vector<std::string>;

// Sorted. A dump names no ops, so the words of its code stand in.
Words ops_of(const Kernel& kernel) {
  if (kernel.ops.empty()) return normal_form(kernel).vocabulary;
  Words ops = kernel.ops;
  std::sort(ops.begin(), ops.end());
  return ops;
}

double jaccard_index(const Words& a, const Words& b) {
  size_t shared = 0;
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    const int order = a[i].compare(b[j]);
    shared += order == 0 ? 1 : 0;
    i += order <= 0 ? 1 : 0;
    j += order >= 0 ? 1 : 0;
  }
  return shared == 0 ? 0 : static_cast<double>(shared) / static_cast<double>(a.size() + b.size() - shared);
}

bool are_comparable(const Kernel& a, const Kernel& b) {
  return a.source.language == b.source.language && a.name.empty() == b.name.empty();
}

std::string launch_key(const Kernel& kernel) {
  const Launch launch = kernel.launch.value_or(Launch());
  return fmt::format(" {} {} {} {} {} {} {} {}", launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
                     launch.block[1], launch.block[2], launch.shared_bytes, launch.cooperative);
}

// Of nvFuser's kernels, this is the index type.
std::string decisions_key(const Kernel& kernel) {
  std::string key;
  for (const Decision& decision : kernel.decisions) key += decision.value + "\n";
  return key;
}

bool may_agree(const Figures& a, const Figures& b) {
  const auto agree = [&](std::optional<int> Figures::*figure) {
    return !(a.*figure) || !(b.*figure) || a.*figure == b.*figure;
  };
  return agree(&Figures::registers) && agree(&Figures::spill_bytes) && agree(&Figures::shared_bytes);
}

Compilation stored_compilation(const Kernel* kernel) {
  if (kernel == nullptr) return {};
  return {.figures = parse_figures(kernel->ptxas_log, kernel->name), .ptx_file = kernel->ptx ? kernel->ptx->path : ""};
}

// What the kernels were compiled to may differ though their sources do not.
void weigh_stored_results(KernelPair& pair) {
  pair.base_compiled = stored_compilation(pair.base);
  pair.head_compiled = stored_compilation(pair.head);
  if (!pair.has_both()) return;
  const Kernel& base = *pair.base;
  const Kernel& head = *pair.head;
  pair.same_figures = may_agree(pair.base_compiled.figures, pair.head_compiled.figures);
  pair.same_meaning &= decisions_key(base) == decisions_key(head);
  if (!pair.same_meaning || !base.ptx || !head.ptx) return;
  pair.same_ptx = have_same_ptx(base, head);
  if (!pair.same_ptx) pair.same_meaning = normal_form(base).fingerprint == normal_form(head).fingerprint;
}

class Matcher {
 public:
  Matcher(const std::vector<Kernel>& base, const std::vector<Kernel>& head) {
    for (const Kernel& kernel : base) unpaired_base_.push_back(&kernel);
    for (const Kernel& kernel : head) pairs_.push_back({.head = &kernel});
  }

  std::vector<KernelPair> run() {
    // The first two passes read no source, and usually leave little.
    pair_equal([](const Kernel& k) { return k.source.hash + k.name + launch_key(k); });
    pair_equal([](const Kernel& k) { return k.unnamed_hash.empty() ? "" : k.unnamed_hash + launch_key(k); });
    // Where there is PTX, it tells whether the helpers matter, and they need not be parsed.
    pair_equal([](const Kernel& k) { return k.ptx ? body_fingerprint(k) + k.unnamed_ptx_hash + launch_key(k) : ""; });
    pair_equal([](const Kernel& k) { return normal_form(k).fingerprint + launch_key(k); });
    pair_equal([](const Kernel& k) { return normal_form(k).fingerprint; });
    pair_equal([](const Kernel& k) { return k.ptx ? body_fingerprint(k) : ""; });
    pair_similar();
    for (const Kernel* removed : unpaired_base_) pairs_.push_back({.base = removed});
    for (KernelPair& pair : pairs_) {
      if (!pair.has_both()) pair.part_of = find_whole(pair);
      if (!pair.either().unnamed_hash.empty()) weigh_stored_results(pair);
    }
    return std::move(pairs_);
  }

 private:
  // An empty key is equal to none.
  void pair_equal(const std::function<std::string(const Kernel&)>& key_of) {
    std::unordered_map<std::string, std::deque<size_t>> waiting;
    for (size_t i = 0; i < unpaired_base_.size(); ++i) waiting[key_of(*unpaired_base_[i])].push_back(i);
    waiting.erase("");
    for (KernelPair& pair : pairs_) {
      if (pair.base != nullptr || waiting.empty()) continue;
      const auto equal = waiting.find(key_of(*pair.head));
      if (equal == waiting.end() || equal->second.empty()) continue;
      pair.base = std::exchange(unpaired_base_[equal->second.front()], nullptr);
      pair.same_meaning = true;
      equal->second.pop_front();
    }
    std::erase(unpaired_base_, nullptr);
  }

  void pair_similar() {
    struct Candidate {
      double score;
      size_t base;
      KernelPair* pair;
    };
    std::vector<Words> base_ops(unpaired_base_.size());
    std::transform(unpaired_base_.begin(), unpaired_base_.end(), base_ops.begin(),
                   [](const Kernel* k) { return ops_of(*k); });
    const bool is_one_against_one =
        unpaired_base_.size() == 1 &&
        std::count_if(pairs_.begin(), pairs_.end(), [](const KernelPair& pair) { return pair.base == nullptr; }) == 1;

    std::vector<Candidate> candidates;
    for (KernelPair& pair : pairs_) {
      if (pair.base != nullptr) continue;
      const Words head_ops = ops_of(*pair.head);
      for (size_t i = 0; i < unpaired_base_.size(); ++i) {
        const Kernel& base = *unpaired_base_[i];
        if (!are_comparable(base, *pair.head)) continue;
        const double similarity = jaccard_index(base_ops[i], head_ops);
        // Names are often numbers in disguise, so they count for little.
        const double hints = (base.name == pair.head->name ? 0.02 : 0) + (base.file == pair.head->file ? 0.01 : 0) +
                             (base.scheduler == pair.head->scheduler ? 0.01 : 0);
        if (similarity >= kLeastSimilarity || base.name == pair.head->name || is_one_against_one) {
          candidates.push_back({similarity + hints, i, &pair});
        }
      }
    }
    std::stable_sort(candidates.begin(), candidates.end(), [](auto& a, auto& b) { return a.score > b.score; });
    for (const Candidate& candidate : candidates) {
      if (candidate.pair->base == nullptr)
        candidate.pair->base = std::exchange(unpaired_base_[candidate.base], nullptr);
    }
    std::erase(unpaired_base_, nullptr);
  }

  const Kernel* find_whole(const KernelPair& lone) const {
    if (lone.either().ops.empty()) return nullptr;
    const Words part = ops_of(lone.either());
    for (const KernelPair& other : pairs_) {
      const Kernel* whole = lone.base != nullptr ? other.head : other.base;
      if (whole == nullptr || other.same_meaning) continue;
      const Words ops = ops_of(*whole);
      if (ops.size() > part.size() && std::includes(ops.begin(), ops.end(), part.begin(), part.end())) return whole;
    }
    return nullptr;
  }

  std::vector<const Kernel*> unpaired_base_;
  std::vector<KernelPair> pairs_;
};

}  // namespace

bool KernelPair::is_equivalent() const {
  if (!has_both() || !same_launch()) return false;
  return (same_meaning && same_compiler() && same_ptx && same_figures) ||
         (!base_compiled.machine_code.empty() && base_compiled.machine_code == head_compiled.machine_code);
}

bool are_identical(const std::vector<Kernel>& base, const std::vector<Kernel>& head) {
  return std::equal(base.begin(), base.end(), head.begin(), head.end(), [](const Kernel& a, const Kernel& b) {
    const KernelPair pair{&a, &b};
    return a.source.hash == b.source.hash && a.name == b.name && pair.same_launch() && pair.same_compiler() &&
           (!a.ptx || !b.ptx || a.unnamed_ptx_hash == b.unnamed_ptx_hash) &&
           (a.ptxas_log == b.ptxas_log || may_agree(stored_compilation(&a).figures, stored_compilation(&b).figures));
  });
}

std::vector<KernelPair> pair_kernels(const std::vector<Kernel>& base, const std::vector<Kernel>& head) {
  return Matcher(base, head).run();
}

}  // namespace kerf::harness
