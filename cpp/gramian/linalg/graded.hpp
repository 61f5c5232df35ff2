// Eigenpairs that are accurate for each variable on its own scale, however the scales differ.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// As Eigenpairs::of_outer_product, and many times slower. Overwrites f (n, r), whose columns are
// contiguous. Returns false if it does not converge, as among subnormal numbers.
bool graded_eigenpairs(Matrix f, double* values, Matrix vectors);

}  // namespace gramian
