// Predictions at sorted times within the domain of the factor's scope, in O(log n) each.
//
// For a query q, the covariances k* with any cluster that does not hold q are interpolated exactly
// from its skeleton. So F^-1 k* is zero but in the clusters on the path from q's leaf to the root.
#pragma once

#include "gramian/solvers/hierarchical/factor.hpp"

namespace gramian::hierarchical {

// means (m, c) = k*^T alpha, for a stacked alpha, and variances (m,) = k** - k*^T K^-1 k*, within
// [0, k**], unless that is null. `kernel` gives k* and k**, and is one of the scope's.
void predict(const Factor& factor, const KernelPointer& kernel, const double* q, ConstMatrix alpha,
             Matrix means, double* variances);

// The derivatives by each query of k*^T alpha (m, c), and of -k*^T K^-1 k* (m,) unless that is
// null.
void input_gradients(const Factor& factor, const double* q, ConstMatrix alpha, Matrix of_means,
                     double* of_variances);

// out (m, m2) = k(q, q2) - k(q, t) K^-1 k(t, q2); exactly symmetric if q2 is null.
void covariance(const Factor& factor, const double* q, const double* q2, Matrix out);

}  // namespace gramian::hierarchical
