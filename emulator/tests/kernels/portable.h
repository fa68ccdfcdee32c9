// Functions that the tests run both in a kernel and on the host, whose compiler is then the oracle.
#pragma once

#ifdef __CUDACC__
#define PORTABLE __device__ inline
#define PORTABLE_CALL __device__ __noinline__ inline
#else
#define PORTABLE inline
#define PORTABLE_CALL inline
#endif

namespace portable {

PORTABLE unsigned mix(unsigned x) {
  x = (x ^ x >> 16) * 0x45d9f3bU;
  return x ^ x >> 13;
}

// Nested loops whose trip counts, exits and cases differ in every lane.
PORTABLE unsigned branchy(unsigned seed) {
  unsigned total = 0;
  for (unsigned i = 0; i < seed % 11; ++i) {
    unsigned n = mix(seed + i) % 50 + 1;
    if (n % 7 == 0) continue;
    while (n != 1) {
      n = n % 2 == 0 ? n / 2 : 3 * n + 1;
      if (n == 40) break;
      if (n == 9232) return total;
      ++total;
    }
    switch (mix(total) % 9) {
      case 0: total += 17; break;
      case 1: total *= 3; [[fallthrough]];
      case 2: total ^= seed; break;
      case 3: total /= i + 1; break;
      case 4: total %= 1000; break;
      case 5: total = ~total; break;
      case 6: total <<= i; break;
      default: total -= i;
    }
  }
  return total;
}

PORTABLE unsigned sorts_local_array(unsigned seed) {
  short values[12];
  const unsigned count = seed % 12 + 1;
  for (unsigned i = 0; i < count; ++i) {
    const auto value = static_cast<short>(mix(seed * 12 + i));
    unsigned at = i;
    for (; at > 0 && values[at - 1] > value; --at) values[at] = values[at - 1];
    values[at] = value;
  }
  return values[count / 2];
}

PORTABLE_CALL unsigned ackermann(unsigned m, unsigned n) {
  if (m == 0) return n + 1;
  return ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

struct Padded {
  char tag;
  double value;
  short count;
};

PORTABLE_CALL Padded advance(Padded item, unsigned* calls) {
  ++*calls;
  return {static_cast<char>(item.tag + 1), item.value * 2, static_cast<short>(item.count - 3)};
}

struct Animal {
  PORTABLE virtual unsigned sound(unsigned x) const { return x + 1; }
};
struct Dog : Animal {
  PORTABLE unsigned sound(unsigned x) const override { return branchy(x); }
};

PORTABLE_CALL unsigned listen(const Animal& animal, unsigned x) { return animal.sound(x); }

PORTABLE unsigned makes_calls(unsigned seed) {
  unsigned calls = 0;
  Padded item{static_cast<char>(seed % 64), seed * 0.5, -7};
  for (unsigned i = 0; i < seed % 4; ++i) item = advance(item, &calls);
  const Animal animal;
  const Dog dog;
  return ackermann(seed % 3, seed % 4) + item.tag + static_cast<unsigned>(item.value) + item.count + calls +
         listen(seed % 3 == 0 ? animal : dog, seed);
}

PORTABLE unsigned integer_widths(unsigned seed) {
  const auto a = static_cast<long long>(static_cast<unsigned long long>(mix(seed)) << 32 | mix(~seed));
  const long long b = static_cast<int>(mix(seed + 99)) | 1;
  const auto c = static_cast<signed char>(seed * 37);
  const auto d = static_cast<unsigned short>(mix(seed) | 1);
  const __int128_t product = static_cast<__int128_t>(a) * b + a;
  const auto quotient = static_cast<unsigned long long>(product / (d + 3));
  return static_cast<unsigned>(a / b ^ a % b ^ a >> seed % 64 ^ c / 3 ^ d % 11 ^ c * d ^ quotient >> 20 ^
                               product >> 70);
}

constexpr int kFunctions = 4;

PORTABLE unsigned run(int function, unsigned seed) {
  if (function == 0) return branchy(seed);
  if (function == 1) return sorts_local_array(seed);
  return function == 2 ? makes_calls(seed) : integer_widths(seed);
}

}  // namespace portable
