#include "bindings/support.hpp"
#include "gramian/likelihoods/anderson.hpp"
#include "gramian/likelihoods/logistic.hpp"
#include "gramian/likelihoods/tilted.hpp"

namespace gramian::bindings {
namespace likelihoods_calls {

// Returns (4, n): the log normalisers, means, scores and site precisions.
template <likelihoods::Tilted (*Likelihood)(double, double, double)>
Array tilted(const Array& y /* (n,) */, const Array& means /* (n,) */,
             const Array& variances /* (n,) */) {
  require(means.size() == y.size() && variances.size() == y.size());
  const Result out(4, y.size());
  const double *values = y.data(), *mean = means.data(), *variance = variances.data();
  compute([&] { likelihoods::tilt_each(Likelihood, values, mean, variance, out.matrix); });
  return out.array;
}

// Returns the objective, the new point (2, n) and its sites (2, n).
py::tuple maximize_logistic(const Cholesky& factor, const Array& precisions /* (n,) */,
                            const Array& y /* (n,) */, const Array& from /* (2, n) */,
                            const Array& proposal /* (2, n) */, double tolerance, int most_steps) {
  const Index n = factor.size();
  const ConstMatrix start = view(from), aim = view(proposal);
  require(n > 0 && precisions.size() == n && y.size() == n);
  require(start.rows == 2 && start.cols == n && aim.rows == 2 && aim.cols == n);
  const Result point(2, n), sites(2, n);
  const double *weights = precisions.data(), *classes = y.data();
  const double value = compute([&] {
    copy(start, point.matrix);
    return likelihoods::maximize_logistic(factor, weights, classes, aim, tolerance, most_steps,
                                          point.matrix, sites.matrix);
  });
  return py::make_tuple(value, point.array, sites.array);
}

// Each array is (2, processes, n), or as many numbers.
Array extrapolate_sites(const std::vector<Array>& steps, const std::vector<Array>& changes) {
  require(!steps.empty() && changes.size() == steps.size() && steps[0].ndim() == 3);
  const Index size = steps[0].size();
  require(size > 0 && steps[0].shape(0) == 2);
  std::vector<likelihoods::Sweep> sweeps;
  for (std::size_t k = 0; k < steps.size(); ++k) {
    require(steps[k].size() == size && changes[k].size() == size);
    sweeps.push_back({steps[k].data(), changes[k].data()});
  }
  Array out({steps[0].shape(0), steps[0].shape(1), steps[0].shape(2)});
  double* to = out.mutable_data();
  compute([&] { likelihoods::extrapolate(sweeps, size / 2, to); });
  return out;
}

}  // namespace likelihoods_calls

void bind_likelihoods(py::module_& module) {
  using namespace likelihoods_calls;
  module.def("extrapolate_sites", extrapolate_sites);
  module.def("tilted_probit", tilted<likelihoods::probit>);
  module.def("tilted_poisson", tilted<likelihoods::poisson>);
  module.def("maximize_logistic", maximize_logistic);
}

}  // namespace gramian::bindings
