// What sampled functions are made of: random waves, and a kernel's sections through the data.
#pragma once

#include "gramian/kernels/kernel.hpp"

namespace gramian {

// Sums of waves at the points q (m, d). Row i of weights (rows, 2 w) holds the weight of the cosine
// and then of the sine for each of w waves. Every `shared` rows take the next w rows of
// `frequencies`, which are in cycles. out is (rows, m), or with `slopes` (rows, d m): the
// derivatives by each coordinate in turn.
void sum_waves(ConstMatrix frequencies, ConstMatrix weights, Index shared, ConstMatrix q,
               bool slopes, Matrix out);

// out (x, d q): the derivative of k(x[i], q[j]) by coordinate c of q[j] is out(i, c q + j).
void gram_derivatives(const Points& x, const Points& q, Matrix out);

}  // namespace gramian
