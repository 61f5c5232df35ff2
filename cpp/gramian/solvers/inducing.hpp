// The passes over the rows x that the collapsed variational bound of Titsias (2009) needs, for m
// inducing points z.
//
// Throughout, l (m, m) is the factor of k(z, z), V = l^-1 k(z, x), and N = diag(noise). Rows are
// streamed, so no more than a few thousand columns of V exist at once.
#pragma once

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/linalg/llt.hpp"

namespace gramian::inducing {

// l l^T = k(z, z) + ridge diag(k(z, z)), with zeros above the diagonal.
Breakdown factor(const Points& z, double ridge, Matrix l);

// Whether every point has a conditional variance, given all the others, well above rounding.
bool are_independent(const Points& z);

// From the lower triangle of s, row by row, writes all of s and the factor of I + s. Returns
// whether that succeeded without jitter.
bool factor_inner(const double* triangle, Matrix s /* (m, m) */, Matrix inner /* (m, m) */);

struct Rows {
  ConstMatrix x;        // (n, d)
  ConstMatrix b;        // (n, c)
  const double* noise;  // (n,), all positive
};

// The lower triangle of s = V N^-1 V^T, row by row; p = V N^-1 b; and the diagonal of V^T V.
void sums(const Points& z, ConstMatrix l, Rows rows, double* triangle, Matrix p /* (m, c) */,
          double* explained /* (n,) */);

// The diagonal of V^T V alone.
void explained_variances(const Points& z, ConstMatrix l, ConstMatrix x, double* explained);

// out (n, m) = V^T.
void whitened_rows(const Points& z, ConstMatrix l, ConstMatrix x, Matrix out);

// Adds to the gradient by the logarithms of the kernel's parameters that of the sum of
// adjoint (n, m) times V^T, with l held fixed.
void pull_back_whitened(const Points& z, ConstMatrix l, ConstMatrix x, ConstMatrix adjoint,
                        double* gradient);

// out[i] = |l^-1 rows[i]|^2, for any lower triangle l.
void solved_squares(ConstMatrix l, ConstMatrix rows, double* out);

// The other terms that n rows add to the bound. `noise` is as given, and `resolved` as `sums` had
// it.
struct TraceTerms {
  double logdet = 0;                  // of N
  double trace = 0;                   // of N^-1 (k(x, x) - V^T V)
  double prior = 0, unexplained = 0;  // `weight` times the traces of k(x, x) and k(x, x) - V^T V
  Index unresolved = 0;               // rows whose noise is lost in rounding
};
TraceTerms trace_terms(Index n, const double* prior, const double* noise, const double* resolved,
                       const double* explained, double weight);

// What the gradient needs of the sums over all rows. With C = V, or k(z, x) if not `whitened`:
//   alpha = N^-1 (b - C^T u)
//   the derivative by k(z, x) is t C N^-1 + beta alpha^T
struct BoundAdjoint {
  ConstMatrix t;        // (m, m)
  ConstMatrix u, beta;  // (m, c)
  bool whitened;
};

// Adds the contribution of k(z, x) to the gradient by the logarithms of the kernel's parameters.
// For each row, writes its squared alpha, and its entry on the diagonal of k(x, z) t C N^-1.
void pull_back_rows(const Points& z, ConstMatrix l, Rows rows, BoundAdjoint adjoint,
                    double* gradient, double* squares /* (n,) */, double* explained /* (n,) */);

// With v = l^-1 k(z, q[j]) and inner inner^T = I + s: means[j] = k(q[j], z) beta, and
// variances[j] = k** - |v|^2 + |inner^-1 v|^2, in [0, k**].
void predict(const Points& z, ConstMatrix l, ConstMatrix inner /* (m, m) */,
             ConstMatrix q /* (k, d) */, ConstMatrix beta /* (m, c) */, Matrix means /* (k, c) */,
             double* variances /* (k,) */);

// out (q, q2) is the covariance with that diagonal; exactly symmetric if q and q2 are one object.
void covariance(const Points& z, ConstMatrix l, ConstMatrix inner, const Points& q,
                const Points& q2, Matrix out);

}  // namespace gramian::inducing
