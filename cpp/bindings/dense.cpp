#include "gramian/solvers/dense.hpp"

#include "bindings/support.hpp"
#include "gramian/linalg/product.hpp"

namespace gramian::bindings {
namespace dense_calls {

Cholesky factor(const Cholesky& head, const Points& x, const Array& noise /* (n,) */,
                double floor) {
  require(noise.size() == x.size() && head.size() <= x.size());
  const double* variances = noise.data();
  return compute([&] { return dense::factor(head, x, variances, {floor}); });
}

// The common noise, and each point's own (n,).
using Noise = std::pair<double, Array>;
// The ceiling of a Ladder, and whether it trusts the noise.
using JitterRule = std::pair<double, bool>;

// Returns the factor, its jitter, log det K, L^-1 b, and the diagonal and last columns of
// b^T K^-1 b: in one call, since the calls are most of a small model's time.
py::tuple factor_system(const Cholesky& head, const Points& x, const Noise& noise,
                        const Array& columns /* (n, c) */, Index n_basis, double floor,
                        JitterRule rule) {
  const ConstMatrix b = view(columns);
  require(b.rows == x.size() && head.size() <= x.size());
  require(noise.second.size() == b.rows && n_basis <= b.cols);
  std::vector<double> total(noise.second.data(), noise.second.data() + b.rows);
  for (double& variance : total) variance += noise.first;
  const Result whitened(b.rows, b.cols), quad_diag(b.cols), quad_basis(b.cols, n_basis);
  Cholesky found = compute([&] {
    Cholesky l = dense::factor(head, x, total.data(), {floor, rule.first, rule.second});
    const Matrix w = whitened.matrix;
    copy(b, w);
    l.solve(w, Solve::kLower);
    column_dots(w, w, quad_diag.data());
    multiply(w.transposed(), w.middle_cols(b.cols - n_basis, n_basis), quad_basis.matrix,
             Update::kSet);
    return l;
  });
  const double jitter = found.jitter(), logdet = found.logdet();
  return py::make_tuple(std::move(found), jitter, logdet, whitened.array, quad_diag.array,
                        quad_basis.array);
}

py::tuple predict(const Cholesky& factor, const Points& x, const Array& q /* (m, d) */,
                  const Array& alpha /* (n, c) */, bool with_variances) {
  const ConstMatrix queries = points_view(x.kernel(), q), columns = view(alpha);
  require(columns.rows == x.size() && factor.size() == x.size());
  const Result means(queries.rows, columns.cols), variances(with_variances ? queries.rows : 0);
  compute([&] {
    dense::predict(factor, x, queries, columns, means.matrix,
                   with_variances ? variances.data() : nullptr, {nullptr, 0, 0});
  });
  return py::make_tuple(means.array, variances.array);
}

py::tuple explain(const Cholesky& factor, const Points& x, const Array& q /* (m, d) */,
                  const Array& alpha /* (n, c) */) {
  const ConstMatrix queries = points_view(x.kernel(), q), columns = view(alpha);
  require(columns.rows == x.size() && factor.size() == x.size());
  const Index m = queries.rows;
  const Result means(m, columns.cols), variances(m), weights(x.size(), m);
  compute([&] {
    dense::predict(factor, x, queries, columns, means.matrix, variances.data(), weights.matrix);
  });
  return py::make_tuple(means.array, variances.array, weights.array);
}

Array covariance(const Cholesky& factor, const Points& x, const Points& q, const Points& q2) {
  require(factor.size() == x.size());
  const Result out(q.size(), q2.size());
  compute([&] { dense::covariance(factor, x, q, q2, out.matrix); });
  return out.array;
}

// Returns that by the hyperparameters, and that by each point's noise.
py::tuple gradient(const Cholesky& factor, const Points& x, const Array& alpha /* (n, c) */,
                   double weight) {
  const ConstMatrix weights = view(alpha);
  require(weights.rows == x.size() && factor.size() == x.size());
  const Result out(x.kernel().parameter_count() + 1), by_noise(x.size());
  compute([&] { dense::gradient(factor, x, weights, weight, out.data(), by_noise.data()); });
  return py::make_tuple(out.array, by_noise.array);
}

Array derivative_products(const Cholesky& factor, const Points& x, const Array& v /* (n,) */) {
  require(v.size() == x.size());
  const Result out(x.size(), x.kernel().parameter_count() + 1);
  const double* vector = v.data();
  compute([&] { dense::derivative_products(factor, x, vector, out.matrix); });
  return out.array;
}

Array inverse_diagonal(const Cholesky& factor) {
  const Result out(factor.size());
  compute([&] { dense::inverse_diagonal(factor, out.data()); });
  return out.array;
}

}  // namespace dense_calls

void bind_dense(py::module_& module) {
  using namespace dense_calls;
  module.def("dense_factor", factor);
  module.def("dense_factor_system", factor_system);
  module.def("dense_predict", predict);
  module.def("dense_explain", explain);
  module.def("dense_covariance", covariance);
  module.def("dense_gradient", gradient);
  module.def("dense_derivative_products", derivative_products);
  module.def("dense_inverse_diagonal", inverse_diagonal);
}

}  // namespace gramian::bindings
