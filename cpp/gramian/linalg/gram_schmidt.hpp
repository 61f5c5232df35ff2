// One step of a QR factorisation by Gram-Schmidt.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// Subtracts from v (n,) its projection on the orthonormal, contiguous columns of q (n, k). Writes
// the projection's coefficients (k,), and returns the norm of what is left. Unlike a Householder
// reflection it never mixes one row into another, so rows of any size keep their own accuracy.
double orthogonalise(ConstMatrix q, double* v, double* coefficients);

}  // namespace gramian
