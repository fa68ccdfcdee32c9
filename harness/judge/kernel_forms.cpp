#include "harness/judge/kernel_forms.h"

#include <mutex>
#include <unordered_map>

#include "harness/system/digest.h"
#include "harness/system/error.h"
#include "harness/system/files.h"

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

}  // namespace

const NormalForm& normal_form(const Kernel& kernel) {
  SourceForms& forms = forms_of(kernel.source);
  const std::lock_guard lock(forms.mutex);
  if (!forms.as_written) {
    const std::string text = read_file(kernel.source.path);
    if (digest(text) != kernel.source.hash) throw Error("{} changed while Kerf was reading it", kernel.source.path);
    for (const NormalForm& form : normalise(text, kernel.source.language)) forms.by_name.emplace(form.name, form);
    forms.as_written = NormalForm{.fingerprint = kernel.source.hash, .spans = {{0, text.size()}}};
  }
  const auto form = forms.by_name.find(kernel.name);
  return form != forms.by_name.end() ? form->second : *forms.as_written;
}

}  // namespace kerf::harness
