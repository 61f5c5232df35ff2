#include "bindings/support.hpp"
#include "gramian/solvers/hierarchical/derivatives.hpp"
#include "gramian/solvers/hierarchical/predict.hpp"

namespace gramian::bindings {
namespace hierarchical_calls {

using hierarchical::Factor;

std::unique_ptr<Factor> factor(const std::vector<SharedKernel>& kernels,
                               const Array& times /* (n,) */, const Array& noise /* (n,) */,
                               double jitter, double low, double high, double sharpness,
                               Index leaf_size, double compression_cost,
                               const py::function& reserve) {
  const Index n = times.size();
  require(n > 0 && noise.size() == n && !kernels.empty() && leaf_size > 0);
  const hierarchical::Scope scope{{kernels.begin(), kernels.end()}, {low, high}, sharpness};
  const double *t = times.data(), *variances = noise.data();
  const auto ask = [&](double doubles) {
    const WithGil gil;
    reserve(doubles);
  };
  return compute([&] {
    return std::make_unique<Factor>(scope, t, variances, n, jitter,
                                    hierarchical::Settings{leaf_size, compression_cost, ask});
  });
}

ConstMatrix with_rows(const Array& array, Index rows) {
  require(view(array).rows == rows);
  return view(array);
}

Array whiten(const Factor& self, const Array& b /* (n, c) */) {
  const ConstMatrix columns = with_rows(b, self.size());
  const Result out(self.size(), columns.cols);
  compute([&] { self.whiten(columns, out.matrix); });
  return out.array;
}

Array unwhiten(const Factor& self, const Array& w /* (n, c) */) {
  const ConstMatrix columns = with_rows(w, self.size());
  const Result out(self.stacked_size(), columns.cols);
  compute([&] { self.unwhiten(columns, out.matrix); });
  return out.array;
}

Array inverse_diagonal(const Factor& self) {
  const Result out(self.size());
  compute([&] { hierarchical::inverse_diagonal(self, out.data()); });
  return out.array;
}

Array gradient(const Factor& self, const Array& alpha /* stacked */, double weight) {
  const ConstMatrix weights = with_rows(alpha, self.stacked_size());
  const Result out(self.kernel()->parameter_count() + 1);
  compute([&] { hierarchical::gradient(self, weights, weight, out.data()); });
  return out.array;
}

Array derivative_products(const Factor& self, const Array& v /* (n,) */) {
  require(v.size() == self.size());
  const double* vector = v.data();
  const Result out(self.size(), self.kernel()->parameter_count() + 1);
  compute([&] { hierarchical::derivative_products(self, vector, out.matrix); });
  return out.array;
}

py::tuple predict(const Factor& self, const SharedKernel& kernel, const Array& q /* (m,) */,
                  const Array& alpha /* stacked */, bool with_variances) {
  const ConstMatrix weights = with_rows(alpha, self.stacked_size());
  const double* queries = q.data();
  const Result means(q.size(), weights.cols), variances(with_variances ? q.size() : 0);
  compute([&] {
    hierarchical::predict(self, kernel, queries, weights, means.matrix,
                          with_variances ? variances.data() : nullptr);
  });
  return py::make_tuple(means.array, variances.array);
}

py::tuple input_gradients(const Factor& self, const Array& q /* (m,) */,
                          const Array& alpha /* stacked */, bool with_variances) {
  const ConstMatrix weights = with_rows(alpha, self.stacked_size());
  const double* queries = q.data();
  const Result means(q.size(), weights.cols), variances(with_variances ? q.size() : 0);
  compute([&] {
    hierarchical::input_gradients(self, queries, weights, means.matrix,
                                  with_variances ? variances.data() : nullptr);
  });
  return py::make_tuple(means.array, variances.array);
}

Array covariance(const Factor& self, const Array& q, const std::optional<Array>& q2) {
  const double *rows = q.data(), *columns = q2 ? q2->data() : nullptr;
  const Result out(q.size(), q2 ? q2->size() : q.size());
  compute([&] { hierarchical::covariance(self, rows, columns, out.matrix); });
  return out.array;
}

// For each level, the most active points and the highest rank of any of its clusters.
std::vector<std::pair<Index, Index>> shape(const Factor& self) {
  std::vector<std::pair<Index, Index>> found;
  for (const hierarchical::Level& level : self.levels()) {
    found.emplace_back(largest(level, &hierarchical::Cluster::size),
                       largest(level, &hierarchical::Cluster::rank));
  }
  return found;
}

}  // namespace hierarchical_calls

void bind_hierarchical(py::module_& module) {
  using namespace hierarchical_calls;
  using py::arg;
  py::class_<Factor>(module, "Skeletonisation", py::module_local())
      .def(py::init(&factor), arg("kernels"), arg("times"), arg("noise"), arg("jitter"), arg("low"),
           arg("high"), arg("sharpness"), arg("leaf_size"), arg("compression_cost"), arg("reserve"))
      .def("logdet", &Factor::logdet)
      .def("shape", shape)
      .def("whiten", whiten)
      .def("unwhiten", unwhiten)
      .def("inverse_diagonal", inverse_diagonal)
      .def("gradient", gradient)
      .def("derivative_products", derivative_products)
      .def("predict", predict)
      .def("input_gradients", input_gradients)
      .def("covariance", covariance);
}

}  // namespace gramian::bindings
