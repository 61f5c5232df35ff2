// Finds the state at every edge between chunks, and with it log det K and B^T K^-1 B.
#pragma once

#include "gramian/linalg/llt.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

struct Sweep {
  // The last `shared` columns of b (n, c) are multiplied with all the others.
  Sweep(const Chain& chain, ConstMatrix b, Index shared);
  // For a quiet chain, the informations and pulls of the edges are missing until this is called,
  // with the same columns. Returns the trace of K^-1 on a unit diagonal, which bounds one over its
  // least eigenvalue.
  double go_back(const Chain& chain, ConstMatrix b);

  Breakdown breakdown;  // if there is one, the rest means nothing
  Edges edges;
  double logdet = 0;
  // For a quiet chain, whether none is below kSafePivot of its diagonal entry.
  bool safe_pivots = true;
  std::vector<double> squares;  // (c,)
  std::vector<double> cross;    // (c, shared)
};

}  // namespace gramian::state_space
