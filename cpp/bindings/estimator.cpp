#include "gramian/solvers/estimator.hpp"

#include "bindings/support.hpp"

namespace gramian::bindings {
namespace {

Cholesky factor(const Points& x, const Array& noise /* (n,) */) {
  require(noise.size() == x.size());
  const double* variances = noise.data();
  return compute([&] { return estimator::factor(x, variances); });
}

Cholesky factor_filled(const Array& k /* (n, n) */, const Array& noise /* (n,) */,
                       double max_jitter) {
  const ConstMatrix filled = view(k);
  require(filled.rows == filled.cols && noise.size() == filled.rows);
  const double* variances = noise.data();
  return compute([&] { return estimator::factor(filled, variances, max_jitter); });
}

Array gradient_weights(const Cholesky& factor, const Array& alpha /* (n, t) */) {
  const ConstMatrix weights = view(alpha);
  require(weights.rows == factor.size());
  const Result out(factor.size(), factor.size());
  compute([&] { estimator::gradient_weights(factor, weights, out.matrix); });
  return out.array;
}

Cholesky cholesky_view(const Array& l /* (n, n) */) {
  require(view(l).rows == view(l).cols);
  return Cholesky(view(l));
}

}  // namespace

void bind_estimator(py::module_& module) {
  module.def("estimator_factor", factor);
  module.def("estimator_factor_filled", factor_filled);
  module.def("estimator_gradient_weights", gradient_weights);
  // A converted copy would not outlive the call, so the array must be usable as it is.
  module.def("cholesky_view", cholesky_view, py::arg().noconvert(), py::keep_alive<0, 1>());
}

}  // namespace gramian::bindings
