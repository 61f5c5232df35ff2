#include "bindings/support.hpp"
#include "gramian/solvers/state_space/covariance.hpp"
#include "gramian/solvers/state_space/draw.hpp"
#include "gramian/solvers/state_space/filter.hpp"
#include "gramian/solvers/state_space/order.hpp"
#include "gramian/solvers/state_space/sequential.hpp"
#include "gramian/solvers/state_space/smoother.hpp"

namespace gramian::bindings {
namespace state_space_calls {

using state_space::Boundaries;
using state_space::SequentialFilter;
using state_space::Smoother;

StateForm form_of(const Kernel& kernel) {
  std::optional<StateForm> form = StateForm::of(kernel);
  if (!form) throw std::logic_error("gramian passed its filter a kernel without a state");
  return std::move(*form);
}

// The column that the kernel acts on, the size of its state, the number of entries in the tiles of
// A, the size of the largest and the variance; or None if it has no form.
std::optional<std::tuple<Index, Index, Index, Index, double>> state_form(const Kernel& kernel) {
  const std::optional<StateForm> form = StateForm::of(kernel);
  if (!form) return {};
  return std::tuple(form->column(), form->size(), form->entries(), form->largest_tile(),
                    form->variance());
}

ConstMatrix queried_times(const StateForm& form, const Array& points /* (m, d) */) {
  require(form.column() < view(points).cols);
  return view(points).middle_cols(form.column(), 1);
}

// A filter with the arrays that it borrows. The rows of all arrays are in the order of the times.
struct Filter {
  Array times /* (n,) */, variances /* (n,) */, b /* (n, c) */;
  state_space::Filter core;

  const state_space::Chain& chain() const { return core.chain(); }
  const Boundaries& boundaries() const {
    return *compute([&] { return &core.boundaries(); });
  }
  ConstMatrix columns(const std::optional<Array>& given) const {
    const ConstMatrix chosen = view(given ? *given : b);
    require(chosen.rows == chain().n);
    return chosen;
  }
  // Calls work(boundaries) for the given columns, or else for b.
  template <class Work>
  auto with_boundaries(bool given, ConstMatrix r, const Work& work) const {
    return compute([&] { return given ? work(core.boundaries_of(r)) : work(core.boundaries()); });
  }
  ConstMatrix times_of(const Array& points) const { return queried_times(chain().form, points); }
};

Filter make_filter(const Kernel& kernel, const Array& times, const Array& variances, const Array& b,
                   Index n_basis, double noise, double floor) {
  const ConstMatrix columns = view(b);
  require(times.size() == columns.rows && variances.size() == columns.rows &&
          n_basis <= columns.cols);
  const double *t = times.data(), *v = variances.data();
  return {times, variances, b, compute([&] {
            return state_space::Filter({form_of(kernel), t, v, columns.rows, noise}, columns,
                                       n_basis, floor);
          })};
}

// The jitter, log det K, the squares (c,) and the cross products (c, p).
py::tuple summary(double jitter, const state_space::Summary& totals) {
  const Index c = totals.columns();
  return py::make_tuple(jitter, totals.logdet, Array(c, totals.quad_diag.data()),
                        to_array({totals.quad_basis.data(), c, totals.n_basis()}));
}

SequentialFilter make_sequential(const Kernel& kernel, Index columns, Index n_basis, double noise,
                                 double jitter) {
  require(0 <= n_basis && n_basis <= columns);
  return {form_of(kernel), columns, n_basis, noise, jitter};
}

std::optional<SequentialFilter> continued(const SequentialFilter& filter, const Array& times,
                                          const Array& variances, const Array& b /* (n, c) */) {
  const ConstMatrix columns = view(b);
  require(times.size() == columns.rows && variances.size() == columns.rows &&
          columns.cols == filter.summary().columns());
  const double *t = times.data(), *v = variances.data();
  return compute([&] { return filter.continued(t, v, columns); });
}

// The means (m, c) and the variances (m,) that write(means, variances) gives. Unless they are
// wanted, the variances are empty, and `write` gets a null pointer for them.
template <class Write>
py::tuple moments(Index m, Index columns, bool with_variances, const Write& write) {
  const Result means(m, columns), variances(with_variances ? m : 0);
  compute([&] { write(means.matrix, with_variances ? variances.data() : nullptr); });
  return py::make_tuple(means.array, variances.array);
}

// The means and the variances, or None if some query comes before the last point.
py::object forecast(const SequentialFilter& filter, const Array& q /* (m, d) */, Index summand,
                    double prior, bool with_variances) {
  const ConstMatrix queries = queried_times(filter.form(), q);
  if (!filter.precedes(queries)) return py::none();
  return moments(queries.rows, filter.summary().columns(), with_variances,
                 [&](auto... out) { filter.forecast(queries, summand, prior, out...); });
}

Array solve(const Filter& filter, const std::optional<Array>& given /* (n, k) */) {
  const ConstMatrix r = filter.columns(given);
  const Result out(r.rows, r.cols);
  filter.with_boundaries(given.has_value(), r, [&](const Boundaries& boundaries) {
    filter.core.solve(boundaries, r, out.matrix);
  });
  return out.array;
}

Array inverse_diagonal(const Filter& filter) {
  const Result out(filter.chain().n);
  compute([&] { filter.core.inverse_diagonal(out.data()); });
  return out.array;
}

Array gradient(const Filter& filter, const Array& combined /* (n, k) */,
               const Array& combined_boundaries /* (rows of boundaries(), k) */, double weight) {
  const ConstMatrix r = filter.columns(combined), linear = view(combined_boundaries);
  const Boundaries& boundaries = filter.boundaries();
  require(linear.rows == boundaries.means_and_adjoints().rows && linear.cols == r.cols);
  const Result out(filter.chain().form.parameter_count() + 1);
  compute([&] {
    filter.core.gradient(boundaries.with_means_and_adjoints(filter.chain(), linear), r, weight,
                         out.data());
  });
  return out.array;
}

// A smoother, and the filter that it reads.
struct BoundSmoother {
  std::shared_ptr<Filter> filter;
  Smoother core;
};

BoundSmoother smooth(const std::shared_ptr<Filter>& filter,
                     const std::optional<Array>& given /* (n, k) */, bool for_variances,
                     Index first_interval, Index last_interval) {
  const ConstMatrix r = filter->columns(given);
  require(0 <= first_interval && first_interval <= last_interval && last_interval <= r.rows);
  return {filter, filter->with_boundaries(given.has_value(), r, [&](const Boundaries& boundaries) {
            return Smoother(filter->core, boundaries, r, for_variances, first_interval,
                            last_interval);
          })};
}

py::tuple predict(const BoundSmoother& smoother, const Array& q /* (m, d) */, Index summand,
                  double prior, bool with_variances) {
  const ConstMatrix queries = smoother.filter->times_of(q);
  require(smoother.core.has_variances() || !with_variances);
  return moments(queries.rows, smoother.core.columns(), with_variances,
                 [&](auto... out) { smoother.core.predict(queries, summand, prior, out...); });
}

py::tuple input_gradients(const BoundSmoother& smoother, const Array& q /* (m, d) */) {
  const ConstMatrix queries = smoother.filter->times_of(q);
  require(smoother.core.has_variances());
  return moments(queries.rows, smoother.core.columns(), true,
                 [&](auto... out) { smoother.core.input_gradients(queries, out...); });
}

Array covariance(const Filter& filter, const Array& q /* (m, d) */,
                 const std::optional<Array>& q2 /* (k, d) */) {
  const ConstMatrix first = filter.times_of(q);
  const ConstMatrix second = q2 ? filter.times_of(*q2) : ConstMatrix(nullptr, 0, 1);
  const Result out(first.rows, q2 ? second.rows : first.rows);
  compute([&] { state_space::covariance(filter.core, first, second, out.matrix); });
  return out.array;
}

Array draw(const Kernel& kernel, const Array& times /* (n,), ascending */,
           const Array& normals /* (n * size of the state, count) */) {
  const StateForm form = form_of(kernel);
  const ConstMatrix z = view(normals);
  require(z.rows == times.size() * form.size());
  const double* t = times.data();
  const Result out(times.size(), z.cols);
  compute([&] { state_space::draw(form, t, z.data, out.matrix); });
  return out.array;
}

// The times as they ascend, and where each came from, or None if that is where they are.
py::tuple in_order(const Array& times /* (n,) */) {
  const double* given = times.data();
  const Index n = times.size();
  if (std::is_sorted(given, given + n)) return py::make_tuple(times, py::none());
  const Result sorted(n);
  py::array_t<Index> order(n);
  Index* sources = order.mutable_data();
  compute([&] { state_space::sort_times(given, n, sorted.data(), sources); });
  return py::make_tuple(sorted.array, order);
}

}  // namespace state_space_calls

void bind_state_space(py::module_& module) {
  using namespace state_space_calls;
  module.def("state_space_form", state_form);
  module.def("state_space_draw", draw);
  module.def("in_order", in_order);
  py::class_<BoundSmoother>(module, "Smoother", py::module_local())
      .def_static("record_size", Smoother::record_size)
      .def("predict", predict)
      .def("input_gradients", input_gradients);
  py::class_<SequentialFilter>(module, "SequentialFilter", py::module_local())
      .def(py::init(&make_sequential))
      .def(
          "summary",
          [](const SequentialFilter& filter) { return summary(filter.jitter(), filter.summary()); })
      .def_property_readonly("time", &SequentialFilter::time)
      .def("continued", continued)
      .def("forecast", forecast);
  py::class_<Filter, std::shared_ptr<Filter>>(module, "Filter", py::module_local())
      .def(py::init(&make_filter))
      .def("summary",
           [](const Filter& filter) { return summary(filter.chain().jitter, filter.core.scan()); })
      .def("end", [](const Filter& filter) { return SequentialFilter(filter.core); })
      .def("boundaries",
           [](const Filter& filter) { return to_array(filter.boundaries().means_and_adjoints()); })
      .def("solve", solve)
      .def("inverse_diagonal", inverse_diagonal)
      .def("gradient", gradient)
      .def("covariance", covariance)
      .def("smooth", smooth);
}

}  // namespace gramian::bindings
