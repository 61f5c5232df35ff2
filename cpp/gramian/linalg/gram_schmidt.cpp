#include "gramian/linalg/gram_schmidt.hpp"

#include <cmath>
#include <utility>

#include "gramian/linalg/product.hpp"
#include "gramian/runtime/memory.hpp"

namespace gramian {

// Classical Gram-Schmidt, reorthogonalised by the rule of Daniel, Gragg, Kaufman and Stewart
// (1976): a pass that keeps half of the norm has left v orthogonal to rounding.
double orthogonalise(ConstMatrix q, double* v, double* coefficients) {
  const Index n = q.rows, k = q.cols;
  const Scratch projection(k);
  std::fill_n(coefficients, k, 0.0);
  double norm = std::sqrt(dot(v, v, n));
  for (double before = 4 * norm; k > 0 && norm > 0 && 2 * norm < before;) {
    std::fill_n(projection.data(), k, 0.0);
    subtract_product(q.transposed(), v, projection.data());
    for (Index j = 0; j < k; ++j) coefficients[j] += projection[j] = -projection[j];
    subtract_product(q, projection.data(), v);
    before = std::exchange(norm, std::sqrt(dot(v, v, n)));
  }
  return norm;
}

}  // namespace gramian
