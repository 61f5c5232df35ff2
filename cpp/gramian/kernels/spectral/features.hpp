// Random Fourier features (Rahimi and Recht, 2007), which sampled functions are made of.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// Weighted sums of features at the points q (m, d). Row i of weights (rows, 2 w) holds the weight
// of the cosine and then of the sine for each of w frequencies. Every `rows_per_group` rows take
// the next w rows of `frequencies`, which are in cycles. out is (rows, m), or with `with_gradients`
// (rows, d m): the derivatives by each coordinate in turn.
void sum_fourier_features(ConstMatrix frequencies, ConstMatrix weights, Index rows_per_group,
                          ConstMatrix q, bool with_gradients, Matrix out);

}  // namespace gramian
