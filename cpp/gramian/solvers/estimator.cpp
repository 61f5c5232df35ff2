#include "gramian/solvers/estimator.hpp"

#include <cmath>

#include "gramian/kernels/gram.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::estimator {

Cholesky factor(const Points& x, const double* noise, double white) {
  std::vector<double> total(noise, noise + x.size());
  for (double& variance : total) variance += white;
  const auto fill = [&](Index first, Matrix rows) { gram_lower(x, first, rows); };
  return Cholesky().extended(x.size(), fill, total.data(), {0, Ladder().ceiling, true});
}

Cholesky factor(ConstMatrix k, const double* noise, double max_jitter) {
  const auto fill = [&](Index, Matrix rows) { copy(k, rows); };
  return Cholesky().extended(k.rows, fill, noise, {0, max_jitter, true});
}

double solve(const Cholesky& factor, ConstMatrix y, Matrix alpha) {
  copy(y, alpha);
  factor.solve(alpha, Solve::kLower);
  const double misfit = dot(alpha.data, alpha.data, y.rows * y.cols);
  factor.solve(alpha, Solve::kUpper);
  return -(misfit + y.cols * (factor.logdet() + y.rows * std::log(2 * kPi))) / 2;
}

void gradient_weights(const Cholesky& factor, ConstMatrix alpha, Matrix out) {
  factor.for_inverse_blocks(Solve::kBoth, [&](Index j, Panels inverse) {
    const Matrix block = out.block(j, j, inverse.rows, inverse.cols);
    dense::weigh_inverse(alpha.middle_rows(j, inverse.rows), static_cast<double>(alpha.cols),
                         inverse);
    unpack(inverse, block);
    for (Index i = 0; i < block.cols; ++i) block(i, i) *= 1 + factor.jitter();
  });
  mirror_lower(out);
}

}  // namespace gramian::estimator
