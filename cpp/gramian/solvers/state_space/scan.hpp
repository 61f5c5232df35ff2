// Finds the state at every boundary between chunks, and with it log det K and B^T K^-1 B.
#pragma once

#include "gramian/linalg/jitter.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

// log det K, and parts of B^T K^-1 B.
struct Summary {
  Summary(Index columns, Index n_basis) : quad_diag(columns), quad_basis(columns * n_basis) {}

  Index columns() const { return static_cast<Index>(quad_diag.size()); }
  Index n_basis() const {
    return quad_diag.empty() ? 0 : static_cast<Index>(quad_basis.size()) / columns();
  }
  // Whether the pivots, or this least share of noise, show that K is not numerically singular. The
  // recursion's rounding does not grow with n, so the limit on the noise does not depend on n.
  bool is_well_conditioned(double noise_share) const {
    return noise_share > 2 * kSmallestEigenvalue || safe_pivots;
  }

  double logdet = 0;
  // Whether no pivot is below kSafePivot of its diagonal entry. A Scan checks that only for a
  // near-noiseless chain.
  bool safe_pivots = true;
  std::vector<double> quad_diag;   // (c,)
  std::vector<double> quad_basis;  // (c, n_basis)
};

struct Scan : Summary {
  // The last `n_basis` columns of b (n, c) are multiplied with all the others.
  Scan(const Chain& chain, ConstMatrix b, Index n_basis);
  // For a near-noiseless chain, the adjoint variances and adjoints of the boundaries are missing
  // until this is called, with the same columns. Returns the trace of K^-1 on a unit diagonal,
  // which bounds one over its least eigenvalue.
  double smooth_boundaries(const Chain& chain, ConstMatrix b);

  Breakdown breakdown;  // if there is one, the rest means nothing
  Boundaries boundaries;
  // For a near-noiseless chain, whether the last `burn_in` points of each of a group's chunks
  // settle the state after them, whatever came before.
  std::vector<char> forgetful;
  Index burn_in;
};

}  // namespace gramian::state_space
