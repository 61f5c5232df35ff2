// Matrix products.
#pragma once

#include <limits>

#include "gramian/linalg/views.hpp"

namespace gramian {

// C = P, C += P or C -= P, for a product P.
enum class Update { kSet, kAdd, kSubtract };

// As `diagonal`, asks for every entry.
constexpr Index kWhole = std::numeric_limits<Index>::max() / 2;

// c (m x n) updated by a (m x k) b (k x n, packed), on this thread; keep n near kBreadth. Only the
// entries (i, j) with j <= i + diagonal are sure to be updated.
void multiply(ConstMatrix a, Panels b, Panels c, Update update, Index diagonal = kWhole);

// The same for matrices of any size, threaded. The rows of c are contiguous.
void multiply(ConstMatrix a, ConstMatrix b, Matrix c, Update update, Index diagonal = kWhole);

// y (m) -= a (m x n) x (n), on this thread. The rows or the columns of a are contiguous.
void subtract_product(ConstMatrix a, const double* x, double* y);

double dot(const double* x, const double* y, Index n);

// out[j] = column j of a times that of b, whose rows are contiguous.
void column_dots(ConstMatrix a, ConstMatrix b, double* out);

// out[j] = the sum of squares of column j of the packed matrix, for j < v.cols.
void column_squares(Panels v, double* out);

}  // namespace gramian
