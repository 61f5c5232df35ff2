#include <atomic>

#include "bindings/support.hpp"
#include "gramian/fitting/objective.hpp"

namespace gramian::bindings {
namespace {

using namespace fitting;

// Up to this many points, threads do better with a start each than by sharing each evaluation.
constexpr Index kFewPoints = 400;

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

py::tuple from_summit(Summit& summit) {
  return py::make_tuple(from_vector(summit.x), summit.value, summit.converged,
                        from_columns(summit.curvature));
}

// One that Python computes. It is made with the GIL, and then lives within compute().
class CalledRegression final : public Regression {
 public:
  explicit CalledRegression(py::object own) : own_(std::move(own)) {
    misfit = to_vector(Array(own_.attr("misfit")));
    degrees = own_.attr("degrees").cast<double>();
    logdet = own_.attr("logdet").cast<double>();
  }
  ~CalledRegression() override {
    const WithGil gil;
    Py_DECREF(own_.release().ptr());
  }

  Derivatives derivatives(const Vector& scales) const override {
    const WithGil gil;
    const py::tuple found = own_.attr("derivatives")(from_vector(scales));
    return {to_vector(found[0].cast<Array>()), to_columns(found[1].cast<std::optional<Array>>())};
  }

 private:
  py::object own_;
};

// The data of an objective. Python makes and destroys it, so the GIL is held for its copies.
struct Source {
  Regress regress;
  double flops;  // of one evaluation, if several may run at once; otherwise zero
};

Source called_source(py::function given) {
  const auto regress = [function = std::move(given)](const Vector& values) -> RegressionPointer {
    const WithGil gil;
    py::object found = function(from_vector(values));
    return found.is_none() ? nullptr : std::make_unique<CalledRegression>(std::move(found));
  };
  return {regress, 0};
}

Source dense_source(const SharedKernel& kernel, const Array& x /* (n, d) */,
                    const Array& y_var /* (n,) */, const Array& b /* (n, c) */, Index trends,
                    double floor, bool restricted) {
  const DenseProblem problem{
      kernel, points_view(*kernel, x), y_var.data(), view(b), trends, floor, restricted};
  const Index n = problem.x.rows;
  require(y_var.size() == n && problem.b.rows == n && trends < problem.b.cols);
  const auto regress = [problem, kept = std::array{x, y_var, b}](const Vector& values) {
    require(values.size() == problem.kernel->parameter_count() + 1);
    return regress_densely(problem, values);
  };
  const bool at_once = n <= kFewPoints && kernel->functions().empty();
  return {regress, at_once ? (kernel->cost() + n) * n * n : 0};
}

Space make_space(const Array& values, std::vector<Index> free, const Array& rows /* (5, free) */) {
  const Columns each = to_columns(rows);
  require(each.cols() == 5 && each.rows() == static_cast<Index>(free.size()));
  return {to_vector(values), std::move(free), each.col(0), each.col(1),
          each.col(2),       each.col(3),     each.col(4)};
}

// An objective that tells Python of its evaluations, whenever the calling thread makes one.
class CountedObjective {
 public:
  CountedObjective(const Space& space, const Source& source, std::optional<py::function> priors,
                   bool separate, double tether, py::function count)
      : objective_{space, nullptr, nullptr, separate, tether},
        flops_(priors ? 0 : source.flops),
        count_(std::move(count)) {
    objective_.regress = [this, regress = source.regress](const Vector& values) {
      ++unreported_;
      if (released_state != nullptr) {
        const WithGil gil;
        report();
      }
      return regress(values);
    };
    if (!priors) return;
    objective_.priors = [function = std::move(*priors)](const Vector& x) {
      const WithGil gil;
      const auto [value, slope, bend] =
          function(from_vector(x)).cast<std::tuple<double, Array, Array>>();
      return Penalty{value, to_vector(slope), to_vector(bend)};
    };
  }

  py::tuple at(const Array& x, const std::optional<Array>& anchor, bool with_gradient) {
    const Vector where = to_vector(x), centre = anchor ? to_vector(*anchor) : Vector();
    Vector gradient = Vector::Zero(where.size());
    const double value = compute([&] {
      const PointPointer point = objective_.at(where, centre);
      if (with_gradient && std::isfinite(point->value)) gradient = point->derivatives().gradient;
      return point->value;
    });
    return py::make_tuple(value, from_vector(gradient));
  }

  py::tuple improved(const Array& starts /* (k, free) */) {
    Columns x = to_columns(starts);
    const Result values(x.cols());
    for_each(x.cols(), 1, [&](Index j) {
      const PointPointer point = objective_.improved(x.col(j), {});
      x.col(j) = point->x, values.data()[j] = point->value;
    });
    return py::make_tuple(from_columns(x), values.array);
  }

  py::list climb(const std::vector<std::pair<Array, std::optional<Array>>>& given, double tolerance,
                 Index steps, bool finishes) {
    std::vector<Columns> starts, curvatures;
    for (const auto& [rows, curvature] : given) {
      starts.push_back(to_columns(rows)), curvatures.push_back(to_columns(curvature));
    }
    std::vector<Summit> summits(given.size());
    for_each(static_cast<Index>(given.size()), 100, [&](Index j) {
      summits[j] = objective_.climb(starts[j], curvatures[j], {tolerance, steps, finishes});
    });
    py::list found;
    for (Summit& summit : summits) found.append(from_summit(summit));
    return found;
  }

  Array scales(const Array& x) {
    const Vector where = to_vector(x);
    return from_vector(compute([&] { return objective_.scales(where); }));
  }

 private:
  void report() { count_(unreported_.exchange(0)); }

  void for_each(Index count, double evaluations, FunctionRef<void(Index)> task) {
    compute([&] { parallel_for(count, flops_ * evaluations * count, task); });
    report();
  }

  Objective objective_;
  double flops_;
  py::function count_;
  std::atomic<Index> unreported_{0};
};

}  // namespace

void bind_fitting(py::module_& module) {
  py::class_<Space>(module, "Space", py::module_local()).def(py::init(&make_space));
  py::class_<Source>(module, "Source", py::module_local())
      .def(py::init(&called_source))
      .def(py::init(&dense_source));
  py::class_<CountedObjective>(module, "Objective", py::module_local())
      .def(py::init<const Space&, const Source&, std::optional<py::function>, bool, double,
                    py::function>())
      .def("at", &CountedObjective::at)
      .def("improved", &CountedObjective::improved)
      .def("climb", &CountedObjective::climb)
      .def("scales", &CountedObjective::scales);
}

}  // namespace gramian::bindings
