#include "emulator/ptx/scopes.h"

#include <charconv>
#include <utility>

namespace kerf::emu::ptx {

void Scopes::open() {
  scopes_.push_back({.parent = current_});
  current_ = scopes_.size() - 1;
}

bool Scopes::declare(std::string_view name, Operand meaning) {
  return scopes_[current_].names.emplace(name, std::move(meaning)).second;
}

void Scopes::declare_registers(std::string_view prefix, uint32_t first, uint32_t count) {
  scopes_[current_].ranges[prefix] = {first, count};
}

void Scopes::resolve(Operand& operand, Id scope) const {
  if (operand.kind == Operand::kName) {
    while (!resolve_in(scopes_[scope], operand) && scope != kModule) scope = scopes_[scope].parent;
    // A name stands for a list only as a .branchtargets, whose entries are plain labels.
    for (Operand& label : operand.elements) {
      for (Id outer = scope; !resolve_in(scopes_[outer], label) && outer != kModule;) outer = scopes_[outer].parent;
    }
    return;
  }
  for (Operand& element : operand.elements) resolve(element, scope);
}

bool Scopes::resolve_in(const Scope& scope, Operand& operand) {
  const std::string_view name = operand.name;
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  if (const auto range = scope.ranges.find(name.substr(0, digits)); range != scope.ranges.end()) {
    uint32_t number = 0;
    const auto parsed = std::from_chars(name.data() + digits, name.data() + name.size(), number);
    if (parsed.ec == std::errc() && number < range->second.count) {
      operand.kind = Operand::kRegister;
      operand.index = range->second.first + number;
      return true;
    }
  }
  const auto found = scope.names.find(name);
  if (found == scope.names.end()) return false;
  operand.kind = found->second.kind;
  operand.index = found->second.index;
  operand.elements = found->second.elements;
  return true;
}

}  // namespace kerf::emu::ptx
