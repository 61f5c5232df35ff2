// Products with a sparse matrix that has a row for each set, and an entry for each of its members.
// An absent member's entry counts as zero.
#pragma once

#include "gramian/solvers/vecchia/conditionals.hpp"

namespace gramian::vecchia {

// out (sets, c) = the matrix with these entries (sets, size), times values (points, c).
void sparse_product(NeighborSets sets, ConstMatrix entries, ConstMatrix values, Matrix out);

// out (points, c) += that matrix's transpose, times rows (sets, c).
void add_transposed_product(NeighborSets sets, ConstMatrix entries, ConstMatrix rows, Matrix out);

// out (sets, size): the dot product of each set's row of `rows` with each member's row of `values`.
void member_dots(NeighborSets sets, ConstMatrix rows, ConstMatrix values, Matrix out);

// How many doubles set_grams writes.
Index set_grams_size(NeighborSets sets);

// The dot products among each set's rows of `values`, laid out as SetBlock::explained.
void set_grams(NeighborSets sets, ConstMatrix values, double* out);

}  // namespace gramian::vecchia
