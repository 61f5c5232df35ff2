// Eigenpairs of a graded matrix, accurate for each variable on its own scale.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// As Eigenpairs::of_outer_product, and many times slower. Overwrites f (n, r), whose columns are
// contiguous. Returns false if it does not converge, as among subnormal numbers.
bool jacobi_eigenpairs(Matrix f, double* values, Matrix vectors);

}  // namespace gramian
