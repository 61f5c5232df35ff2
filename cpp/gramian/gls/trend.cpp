#include "gramian/gls/trend.hpp"

#include <cmath>

#include "gramian/linalg/cholesky.hpp"
#include "gramian/linalg/gram_schmidt.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {

Index orthonormalise(ConstMatrix columns, const double* sizes, Matrix transform) {
  const Index n = columns.rows, p = columns.cols;
  const Scratch storage(p * n), projection(p);
  const Matrix rows(storage.data(), p, n);
  copy(columns.transposed(), rows);
  Index kept = 0;
  for (Index j = 0; j < p && kept < n; ++j) {
    if (sizes[j] == 0) continue;
    checkpoint();
    double *row = rows.at(kept), *combination = transform.at(kept);
    for (Index i = 0; i < n; ++i) row[i] = rows(j, i) / sizes[j];
    std::fill_n(combination, p, 0.0);
    combination[j] = 1 / sizes[j];
    const double norm =
        orthogonalise(rows.middle_rows(0, kept).transposed(), row, projection.data());
    subtract_product(transform.middle_rows(0, kept).transposed(), projection.data(), combination);
    double amplification = 0;
    for (Index k = 0; k < p; ++k) amplification += std::abs(combination[k]) * sizes[k];
    if (!(norm > 2 * kEpsilon * std::sqrt(static_cast<double>(n)) * amplification)) continue;
    for (Index i = 0; i < n; ++i) row[i] /= norm;
    for (Index k = 0; k < p; ++k) combination[k] /= norm;
    ++kept;
  }
  return kept;
}

double estimate_trend(ConstMatrix g, ConstMatrix cross, Matrix coefficients, Matrix root,
                      double* misfit) {
  const Index p = g.rows, t = cross.rows;
  const Scratch storage(p * p), reciprocals(p);
  const Matrix l(storage.data(), p, p);
  const auto symmetrised = [&](Matrix lower) {
    for (Index i = 0; i < p; ++i) {
      for (Index j = 0; j <= i; ++j) lower(i, j) = g(i, j) / 2 + g(j, i) / 2;
    }
  };
  factor_jittered(symmetrised, {}, nullptr, l, reciprocals.data());
  const Cholesky factor(l);
  copy(cross.transposed(), coefficients);
  factor.solve(coefficients, Solve::kLower);
  for (Index j = 0; j < t; ++j) {
    for (Index i = 0; i < p; ++i) misfit[j] -= coefficients(i, j) * coefficients(i, j);
    misfit[j] = std::max(misfit[j], 0.0);
  }
  factor.solve(coefficients, Solve::kUpper);
  fill(root, 0);
  for (Index i = 0; i < p; ++i) root(i, i) = 1;
  factor.solve(root, Solve::kUpper);
  return factor.logdet();
}

double log_density(Index t, const double* misfit, const double* scales, double degrees,
                   double logdet) {
  double total = 0;
  for (Index j = 0; j < t; ++j) {
    const double scale = scales != nullptr ? scales[j] : 1;
    total -= (misfit[j] / scale + degrees * (std::log(scale) + std::log(2 * kPi)) + logdet) / 2;
  }
  return total;
}

void add_trend(const TrendEstimate& trend, ConstMatrix smoothed, ConstMatrix h, Matrix means,
               double* variances) {
  const Index p = h.cols, t = means.cols;
  const double flops = (2.0 * p * (p + 2 * t) + 20.0 * (p + t) + 100) * h.rows;
  parallel_ranges(h.rows, kBreadth, flops, [&](Index first, Index count) {
    const Index size = Panels::size(p, count);
    const Scratch storage(2 * size + Panels::size(t, count));
    const Panels basis = pack(h.middle_rows(first, count).transposed(), storage.data());
    const Panels residual_basis =
        pack(smoothed.block(first, t, count, p).transposed(), basis.data + size);
    const Panels sums =
        pack(smoothed.block(first, 0, count, t).transposed(), basis.data + 2 * size);
    for (Index k = 0; k < size; ++k)
      residual_basis.data[k] = basis.data[k] - residual_basis.data[k];
    multiply(trend.correction.transposed(), residual_basis, sums, Update::kAdd);
    multiply(trend.ordinary.transposed(), basis, sums, Update::kAdd);
    unpack(sums, means.middle_rows(first, count).transposed());
    if (variances == nullptr) return;
    const Panels whitened = basis;  // whose storage is free again
    double added[kBreadth];
    multiply(trend.root.transposed(), residual_basis, whitened, Update::kSet);
    column_squares(whitened, added);
    for (Index k = 0; k < count; ++k) variances[first + k] += added[k];
  });
}

}  // namespace gramian
