// What an estimated trend adds to a prediction, whichever solver made it.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// For p basis functions and t targets.
struct TrendEstimate {
  ConstMatrix ordinary;    // (p, t): the coefficients that were taken out of y beforehand
  ConstMatrix correction;  // (p, t): what generalised least squares adds to them
  ConstMatrix root;        // (p, p): R, with R R^T their covariance
};

// From smoothed (m, t + p) = k*^T K^-1 [y, H] and the basis h (m, p) at the queries, writes the
// means (m, t), and adds the trend's share to the variances (m,) unless they are null.
void add_trend(const TrendEstimate& trend, ConstMatrix smoothed, ConstMatrix h, Matrix means,
               double* variances);

}  // namespace gramian
