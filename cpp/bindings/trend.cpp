#include "gramian/gls/trend.hpp"

#include "bindings/support.hpp"

namespace gramian::bindings {
namespace trend_calls {

// Returns (p, kept).
Array orthonormaliser(const Array& columns /* (n, p) */, const Array& sizes /* (p,) */) {
  const ConstMatrix given = view(columns);
  require(sizes.size() == given.cols);
  const Result transform(given.cols, given.cols);
  const double* size = sizes.data();
  const Index kept = compute([&] { return orthonormalise(given, size, transform.matrix); });
  return to_array(transform.matrix.middle_rows(0, kept).transposed());
}

// Returns the coefficients (p, t), their root (p, p), the misfit (t,) and log det G.
py::tuple estimate(const Array& squares /* (t + p,) */, const Array& cross /* (t + p, p) */) {
  const ConstMatrix given = view(cross);
  const Index p = given.cols, t = given.rows - p;
  require(t >= 0 && squares.size() >= t);
  const Result coefficients(p, t), root(p, p), misfit(t);
  std::copy_n(squares.data(), t, misfit.data());
  const double logdet = compute([&] {
    return estimate_trend(given.middle_rows(t, p), given.middle_rows(0, t), coefficients.matrix,
                          root.matrix, misfit.data());
  });
  return py::make_tuple(coefficients.array, root.array, misfit.array, logdet);
}

double density(const Array& misfit /* (t,) */, const std::optional<Array>& scales /* (t,) */,
               double degrees, double logdet) {
  require(!scales || scales->size() == misfit.size());
  return log_density(misfit.size(), misfit.data(), scales ? scales->data() : nullptr, degrees,
                     logdet);
}

// Returns the means (m, t). One row of `h` serves all queries.
Array predict_with_trend(const Array& ordinary /* (p, t) */, const Array& correction /* (p, t) */,
                         const Array& root /* (p, p) */, const Array& smoothed /* (m, t + p) */,
                         const Array& h /* (m, p) */,
                         std::optional<Array> variances /* (m,), changed */) {
  const TrendEstimate estimate{view(ordinary), view(correction), view(root)};
  const ConstMatrix given = view(smoothed), rows = view(h);
  const Index m = given.rows, p = rows.cols, t = estimate.ordinary.cols;
  require(given.cols == t + p && (rows.rows == m || rows.rows == 1) && ordinary.size() == p * t &&
          correction.size() == p * t && root.size() == p * p &&
          (!variances || variances->size() == m));
  const ConstMatrix basis(rows.data, m, p, rows.rows == m ? p : 0);
  const Result means(m, t);
  double* added = variances ? variances->mutable_data() : nullptr;
  compute([&] { add_trend(estimate, given, basis, means.matrix, added); });
  return means.array;
}

}  // namespace trend_calls

void bind_trend(py::module_& module) {
  using namespace trend_calls;
  module.def("orthonormaliser", orthonormaliser);
  module.def("estimate_trend", estimate);
  module.def("log_density", density);
  // The variances are changed in place, so a converted copy would not do.
  module.def("add_trend", predict_with_trend, py::arg(), py::arg(), py::arg(), py::arg(), py::arg(),
             py::arg().noconvert());
}

}  // namespace gramian::bindings
