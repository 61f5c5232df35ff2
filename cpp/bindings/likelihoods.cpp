#include "bindings/support.hpp"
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

}  // namespace likelihoods_calls

void bind_likelihoods(py::module_& module) {
  using namespace likelihoods_calls;
  module.def("tilted_probit", tilted<likelihoods::probit>);
  module.def("tilted_poisson", tilted<likelihoods::poisson>);
}

}  // namespace gramian::bindings
