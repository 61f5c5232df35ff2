#include "bindings/support.hpp"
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
py::tuple climb_logistic(const Cholesky& factor, const Array& precisions /* (n,) */,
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
    return likelihoods::climb_logistic(factor, weights, classes, aim, tolerance, most_steps,
                                       point.matrix, sites.matrix);
  });
  return py::make_tuple(value, point.array, sites.array);
}

}  // namespace likelihoods_calls

void bind_likelihoods(py::module_& module) {
  using namespace likelihoods_calls;
  module.def("tilted_probit", tilted<likelihoods::probit>);
  module.def("tilted_poisson", tilted<likelihoods::poisson>);
  module.def("climb_logistic", climb_logistic);
}

}  // namespace gramian::bindings
