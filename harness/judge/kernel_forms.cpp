#include "harness/judge/kernel_forms.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "harness/syntax/cpp_declarators.h"
#include "harness/system/digest.h"
#include "harness/system/error.h"
#include "harness/system/files.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

struct SourceForms {
  std::mutex mutex;
  std::unordered_map<std::string, NormalForm> by_name;
  std::optional<NormalForm> as_written;  // For a recorded name that the source does not show, as when a macro makes it.
};

SourceForms& forms_of(const Source& source) {
  static std::mutex mutex;
  static std::unordered_map<std::string, SourceForms> all;
  const std::lock_guard lock(mutex);
  return all[source.hash + std::to_string(static_cast<int>(source.language))];
}

std::vector<NormalForm> read_forms(const Source& source) {
  std::vector<NormalForm> forms;
  scan_file(source.path, [&](std::string_view text) {
    if (digest(text) != source.hash) throw Error("{} changed while Kerf was reading it", source.path);
    forms = normalise(text, source.language);
  });
  return forms;
}

}  // namespace

std::string body_fingerprint(const Kernel& kernel) {
  constexpr size_t kFirstTry = 16 << 10;
  const size_t size = fs::file_size(kernel.source.path);
  std::string text = read_file(kernel.source.path, size - std::min(size, kFirstTry));
  if (!contains(text, "__global__")) text = read_file(kernel.source.path);
  text.erase(0, text.rfind("__global__"));
  // Without the brace that closes its namespace.
  const Tokens tokens(text, Language::kCuda);
  const int end = skip_declaration(tokens, 0);
  if (end < tokens.size()) text.resize(tokens.text(end).data() - text.data());
  const std::vector<NormalForm> forms = normalise(text, Language::kCuda);
  return forms.empty() || forms[0].name != kernel.name ? kernel.source.hash : forms[0].fingerprint;
}

bool have_same_ptx(const Kernel& a, const Kernel& b) {
  if (a.unnamed_ptx_hash == b.unnamed_ptx_hash) return true;
  const std::vector<NormalForm> of_a = read_forms(a.ptx.value_or(Source()));
  const std::vector<NormalForm> of_b = read_forms(b.ptx.value_or(Source()));
  return std::equal(of_a.begin(), of_a.end(), of_b.begin(), of_b.end(),
                    [](const NormalForm& x, const NormalForm& y) { return x.fingerprint == y.fingerprint; });
}

const NormalForm& normal_form(const Kernel& kernel) {
  SourceForms& forms = forms_of(kernel.source);
  const std::lock_guard lock(forms.mutex);
  if (!forms.as_written) {
    const Source& source = kernel.source;
    for (NormalForm& form : read_forms(source)) forms.by_name[form.name] = std::move(form);
    forms.as_written = NormalForm{"", source.hash, {{0, fs::file_size(source.path)}}};
  }
  const auto form = forms.by_name.find(kernel.name);
  return form != forms.by_name.end() ? form->second : *forms.as_written;
}

}  // namespace kerf::harness
