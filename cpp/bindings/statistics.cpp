#include "bindings/support.hpp"
#include "gramian/statistics/mixture.hpp"
#include "gramian/statistics/variogram.hpp"

namespace gramian::bindings {
namespace statistics_calls {

// Returns (3, bins).
Array sums(const Array& coordinates /* (d, n) */, Index sorted_row, const Array& y /* (n,) */,
           double width, Index bins, std::optional<double> angle, double tolerance) {
  const ConstMatrix given = view(coordinates);
  require(0 <= sorted_row && sorted_row < given.rows && (!angle || given.rows >= 2));
  require(y.size() == given.cols && bins > 0 && std::isnormal(width) && width > 0);
  const auto sector = angle ? std::optional(Sector{*angle, tolerance}) : std::nullopt;
  const double* values = y.data();
  const Result out(3, bins);
  compute([&] { variogram_sums(given, sorted_row, values, width, sector, out.matrix); });
  return out.array;
}

// Returns the lower ends (m,) and the upper ones.
py::tuple intervals(const Array& weights /* (k,) */, const Array& means /* (k, m) */,
                    const Array& variances /* (k, m) */, double z) {
  const NormalMixtures mixtures{weights.data(), view(means), view(variances)};
  require(weights.size() > 0 && mixtures.means.rows == weights.size() &&
          mixtures.variances.rows == weights.size() && variances.size() == means.size());
  const Result lower(mixtures.means.cols), upper(mixtures.means.cols);
  compute([&] { central_intervals(mixtures, z, lower.data(), upper.data()); });
  return py::make_tuple(lower.array, upper.array);
}

}  // namespace statistics_calls

void bind_statistics(py::module_& module) {
  using namespace statistics_calls;
  module.def("variogram_sums", sums);
  module.def("central_intervals", intervals);
}

}  // namespace gramian::bindings
