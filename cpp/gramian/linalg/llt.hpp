// The plain Cholesky factorisation, without jitter.
#pragma once

#include <optional>

#include "gramian/linalg/views.hpp"

namespace gramian {

// The pivot at which a factorisation failed, if it did.
using Breakdown = std::optional<Index>;

// A matrix of up to this many rows is factored on one thread.
constexpr Index kLargestSerial = 160;

// Overwrites the lower triangle of a (contiguous rows) with L, and writes 1 / L[i, i] to
// `reciprocals`. Entries above the diagonal may be overwritten, and never affect the result.
Breakdown llt(Matrix a, double* reciprocals);

}  // namespace gramian
