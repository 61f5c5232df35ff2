// Anderson's acceleration of the iteration of Gaussian sites.
#pragma once

#include <vector>

#include "gramian/linalg/views.hpp"

namespace gramian::likelihoods {

struct Sweep {
  const double* step;    // (2, n): where it led, as precisions and then precisions times values
  const double* change;  // (2 n,): how far it moved, in a norm of the caller's choice
};

// Writes (2, n) the affine combination of the steps whose change would be least. It is taken in the
// values and in the logarithms of the precisions, which fall geometrically in separable data.
void extrapolate(const std::vector<Sweep>& sweeps, Index n, double* out);

}  // namespace gramian::likelihoods
