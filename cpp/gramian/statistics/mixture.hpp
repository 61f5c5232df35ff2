// Quantiles of mixtures of normal distributions.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// At each of m points, component k has this weight, mean and variance. A variance may be zero.
struct NormalMixtures {
  const double* weights;  // (k,), which sum to one
  ConstMatrix means;      // (k, m)
  ConstMatrix variances;  // (k, m)
};

// The central intervals that leave, on each side, what a normal distribution leaves beyond z > 0
// deviations.
void central_intervals(const NormalMixtures& mixtures, double z, double* lower /* (m,) */,
                       double* upper /* (m,) */);

}  // namespace gramian
