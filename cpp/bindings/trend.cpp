#include "gramian/gls/trend.hpp"

#include "bindings/support.hpp"
#include "gramian/gls/ensemble.hpp"
#include "gramian/statistics/mixture.hpp"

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

// Holds the Python objects to which its members point.
class Ensemble {
 public:
  // The fields of an EnsembleMember, with those of its trend in their place.
  using Fields =
      std::tuple<py::object, py::object, Array, Array, Array, Array, Array, Array, double, bool>;

  explicit Ensemble(std::vector<Fields> fields) : fields_(std::move(fields)) {
    require(!fields_.empty());
    for (const auto& [factor, x, solved, alpha, ordinary, correction, root, scales, noise,
                      is_stationary] : fields_) {
      members_.push_back({factor.cast<const Cholesky*>(),
                          x.cast<const Points*>(),
                          view(solved),
                          view(alpha),
                          {view(ordinary), view(correction), view(root)},
                          scales.data(),
                          noise,
                          is_stationary});
      const EnsembleMember &member = members_.back(), &first = members_.front();
      const Index n = member.x->size(), t = first.alpha.cols, p = first.trend.root.rows;
      require(member.factor->size() == n && solved.size() == n * (t + p) && alpha.size() == n * t &&
              ordinary.size() == p * t && correction.size() == p * t && root.size() == p * p &&
              scales.size() == t && member.x->kernel().functions().empty() &&
              member.x->kernel().dimension() == first.x->kernel().dimension());
    }
  }

  // Returns the arrays of EnsembleResults: two, or with slopes four.
  py::tuple predict(const Array& q /* (m, d) */, const Array& h /* (m or 1, p) */,
                    const std::optional<Array>& d_h /* (m, d, p) */, bool with_noise,
                    bool with_slopes) const {
    const ConstMatrix queries = points_view(members_[0].x->kernel(), q), rows = view(h);
    const Index m = queries.rows, d = queries.cols, p = rows.cols, t = members_[0].alpha.cols;
    require(p == members_[0].trend.root.rows && (rows.rows == m || rows.rows == 1) &&
            (!d_h || d_h->size() == m * d * p));
    const EnsembleQueries asked{queries,
                                {rows.data, m, p, rows.rows == m ? p : 0},
                                d_h ? d_h->data() : nullptr,
                                with_noise};
    const auto count = static_cast<Index>(members_.size());
    Array means({count, m, t}), variances({count, m, t});
    EnsembleResults results{means.mutable_data(), variances.mutable_data(), nullptr, nullptr};
    const auto run = [&] { compute([&] { predict_ensemble(members_, asked, results); }); };
    if (!with_slopes) return run(), py::make_tuple(means, variances);
    Array d_means({count, m, d, t}), d_variances({count, m, d, t});
    results.d_means = d_means.mutable_data(), results.d_variances = d_variances.mutable_data();
    return run(), py::make_tuple(means, variances, d_means, d_variances);
  }

 private:
  std::vector<Fields> fields_;
  std::vector<EnsembleMember> members_;
};

// Returns the mean and the variance (m, t), and their derivatives (m, d, t) if the members' are
// given.
py::tuple mix(const Array& weights /* (k,) */, const Array& means /* (k, m, t) */,
              const Array& variances /* (k, m, t) */,
              const std::optional<Array>& d_means /* (k, m, d, t) */,
              const std::optional<Array>& d_variances /* (k, m, d, t) */) {
  require(means.ndim() == 3 && means.shape(0) == weights.size() &&
          variances.size() == means.size());
  const Index k = weights.size(), m = means.shape(1), t = means.shape(2);
  const NormalMixtures mixtures{
      weights.data(), {means.data(), k, m * t}, {variances.data(), k, m * t}};
  const Result mean(m, t), variance(m, t);
  mixture_moments(mixtures, mean.data(), variance.data());
  if (!d_means || !d_variances) return py::make_tuple(mean.array, variance.array);
  require(d_means->ndim() == 4 && d_variances->size() == d_means->size());
  const Index d = d_means->shape(2);
  require(d_means->size() == means.size() * d);
  Array d_mean({m, d, t}), d_variance({m, d, t});
  mixture_slopes(mixtures, mean.data(), d, t, d_means->data(), d_variances->data(),
                 d_mean.mutable_data(), d_variance.mutable_data());
  return py::make_tuple(mean.array, variance.array, d_mean, d_variance);
}

}  // namespace trend_calls

void bind_trend(py::module_& module) {
  using namespace trend_calls;
  module.def("orthonormaliser", orthonormaliser);
  module.def("estimate_trend", estimate);
  module.def("log_density", density);
  module.def("mix_moments", mix);
  py::class_<Ensemble>(module, "Ensemble", py::module_local())
      .def(py::init<std::vector<Ensemble::Fields>>())
      .def("predict", &Ensemble::predict);
  // The variances are changed in place, so a converted copy would not do.
  module.def("add_trend", predict_with_trend, py::arg(), py::arg(), py::arg(), py::arg(), py::arg(),
             py::arg().noconvert());
}

}  // namespace gramian::bindings
