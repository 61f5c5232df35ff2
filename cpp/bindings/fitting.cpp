#include <atomic>

#include "bindings/support.hpp"
#include "gramian/fitting/multistart.hpp"
#include "gramian/fitting/sampler.hpp"

namespace gramian::bindings {
namespace fitting_calls {

using namespace fitting;

Vector to_vector(const Array& array) {
  return Eigen::Map<const Vector>(array.data(), array.size());
}

// Each row becomes a column.
Columns to_columns(const std::optional<Array>& rows) {
  if (!rows) return {};
  return Eigen::Map<const Columns>(rows->data(), view(*rows).cols, view(*rows).rows);
}

Array from_vector(const Vector& vector) {
  const Result out(vector.size());
  std::copy_n(vector.data(), vector.size(), out.data());
  return out.array;
}

Array from_columns(Columns& columns) { return to_array(view_of(columns).transposed()); }

// One that Python computes. It is made with the GIL, and then lives within compute().
class CalledLikelihood final : public Likelihood {
 public:
  explicit CalledLikelihood(const py::object& own) : derivatives_(own.attr("derivatives")) {
    constant = own.attr("constant").cast<double>();
    misfit = to_vector(Array(own.attr("misfit")));
    degrees = own.attr("degrees").cast<double>();
  }
  ~CalledLikelihood() override {
    const WithGil gil;
    Py_DECREF(derivatives_.release().ptr());
  }

  Derivatives derivatives(const Vector& scales) const override {
    const WithGil gil;
    const py::tuple found = derivatives_(from_vector(scales));
    return {to_vector(found[0].cast<Array>()), to_columns(found[1].cast<std::optional<Array>>())};
  }

 private:
  py::object derivatives_;
};

// Python makes and destroys a LikelihoodFunction, so the GIL is held for the copies that it keeps.
LikelihoodFunction called_function(py::function given) {
  return {[function = std::move(given)](const Vector& values) -> LikelihoodPointer {
    const WithGil gil;
    const py::object found = function(from_vector(values));
    return found.is_none() ? nullptr : std::make_unique<CalledLikelihood>(found);
  }};
}

LikelihoodFunction dense_function(const SharedKernel& kernel, const Array& x /* (n, d) */,
                                  const Array& y_var /* (n,) */, const Array& b /* (n, c) */,
                                  Index n_basis, double min_jitter, bool restricted) {
  const DenseProblem problem{
      kernel, points_view(*kernel, x), y_var.data(), view(b), n_basis, min_jitter, restricted};
  const Index n = problem.x.rows;
  require(y_var.size() == n && problem.b.rows == n && n_basis < problem.b.cols);
  const auto at = [problem, kept = std::array{x, y_var, b}](const Vector& values) {
    require(values.size() == problem.kernel->parameter_count() + 1);
    return dense_likelihood(problem, values);
  };
  return {at, concurrent_flops(problem)};
}

Prior make_prior(const Array& centre, const Array& precision /* (free, free) */,
                 const std::vector<std::vector<Index>>& groups,
                 const std::vector<std::pair<Index, double>>& amplitudes,
                 const std::vector<Index>& noises, const std::array<double, 6>& constants) {
  require(precision.ndim() == 2 && precision.shape(0) == centre.size() &&
          precision.shape(1) == centre.size());
  const auto [level, spread, noise_scale, exact, concentration, scale] = constants;
  Prior prior{to_vector(centre),
              to_columns(precision),
              groups,
              {},
              noises,
              {level, spread, noise_scale, exact, concentration, scale}};
  for (const auto& [index, power] : amplitudes) prior.amplitudes.push_back({index, power});
  return prior;
}

// The rows are low, high and scale_direction.
SearchSpace make_space(const Array& values,
                       const std::vector<std::tuple<Index, Index, double, bool>>& links,
                       const Array& rows /* (3, free) */, const Prior* prior /* or null */,
                       const std::vector<std::vector<Index>>& factor_columns) {
  const Columns each = to_columns(rows);
  require(each.cols() == 3 && (prior == nullptr || prior->centre.size() == each.rows()));
  SearchSpace space{to_vector(values), {},          each.col(0),
                    each.col(1),       each.col(2), prior != nullptr ? *prior : Prior(),
                    factor_columns};
  for (const std::vector<Index>& column : factor_columns) {
    for (const Index i : column) require(i < each.rows());
  }
  for (const auto& [position, source, factor, is_real] : links) {
    require(position < values.size() && source < each.rows());
    space.links.push_back({position, source, factor, is_real});
  }
  return space;
}

// An objective that tells Python of its evaluations, whenever the calling thread makes one.
class CountedObjective {
 public:
  CountedObjective(const SearchSpace& space, const LikelihoodFunction& likelihood,
                   std::optional<py::function> priors, bool separate_scales,
                   double proximal_precision, py::function count)
      : objective_{space, likelihood, nullptr, separate_scales, proximal_precision},
        count_(std::move(count)) {
    objective_.likelihood.at = [this, own = likelihood.at](const Vector& values) {
      ++unreported_;
      if (released_state != nullptr) {
        const WithGil gil;
        report();
      }
      return own(values);
    };
    if (!priors) return;
    objective_.priors = [function = std::move(*priors)](const Vector& x) {
      const WithGil gil;
      const auto [value, gradient, hessian_diag] =
          function(from_vector(x)).cast<std::tuple<double, Array, Array>>();
      return LogPrior{value, to_vector(gradient), to_vector(hessian_diag)};
    };
  }

  py::tuple at(const Array& x, const std::optional<Array>& proximal_centre, bool with_gradient) {
    const Vector where = to_vector(x);
    const Vector centre = proximal_centre ? to_vector(*proximal_centre) : Vector();
    Vector gradient = Vector::Zero(where.size());
    const double value = compute([&] {
      const IteratePointer found = objective_.at(where, centre);
      if (with_gradient && std::isfinite(found->value)) gradient = found->derivatives().gradient;
      return found->value;
    });
    return py::make_tuple(value, from_vector(gradient));
  }

  py::tuple profiled(const Array& starts /* (k, free) */) {
    Columns x = to_columns(starts);
    const Vector values = compute([&] { return profile_each(objective_, x); });
    report();
    return py::make_tuple(from_columns(x), from_vector(values));
  }

  py::list maximize(const std::vector<std::pair<Array, std::optional<Array>>>& given,
                    double tolerance, Index max_steps, bool tries_bounds, double rival) {
    std::vector<Start> starts;
    starts.reserve(given.size());
    for (const auto& [rows, curvature] : given) {
      starts.push_back({to_columns(rows), to_columns(curvature)});
    }
    const Stopping stopping{tolerance, max_steps, tries_bounds, rival};
    std::vector<Optimum> optima =
        compute([&] { return maximize_each(objective_, starts, stopping); });
    report();
    py::list found;
    for (Optimum& each : optima) {
      found.append(py::make_tuple(from_vector(each.x), each.value, each.converged,
                                  from_columns(each.curvature)));
    }
    return found;
  }

  // The likelihood's own estimate, with the priors', if it has one.
  std::optional<Array> curvature(const Array& x) {
    const Vector where = to_vector(x);
    Columns found = compute([&] { return objective_.at(where, {})->derivatives().curvature; });
    return found.size() > 0 ? std::optional(from_columns(found)) : std::nullopt;
  }

  // Returns a row for each draw.
  Array sample(const Array& mode, const Array& curvature_at_mode, bool integrates_scale,
               const std::tuple<Index, Index, Index, Index, double>& given, std::uint64_t seed) {
    const Vector x = to_vector(mode);
    const Columns precision = to_columns(curvature_at_mode);
    require(x.size() == objective_.space.low.size() && precision.size() == x.size() * x.size());
    const auto [chains, draws, burn_in, interval, single_share] = given;
    const Schedule schedule{chains, draws, burn_in, interval, single_share};
    Columns found = compute([&] {
      return fitting::sample(objective_, x, precision, integrates_scale, schedule, seed);
    });
    report();
    return from_columns(found);
  }

  Array scales(const Array& x) {
    const Vector where = to_vector(x);
    return from_vector(compute([&] { return objective_.scales(where); }));
  }

 private:
  void report() { count_(unreported_.exchange(0)); }

  Objective objective_;
  py::function count_;
  std::atomic<Index> unreported_{0};
};

}  // namespace fitting_calls

void bind_fitting(py::module_& module) {
  using namespace fitting_calls;
  py::class_<Prior>(module, "Prior", py::module_local()).def(py::init(&make_prior));
  py::class_<SearchSpace>(module, "SearchSpace", py::module_local())
      .def(py::init(&make_space))
      .def("values_at", [](const SearchSpace& space, const Array& x) {
        require(x.size() == space.low.size());
        return from_vector(space.values_at(to_vector(x)));
      });
  py::class_<LikelihoodFunction>(module, "LikelihoodFunction", py::module_local())
      .def(py::init(&called_function))
      .def(py::init(&dense_function));
  py::class_<CountedObjective>(module, "Objective", py::module_local())
      .def(py::init<const SearchSpace&, const LikelihoodFunction&, std::optional<py::function>,
                    bool, double, py::function>())
      .def("at", &CountedObjective::at)
      .def("profiled", &CountedObjective::profiled)
      .def("maximize", &CountedObjective::maximize)
      .def("curvature", &CountedObjective::curvature)
      .def("sample", &CountedObjective::sample)
      .def("scales", &CountedObjective::scales);
}

}  // namespace gramian::bindings
