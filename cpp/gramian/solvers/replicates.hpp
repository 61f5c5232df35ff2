// Replicates are rows of the data at one point, their site. This finds them, and reduces them to
// their sufficient statistics.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian::replicates {

// Whether a pseudorandom sample of O(sqrt n) rows holds two equal ones. It all but surely does if a
// quarter of all rows repeat earlier ones.
bool sample_has_repeats(ConstMatrix x);

// Numbers the distinct rows as they first appear. Writes each row's number to site (n,) and each
// site's first row to first (n,), and returns how many there are.
Index number_sites(ConstMatrix x, Index* site, Index* first);

// For rows i of noise v[i] at a site, with weights w[i] proportional to 1 / v[i]:
struct Statistics {
  double* noise;      // (sites,): 1 / sum of 1 / v
  Matrix means;       // (sites, c): the sum of w b
  double* weights;    // (n,): w
  double* precision;  // (n,): (1 - w) / v, the diagonal of the within-site part of K^-1
  Matrix deviations;  // (n, c): b less its site's mean
  Matrix solved;      // (n, c): the deviations over v
};

// Returns log det K less that of the merged K. One row at a site may have no noise, and the results
// are then the limits. Any further such row is left out, as a point of no variance is.
double merge(const Index* site, const double* v, ConstMatrix b, const Statistics& out);

}  // namespace gramian::replicates
