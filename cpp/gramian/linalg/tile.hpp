// The register-blocked micro-kernel that products, solves and factorisations share. The blocking,
// and the words panel and sliver, follow Goto and van de Geijn (2008).
#pragma once

#include <cstdlib>
#include <cstring>

#include "gramian/linalg/views.hpp"

namespace gramian {

// Rows in a tile: as many as leave a quarter of the vector registers for operands.
#if defined(EIGEN_VECTORIZE_AVX512) || EIGEN_ARCH_ARM64
constexpr Index kTileRows = std::min<Index>(8, 24 / kVectors);
#else
constexpr Index kTileRows = 12 / kVectors;
#endif

// The cache blocking. A packed block of kDepth x kBreadth stays in the second-level cache, and a
// sliver of kTileRows x kDepth in the first. Both are multiples of kTileRows and of kLanes.
constexpr Index kDepth = 240;
constexpr Index kBreadth = 96;

template <Index Rows>
struct Tile {
  Vec sums[Rows][kVectors];

  // a (at most Rows x depth) times the first `depth` rows of the packed panel b. Missing rows
  // repeat the last one, which keeps the loop free of branches.
  GRAMIAN_INLINE Tile(const ConstMatrix& a, const double* b, Index b_step) {
    Index offsets[Rows];
    GRAMIAN_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      offsets[r] = std::min(r, a.rows - 1) * a.row_step;
      GRAMIAN_UNROLL
      for (Index v = 0; v < kVectors; ++v) sums[r][v] = 0.0;
    }
    const double* column = a.data;
    const Index a_step = a.col_step;
    GRAMIAN_UNROLL_4
    for (Index k = a.cols; k > 0; --k, column += a_step, b += b_step) {
      Vec row[kVectors];
      GRAMIAN_UNROLL
      for (Index v = 0; v < kVectors; ++v) row[v] = Vec::load(b + v * kWidth);
      GRAMIAN_UNROLL
      for (Index r = 0; r < Rows; ++r) {
        const Vec entry = column[offsets[r]];
        GRAMIAN_UNROLL
        for (Index v = 0; v < kVectors; ++v) sums[r][v] = fma(entry, row[v], sums[r][v]);
      }
    }
  }
};

// Forward substitution for the rows of one panel that follow the `left.cols` rows already solved at
// b. The reciprocals of the diagonal are read in the given direction. With GRAMIAN_INLINE, GCC
// would keep the sums in memory.
template <Index Rows>
static void solve_tile(const ConstMatrix& left, const ConstMatrix& diagonal_block,
                       const double* reciprocals, Index direction, double* b, Index b_step) {
  Tile<Rows> tile(left, b, b_step);
  b += left.cols * b_step;
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    if (r == left.rows) break;
    const Vec reciprocal = reciprocals[r * direction];
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) {
      double* target = b + r * b_step + v * kWidth;
      Vec rest = Vec::load(target) - tile.sums[r][v];
      GRAMIAN_UNROLL
      for (Index c = 0; c < r; ++c) rest = fnma(diagonal_block(r, c), tile.sums[c][v], rest);
      tile.sums[r][v] = rest * reciprocal;
      tile.sums[r][v].store(target);
    }
  }
}

// A sliver whose columns are far apart would take a cache line for each few entries, so it is
// gathered into `buffer` (kTileRows x kDepth) first.
inline ConstMatrix pack_if_strided(ConstMatrix sliver, double* buffer) {
  if (std::abs(sliver.row_step) != 1 || std::abs(sliver.col_step) <= kLanes ||
      sliver.rows < kTileRows) {
    return sliver;
  }
  const Index lowest = sliver.row_step < 0 ? kTileRows - 1 : 0;
  for (Index k = 0; k < sliver.cols; ++k) {
    std::memcpy(buffer + k * kTileRows, sliver.at(lowest, k), kTileRows * sizeof(double));
  }
  return {buffer + lowest, kTileRows, sliver.cols, sliver.row_step, kTileRows};
}

}  // namespace gramian
