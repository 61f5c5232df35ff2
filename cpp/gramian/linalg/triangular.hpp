// Solves with a lower triangular matrix and with its transpose.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

struct Triangle {
  ConstMatrix entries;        // (n, n); nothing on or above the diagonal is read
  const double* reciprocals;  // (n,) of the diagonal; a zero gives a zero in the solution
};

// b = L^-1 b and b = L^-T b for packed b of about kBreadth columns at most, on this thread.
void solve_lower(const Triangle& lower, Panels b);
void solve_upper(const Triangle& lower, Panels b);

// The same for one contiguous vector, threaded. The rows of L are contiguous.
void solve_lower(const Triangle& lower, double* b);
void solve_upper(const Triangle& lower, double* b);

}  // namespace gramian
