#include "gramian/solvers/estimator.hpp"

#include "gramian/gls/trend.hpp"
#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"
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
  const auto targets = static_cast<double>(y.cols);  // which count as one long vector
  return log_density(1, &misfit, nullptr, targets * y.rows, targets * factor.logdet());
}

void explained(const Cholesky& factor, ConstMatrix cross, double* out) {
  const Index m = cross.rows, n = cross.cols;
  const auto mode = FloatMode::flushing(factor.can_flush());
  if (m == 1) {  // which would fill only one lane of a panel
    std::vector<double> whitened(cross.data, cross.data + n);
    factor.solve(whitened.data(), Solve::kLower);
    *out = dot(whitened.data(), whitened.data(), n);
    return;
  }
  parallel_ranges(m, solve_width(n, m), 1.0 * n * n * m, [&](Index j, Index width) {
    const Scratch storage(Panels::size(n, width));
    const Panels whitened = pack(cross.middle_rows(j, width).transposed(), storage.data());
    factor.solve(whitened, Solve::kLower);
    column_squares(whitened, out + j);
  });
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
