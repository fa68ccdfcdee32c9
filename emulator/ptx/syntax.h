// A PTX module as written, with its names resolved. Every string_view points into the text that was parsed.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "emulator/ptx/type.h"
#include "emulator/ptx/version.h"

namespace kerf::emu::ptx {

// A comment by which a kernel tells a sampled launch how its blocks synchronise. See extensions.h.
enum class Marker : uint8_t { kNone, kTicket, kWait, kMessage };

struct Operand {
  enum Kind : uint8_t {
    kName,  // Nothing declared: a special register, or a mistake.
    kSink,  // _
    kInteger,
    kFloat32,
    kFloat64,
    kRegister,  // `index` is into Function::registers.
    kLabel,     // `index` is into Function::body.
    kVariable,  // `index` is into Module::variables.
    kFunction,  // `index` is into Module::functions.
    kList,      // {a, b}, (a, b), a|b, the labels of a .branchtargets, or the parts of a vector or .b128 register
    kAddress,   // [elements[0]], or more elements for a texture or a tensor
  };

  Kind kind = kName;
  bool negated = false;
  uint32_t index = 0;
  uint64_t bits = 0;  // A number's value, or the offset added to a name.
  std::string_view name;
  std::vector<Operand> elements;
};

struct SourceLine {
  uint32_t file = 0;  // A key of Module::files; 0 where the PTX names no source.
  uint32_t line = 0;
  bool operator==(const SourceLine&) const = default;
};

struct Statement {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  bool has_label = false;
  Marker marker = Marker::kNone;
  int line = 0;
  SourceLine source;
  SourceLine inlined_at;  // The outermost call, if `source` is in an inlined function.

  std::string mnemonic() const {
    std::string text(opcode);
    for (const std::string_view modifier : modifiers) text += modifier;
    return text;
  }
};

struct Variable {
  std::string_view name;
  Space space = Space::kGlobal;
  Type type;
  uint64_t bytes = 0;
  uint32_t alignment = 1;
  bool is_extern = false;
  bool is_managed = false;

  // One element's first value: byte `shift / 8` and up of a number or of an address.
  struct Initial {
    Operand value;
    uint8_t shift = 0;
  };
  std::vector<Initial> initial;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  bool is_defined = false;
  bool address_taken = false;
  std::vector<uint32_t> results, parameters, variables;  // Indices into Module::variables.
  std::vector<Type> registers;
  std::vector<Statement> body;
  // The first valid thing in it that the emulator lacks, with its line. Only kernels that reach the function fail.
  std::optional<std::pair<int, std::string>> lacking;

  // Launch bounds; 0 where none is declared.
  uint32_t max_threads = 0;
  uint32_t min_blocks_per_multiprocessor = 0;
  uint32_t max_registers = 0;
  std::array<uint32_t, 3> required_block{}, required_cluster{};
  uint32_t max_cluster_blocks = 0;
  bool needs_explicit_cluster = false;
  bool grid_counts_clusters = false;  // .blocksareclusters
};

struct Module {
  Version version;
  std::string_view target;
  int architecture = 0;  // 90 for sm_90 and sm_90a.
  bool is_debug = false;
  std::vector<Variable> variables;
  std::vector<Function> functions;
  std::map<uint32_t, std::string_view> files;
};

// Throws an Error that names the line. `text` must outlive the result.
Module parse(std::string_view text);

// The bits of a number when it is used as a value of `type`.
uint64_t bits_as(const Operand& number, Type type);

}  // namespace kerf::emu::ptx
