#include "harness/system/digest.h"

#include <fmt/core.h>
#include <xxhash.h>

// It picks the widest vectors that the CPU has. The hashes are the same.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

namespace kerf::harness {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

Digest& Digest::add(std::string_view field) {
  const auto size = static_cast<uint32_t>(field.size());
  fields_.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
  return *this;
}

Digest& Digest::add(uint32_t number) {
  const uint32_t marked = ~number;
  fields_.append(reinterpret_cast<const char*>(&marked), sizeof marked);
  return *this;
}

}  // namespace kerf::harness
