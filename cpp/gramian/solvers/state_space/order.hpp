// Puts times in order.
#pragma once

#include "gramian/runtime/simd.hpp"

namespace gramian::state_space {

// Writes the finite times (n,) as they ascend, and where each came from. Ties keep their order.
void sort_times(const double* times, Index n, double* sorted, Index* order);

}  // namespace gramian::state_space
