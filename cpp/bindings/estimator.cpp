#include "gramian/solvers/estimator.hpp"

#include "bindings/support.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::bindings {
namespace {

// Each returns the factor, alpha (n, t) and the log likelihood; this one the gradient too, if
// asked.
py::tuple solve(const SharedKernel& kernel, const Array& parameters, const Array& x /* (n, d) */,
                const Array& noise /* (n,) */, double white, const Array& y /* (n, t) */,
                bool with_gradient) {
  const ConstMatrix rows = points_view(*kernel, x), targets = view(y);
  require(noise.size() == rows.rows && targets.rows == rows.rows &&
          parameters.size() == kernel->parameter_count());
  const double *values = parameters.data(), *variances = noise.data();
  const Result alpha(targets.rows, targets.cols),
      gradient(with_gradient ? parameters.size() + 1 : 0);
  Cholesky factor;
  const double value = compute([&] {
    const Points points(kernel->with_parameters(values), rows);
    factor = estimator::factor(points, variances, white);
    const double found = estimator::solve(factor, targets, alpha.matrix);
    if (with_gradient) dense::gradient(factor, points, alpha.matrix, targets.cols, gradient.data());
    return found;
  });
  return py::make_tuple(std::move(factor), alpha.array, value, gradient.array);
}

py::tuple solve_filled(const Array& k /* (n, n) */, const Array& noise /* (n,) */,
                       const Array& y /* (n, t) */, double max_jitter) {
  const ConstMatrix filled = view(k), targets = view(y);
  require(filled.rows == filled.cols && noise.size() == filled.rows && targets.rows == filled.rows);
  const double* variances = noise.data();
  const Result alpha(targets.rows, targets.cols);
  Cholesky factor;
  const double value = compute([&] {
    factor = estimator::factor(filled, variances, max_jitter);
    return estimator::solve(factor, targets, alpha.matrix);
  });
  return py::make_tuple(std::move(factor), alpha.array, value);
}

py::tuple predict_filled(const Cholesky& factor, const Array& cross /* (m, n) */,
                         const Array& alpha /* (n, t) */, bool with_variances) {
  const ConstMatrix filled = view(cross), weights = view(alpha);
  require(filled.cols == factor.size() && weights.rows == factor.size());
  const Result means(filled.rows, weights.cols), explained(with_variances ? filled.rows : 0);
  compute([&] {
    multiply(filled, weights, means.matrix, Update::kSet);
    if (with_variances) estimator::explained(factor, filled, explained.data());
  });
  return py::make_tuple(means.array, explained.array);
}

Array gradient_weights(const Cholesky& factor, const Array& alpha /* (n, t) */) {
  const ConstMatrix weights = view(alpha);
  require(weights.rows == factor.size());
  const Result out(factor.size(), factor.size());
  compute([&] { estimator::gradient_weights(factor, weights, out.matrix); });
  return out.array;
}

}  // namespace

void bind_estimator(py::module_& module) {
  module.def("estimator_solve", solve);
  module.def("estimator_solve_filled", solve_filled);
  module.def("estimator_predict_filled", predict_filled);
  module.def("estimator_gradient_weights", gradient_weights);
}

}  // namespace gramian::bindings
