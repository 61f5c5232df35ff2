// The dense solver: the whole of K, factored. In each call, `factor` is that of the points x.
#pragma once

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/linalg/cholesky.hpp"

namespace gramian::dense {

// The factor of k(x, x) + diag(noise), given that of its leading rows (perhaps none).
Cholesky factor(const Cholesky& head, const Points& x, const double* noise /* (n,) */,
                Ladder ladder);

// The factor of k + diag(noise), from the lower triangle of a matrix that is already computed.
Cholesky factor(ConstMatrix k /* (n, n) */, const double* noise /* (n,) */, Ladder ladder);

// With k* = k(x, q[j]): means[j] = k*^T alpha, and variances[j] = k** - k*^T K^-1 k*, in [0, k**].
// `variances` may be null. With them, `weights` = K^-1 k*, unless it has no rows. The kernel of x
// may be one summand of the factored one. With an `inner` factor, in place of weights, the squares
// of inner^-1 L^-1 k* are not explained after all.
void predict(const Cholesky& factor, const Points& x, ConstMatrix q /* (m, d) */,
             ConstMatrix alpha /* (n, c) */, Matrix means /* (m, c) */,
             double* variances /* (m,) */, Matrix weights /* (n, m) */,
             const Cholesky* inner = nullptr);

// (L^-1 k(x, q))^T, in `storage`.
Matrix whitened(const Cholesky& factor, const Points& x, const Points& q, Buffer& storage);

// out (q, q2) = k(q, q2) - k(q, x) K^-1 k(x, q2); exactly symmetric if q and q2 are one object.
void covariance(const Cholesky& factor, const Points& x, const Points& q, const Points& q2,
                Matrix out);

// Turns w, a block of K^-1 from `for_inverse_blocks`, into that of alpha alpha^T - weight K^-1.
void weigh_inverse(ConstMatrix alpha /* (the rows of w, c) */, double weight, Panels w);

// The gradient of -(weight log det K + trace(R^T K^-1 R)) / 2, given alpha = K^-1 R: by the
// logarithm of each kernel parameter, and lastly by a noise variance common to all points.
// `by_noise`, unless it is null, takes the derivative by each point's own noise.
void gradient(const Cholesky& factor, const Points& x, ConstMatrix alpha /* (n, c) */,
              double weight, double* out /* (parameters + 1,) */,
              double* by_noise /* (n,) */ = nullptr);

// out (n, parameters + 1) = each of those derivatives of K times the vector v (n,).
void derivative_products(const Cholesky& factor, const Points& x, const double* v, Matrix out);

void inverse_diagonal(const Cholesky& factor, double* out /* (n,) */);

}  // namespace gramian::dense
