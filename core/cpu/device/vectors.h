// The vector types that GCC and Clang share. A true lane of `bools` has all its bits set.
// Each kernel starts with its own kLanes, LaneList and AllLanes.
#pragma once

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};

template <class T, int N = kLanes>
using Vec = typename VectorOf<T, N>::Type;

template <class V>
using ElementOf = decltype(V()[0] + 0);

template <class V>
constexpr bool kIsReal = ElementOf<V>(0.5) != 0;

using floats = Vec<float>;

using doubles = Vec<double>;

using ints = Vec<int>;

using longs = Vec<long>;

using bools = Vec<int>;

using words = Vec<unsigned>;

using shorts = Vec<unsigned short>;

// Its result must stay deduced: Clang refuses a vector of bool even in an overload that loses.
template <class T>
static auto splat(T x) {
  return x - Vec<T>();
}
static bools splat(bool x) { return bools() - int(x); }

template <class T, class V>
static Vec<T> convert(V x) {
  return __builtin_convertvector(x, Vec<T>);
}

template <class T, class F, int... v>
static Vec<T> per_lane(F f, LaneList<v...>) {
  return Vec<T>{T(f(v))...};
}
template <class T, class F>
static Vec<T> per_lane(F f) {
  return per_lane<T>(f, AllLanes());
}

template <int Distance, class V, int... v>
static V exchange(V x, LaneList<v...>) {
  return V{x[v ^ Distance]...};
}

template <class V>
static V reversed(V x) {
  return exchange<kLanes - 1>(x, AllLanes());
}

template <class T>
static Vec<T> ramp(T first, T step) {
  return per_lane<T>([](int v) { return v; }) * step + first;
}

static bools first_lanes(int count) { return ramp(0, 1) < count; }

template <class V>
static bools mask_of(V comparison) {
  return convert<int>(comparison);
}

template <class V>
static V where(bools mask, V a, V b) {
  if constexpr (sizeof(V) == sizeof mask)
    return mask < 0 ? a : b;
  else
    return V((convert<long>(mask) & longs(a)) | (~convert<long>(mask) & longs(b)));
}

template <int Distance = kLanes / 2>
static bool any(bools mask) {
  if constexpr (Distance == 0)
    return mask[0];
  else
    return any<Distance / 2>(mask | exchange<Distance>(mask, AllLanes()));
}

// Negative, 0 or positive, as a is below, at or above b. Compilers take vectors of two registers apart to compare them.
static ints order(longs a, longs b) {
  const auto high = [](longs x) { return convert<int>(Vec<unsigned long>(x) >> 32); };
  const words low_a = convert<unsigned>(a), low_b = convert<unsigned>(b);
  return where(high(a) == high(b), (low_a < low_b) - (low_a > low_b), (high(a) < high(b)) - (high(a) > high(b)));
}

static ints saturated(longs x) {
  const ints low = convert<int>(x), high = convert<int>(Vec<unsigned long>(x) >> 32);
  return where(high == low >> 31, low, high >> 31 ^ 0x7fffffff);
}
