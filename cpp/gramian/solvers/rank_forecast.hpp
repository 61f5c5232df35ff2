// A forecast of the numerical rank of a Gram matrix, at a small share of the cost of finding it.
#pragma once

#include "gramian/kernels/expression/kernel.hpp"

namespace gramian {

// How many pivots would leave no more than `tolerance` of any variance in k(x, x), judging by the
// first `pivots` (at least 4) on a sample of the rows. Minus the logarithm of the mean residual is
// taken to be a + b rank^p, through its values after a quarter, a half and all of them.
double forecast_rank(const KernelPointer& kernel, ConstMatrix x, Index pivots, double tolerance);

}  // namespace gramian
