// Finds the state at every edge between chunks, and with it log det K and B^T K^-1 B.
#pragma once

#include <cmath>

#include "gramian/linalg/llt.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

struct Sweep {
  // The last `shared` columns of b (n, c) are multiplied with all the others.
  Sweep(const Chain& chain, ConstMatrix b, Index shared);

  Breakdown breakdown;  // if there is one, the rest means nothing
  Edges edges;
  double logdet = 0;
  // Of K on a unit diagonal: a bound on one over its smallest eigenvalue. Found for quiet chains
  // only.
  double inverse_trace = HUGE_VAL;
  std::vector<double> squares;  // (c,)
  std::vector<double> cross;    // (c, shared)
};

}  // namespace gramian::state_space
