#include "gramian/linalg/product.hpp"

#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

template <Index Rows>
void update_tile(const ConstMatrix& a, const double* b, Index b_step, const Matrix& c,
                 Update update) {
  for (Index r = 0; r < c.rows; ++r) {
    for (Index j = 0; j < kLanes; j += 8) prefetch(c.data + r * c.row_step + j);
    prefetch(c.data + r * c.row_step + kLanes - 1);
  }
  const Tile<Rows> tile(a, b, b_step);
  const double sign = update == Update::kSubtract ? -1 : 1;
  if (c.rows == Rows && c.cols == kLanes) {
    GRAMIAN_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      GRAMIAN_UNROLL
      for (Index v = 0; v < kVectors; ++v) {
        double* target = c.data + r * c.row_step + v * kWidth;
        const Vec sum = tile.sums[r][v];
        (update == Update::kSet ? sum : fma(sum, sign, Vec::load(target))).store(target);
      }
    }
    return;
  }
  alignas(64) double edge[Rows][kLanes];
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) tile.sums[r][v].store(edge[r] + v * kWidth);
  }
  for (Index r = 0; r < c.rows; ++r) {
    double* target = c.at(r);
    for (Index j = 0; j < c.cols; ++j) {
      target[j] = (update == Update::kSet ? 0 : target[j]) + sign * edge[r][j];
    }
  }
}

// Prefetches the columns [first, last) of a sliver that will be needed next.
void prefetch_columns(const ConstMatrix& next, Index first, Index last) {
  if (std::abs(next.col_step) == 1) {
    for (Index r = 0; r < next.rows; ++r) {
      for (Index k = round_up(first, 8); k < last; k += 8) prefetch(next.at(r, k));
    }
  } else {
    for (Index k = first; k < last; ++k) prefetch(next.at(next.rows - 1, k));
  }
}

// multiply(), for a depth of at most kDepth.
void macro_kernel(ConstMatrix a, Panels b, Panels c, Update update, Index diagonal) {
  alignas(64) double buffer[kTileRows * kDepth];
  const Index panels = ceil_div(c.cols, kLanes);
  const Index prefetched = ceil_div(a.cols, panels);
  for (Index i = 0; i < c.rows; i += kTileRows) {
    const Index rows = std::min(kTileRows, c.rows - i);
    const Index wanted = std::min(c.cols, i + rows + diagonal);
    if (wanted <= 0) continue;
    ConstMatrix sliver = a.middle_rows(i, rows);
    if (panels > 2) sliver = pack_if_strided(sliver, buffer);
    const ConstMatrix next = a.middle_rows(i + rows, std::min(kTileRows, c.rows - i - rows));
    for (Index j = 0, k = 0; j < wanted; j += kLanes, k += prefetched) {
      if (panels > 2 && next.rows > 0) prefetch_columns(next, k, std::min(a.cols, k + prefetched));
      const Matrix target = c.panel(j).middle_rows(i, rows);
      (rows <= 2 ? update_tile<2> : update_tile<kTileRows>)(sliver, b.at(0, j), b.row_step, target,
                                                            update);
    }
  }
}

Update after_first(Update update) { return update == Update::kSet ? Update::kAdd : update; }

// Each task packs its own strip of b, so rows are split only as far as threads need.
Index task_height(Index rows, Index strips) {
  constexpr Index kManyStrips = 16, kEnoughTasks = 8;
  if (strips >= kManyStrips) return 8 * kDepth;
  return rows * strips >= kEnoughTasks * 2 * kDepth ? 2 * kDepth : kBreadth;
}

constexpr Index kRowsAtOnce = 4;

// y[r] -= (row r of a) . x for Rows contiguous rows.
template <Index Rows>
void subtract_dots(const double* a, Index row_step, Index n, const double* x, double* y) {
  Vec sums[Rows][2];
  for (auto& pair : sums) pair[0] = pair[1] = 0.0;
  Index j = 0;
  for (; j + 2 * kWidth <= n; j += 2 * kWidth) {
    const Vec low = Vec::load(x + j), high = Vec::load(x + j + kWidth);
    GRAMIAN_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      sums[r][0] = fma(Vec::load(a + r * row_step + j), low, sums[r][0]);
      sums[r][1] = fma(Vec::load(a + r * row_step + j + kWidth), high, sums[r][1]);
    }
  }
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    double total = (sums[r][0] + sums[r][1]).sum();
    for (Index k = j; k < n; ++k) total += a[r * row_step + k] * x[k];
    y[r] -= total;
  }
}

// y -= sum of x[c] (column c of a) for Cols contiguous columns.
template <Index Cols>
void subtract_columns(const double* a, Index col_step, Index m, const double* x, double* y) {
  double weights[Cols];
  std::copy_n(x, Cols, weights);
  Index i = 0;
  for (; i + kWidth <= m; i += kWidth) {
    Vec total = 0.0;
    GRAMIAN_UNROLL
    for (Index c = 0; c < Cols; ++c)
      total = fma(Vec::load(a + c * col_step + i), weights[c], total);
    (Vec::load(y + i) - total).store(y + i);
  }
  for (; i < m; ++i) {
    for (Index c = 0; c < Cols; ++c) y[i] -= a[c * col_step + i] * weights[c];
  }
}

}  // namespace

void multiply(ConstMatrix a, Panels b, Panels c, Update update, Index diagonal) {
  if (c.cols == 0) return;
  Index k = 0;
  do {
    const Index depth = std::min(kDepth, a.cols - k);
    macro_kernel(a.middle_cols(k, depth), b.middle_rows(k, depth), c, update, diagonal);
    update = after_first(update);
    k += depth;
  } while (k < a.cols);
}

void multiply(ConstMatrix a, ConstMatrix b, Matrix c, Update update, Index diagonal) {
  const Index strips = ceil_div(c.cols, kBreadth);
  const Index height = task_height(c.rows, strips);
  const Index row_blocks = ceil_div(c.rows, height);
  parallel_for(strips * row_blocks, 2.0 * c.rows * c.cols * (a.cols + 4), [&](Index task) {
    const Index j = task / row_blocks * kBreadth, width = std::min(kBreadth, c.cols - j);
    const Index i = task % row_blocks * height, rows = std::min(height, c.rows - i);
    if (j >= i + rows + diagonal) return;
    const Scratch packed(Panels::size(std::min(kDepth, a.cols), width));
    Index k = 0;
    do {
      const Index depth = std::min(kDepth, a.cols - k);
      if (k > 0) checkpoint();
      macro_kernel(a.block(i, k, rows, depth), pack(b.block(k, j, depth, width), packed.data()),
                   Panels::over(c.block(i, j, rows, width)), k == 0 ? update : after_first(update),
                   diagonal + i - j);
      k += depth;
    } while (k < a.cols);
  });
}

void subtract_product(ConstMatrix a, const double* x, double* y) {
  Index i = 0;
  if (a.col_step == 1) {
    for (; i + kRowsAtOnce <= a.rows; i += kRowsAtOnce) {
      subtract_dots<kRowsAtOnce>(a.at(i), a.row_step, a.cols, x, y + i);
    }
    for (; i < a.rows; ++i) subtract_dots<1>(a.at(i), a.row_step, a.cols, x, y + i);
  } else {
    for (; i + kRowsAtOnce <= a.cols; i += kRowsAtOnce) {
      subtract_columns<kRowsAtOnce>(a.at(0, i), a.col_step, a.rows, x + i, y);
    }
    for (; i < a.cols; ++i) subtract_columns<1>(a.at(0, i), a.col_step, a.rows, x + i, y);
  }
}

double dot(const double* x, const double* y, Index n) {
  double negated = 0;
  subtract_dots<1>(x, 0, n, y, &negated);
  return 0 - negated;
}

void column_dots(ConstMatrix a, ConstMatrix b, double* out) {
  if (a.cols == 1 && a.row_step == 1 && b.row_step == 1)
    return void(*out = dot(a.data, b.data, a.rows));
  std::fill_n(out, a.cols, 0.0);
  for (Index i = 0; i < a.rows; ++i) {
    const double *left = a.at(i), *right = b.at(i);
    for (Index j = 0; j < a.cols; ++j) out[j] += left[j] * right[j];
  }
}

void column_squares(Panels v, double* out) {
  for (Index j = 0; j < v.cols; j += kLanes) {
    alignas(64) double totals[kLanes];
    for (Index lane = 0; lane < kLanes; lane += kWidth) {
      Vec sums[4] = {0.0, 0.0, 0.0, 0.0};
      const double* column = v.at(0, j) + lane;
      const auto add = [&](Vec& sum, Index i) {
        const Vec entry = Vec::load(column + i * v.row_step);
        sum = fma(entry, entry, sum);
      };
      Index i = 0;
      for (; i + 4 <= v.rows; i += 4) {
        GRAMIAN_UNROLL
        for (Index r = 0; r < 4; ++r) add(sums[r], i + r);
      }
      for (; i < v.rows; ++i) add(sums[0], i);
      ((sums[0] + sums[1]) + (sums[2] + sums[3])).store(totals + lane);
    }
    std::copy_n(totals, std::min(kLanes, v.cols - j), out + j);
  }
}

}  // namespace gramian
