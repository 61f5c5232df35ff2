#include "gramian/linalg/views.hpp"

#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

void copy_scalars(ConstMatrix from, Matrix to) {
  for (Index j = 0; j < from.cols; ++j) {
    for (Index i = 0; i < from.rows; ++i) to(i, j) = from(i, j);
  }
}

GRAMIAN_INLINE void copy_rows(ConstMatrix from, Matrix to) {
  const Index whole = from.cols / kLanes * kLanes;
  for (Index i = 0; i < from.rows && whole > 0; ++i) {
    const double* source = from.at(i);
    double* target = to.at(i);
    for (Index j = 0; j < whole; j += kLanes) {
      GRAMIAN_UNROLL
      for (Index v = j; v < j + kLanes; v += kWidth) Vec::load(source + v).store(target + v);
    }
  }
  copy_scalars(from.middle_cols(whole, from.cols - whole), to.middle_cols(whole, to.cols - whole));
}

// The rows of `from` and the columns of `to` are contiguous.
void copy_transposing(ConstMatrix from, Matrix to) {
  const Index rows = from.rows / kWidth * kWidth, cols = from.cols / kWidth * kWidth;
  for (Index i = 0; i < rows; i += kWidth) {
    for (Index j = 0; j < cols; j += kWidth) {
      Vec columns[kWidth];
      load_transposed(from.data + i * from.row_step + j, from.row_step, columns);
      GRAMIAN_UNROLL
      for (Index c = 0; c < kWidth; ++c) columns[c].store(to.data + (j + c) * to.col_step + i);
    }
  }
  const Index right = from.cols - cols, below = from.rows - rows;
  copy_scalars(from.block(0, cols, rows, right), to.block(0, cols, rows, right));
  copy_scalars(from.middle_rows(rows, below).transposed(),
               to.middle_rows(rows, below).transposed());
}

}  // namespace

// 0 x is zero for a finite x and NaN for any other.
bool all_finite(const double* values, Index count) {
  Vec sums[4] = {0.0, 0.0, 0.0, 0.0};
  Index i = 0;
  for (; i + 4 * kWidth <= count; i += 4 * kWidth) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < 4; ++v) sums[v] = fma(Vec::load(values + i + v * kWidth), 0.0, sums[v]);
  }
  double total = ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum();
  for (; i < count; ++i) total += values[i] * 0;
  return total == 0;
}

void copy(ConstMatrix from, Matrix to) {
  if (from.col_step != 1 && from.row_step == 1) {
    from = from.transposed();
    to = to.transposed();
  }
  if (from.col_step == 1 && to.col_step == 1) {
    copy_rows(from, to);
  } else if (from.col_step == 1 && to.row_step == 1) {
    copy_transposing(from, to);
  } else {
    copy_scalars(from, to);
  }
}

void fill(Matrix to, double value) {
  if (to.col_step != 1) to = to.transposed();
  for (Index i = 0; i < to.rows; ++i) std::fill_n(to.at(i), to.cols, value);
}

Panels pack(ConstMatrix from, double* to) {
  const Panels panels = Panels::packed(to, from.rows, from.cols);
  const Index whole = from.col_step == 1 ? from.cols / kLanes : 0;
  for (Index i = 0; i < from.rows && whole > 0; ++i) {
    copy_rows({from.at(i), whole, kLanes}, {panels.at(i, 0), whole, kLanes, panels.panel_step});
  }
  for (Index j = whole * kLanes; j < from.cols; j += kLanes) {
    const Matrix panel = panels.panel(j);
    if (panel.cols < kLanes) std::fill_n(panel.data, panel.rows * kLanes, 0.0);
    copy(from.middle_cols(j, panel.cols), panel);
  }
  return panels;
}

// Contiguous rows are written from end to end, which memory takes faster than a line of each.
void unpack(Panels from, Matrix to) {
  const Index whole = to.col_step == 1 ? from.cols / kLanes : 0;
  for (Index i = 0; i < from.rows && whole > 0; ++i) {
    copy_rows({from.at(i, 0), whole, kLanes, from.panel_step}, {to.at(i), whole, kLanes});
  }
  for (Index j = whole * kLanes; j < from.cols; j += kLanes) {
    const Matrix panel = from.panel(j);
    copy(panel, to.middle_cols(j, panel.cols));
  }
}

void mirror_lower(Matrix a) {
  parallel_ranges(a.rows, 16, 8.0 * a.rows * a.rows, [&](Index j, Index width) {
    for (Index r = j; r < j + width; ++r) {
      for (Index c = j; c < r; ++c) a(c, r) = a(r, c);
    }
    const Index end = j + width, below = a.rows - end;
    if (below > 0) copy(a.block(end, j, below, width), a.block(j, end, width, below).transposed());
  });
}

void zero_upper(Matrix a) {
  parallel_ranges(a.rows, 64, 4.0 * a.rows * a.rows, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) std::fill(a.at(i, i + 1), a.at(i, a.cols), 0.0);
  });
}

}  // namespace gramian
