// The mode of a latent process f ~ N(0, K) given classes y, for p(y = 1 | f) = 1 / (1 + exp(-f)).
#pragma once

#include "gramian/linalg/cholesky.hpp"

namespace gramian::likelihoods {

// Maximises log p(y | f) - f^T K^-1 f / 2 as far as one factor is of use, and returns that value.
// It takes the step to `proposal`, or as much of it as gains, and then nonlinear conjugate
// gradients (Polak and Ribiere) with the factor as preconditioner, until f moves by under
// `tolerance`, or for `most_steps`.
//   factor              of K + diag(1 / precisions)
//   proposal, point     (2, n), each with the rows K^-1 f and f; the second is overwritten
//   sites (2, n)        takes the values and precisions of Newton's step from the new point
double maximize_logistic(const Cholesky& factor, const double* precisions, const double* y,
                         ConstMatrix proposal, double tolerance, int most_steps, Matrix point,
                         Matrix sites);

}  // namespace gramian::likelihoods
