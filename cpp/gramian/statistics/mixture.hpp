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

// The mean and the variance, each (m,), of each of the mixtures.
void mixture_moments(const NormalMixtures& mixtures, double* mean, double* variance);

// Their derivatives, each (m / t, d, t), from those of the members, each (k, m / t, d, t).
void mixture_slopes(const NormalMixtures& mixtures, const double* mean, Index d, Index t,
                    const double* d_means, const double* d_variances, double* d_mean,
                    double* d_variance);

}  // namespace gramian
