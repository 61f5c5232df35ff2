#include "gramian/kernels/spectral/features.hpp"

#include "bindings/support.hpp"

namespace gramian::bindings {
namespace features_calls {

// Returns (rows, m), or (rows, d m) for gradients.
Array features(const Array& frequencies /* (groups w, d) */, const Array& weights /* (rows, 2 w) */,
               Index rows_per_group, const Array& q /* (m, d) */, bool with_gradients) {
  const ConstMatrix cycles = view(frequencies), given = view(weights), queries = view(q);
  require(rows_per_group > 0 && given.cols > 0 && cycles.cols == queries.cols &&
          2 * cycles.rows == ceil_div(given.rows, rows_per_group) * given.cols);
  const Result out(given.rows, queries.rows * (with_gradients ? queries.cols : 1));
  compute([&] {
    sum_fourier_features(cycles, given, rows_per_group, queries, with_gradients, out.matrix);
  });
  return out.array;
}

}  // namespace features_calls

void bind_features(py::module_& module) {
  using namespace features_calls;
  module.def("sum_fourier_features", features);
}

}  // namespace gramian::bindings
