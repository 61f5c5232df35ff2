// The posterior covariance matrix of queries in any order, in O(n + m^2) time.
#pragma once

#include "gramian/solvers/state_space/filter.hpp"

namespace gramian::state_space {

// out (q, q2) = k(q, q2) - k(q, x) K^-1 k(x, q2); exactly symmetric if q2 has no data.
void covariance(const Filter& filter, ConstMatrix q /* (m, 1) */, ConstMatrix q2, Matrix out);

}  // namespace gramian::state_space
