#include "harness/syntax/normalise.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "harness/syntax/parsed_source.h"
#include "harness/system/digest.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

using Abstracts = std::vector<const Abstract*>;
using Words = std::unordered_set<std::string_view>;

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

std::vector<std::string> kernel_names(const ParsedSource& parsed) {
  std::vector<std::string> names;
  Words seen;
  for (const Abstract* declaration : parsed.declarations()) {
    if (declaration->is_kernel && seen.insert(declaration->names[0]).second) names.emplace_back(declaration->names[0]);
  }
  if (names.empty() && parsed.has_code()) names.emplace_back();
  return names;
}

// The declarations that one kernel reaches, and what they hash to.
class Reach {
 public:
  Reach(const ParsedSource& parsed, std::string_view kernel) : parsed_(parsed), kernel_(kernel) {
    use_named(kernel);
    for (const Abstract* declaration : parsed.declarations()) {
      if (declaration->always_used) use(declaration);
      order_matters_ |= declaration->fixes_order;
    }
    // In the order of first mention, which moving a helper does not change.
    for (size_t next = 0; next < used_.size(); ++next) follow(*used_[next]);  // NOLINT(modernize-loop-convert): grows.
    find_pasting_macros();
  }

  NormalForm normal_form(std::string_view source) const {
    Abstracts in_file_order = used_;
    std::sort(in_file_order.begin(), in_file_order.end(),
              [](const Abstract* a, const Abstract* b) { return a->first_offset < b->first_offset; });
    NormalForm form{.name = std::string(kernel_),
                    .fingerprint = fingerprint(order_matters_ ? in_file_order : used_),
                    .spans = lines_of(in_file_order, source)};
    for (const Abstract* entry : parsed_.named(kernel_))
      form.vocabulary.insert(form.vocabulary.end(), entry->vocabulary.begin(), entry->vocabulary.end());
    std::sort(form.vocabulary.begin(), form.vocabulary.end());
    form.vocabulary.erase(std::unique(form.vocabulary.begin(), form.vocabulary.end()), form.vocabulary.end());
    return form;
  }

 private:
  void use(const Abstract* declaration) {
    if (seen_.insert(declaration).second) used_.push_back(declaration);
  }

  void use_named(std::string_view name) {
    if (!followed_.insert(name).second) return;
    for (const Abstract* declaration : parsed_.named(name)) use(declaration);
  }

  void follow(const Abstract& declaration) {
    for (const Mention& mention : declaration.mentions) {
      // In a macro, what looks like a member may be a macro that is defined later.
      if (mention.kind == Mention::kName || (mention.kind == Mention::kMember && !declaration.macros.empty()))
        use_named(mention.word);
    }
    // Pasting makes names that no token shows. Only their start is known.
    for (const std::string_view start : declaration.pasted_starts) {
      if (!pasted_starts_.insert(start).second) continue;
      for (const Abstract* other : parsed_.declarations()) {
        for (const std::string_view name : other->names) {
          if (name.starts_with(start) && !other->is_kernel) use(other);
        }
      }
    }
  }

  bool pastes(const Abstract& declaration) const {
    return !pasted_starts_.empty() &&
           (!declaration.pasted_starts.empty() ||
            std::any_of(declaration.mentions.begin(), declaration.mentions.end(),
                        [&](const Mention& mention) { return pasting_macros_.contains(mention.word); }));
  }

  void find_pasting_macros() {
    for (size_t known = SIZE_MAX; known != pasting_macros_.size();) {
      known = pasting_macros_.size();
      for (const Abstract* one : used_) {
        if (!one->macros.empty() && pastes(*one)) pasting_macros_.insert(one->macros.begin(), one->macros.end());
      }
    }
  }

  bool may_be_pasted(std::string_view name) const {
    return name != kernel_ && std::any_of(pasted_starts_.begin(), pasted_starts_.end(),
                                          [&](std::string_view start) { return name.starts_with(start); });
  }

  // Hashes the declarations, with each name that they are free to choose replaced by its rank of first appearance.
  std::string fingerprint(const Abstracts& declarations) const {
    struct FreeName {
      bool is_member = false;
      uint32_t rank = 0;
    };
    std::unordered_map<std::string_view, FreeName> free_names;
    for (const Abstract* declaration : declarations) {
      for (const std::string_view name : declaration->namespaces) free_names[name];
      for (const std::string_view name : declaration->members) free_names[name].is_member = true;
      if (declaration->keeps_name) continue;
      for (const std::string_view name : declaration->names) free_names[name];
    }
    std::erase_if(free_names, [&](const auto& entry) {
      return may_be_built_in(entry.first) || may_be_pasted(entry.first) ||
             (entry.second.is_member && may_be_built_in_member(entry.first));
    });

    Digest stream;
    uint32_t ranked = 0;
    for (const Abstract* declaration : declarations) {
      stream.add(declaration->shape);
      if (pastes(*declaration)) stream.add(declaration->local_names);
      for (const Mention& mention : declaration->mentions) {
        const auto found = free_names.find(mention.word);
        if (found == free_names.end() || (mention.kind == Mention::kMember && !found->second.is_member)) {
          stream.add(mention.word);
          continue;
        }
        if (found->second.rank == 0) found->second.rank = ++ranked;
        stream.add(found->second.rank);
      }
    }
    return stream.finish();
  }

  static std::vector<std::pair<size_t, size_t>> lines_of(const Abstracts& declarations, std::string_view source) {
    std::vector<std::pair<size_t, size_t>> spans;
    size_t covered = 0;
    for (const Abstract* declaration : declarations) {
      const size_t begin = std::max(covered, source.rfind('\n', declaration->first_offset) + 1);
      covered = std::min(source.find('\n', declaration->last_offset), source.size() - 1) + 1;
      if (covered > begin) spans.emplace_back(begin, covered - begin);
    }
    return spans;
  }

  const ParsedSource& parsed_;
  std::string_view kernel_;
  Abstracts used_;
  std::unordered_set<const Abstract*> seen_;
  Words followed_;
  Words pasted_starts_;
  Words pasting_macros_;
  bool order_matters_ = false;
};

NormalForm as_written(std::string_view source, Language language) {
  const Outline outline(source, language, Outline::kMeanings);
  Digest all;
  for (int i = 0; i < outline.tokens.size(); ++i) all.add(outline.tokens.text(i)).add(outline.meanings[i].detail);
  return {"", all.finish(), {{0, source.size()}}};
}

}  // namespace

std::vector<NormalForm> normalise(std::string_view source, Language language) {
  const std::shared_ptr<const ParsedSource> parsed = ParsedSource::of(source, language, Outline::kMeanings);
  std::vector<NormalForm> forms;
  std::optional<NormalForm> whole;
  for (const std::string& name : kernel_names(*parsed)) {
    if (!name.empty() && parsed->is_balanced()) {
      forms.push_back(Reach(*parsed, name).normal_form(source));
      continue;
    }
    if (!whole) whole = as_written(source, language);
    forms.emplace_back(*whole).name = name;
  }
  return forms;
}

std::vector<std::string> kernel_names(std::string_view source, Language language) {
  return kernel_names(*ParsedSource::of(source, language, Outline::kDeclarations));
}

}  // namespace kerf::harness
