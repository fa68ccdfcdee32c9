#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kerf::harness {

// A 128-bit hash, as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

// The digest of a list of fields. ("ab", "c") and ("a", "bc") differ.
class Digest {
 public:
  Digest& add(std::string_view field);
  // A number below 2^31, which no text is mistaken for.
  Digest& add(uint32_t number);
  std::string finish() const { return digest(fields_); }

 private:
  std::string fields_;
};

}  // namespace kerf::harness
