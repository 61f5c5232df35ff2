// The joint posterior at sorted queries, by a square-root filter and smoother in array form
// (Morf and Kailath 1975).
//
// The filtered state is x = m + S z, with P = S S^T and z standard normal. Every update multiplies
// S from the right by a contraction, which also relates the z of one query to that of the next:
//
//   z[j - 1] = G[j] z[j] + a term of covariance W[j] that later points know nothing of.
//
// Given all points, z[j - 1] thus has the covariance C[j - 1] = G[j] C[j] G[j]^T + W[j]. With
// v = S^T h, the covariance of the process at queries i <= j is
//
//   v[i]^T G[i + 1] ... G[j] C[j] v[j].
//
// Nothing is subtracted or inverted, and no matrix has a norm above one. So, unlike P - P N P, this
// is positive semidefinite to the rounding of its entries, whatever the condition of K.
#pragma once

#include "gramian/linalg/product.hpp"
#include "gramian/solvers/state_space/filter.hpp"

namespace gramian::state_space {

class JointPosterior {
 public:
  // Of the process h^T x at the ascending queries (m,). It takes O(n + m) time.
  JointPosterior(const Filter& filter, const double* h, const double* queries, Index m);

  const double* v(Index j) const { return v_.data() + j * d_; }
  const double* cv(Index j) const { return cv_.data() + j * d_; }  // C v
  Matrix g_transposed(Index j) const { return {g_transposed_.data() + j * d_ * d_, d_, d_}; }
  double variance(Index j) const { return dot(v(j), cv(j), d_); }

 private:
  Index d_;
  Buffer v_, cv_, g_transposed_;
};

}  // namespace gramian::state_space
