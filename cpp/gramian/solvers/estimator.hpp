// What the scikit-learn estimator needs beyond the dense solver.
//
// scikit-learn's default noise, 1e-10, is often under 1e-13 of the diagonal, and its fits go there.
// Jitter would change their likelihood, so these factors do without it while that noise survives.
#pragma once

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/linalg/cholesky.hpp"

namespace gramian::estimator {

// The factor of k(x, x) + diag(noise + white).
Cholesky factor(const Points& x, const double* noise /* (n,) */, double white);

// The factor of k + diag(noise), from the lower triangle of a matrix that is already filled.
Cholesky factor(ConstMatrix k, const double* noise /* (n,) */, double max_jitter);

// Returns the log likelihood of the targets y (n, t), and sets the contiguous alpha = K^-1 y.
double solve(const Cholesky& factor, ConstMatrix y, Matrix alpha);

// out[j] = k*^T K^-1 k*, where k* is row j of `cross` (m, n).
void explained(const Cholesky& factor, ConstMatrix cross, double* out /* (m,) */);

// out (n, n) = alpha alpha^T - t K^-1, its diagonal enlarged by the jitter. Half its inner product
// with a derivative of k is the derivative of the log likelihood of the t targets.
void gradient_weights(const Cholesky& factor, ConstMatrix alpha /* (n, t) */, Matrix out);

}  // namespace gramian::estimator
