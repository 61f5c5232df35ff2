// The random waves that sampled functions are made of.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// Sums of waves at the points q (m, d). Row i of weights (rows, 2 w) holds the weight of the cosine
// and then of the sine for each of w waves. Every `shared` rows take the next w rows of
// `frequencies`, which are in cycles. out is (rows, m), or with `slopes` (rows, d m): the
// derivatives by each coordinate in turn.
void sum_waves(ConstMatrix frequencies, ConstMatrix weights, Index shared, ConstMatrix q,
               bool slopes, Matrix out);

}  // namespace gramian
