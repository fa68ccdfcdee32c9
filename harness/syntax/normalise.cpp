#include "harness/syntax/normalise.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "harness/syntax/outline.h"
#include "harness/system/digest.h"
#include "harness/system/text.h"

namespace kerf::harness {

Outline::Outline(std::string_view source, Language language, Depth wanted)
    : depth(wanted), tokens(source, language), meanings(tokens.size()) {
  if (language == Language::kPtx) {
    outline_ptx(*this);
  } else {
    outline_cpp(*this, language);
  }
}

namespace {

constexpr std::string_view kUnnamedKernel = "(unnamed)";

// A file may overload these, and still mean the built-in where it uses the name. Replacing `max` with `min`
// throughout is then no renaming.
bool may_be_built_in(std::string_view name) {
  static const std::vector<std::string> words = split(
      "abs acos acosh asin asinh atan atan2 atanh cbrt ceil clamp copysign cos cosh cospi erf erfc erfcx erfinv exp "
      "exp10 exp2 expm1 fabs fdim fdivide floor fma fmax fmin fmod frexp hypot ilogb isfinite isinf isnan labs ldexp "
      "lgamma llabs llmax llmin llrint llround log log10 log1p log2 logb lrint lround max min modf nan nearbyint "
      "nextafter normcdf normcdfinv pow rcbrt remainder remquo rint round rsqrt scalbn signbit sin sincos sinh sinpi "
      "sqrt tan tanh tgamma trunc ullmax ullmin umax umin memcpy memset printf malloc free",
      ' ');
  static const std::unordered_set<std::string_view> built_ins(words.begin(), words.end());
  return name.starts_with("__") || name.starts_with("atomic") || built_ins.contains(name) ||
         (name.ends_with('f') && built_ins.contains(name.substr(0, name.size() - 1))) ||
         (name.starts_with('h') && built_ins.contains(name.substr(name.starts_with("h2") ? 2 : 1)));
}

// These are members of built-in types too: `threadIdx.x`.
bool may_be_built_in_member(std::string_view name) { return is_one_of(name, {"x", "y", "z", "w", "first", "second"}); }

std::string_view kernel_name(const Declaration& kernel) {
  return kernel.names.empty() ? kUnnamedKernel : kernel.names[0];
}

std::vector<std::string> kernel_names(const Outline& outline) {
  std::vector<std::string> names;
  std::unordered_set<std::string_view> seen;
  for (const Declaration& declaration : outline.declarations) {
    if (declaration.is_kernel && seen.insert(kernel_name(declaration)).second)
      names.emplace_back(kernel_name(declaration));
  }
  if (names.empty() && outline.tokens.size() > 0) names.emplace_back();
  return names;
}

class Normaliser {
 public:
  Normaliser(std::string_view source, const Outline& outline) : source_(source), outline_(outline) {
    for (const Declaration& declaration : outline.declarations) {
      for (const std::string_view name : declaration.names) by_name_[name].push_back(&declaration);
      if (declaration.names.empty() && declaration.is_kernel) by_name_[kUnnamedKernel].push_back(&declaration);
      if (declaration.always_used) always_used_.push_back(&declaration);
    }
  }

  NormalForm normal_form(const std::string& name) const {
    if (name.empty() || !outline_.tokens.balanced()) return as_written(name);
    const Declarations& entries = by_name_.at(name);
    const Declarations in_order_of_use = used_by(entries);
    if (pastes_tokens(in_order_of_use)) return as_written(name);
    Declarations in_file_order = in_order_of_use;
    std::sort(in_file_order.begin(), in_file_order.end());
    return {name, fingerprint(outline_.order_matters ? in_file_order : in_order_of_use), lines_of(in_file_order),
            vocabulary_of(entries)};
  }

 private:
  using Declarations = std::vector<const Declaration*>;

  NormalForm as_written(const std::string& name) const {
    Digest all;
    for (int i = 0; i < outline_.tokens.size(); ++i) all.add(outline_.tokens.text(i)).add(outline_.meanings[i].detail);
    return {name, all.finish(), {{0, source_.size()}}};
  }

  // Pasting makes names that no token shows.
  bool pastes_tokens(const Declarations& declarations) const {
    for (const Declaration* declaration : declarations) {
      for (int i = declaration->begin; i < declaration->end; ++i) {
        if (outline_.tokens.text(i) == "##") return true;
      }
    }
    return false;
  }

  // In the order of first mention, which moving a helper does not change.
  Declarations used_by(const Declarations& entries) const {
    Declarations used;
    std::unordered_set<const Declaration*> seen;
    const auto use = [&](const Declarations& declarations) {
      for (const Declaration* declaration : declarations) {
        if (seen.insert(declaration).second) used.push_back(declaration);
      }
    };
    use(entries);
    use(always_used_);
    for (size_t next = 0; next < used.size(); ++next) {  // NOLINT(modernize-loop-convert): `used` grows.
      for (int i = used[next]->begin; i < used[next]->end; ++i) {
        if (outline_.meanings[i].kind != Meaning::kGlobal) continue;
        if (const auto found = by_name_.find(outline_.tokens.text(i)); found != by_name_.end()) use(found->second);
      }
    }
    return used;
  }

  // Hashes the tokens, with each name that the file is free to choose replaced by its rank of first appearance.
  std::string fingerprint(const Declarations& declarations) const {
    std::unordered_set<std::string_view> free_names;
    std::unordered_set<std::string_view> free_members;
    for (const Declaration* declaration : declarations) {
      free_names.insert(declaration->namespaces.begin(), declaration->namespaces.end());
      if (!declaration->keeps_name) free_names.insert(declaration->names.begin(), declaration->names.end());
      free_members.insert(declaration->members.begin(), declaration->members.end());
    }
    free_names.insert(free_members.begin(), free_members.end());
    std::erase_if(free_names, [&](std::string_view name) {
      return may_be_built_in(name) || (free_members.contains(name) && may_be_built_in_member(name));
    });

    Digest stream;
    std::unordered_map<std::string_view, size_t> global_ranks;
    std::unordered_map<int, size_t> local_ranks;
    const auto add_global = [&](std::string_view name) {
      if (!free_names.contains(name)) {
        stream.add(name);
      } else {
        stream.add(" global " + std::to_string(global_ranks.emplace(name, global_ranks.size()).first->second));
      }
    };
    for (const Declaration* declaration : declarations) {
      std::for_each(declaration->namespaces.begin(), declaration->namespaces.end(), add_global);
      for (int i = declaration->begin; i < declaration->end; ++i) {
        const Meaning& meaning = outline_.meanings[i];
        const std::string_view text = outline_.tokens.text(i);
        if (meaning.kind == Meaning::kLocal) {
          stream.add(" local " + std::to_string(local_ranks.emplace(meaning.local, local_ranks.size()).first->second));
        } else if (meaning.kind == Meaning::kGlobal ||
                   (meaning.kind == Meaning::kMember && free_members.contains(text))) {
          add_global(text);
        } else if (meaning.kind != Meaning::kIgnored) {
          stream.add(text);
        }
        if (!meaning.detail.empty()) stream.add(meaning.detail);
      }
    }
    return stream.finish();
  }

  std::vector<std::pair<size_t, size_t>> lines_of(const Declarations& declarations) const {
    std::vector<std::pair<size_t, size_t>> spans;
    size_t covered = 0;
    for (const Declaration* declaration : declarations) {
      const size_t first = outline_.tokens.text(declaration->begin).data() - source_.data();
      const size_t last = outline_.tokens.text(declaration->end - 1).data() - source_.data();
      const size_t begin = std::max(covered, source_.rfind('\n', first) + 1);
      covered = std::min(source_.find('\n', last), source_.size() - 1) + 1;
      if (covered > begin) spans.emplace_back(begin, covered - begin);
    }
    return spans;
  }

  std::vector<std::string> vocabulary_of(const Declarations& declarations) const {
    std::vector<std::string> words;
    for (const Declaration* declaration : declarations) {
      for (int i = declaration->begin; i < declaration->end; ++i) {
        const Meaning::Kind kind = outline_.meanings[i].kind;
        const std::string_view text = outline_.tokens.text(i);
        if (kind != Meaning::kLocal && kind != Meaning::kIgnored && !contains("()[]{},;", text))
          words.emplace_back(text);
      }
    }
    std::sort(words.begin(), words.end());
    words.erase(std::unique(words.begin(), words.end()), words.end());
    return words;
  }

  std::string_view source_;
  const Outline& outline_;
  std::unordered_map<std::string_view, Declarations> by_name_;
  Declarations always_used_;
};

}  // namespace

std::vector<NormalForm> normalise(std::string_view source, Language language) {
  const Outline outline(source, language, Outline::kMeanings);
  const Normaliser normaliser(source, outline);
  std::vector<NormalForm> forms;
  for (const std::string& name : kernel_names(outline)) forms.push_back(normaliser.normal_form(name));
  return forms;
}

std::vector<std::string> kernel_names(std::string_view source, Language language) {
  return kernel_names(Outline(source, language, Outline::kDeclarations));
}

}  // namespace kerf::harness
