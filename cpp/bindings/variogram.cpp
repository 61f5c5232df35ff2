#include "gramian/statistics/variogram.hpp"

#include "bindings/support.hpp"

namespace gramian::bindings {
namespace variogram_calls {

// Returns (3, bins).
Array sums(const Array& coordinates /* (d, n) */, const Array& y /* (n,) */, double width,
           Index bins) {
  const ConstMatrix given = view(coordinates);
  require(given.rows > 0 && y.size() == given.cols && bins > 0 && std::isnormal(width) &&
          width > 0);
  const double* values = y.data();
  const Result out(3, bins);
  compute([&] { variogram_sums(given, values, width, out.matrix); });
  return out.array;
}

}  // namespace variogram_calls

void bind_variogram(py::module_& module) {
  using namespace variogram_calls;
  module.def("variogram_sums", sums);
}

}  // namespace gramian::bindings
