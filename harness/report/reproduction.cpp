#include "harness/report/reproduction.h"

#include <algorithm>

#include "harness/collect/variables.h"
#include "harness/system/process.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

constexpr size_t kCommitDigits = 12;

bool is_made_of(std::string_view word, std::string_view signs) {
  return !word.empty() && std::all_of(word.begin(), word.end(), [&](const char& c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains(signs, {&c, 1});
  });
}

std::string word(std::string_view text) { return is_made_of(text, "_-+=/.,:") ? std::string(text) : shell_quote(text); }

std::string setting_word(const std::string& setting) {
  const std::string name = setting.substr(0, setting.find('='));
  if (is_allowed_variable(name)) return word(setting);
  return word(name + "=") + (is_made_of(name, "_") ? "\"$" + name + "\"" : "");
}

std::string exact_pattern(const std::string& name) {
  std::string pattern = "^";
  for (const char& c : name) pattern.append(contains("\\^$.|?*+()[]{}", {&c, 1}) ? "\\" : "").append(1, c);
  return pattern + "$";
}

}  // namespace

std::string reproducing_command(const Invocation& invocation, const CaseResult& result) {
  if (invocation.subcommand == "diff")
    return "kerf diff " + word(invocation.base) + " " + word(invocation.head) +
           (invocation.compile ? " --compile" : "");
  if (invocation.subcommand != "compare") return "";
  std::string line = "kerf compare --base " + invocation.base.substr(0, kCommitDigits);
  if (!invocation.head.empty()) line += " --head " + invocation.head.substr(0, kCommitDigits);
  for (const std::string& setting : invocation.base_settings) line += " --base-env " + setting_word(setting);
  for (const std::string& setting : invocation.head_settings) line += " --head-env " + setting_word(setting);
  if (!result.key.device.empty()) line += " --device " + word(result.key.device);
  line += " --filter " + word(exact_pattern(result.key.name));
  // A test with unchanged kernels is executed only on request.
  if (result.was_executed && result.base != nullptr && result.pairs.empty()) line += " --run-all";
  if (!invocation.command.empty()) line += " --";
  for (const std::string& part : invocation.command) line += " " + word(part);
  return line;
}

}  // namespace kerf::harness
