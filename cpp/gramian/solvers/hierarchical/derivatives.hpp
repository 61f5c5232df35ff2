// What the way down the tree gives: entries of K^-1, and sums over the derivatives of K. Parameters
// are ordered as in the dense solver, with the common noise last.
#pragma once

#include "gramian/solvers/hierarchical/factor.hpp"

namespace gramian::hierarchical {

void inverse_diagonal(const Factor& factor, double* out /* (n,) */);

// The gradient of -(weight log det K + trace(R^T K^-1 R)) / 2, given the stacked alpha = K^-1 R.
void gradient(const Factor& factor, ConstMatrix alpha, double weight,
              double* out /* (parameters + 1,) */);

// out (n, parameters + 1) = each derivative of K times the vector v (n,).
void derivative_products(const Factor& factor, const double* v, Matrix out);

}  // namespace gramian::hierarchical
