#include "gramian/linalg/triangular.hpp"

#include "gramian/linalg/llt_unrolled.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// Forward substitution, with the reciprocals read in the given direction.
void substitute(ConstMatrix l, const double* reciprocals, Index direction, Panels b) {
  alignas(64) double buffer[kTileRows * kDepth];
  for (Index k = 0; k < l.rows; k += kDepth) {
    const Index end = std::min(l.rows, k + kDepth);
    for (Index i = k; i < end; i += kTileRows) {
      const Index rows = std::min(kTileRows, end - i);
      ConstMatrix left = l.block(i, k, rows, i - k);
      if (b.cols > 2 * kLanes) left = pack_if_strided(left, buffer);
      for (Index j = 0; j < b.cols; j += kLanes) {
        solve_tile<kTileRows>(left, l.block(i, i, rows, rows), reciprocals + i * direction,
                              direction, b.at(k, j), b.row_step);
      }
    }
    if (end == l.rows) break;
    checkpoint();
    multiply(l.block(end, k, l.rows - end, end - k), b.middle_rows(k, end - k),
             b.middle_rows(end, l.rows - end), Update::kSubtract);
  }
}

constexpr Index kVectorBlock = 256;

// Memory bounds a matrix-vector product, so an entry counts for more than its two flops.
void subtract_threaded(ConstMatrix a, const double* x, double* y) {
  constexpr Index kContiguousRowsPerTask = 32;
  const Index grain = a.col_step == 1 ? kContiguousRowsPerTask : kVectorBlock;
  parallel_ranges(a.rows, grain, 12.0 * a.rows * a.cols,
                  [&](Index i, Index rows) { subtract_product(a.middle_rows(i, rows), x, y + i); });
}

}  // namespace

void solve_lower(const Triangle& lower, Panels b) {
  substitute(lower.entries, lower.reciprocals, 1, b);
}

// With rows and columns both reversed, the transpose is lower triangular again.
void solve_upper(const Triangle& lower, Panels b) {
  const ConstMatrix& l = lower.entries;
  const Index n = l.rows;
  if (n == 0) return;
  substitute({l.at(n - 1, n - 1), n, n, -l.col_step, -l.row_step}, lower.reciprocals + n - 1, -1,
             b.rows_reversed());
}

void solve_lower(const Triangle& lower, double* b) {
  const ConstMatrix& l = lower.entries;
  for (Index k = 0; k < l.rows; k += kVectorBlock) {
    const Index end = std::min(l.rows, k + kVectorBlock);
    if (k > 0) subtract_threaded(l.block(k, 0, end - k, k), b, b + k);
    for (Index i = k; i < end; i += kLargestUnrolled) {
      const Index stop = std::min(end, i + kLargestUnrolled);
      subtract_product(l.block(i, k, stop - i, i - k), b + k, b + i);
      with_constant_size(stop - i, [&](auto constant) {
        constexpr Index size = decltype(constant)::value;
        double solved[size];
        GRAMIAN_UNROLL
        for (Index r = 0; r < size; ++r) {
          const double* row = l.at(i + r) + i;
          double rest = b[i + r];
          GRAMIAN_UNROLL
          for (Index c = 0; c < size; ++c) {
            if (c < r) rest -= row[c] * solved[c];
          }
          b[i + r] = solved[r] = rest * lower.reciprocals[i + r];
        }
      });
    }
  }
}

void solve_upper(const Triangle& lower, double* b) {
  const ConstMatrix& l = lower.entries;
  for (Index end = l.rows, k = 0; end > 0; end = k) {
    k = (end - 1) / kVectorBlock * kVectorBlock;
    for (Index stop = end, i = 0; stop > k; stop = i) {
      i = (stop - 1) / kLargestUnrolled * kLargestUnrolled;
      for (Index r = stop - 1; r >= i; --r) {
        const double solved = b[r] *= lower.reciprocals[r];
        for (Index c = i; c < r; ++c) b[c] -= l.at(r)[c] * solved;
      }
      if (i > k) subtract_product(l.block(i, k, stop - i, i - k).transposed(), b + i, b + k);
    }
    if (k > 0) subtract_threaded(l.block(k, 0, end - k, k).transposed(), b + k, b);
  }
}

}  // namespace gramian
