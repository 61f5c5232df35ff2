// Generalised least squares for a trend with the basis H, and universal kriging with it, whichever
// solver factors K (Rasmussen and Williams, 2006, section 2.7).
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// Gram-Schmidt from left to right. Writes to the rows of transform (p, p) the combinations of the
// columns (n, p) that are orthonormal, and returns their number. A column is dropped if its
// residual could be the rounding of entries of these sizes (p,).
Index orthonormalise(ConstMatrix columns, const double* sizes, Matrix transform);

// Generalised least squares for t targets y, from g (p, p) = H^T K^-1 H and cross (t, p) =
// y^T K^-1 H. Writes the coefficients (p, t) and their `root`, which is triangular and so has no
// arbitrary signs. Lowers misfit (t,) from y^T K^-1 y to the residual's, and returns log det g.
double estimate_trend(ConstMatrix g, ConstMatrix cross, Matrix coefficients, Matrix root,
                      double* misfit);

// The joint log density of t normal vectors with `degrees` entries, from misfit (t,) = r^T K^-1 r.
// Vector j has the covariance scales[j] K, or K if `scales` is null.
double log_density(Index t, const double* misfit, const double* scales, double degrees,
                   double logdet);

struct TrendEstimate {
  ConstMatrix ordinary;    // (p, t): the coefficients that were taken out of y beforehand
  ConstMatrix correction;  // (p, t): what generalised least squares adds to them
  ConstMatrix root;        // (p, p): R, with R R^T their covariance
};

// From smoothed (m, t + p) = k*^T K^-1 [y, H] and the basis h (m, p) at the queries, writes the
// means (m, t), and adds the trend's uncertainty to the variances (m,) unless they are null.
void add_trend(const TrendEstimate& trend, ConstMatrix smoothed, ConstMatrix h, Matrix means,
               double* variances);

}  // namespace gramian
