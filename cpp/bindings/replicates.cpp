#include "gramian/solvers/replicates.hpp"

#include "bindings/support.hpp"

namespace gramian::bindings {
namespace replicates_calls {

using Indices = py::array_t<Index, py::array::c_style | py::array::forcecast>;

// Returns each row's site (n,), and each site's first row.
py::tuple number_sites(const Array& x /* (n, d) */) {
  const ConstMatrix points = view(x);
  Indices site(points.rows);
  Index* out = site.mutable_data();
  std::vector<Index> first(points.rows);
  const Index count = compute([&] { return replicates::number_sites(points, out, first.data()); });
  return py::make_tuple(site, Indices(count, first.data()));
}

// Returns the log determinant's share, and then the fields of replicates::Statistics.
py::tuple merge(const Indices& site /* (n,) */, Index sites, const Array& noise /* (n,) */,
                const Array& b /* (n, c) */) {
  const ConstMatrix given = view(b);
  const Index n = given.rows, c = given.cols, *numbers = site.data();
  require(site.size() == n && noise.size() == n);
  const double* variances = noise.data();
  const Result merged(sites), means(sites, c), weights(n), precision(n), deviations(n, c),
      solved(n, c);
  const replicates::Statistics out{merged.data(),    means.matrix,      weights.data(),
                                   precision.data(), deviations.matrix, solved.matrix};
  const double logdet = compute([&] { return replicates::merge(numbers, variances, given, out); });
  return py::make_tuple(logdet, merged.array, means.array, weights.array, precision.array,
                        deviations.array, solved.array);
}

}  // namespace replicates_calls

void bind_replicates(py::module_& module) {
  using namespace replicates_calls;
  module.def("sample_has_repeats",
             [](const Array& x) { return replicates::sample_has_repeats(view(x)); });
  module.def("number_sites", number_sites);
  module.def("merge_replicates", merge);
}

}  // namespace gramian::bindings
