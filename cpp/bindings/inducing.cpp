#include "gramian/solvers/inducing.hpp"

#include "bindings/support.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/solvers/dense.hpp"
#include "gramian/solvers/rank_forecast.hpp"

// Factors cross as arrays, so that Python can send them to other processes.
namespace gramian::bindings {
namespace inducing_calls {

ConstMatrix square(const Points& z, const Array& array) {
  require(view(array).rows == z.size() && view(array).cols == z.size());
  return view(array);
}

inducing::Rows rows_of(const Points& z, const Array& x, const Array& b, const Array& noise) {
  require(view(b).rows == view(x).rows && noise.size() == view(x).rows);
  return {points_view(z.kernel(), x), view(b), noise.data()};
}

py::tuple factor(const Points& z, double ridge) {
  const Result l(z.size(), z.size());
  const Breakdown pivot = compute([&] { return inducing::factor(z, ridge, l.matrix); });
  return py::make_tuple(l.array, pivot);
}

bool are_independent(const Points& z) {
  return compute([&] { return inducing::are_independent(z); });
}

// Returns S, the factor of I + S, and whether that succeeded.
py::tuple factor_inner(const Array& triangle /* (m (m + 1) / 2,) */, Index m) {
  require(triangle.size() == m * (m + 1) / 2);
  const double* given = triangle.data();
  const Result s(m, m), inner(m, m);
  const bool succeeded =
      compute([&] { return inducing::factor_inner(given, s.matrix, inner.matrix); });
  return py::make_tuple(s.array, inner.array, succeeded);
}

// Returns s, p, the five trace terms, and the diagonal of V^T V.
py::tuple sums(const Points& z, const Array& l /* (m, m) */, const Array& x /* (n, d) */,
               const Array& b /* (n, c) */, const Array& prior /* (n,) */,
               const Array& noise /* (n,) */, const Array& resolved /* (n,) */, double weight) {
  const ConstMatrix root = square(z, l);
  const inducing::Rows rows = rows_of(z, x, b, resolved);
  const Index n = rows.x.rows;
  require(prior.size() == n && noise.size() == n);
  const double *variances = prior.data(), *given = noise.data();
  const Result s(z.size() * (z.size() + 1) / 2), p(z.size(), rows.b.cols), explained(n);
  const inducing::TraceTerms trace_terms = compute([&] {
    inducing::sums(z, root, rows, s.data(), p.matrix, explained.data());
    return inducing::trace_terms(n, variances, given, rows.noise, explained.data(), weight);
  });
  return py::make_tuple(s.array, p.array, trace_terms.logdet, trace_terms.trace, trace_terms.prior,
                        trace_terms.unexplained, trace_terms.unresolved, explained.array);
}

Array explained_variances(const Points& z, const Array& l /* (m, m) */,
                          const Array& x /* (n, d) */) {
  const ConstMatrix root = square(z, l), rows = points_view(z.kernel(), x);
  const Result explained(rows.rows);
  compute([&] { inducing::explained_variances(z, root, rows, explained.data()); });
  return explained.array;
}

Array whitened_rows(const Points& z, const Array& l /* (m, m) */, const Array& x /* (n, d) */) {
  const ConstMatrix root = square(z, l), rows = points_view(z.kernel(), x);
  const Result out(rows.rows, z.size());
  compute([&] { inducing::whitened_rows(z, root, rows, out.matrix); });
  return out.array;
}

Array pull_back_whitened(const Points& z, const Array& l /* (m, m) */, const Array& x /* (n, d) */,
                         const Array& adjoint /* (n, m) */) {
  const ConstMatrix root = square(z, l), rows = points_view(z.kernel(), x), weights = view(adjoint);
  require(weights.rows == rows.rows && weights.cols == z.size());
  const Result gradient(z.kernel().parameter_count());
  fill(gradient.matrix, 0);
  compute([&] { inducing::pull_back_whitened(z, root, rows, weights, gradient.data()); });
  return gradient.array;
}

// rows^T rows, in half the time of a general product.
Array column_products(const Array& rows /* (n, m) */) {
  const ConstMatrix given = view(rows);
  const Result out(given.cols, given.cols);
  compute([&] {
    multiply(given.transposed(), given, out.matrix, Update::kSet, 0);
    mirror_lower(out.matrix);
  });
  return out.array;
}

Array solved_squares(const Array& l /* (m, m) */, const Array& rows /* (n, m) */) {
  const ConstMatrix root = view(l), given = view(rows);
  require(root.rows == root.cols && given.cols == root.rows);
  const Result out(given.rows);
  compute([&] { inducing::solved_squares(root, given, out.data()); });
  return out.array;
}

// k(q, x) times the columns, without forming it.
Array cross_product(const Points& x, const Array& q /* (k, d) */,
                    const Array& columns /* (n, c) */) {
  const ConstMatrix queries = points_view(x.kernel(), q), weights = view(columns);
  require(weights.rows == x.size());
  const Result out(queries.rows, weights.cols);
  compute([&] {
    dense::predict(Cholesky(), x, queries, weights, out.matrix, nullptr, {nullptr, 0, 0});
  });
  return out.array;
}

py::tuple pull_back_rows(const Points& z, const Array& l /* (m, m) */, const Array& x /* (n, d) */,
                         const Array& b /* (n, c) */, const Array& noise /* (n,) */,
                         const Array& t /* (m, m) */, const Array& u /* (m, c) */,
                         const Array& beta /* (m, c) */, bool whitened) {
  const ConstMatrix root = square(z, l);
  const inducing::Rows rows = rows_of(z, x, b, noise);
  const inducing::BoundAdjoint adjoint{square(z, t), view(u), view(beta), whitened};
  for (const ConstMatrix& each : {adjoint.u, adjoint.beta}) {
    require(each.rows == z.size() && each.cols == rows.b.cols);
  }
  const Result gradient(z.kernel().parameter_count()), squares(rows.x.rows), explained(rows.x.rows);
  fill(gradient.matrix, 0);
  compute([&] {
    inducing::pull_back_rows(z, root, rows, adjoint, gradient.data(), squares.data(),
                             explained.data());
  });
  return py::make_tuple(gradient.array, squares.array, explained.array);
}

py::tuple predict(const Points& z, const Array& l /* (m, m) */, const Array& inner /* (m, m) */,
                  const Array& q /* (k, d) */, const Array& beta /* (m, c) */,
                  bool with_variances) {
  const ConstMatrix root = square(z, l), inner_root = square(z, inner);
  const ConstMatrix queries = points_view(z.kernel(), q), weights = view(beta);
  require(weights.rows == z.size());
  const Result means(queries.rows, weights.cols), variances(with_variances ? queries.rows : 0);
  compute([&] {
    inducing::predict(z, root, inner_root, queries, weights, means.matrix,
                      with_variances ? variances.data() : nullptr);
  });
  return py::make_tuple(means.array, variances.array);
}

Array covariance(const Points& z, const Array& l /* (m, m) */, const Array& inner /* (m, m) */,
                 const Points& q, const Points& q2) {
  const ConstMatrix root = square(z, l), inner_root = square(z, inner);
  const Result out(q.size(), q2.size());
  compute([&] { inducing::covariance(z, root, inner_root, q, q2, out.matrix); });
  return out.array;
}

double forecast(const SharedKernel& kernel, const Array& x /* (n, d) */, Index pivots,
                double tolerance) {
  require(pivots >= 4);
  const ConstMatrix rows = points_view(*kernel, x);
  return compute([&] { return forecast_rank(kernel, rows, pivots, tolerance); });
}

}  // namespace inducing_calls

void bind_inducing(py::module_& module) {
  using namespace inducing_calls;
  module.def("inducing_factor", factor);
  module.def("inducing_are_independent", are_independent);
  module.def("inducing_factor_inner", factor_inner);
  module.def("inducing_sums", sums);
  module.def("inducing_explained_variances", explained_variances);
  module.def("inducing_whitened_rows", whitened_rows);
  module.def("inducing_pull_back_whitened", pull_back_whitened);
  module.def("inducing_column_products", column_products);
  module.def("inducing_solved_squares", solved_squares);
  module.def("inducing_cross_product", cross_product);
  module.def("inducing_pull_back_rows", pull_back_rows);
  module.def("inducing_predict", predict);
  module.def("inducing_covariance", covariance);
  module.def("forecast_rank", forecast);
}

}  // namespace gramian::bindings
