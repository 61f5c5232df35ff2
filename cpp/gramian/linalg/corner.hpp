// Cholesky of a matrix so small that it is held in registers.
#pragma once

#include <cmath>
#include <type_traits>

#include "gramian/linalg/llt.hpp"

namespace gramian {

constexpr Index kCorner = 8;

// Calls body(size), with n (1 to kCorner) as a compile-time constant.
template <Index Size = kCorner, class Body>
GRAMIAN_INLINE auto with_constant_size(Index n, const Body& body) {
  if constexpr (Size > 1) {
    if (n < Size) return with_constant_size<Size - 1>(n, body);
  }
  return body(std::integral_constant<Index, Size>());
}

// As llt(), for N rows with any strides, and touching nothing above the diagonal.
template <Index N>
GRAMIAN_INLINE Breakdown factor_corner(const Matrix& a, double* reciprocals) {
  double rest[N][N];
  GRAMIAN_UNROLL
  for (Index i = 0; i < N; ++i) {
    GRAMIAN_UNROLL
    for (Index j = 0; j < N; ++j) rest[i][j] = j <= i ? a(i, j) : 0;
  }
  GRAMIAN_UNROLL
  for (Index k = 0; k < N; ++k) {
    const double pivot = rest[k][k];
    if (!(pivot > 0)) return k;
    // The next pivot waits for one division, and not for the square root as well.
    const double root = std::sqrt(pivot), reciprocal = 1 / root;
    a(k, k) = root;
    reciprocals[k] = reciprocal;
    GRAMIAN_UNROLL
    for (Index i = 0; i < N; ++i) {
      if (i <= k) continue;
      const double entry = rest[i][k];
      a(i, k) = rest[i][k] = entry * reciprocal;
      GRAMIAN_UNROLL
      for (Index j = 0; j < N; ++j) {
        if (j > k && j <= i)
          rest[i][j] -= i == k + 1 ? entry / pivot * entry : rest[i][k] * rest[j][k];
      }
    }
  }
  return {};
}

}  // namespace gramian
