#include "gramian/solvers/dense.hpp"

#include "bindings/support.hpp"

namespace gramian::bindings {
namespace {

Cholesky factor(const Cholesky& head, const Points& x, const Array& noise /* (n,) */,
                double floor) {
  require(noise.size() == x.size() && head.size() <= x.size());
  const double* variances = noise.data();
  return compute([&] { return dense::factor(head, x, variances, floor); });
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

Array gradient(const Cholesky& factor, const Points& x, const Array& alpha /* (n, c) */,
               double weight) {
  const ConstMatrix weights = view(alpha);
  require(weights.rows == x.size() && factor.size() == x.size());
  const Result out(x.kernel().parameter_count() + 1);
  compute([&] { dense::gradient(factor, x, weights, weight, out.data()); });
  return out.array;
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

}  // namespace

void bind_dense(py::module_& module) {
  module.def("dense_factor", factor);
  module.def("dense_predict", predict);
  module.def("dense_explain", explain);
  module.def("dense_covariance", covariance);
  module.def("dense_gradient", gradient);
  module.def("dense_derivative_products", derivative_products);
  module.def("dense_inverse_diagonal", inverse_diagonal);
}

}  // namespace gramian::bindings
