#include "emulator/ptx/type.h"

#include <unordered_map>

namespace kerf::emu::ptx {

std::optional<Type> type_named(std::string_view directive) {
  static const std::unordered_map<std::string_view, Type> kTypes = {
      {".b8", {Type::kBits, 8}},
      {".b16", {Type::kBits, 16}},
      {".b32", kB32},
      {".b64", kB64},
      {".u8", {Type::kUnsigned, 8}},
      {".u16", {Type::kUnsigned, 16}},
      {".u32", {Type::kUnsigned, 32}},
      {".u64", {Type::kUnsigned, 64}},
      {".u16x2", {Type::kUnsigned, 32, true}},
      {".s8", {Type::kSigned, 8}},
      {".s16", {Type::kSigned, 16}},
      {".s32", kS32},
      {".s64", {Type::kSigned, 64}},
      {".s16x2", {Type::kSigned, 32, true}},
      {".pred", kPredicate},
      {".f32", kF32},
      {".f32x2", {Type::kFloat, 64, true}},
      {".f64", kF64},
      {".f16", {Type::kHalf, 16}},
      {".f16x2", {Type::kHalf, 32, true}},
      {".bf16", {Type::kBfloat, 16}},
      {".bf16x2", {Type::kBfloat, 32, true}},
      {".tf32", {Type::kTensorFloat, 32}},
      {".e4m3x2", {Type::kE4M3, 16, true}},
      {".e5m2x2", {Type::kE5M2, 16, true}},
  };
  const auto found = kTypes.find(directive);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> space_named(std::string_view directive) {
  if (directive == ".global") return Space::kGlobal;
  if (directive == ".const") return Space::kConst;
  if (directive == ".shared" || directive == ".shared::cta") return Space::kShared;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".param" || directive == ".param::entry" || directive == ".param::func") return Space::kParam;
  return std::nullopt;
}

std::string_view name_of(Space space) {
  constexpr std::string_view kNames[] = {"generic", "global", "constant", "shared", "local", "parameter"};
  return kNames[static_cast<int>(space)];
}

}  // namespace kerf::emu::ptx
