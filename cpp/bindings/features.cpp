#include "gramian/kernels/spectral/features.hpp"

#include "bindings/support.hpp"

namespace gramian::bindings {
namespace {

// Returns (rows, m), or with `slopes` (rows, d m).
Array waves(const Array& frequencies /* (groups w, d) */, const Array& weights /* (rows, 2 w) */,
            Index shared, const Array& q /* (m, d) */, bool slopes) {
  const ConstMatrix cycles = view(frequencies), given = view(weights), queries = view(q);
  require(shared > 0 && given.cols > 0 && cycles.cols == queries.cols &&
          2 * cycles.rows == ceil_div(given.rows, shared) * given.cols);
  const Result out(given.rows, queries.rows * (slopes ? queries.cols : 1));
  compute([&] { sum_waves(cycles, given, shared, queries, slopes, out.matrix); });
  return out.array;
}

}  // namespace

void bind_features(py::module_& module) { module.def("sum_waves", waves); }

}  // namespace gramian::bindings
