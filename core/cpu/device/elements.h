// Single elements. A tensor may lie at any byte address, as the weights of a mapped checkpoint do.
#pragma once

template <class T>
struct __attribute__((packed)) Unaligned {
  T value;
};

template <class T>
static T read_at(const T* from, long at) {
  return reinterpret_cast<const Unaligned<T>*>(from)[at].value;
}

template <class T>
static void write_at(T* to, long at, T x) {
  reinterpret_cast<Unaligned<T>*>(to)[at].value = x;
}

template <class T, class Term>
static void add_at(T* to, long at, Term x) {
  write_at(to, at, read_at(to, at) + x);
}
