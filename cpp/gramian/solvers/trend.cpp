#include "gramian/solvers/trend.hpp"

#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {

void add_trend(const TrendEstimate& trend, ConstMatrix smoothed, ConstMatrix h, Matrix means,
               double* variances) {
  const Index p = h.cols, t = means.cols;
  const double flops = (2.0 * p * (p + 2 * t) + 20.0 * (p + t) + 100) * h.rows;
  parallel_ranges(h.rows, kBreadth, flops, [&](Index first, Index count) {
    const Index size = Panels::size(p, count);
    const Scratch storage(2 * size + Panels::size(t, count));
    const Panels basis = pack(h.middle_rows(first, count).transposed(), storage.data());
    const Panels unexplained =
        pack(smoothed.block(first, t, count, p).transposed(), basis.data + size);
    const Panels sums =
        pack(smoothed.block(first, 0, count, t).transposed(), basis.data + 2 * size);
    for (Index k = 0; k < size; ++k) unexplained.data[k] = basis.data[k] - unexplained.data[k];
    multiply(trend.correction.transposed(), unexplained, sums, Update::kAdd);
    multiply(trend.ordinary.transposed(), basis, sums, Update::kAdd);
    unpack(sums, means.middle_rows(first, count).transposed());
    if (variances == nullptr) return;
    const Panels spread = basis;  // which has served
    double shares[kBreadth];
    multiply(trend.root.transposed(), unexplained, spread, Update::kSet);
    column_squares(spread, shares);
    for (Index k = 0; k < count; ++k) variances[first + k] += shares[k];
  });
}

}  // namespace gramian
