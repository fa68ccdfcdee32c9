// Vector loads and stores.
#pragma once

template <int Bytes>
struct Chunk {
  using Type = uint4;
};
template <>
struct Chunk<8> {
  using Type = uint2;
};
template <>
struct Chunk<4> {
  using Type = unsigned;
};
template <>
struct Chunk<2> {
  using Type = unsigned short;
};
template <>
struct Chunk<1> {
  using Type = unsigned char;
};

// N elements as they lie in memory, so that two halves share a register.
template <class T, int N>
struct Pack {
  typename Chunk<N * sizeof(T) < 4 ? N * sizeof(T) : 4>::Type word[(N * sizeof(T) + 3) / 4];
  __device__ auto operator[](int lane) const {
    if constexpr (__is_class(T))
      return T::from_pair(word[lane * sizeof(T) / 4] >> lane / 2 * 16 * sizeof(T) % 32, lane % 2);
    else if constexpr (sizeof(T) == 1)
      return (word[lane / 4] & 0xffu << lane % 4 * 8) != 0;
    else {
      T x;
      memcpy(&x, word + lane * sizeof(T) / 4, sizeof x);
      return x;
    }
  }
};

template <class T, int N>
__device__ void optimization_barrier(Pack<T, N>& lanes) {
#pragma unroll
  for (auto& word : lanes.word) {
    if constexpr (sizeof word == 4) asm volatile("" : "+r"(word));
  }
}

template <class T, int N>
__device__ Pack<T, N> reversed(const Pack<T, N>& lanes) {
  constexpr int kWords = sizeof lanes / sizeof *lanes.word;
  constexpr unsigned kBytes = sizeof(T) == 2 ? 0x1032 : N == 2 ? 0x0001 : 0x0123;
  Pack<T, N> turned;
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const unsigned word = lanes.word[(kWords - 1 - i) ^ (sizeof(T) / 8)];
    turned.word[i] = sizeof(T) < 4 ? __byte_perm(word, 0, kBytes) : word;
  }
  return turned;
}

template <int N, int Width = N, class T>
__device__ Pack<T, N> load(const T* from) {
  using C = typename Chunk<Width * sizeof(T)>::Type;
  Pack<T, N> lanes = {};
#pragma unroll
  for (int i = 0; i < N / Width; ++i) {
    const C chunk = reinterpret_cast<const C*>(from)[i];
    memcpy(reinterpret_cast<char*>(&lanes) + i * sizeof chunk, &chunk, sizeof chunk);
  }
  return lanes;
}

template <class T, class Value, int N>
__device__ Pack<T, N> pack(const Value (&values)[N]) {
  Pack<T, N> lanes = {};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if constexpr (__is_class(T)) {
      if (i % 2 == 0) continue;
      const unsigned pair = T::to_pair(values[i - 1], values[i]);
      auto& word = lanes.word[i * sizeof(T) / 4];
      word = sizeof(T) == 1 && i % 4 == 3 ? __byte_perm(word, pair, 0x5410) : pair;
    } else if constexpr (sizeof(T) == 1) {
      lanes.word[i / 4] |= unsigned(values[i]) << i % 4 * 8;
    } else {
      const T x = values[i];
      memcpy(lanes.word + i * sizeof(T) / 4, &x, sizeof x);
    }
  }
  return lanes;
}

template <int N, int Width = N, class T, class Value>
__device__ void store(T* to, const Value (&values)[N]) {
  using C = typename Chunk<Width * sizeof(T)>::Type;
  const Pack<T, N> lanes = pack<T>(values);
#pragma unroll
  for (int i = 0; i < N / Width; ++i) {
    C chunk;
    memcpy(&chunk, reinterpret_cast<const char*>(&lanes) + i * sizeof chunk, sizeof chunk);
    reinterpret_cast<C*>(to)[i] = chunk;
  }
}

// For a vector that may be at an end of a row. The other lanes are 0.
template <int N, int Width = N, class T, class HasLane>
__device__ Pack<T, N> load_where(const T* from, HasLane has_lane) {
  if (has_lane(0) && has_lane(N - 1)) return load<N, Width>(from);
  using C = typename Chunk<sizeof(T)>::Type;
  C elements[N];
#pragma unroll
  for (int i = 0; i < N; ++i) elements[i] = has_lane(i) ? reinterpret_cast<const C*>(from)[i] : C();
  Pack<T, N> lanes = {};
  memcpy(&lanes, elements, sizeof elements);
  return lanes;
}

template <int N, int Width = N, class T, class Value, class HasLane>
__device__ void store_where(T* to, const Value (&values)[N], HasLane has_lane) {
  if (has_lane(0) && has_lane(N - 1)) return store<N, Width>(to, values);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (has_lane(i)) to[i] = T(values[i]);
  }
}

// To shared memory, past the registers. The thread may read its copies after it has awaited them.
template <int N, class T>
__device__ void copy_async(T* to, const T* from) {
#pragma unroll
  for (int i = 0; i < N; i += 16 / sizeof(T)) {
    const unsigned slot = __cvta_generic_to_shared(to + i);
    if constexpr (N * sizeof(T) >= 16)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(slot), "l"(from + i) : "memory");
    else
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(slot), "l"(from), "n"(N * sizeof(T)) : "memory");
  }
}

// Only the lanes within a run of `length` elements, of which lane 0 is the element `first`.
template <int N, class T, class I>
__device__ void copy_within(T* to, const T* from, I first, I length) {
  if (first >= 0 && first + N <= length) return copy_async<N>(to, from);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (first + i >= 0 && first + i < length) to[i] = from[i];
  }
}

__device__ inline void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The elements since the last address at which N of them are aligned.
template <int N, class T>
__device__ int past_boundary(const T* address) {
  return reinterpret_cast<unsigned long long>(address) / sizeof(T) % N;
}

// Tells the emulator where an array starts in shared memory: at a byte, or at the value of [a parameter].
#define MARK_ARRAY(name, offset) asm volatile("// kerf.array " #name ", " offset ";")
