// The sums behind Matheron's (1962) estimator of the semivariogram.
#pragma once

#include <optional>

#include "gramian/linalg/views.hpp"

namespace gramian {

// The directions within `tolerance` of `angle`, or of its opposite. Both are in radians. For points
// with two coordinates, the angle turns from the first axis towards the second. Points with three
// lie on a sphere about the origin, and the angle turns from east to north at a pair's midpoint.
struct Sector {
  double angle, tolerance;
};

// Bin b holds the pairs whose distance lies in (b, b + 1] times `width`; the first also holds those
// at zero. The rows of out (3, bins) are the number of its pairs, the sum of their distances in
// widths, and the sum of their (y[i] - y[j])^2.
//
// `coordinates` (d, n) has a row for each column of the points, which are sorted by `sorted_row`.
// With a `sector`, only the pairs in it count, and those at no distance.
void variogram_sums(ConstMatrix coordinates, Index sorted_row, const double* y, double width,
                    std::optional<Sector> sector, Matrix out);

}  // namespace gramian
