#include "gramian/solvers/estimator.hpp"

#include "gramian/kernels/gram.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::estimator {

Cholesky factor(const Points& x, const double* noise) {
  const auto fill = [&](Index first, Matrix rows) { gram_lower(x, first, rows); };
  return Cholesky().extended(x.size(), fill, noise, {0, Ladder().ceiling, true});
}

Cholesky factor(ConstMatrix k, const double* noise, double max_jitter) {
  const auto fill = [&](Index, Matrix rows) { copy(k, rows); };
  return Cholesky().extended(k.rows, fill, noise, {0, max_jitter, true});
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
