#include "gramian/solvers/hierarchical/interpolative.hpp"

#include <cmath>
#include <utility>

#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/lanes.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::hierarchical {
namespace {

// Rows with sums of their own, so that no addition waits for the one before it.
constexpr Index kInterleaved = kVectors > 2 ? 2 : 4;
constexpr Index kStepsPerCheckpoint = 64;

// totals[v] = the sum over the rows i in [first, end) of the terms that add(sum, i, v) adds.
template <class Add>
GRAMIAN_INLINE void sum_rows(Index first, Index end, Vec (&totals)[kVectors], const Add& add) {
  Vec sums[kInterleaved * kVectors];
  GRAMIAN_UNROLL
  for (Vec& sum : sums) sum = 0.0;
  Index i = first;
  for (; i + kInterleaved <= end; i += kInterleaved) {
    GRAMIAN_UNROLL
    for (Index k = 0; k < kInterleaved * kVectors; ++k)
      add(sums[k], i + k / kVectors, k % kVectors);
  }
  for (; i < end; ++i) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) add(sums[v], i, v);
  }
  GRAMIAN_UNROLL
  for (Index k = 0; k < kInterleaved * kVectors; ++k) {
    totals[k % kVectors] = k < kVectors ? sums[k] : totals[k % kVectors] + sums[k];
  }
}

// Applies I - beta u u^T to the first `rows` rows of a panel, and writes the squared length of each
// column below the first row. Lengths are summed afresh: downdating them loses half the digits.
GRAMIAN_FLATTEN void reflect(const double* u, double beta, Index rows, double* panel,
                             double* squares) {
  const auto at = [panel](Index i, Index v) { return panel + i * kLanes + v * kWidth; };
  Vec along[kVectors], lengths[kVectors];
  sum_rows(0, rows, along,
           [&](Vec& sum, Index i, Index v) { sum = fma(Vec::load(at(i, v)), u[i], sum); });
  const auto update = [&](Index i, Index v) {
    const Vec entry = fnma(along[v], u[i], Vec::load(at(i, v)));
    entry.store(at(i, v));
    return entry;
  };
  GRAMIAN_UNROLL
  for (Index v = 0; v < kVectors; ++v) {
    along[v] = along[v] * beta;
    update(0, v);
  }
  sum_rows(1, rows, lengths, [&](Vec& sum, Index i, Index v) {
    const Vec entry = update(i, v);
    sum = fma(entry, entry, sum);
  });
  GRAMIAN_UNROLL
  for (Index v = 0; v < kVectors; ++v) lengths[v].store(squares + v * kWidth);
}

// Leaves R in the leading rows of a. Columns are never swapped: a finished one is zero below its
// diagonal, so later reflections leave it as it is.
void pivoted_qr(Panels a, double relative, Interpolative& id) {
  const Scratch squares(round_up(a.cols, kLanes)), u(a.rows);
  column_squares(a, squares.data());
  for (Index k = 0; k < std::min(a.rows, a.cols); ++k) {
    if (k % kStepsPerCheckpoint == kStepsPerCheckpoint - 1) checkpoint();
    const Index pivot = std::max_element(squares.data(), squares.data() + a.cols) - squares.data();
    const double length = std::sqrt(squares[pivot]);
    if (k == 0) id.tolerance = relative * std::max(length, 1.0);
    if (!(length > id.tolerance)) break;
    const Index rows = a.rows - k;
    double* column = &a(k, pivot);
    for (Index i = 0; i < rows; ++i) u[i] = std::exchange(column[i * kLanes], 0.0);
    const double diagonal = -std::copysign(length, u[0]);
    u[0] -= diagonal;
    const double beta = -1 / (diagonal * u[0]);
    for (Index j = 0; j < a.cols; j += kLanes) {
      reflect(u.data(), beta, rows, a.at(k, j), &squares[j]);
    }
    *column = diagonal;
    id.skeleton.push_back(pivot);
  }
}

// out (rows.rows, r) = rows[:, skeleton], with contiguous columns.
Matrix skeleton_columns(const Interpolative& id, Panels rows, double* storage) {
  const Matrix out(storage, rows.rows, id.rank(), 1, rows.rows);
  for (Index k = 0; k < out.cols; ++k) {
    const double* column = &rows(0, id.skeleton[k]);
    for (Index i = 0; i < out.rows; ++i) out(i, k) = column[i * kLanes];
  }
  return out;
}

}  // namespace

void copy_panels(Panels from, Panels to) {
  for (Index j = 0; j < to.cols; j += kLanes) {
    std::copy_n(from.at(0, j), to.rows * kLanes, to.at(0, j));
  }
}

void triangularise(Panels a) {
  Interpolative unused;
  pivoted_qr(a, 0, unused);
}

Interpolative decompose(Panels a, double relative) {
  Interpolative id;
  pivoted_qr(a, relative, id);
  const Index r = id.rank();
  for (Packed* part : {&id.triangle, &id.interpolation}) {
    *part = Packed(r, a.cols);
    copy_panels(a, part->view);
  }
  const Scratch storage(r * r), reciprocals(r);
  const Matrix upper = skeleton_columns(id, id.triangle.view, storage.data());
  for (Index k = 0; k < r; ++k) reciprocals[k] = 1 / upper(k, k);
  for (Index j = 0; j < a.cols; j += kBreadth) {
    solve_upper({upper.transposed(), reciprocals.data()},
                id.interpolation.view.middle_cols(j, std::min(kBreadth, a.cols - j)));
  }
  return id;
}

void interpolation_errors(const Interpolative& id, Panels rows, double* out) {
  const Scratch storage(rows.rows * id.rank()), residual(Panels::size(rows.rows, kBreadth));
  const Matrix chosen = skeleton_columns(id, rows, storage.data());
  const Vecs largest(rows.rows);
  std::fill_n(largest.data(), rows.rows, Vec(0.0));
  for (Index j = 0; j < rows.cols; j += kBreadth) {
    const Panels errors =
        Panels::packed(residual.data(), rows.rows, std::min(kBreadth, rows.cols - j));
    copy_panels(rows.middle_cols(j, errors.cols), errors);
    multiply(chosen, id.interpolation.view.middle_cols(j, errors.cols), errors, Update::kSubtract);
    for (Index c = 0; c < errors.cols; c += kLanes) {
      const double* panel = errors.at(0, c);
      for (Index k = 0; k < rows.rows * kVectors; ++k) {
        largest[k / kVectors] = max(largest[k / kVectors], abs(Vec::load(panel + k * kWidth)));
      }
    }
  }
  for (Index i = 0; i < rows.rows; ++i) {
    const double* lanes = doubles(&largest[i]);
    out[i] = *std::max_element(lanes, lanes + kWidth);
  }
}

}  // namespace gramian::hierarchical
