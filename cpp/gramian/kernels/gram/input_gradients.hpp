// Derivatives of a kernel by the query point.
#pragma once

#include "gramian/kernels/expression/kernel.hpp"

namespace gramian {

// The derivative by q[j] of the sum over i of w[i] k(x[i], q[j]), for two kinds of weights w:
//   each column of shared (n, c) gives that of by_shared (m d, c);
//   column j of per_query (n, m), if it has any, gives row j of by_per_query (m, d).
void weighted_input_gradients(const Points& x, ConstMatrix q /* (m, d) */, ConstMatrix shared,
                              ConstMatrix per_query, Matrix by_shared, Matrix by_per_query);

// out (q, d): the derivative of k(q[j], q[j]) by q[j].
void diagonal_input_gradients(const Points& q, Matrix out);

}  // namespace gramian
