// Finds the state at every boundary between chunks, and with it log det K and B^T K^-1 B.
#pragma once

#include "gramian/linalg/llt.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

struct Scan {
  // The last `n_basis` columns of b (n, c) are multiplied with all the others.
  Scan(const Chain& chain, ConstMatrix b, Index n_basis);
  // For a near-noiseless chain, the adjoint variances and adjoints of the boundaries are missing
  // until this is called, with the same columns. Returns the trace of K^-1 on a unit diagonal,
  // which bounds one over its least eigenvalue.
  double smooth_boundaries(const Chain& chain, ConstMatrix b);

  Breakdown breakdown;  // if there is one, the rest means nothing
  Boundaries boundaries;
  double logdet = 0;
  // For a near-noiseless chain, whether none is below kSafePivot of its diagonal entry.
  bool safe_pivots = true;
  std::vector<double> quad_diag;   // (c,)
  std::vector<double> quad_basis;  // (c, n_basis)
};

}  // namespace gramian::state_space
