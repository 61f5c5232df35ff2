// Reading a matrix that a user says is symmetric.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian {

// Writes the lower triangle of (k + k^T) / 2 to `lower`, which has contiguous rows; k has
// contiguous rows or columns. Throws std::invalid_argument, naming the entry, if one is not finite
// or differs from its transposed entry by more than rounding at the precision `epsilon`, on the
// scale of its row and column.
void read_symmetric(ConstMatrix k, double epsilon, Matrix lower);

}  // namespace gramian
