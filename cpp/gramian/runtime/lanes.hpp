// Arrays of SIMD vectors, for batches in which each lane holds a problem of its own.
#pragma once

#include "gramian/runtime/memory.hpp"

// Inlines the lambdas in a function, without which nothing would stay in a register.
#if defined(__GNUC__)
#define GRAMIAN_FLATTEN __attribute__((flatten))
#else
#define GRAMIAN_FLATTEN
#endif

namespace gramian {

// A Scratch of vectors.
class Vecs {
 public:
  explicit Vecs(Index count) : storage_(count * kWidth) {}
  Vec* data() const { return reinterpret_cast<Vec*>(storage_.data()); }
  Vec& operator[](Index i) const { return data()[i]; }

 private:
  Scratch storage_;
};

// Lane l of vectors[i] is doubles(vectors)[i * kWidth + l].
inline double* doubles(Vec* vectors) { return reinterpret_cast<double*>(vectors); }
inline const double* doubles(const Vec* vectors) {
  return reinterpret_cast<const double*>(vectors);
}

}  // namespace gramian
