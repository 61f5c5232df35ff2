// The sums behind Matheron's (1962) estimator of the semivariogram.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// Bin b holds the pairs whose distance lies in (b, b + 1] times `width`; the first also holds those
// at zero. The rows of out (3, bins) are the number of its pairs, the sum of their distances in
// widths, and the sum of their (y[i] - y[j])^2.
//
// `coordinates` (d, n) has a row for each column of the points, which are sorted by the first.
void variogram_sums(ConstMatrix coordinates, const double* y, double width, Matrix out);

}  // namespace gramian
