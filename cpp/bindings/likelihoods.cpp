#include "bindings/support.hpp"
#include "gramian/fitting/site_likelihood.hpp"
#include "gramian/likelihoods/logistic.hpp"
#include "gramian/likelihoods/tilted.hpp"

namespace gramian::bindings {
namespace likelihoods_calls {

using likelihoods::Family;
using likelihoods::Sites;
using likelihoods::Values;
// The values and the precisions, each (processes, n).
using SiteArrays = std::pair<Array, Array>;
// Whether the evidence is a bound, the tolerance, the most sweeps, the memory, and any rival.
using SettlingTuple = std::tuple<bool, double, Index, Index, std::optional<double>>;

using SharedEvidence = std::shared_ptr<fitting::SiteEvidence>;

Values to_values(const Array& array) {
  return Eigen::Map<const Values>(array.data(), array.size());
}

// From one number, or from n.
Values to_values(const Array& array, Index n) {
  require(array.size() == 1 || array.size() == n);
  return array.size() == n ? to_values(array) : Values::Constant(n, *array.data());
}

Array rows_of(const Values& values, Index n) {
  return to_array({values.data(), values.size() / n, n});
}

Sites to_sites(const SiteArrays& arrays, Index size) {
  require(arrays.first.size() == size && arrays.second.size() == size);
  return {to_values(arrays.first), to_values(arrays.second)};
}

// The first four rows of the array (4 or more, processes, n) hold the members of Marginals.
likelihoods::Marginals to_marginals(const Array& array, Index size) {
  require(array.ndim() == 3 && array.shape(0) >= 4 && array.shape(1) * array.shape(2) == size);
  const auto row = [&](Index k) { return Values(Eigen::Map<const Values>(array.data(k), size)); };
  return {row(0), row(1), row(2), row(3)};
}

likelihoods::Settling to_settling(const SettlingTuple& given) {
  const auto [is_bound, tolerance, most_sweeps, memory, rival] = given;
  return {is_bound, tolerance, most_sweeps, memory, rival};
}

Index process_count(Family family) { return family == Family::kVaryingNoise ? 2 : 1; }

// Returns the members of Tilted, for one observation.
std::array<double, 5> tilted(Family family, double scalar, double y, double exposure, double mean,
                             double variance) {
  const auto [log_normaliser, tilted_mean, score, precision, by_dispersion] =
      family == Family::kCounts ? likelihoods::Count(y, exposure, scalar).tilted(mean, variance)
                                : likelihoods::Successes(y, exposure).tilted(mean, variance);
  return {log_normaliser, tilted_mean, score, precision, by_dispersion};
}

// Returns the members of SiteUpdate. A fifth row of the marginals holds the unexplained variances.
py::tuple update_sites(Family family, double scalar, const Array& y /* (n,) */,
                       const Array& exposure, const Array& noise, const Array& prior_variances,
                       const Array& marginals) {
  const Index n = y.size(), size = n * process_count(family);
  const likelihoods::Marginals given = to_marginals(marginals, size);
  likelihoods::Observed observed{family,
                                 scalar,
                                 to_values(y),
                                 to_values(exposure, n),
                                 to_values(noise, n),
                                 to_values(prior_variances, n),
                                 Values()};
  if (marginals.shape(0) > 4) {
    observed.unexplained = Eigen::Map<const Values>(marginals.data(4), size);
  }
  const likelihoods::SiteUpdate update =
      compute([&] { return likelihoods::site_rule(std::move(observed))->update(given); });
  return py::make_tuple(rows_of(update.sites.values, n), rows_of(update.sites.precisions, n),
                        update.correction, rows_of(update.by_noise, n),
                        rows_of(update.noise_information, n), update.by_scalar,
                        update.scalar_information);
}

// sweep(values, precisions) returns the marginals, the next sites and the evidence. It runs Python
// throughout, so the GIL stays held. Returns the members of Outcome.
std::pair<bool, double> settle_sites(const py::function& sweep, const SiteArrays& start,
                                     const SettlingTuple& settling) {
  const Index n = view(start.first).cols, size = start.first.size();
  require(n > 0);
  likelihoods::Sweep latest;
  const auto call = [&](const Sites& sites) -> const likelihoods::Sweep& {
    const auto [marginals, next, log_evidence] =
        sweep(rows_of(sites.values, n), rows_of(sites.precisions, n))
            .cast<std::tuple<Array, SiteArrays, double>>();
    return latest = {to_marginals(marginals, size), to_sites(next, size), log_evidence};
  };
  const auto outcome = likelihoods::settle(call, to_sites(start, size), n, to_settling(settling));
  return {outcome.has_settled, outcome.least_change};
}

fitting::Columns to_matrix(const Array& array) {
  fitting::Columns matrix(view(array).rows, view(array).cols);
  copy(view(array), fitting::view_of(matrix));
  return matrix;
}

// Each target is its y (n,), its mean (n,) and its first sites.
SharedEvidence make_site_evidence(Family family, const std::vector<SharedKernel>& kernels,
                                  const Array& x /* (n, d) */, const Array& y_var,
                                  const Array& exposure, const Array& basis /* (n, p) */,
                                  double prior_precision,
                                  const std::vector<std::tuple<Array, Array, SiteArrays>>& targets,
                                  const SettlingTuple& settling, bool is_precise) {
  const Index n = view(x).rows, processes = process_count(family);
  require(n > 0 && view(basis).rows == n && static_cast<Index>(kernels.size()) == processes);
  fitting::SiteProblem problem{family,
                               {kernels.begin(), kernels.end()},
                               to_matrix(x),
                               to_values(y_var, n),
                               to_values(exposure, n),
                               to_matrix(basis),
                               prior_precision,
                               {},
                               to_settling(settling),
                               is_precise};
  for (const SharedKernel& kernel : kernels) {
    points_view(*kernel, x);
  }
  for (const auto& [y, mean, start] : targets) {
    problem.targets.push_back(
        {to_values(y, n), to_values(mean, n), to_sites(start, n * processes)});
  }
  return std::make_shared<fitting::SiteEvidence>(std::move(problem));
}

fitting::LikelihoodFunction site_function(const SharedEvidence& evidence) {
  return {[evidence](const fitting::Vector& values) {
    require(values.size() == evidence->value_count());
    return evidence->at(values);
  }};
}

// The first target's sites under these values, if they settle.
std::optional<SiteArrays> settled_sites(fitting::SiteEvidence& evidence, const Array& given) {
  const fitting::Vector values = to_values(given);
  require(values.size() == evidence.value_count());
  if (!compute([&] { return evidence.at(values) != nullptr; })) return std::nullopt;
  const Sites& sites = evidence.latest_sites();
  const Index n = evidence.size();
  return SiteArrays{rows_of(sites.values, n), rows_of(sites.precisions, n)};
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

}  // namespace likelihoods_calls

void bind_likelihoods(py::module_& module) {
  using namespace likelihoods_calls;
  py::enum_<Family>(module, "Family", py::module_local())
      .value("successes", Family::kSuccesses)
      .value("counts", Family::kCounts)
      .value("student", Family::kStudent)
      .value("varying_noise", Family::kVaryingNoise);
  module.def("tilted", tilted);
  module.def("update_sites", update_sites);
  module.def("settle_sites", settle_sites);
  py::class_<fitting::SiteEvidence, SharedEvidence>(module, "SiteEvidence", py::module_local())
      .def(py::init(&make_site_evidence))
      .def("function", site_function)
      .def("settled", settled_sites);
  module.def("maximize_logistic", maximize_logistic);
}

}  // namespace gramian::bindings
