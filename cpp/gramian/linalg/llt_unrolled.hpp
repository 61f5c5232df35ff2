// Right-looking Cholesky, fully unrolled, of a matrix so small that it is held in registers.
#pragma once

#include <cmath>
#include <type_traits>

#include "gramian/linalg/llt.hpp"

namespace gramian {

constexpr Index kLargestUnrolled = 8;

// Calls body(size), with n (1 to kLargestUnrolled) as a compile-time constant.
template <Index Size = kLargestUnrolled, class Body>
GRAMIAN_INLINE auto with_constant_size(Index n, const Body& body) {
  if constexpr (Size > 1) {
    if (n < Size) return with_constant_size<Size - 1>(n, body);
  }
  return body(std::integral_constant<Index, Size>());
}

// As llt(), for N rows with any strides, and touching nothing above the diagonal.
template <Index N>
GRAMIAN_INLINE Breakdown llt_unrolled(const Matrix& a, double* reciprocals) {
  double schur[N][N];
  GRAMIAN_UNROLL
  for (Index i = 0; i < N; ++i) {
    GRAMIAN_UNROLL
    for (Index j = 0; j < N; ++j) schur[i][j] = j <= i ? a(i, j) : 0;
  }
  GRAMIAN_UNROLL
  for (Index k = 0; k < N; ++k) {
    const double pivot = schur[k][k];
    if (!(pivot > 0)) return k;
    // The next pivot waits for one division, and not for the square root as well.
    const double root = std::sqrt(pivot), reciprocal = 1 / root;
    a(k, k) = root;
    reciprocals[k] = reciprocal;
    GRAMIAN_UNROLL
    for (Index i = 0; i < N; ++i) {
      if (i <= k) continue;
      const double entry = schur[i][k];
      a(i, k) = schur[i][k] = entry * reciprocal;
      GRAMIAN_UNROLL
      for (Index j = 0; j < N; ++j) {
        if (j > k && j <= i)
          schur[i][j] -= i == k + 1 ? entry / pivot * entry : schur[i][k] * schur[j][k];
      }
    }
  }
  return {};
}

}  // namespace gramian
