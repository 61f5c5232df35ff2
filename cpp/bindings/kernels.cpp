#include "bindings/support.hpp"
#include "gramian/kernels/gram/gram.hpp"
#include "gramian/kernels/gram/input_gradients.hpp"
#include "gramian/kernels/maps/sphere.hpp"
#include "gramian/runtime/errors.hpp"

namespace gramian::bindings {
namespace kernels_calls {

// kind, children, parameters, columns, constants
using TermTuple = std::tuple<std::string, Index, Index, std::vector<Index>, std::vector<double>>;

// Kernels share the function, so a copy needs no GIL. The last of them is destroyed by Python.
CustomFunction custom(const py::function& given) {
  const auto function = std::make_shared<py::function>(given);
  return [function](const CustomRequest& request, FunctionRef<void(ConstMatrix)> take) {
    const WithGil gil;
    const Array x = to_array(request.x);
    const Array y = request.x.data == request.y.data ? x : to_array(request.y);
    try {
      for (const py::handle answer :
           (*function)(x, request.diagonal ? py::none() : py::object(y),
                       to_array(request.parameters)[py::int_(0)], request.by_parameters,
                       request.by_y, request.by_x)) {
        take(view(Array(py::reinterpret_borrow<py::object>(answer))));
      }
    } catch (const py::error_already_set& error) {
      // A search turns back from values at which a function has no finite result.
      if (!error.matches(py::module_::import("gramian._errors").attr("NotPositiveDefiniteError")))
        throw;
      throw NotPositiveDefinite(py::str(error.value()));
    }
  };
}

std::shared_ptr<Kernel> make_kernel(std::vector<TermTuple> terms, std::vector<double> parameters,
                                    Index dimension, const std::vector<py::function>& functions) {
  std::vector<Term> structure;
  structure.reserve(terms.size());
  for (auto& [kind, children, count, columns, constants] : terms) {
    structure.push_back(
        {std::move(kind), children, count, std::move(columns), std::move(constants)});
  }
  std::vector<CustomFunction> callbacks;
  callbacks.reserve(functions.size());
  for (const py::function& function : functions) callbacks.push_back(custom(function));
  return std::make_shared<Kernel>(std::move(structure), std::move(parameters), dimension,
                                  std::move(callbacks));
}

Array gram_matrix(const SharedKernel& kernel, const Array& x /* (n, d) */,
                  const std::optional<Array>& y /* (m, d) */) {
  const ConstMatrix rows = points_view(*kernel, x), cols = y ? points_view(*kernel, *y) : rows;
  const Result out(rows.rows, cols.rows);
  compute([&] {
    const Points left(kernel, rows);
    refuse_overflow(left);
    if (!y) return gram_symmetric(left, out.matrix);
    const Points right(kernel, cols);
    refuse_overflow(right);
    gram(left, right, out.matrix);
  });
  return out.array;
}

Array diagonal(const SharedKernel& kernel, const Array& x /* (n, d) */) {
  const ConstMatrix rows = points_view(*kernel, x);
  const Result out(rows.rows);
  compute([&] { gram_diagonal(Points(kernel, rows), out.data()); });
  return out.array;
}

// The gradient of the sum of weights[i, j] k(x[i], x[j]), by the logarithm of each parameter.
Array pull_back(const Points& x, const Array& weights /* (n, n) */) {
  const ConstMatrix given = view(weights);
  require(given.rows == x.size() && given.cols == x.size());
  const Result gradient(x.kernel().parameter_count());
  fill(gradient.matrix, 0);
  compute([&] { gram_pull_back(x, given, gradient.data()); });
  return gradient.array;
}

// The same for the sum of weights[i] k(x[i], x[i]).
Array pull_back_diagonal(const Points& x, const Array& weights /* (n,) */) {
  require(weights.size() == x.size());
  const double* given = weights.data();
  const Result gradient(x.kernel().parameter_count());
  fill(gradient.matrix, 0);
  compute([&] { diagonal_pull_back(x, given, gradient.data()); });
  return gradient.array;
}

// Returns (m, d, c) and (m, d), or (0, d) without `per_query`.
py::tuple input_gradients(const Points& x, const Array& q /* (m, d) */,
                          const Array& shared /* (n, c) */,
                          const std::optional<Array>& per_query /* (n, m) */) {
  const ConstMatrix queries = points_view(x.kernel(), q), columns = view(shared);
  const ConstMatrix each = per_query ? view(*per_query) : columns.middle_cols(0, 0);
  const Index m = queries.rows, d = queries.cols, c = columns.cols;
  require(columns.rows == x.size() && each.rows == x.size() && (!per_query || each.cols == m));
  Array by_shared({m, d, c});
  const Matrix out(by_shared.mutable_data(), m * d, c);
  const Result by_per_query(each.cols, d);
  compute([&] { weighted_input_gradients(x, queries, columns, each, out, by_per_query.matrix); });
  return py::make_tuple(by_shared, by_per_query.array);
}

Array diagonal_gradients(const SharedKernel& kernel, const Array& q /* (m, d) */) {
  const ConstMatrix queries = points_view(*kernel, q);
  const Result out(queries.rows, queries.cols);
  compute([&] { diagonal_input_gradients(Points(kernel, queries), out.matrix); });
  return out.array;
}

// Returns the indices (r,), the transposed factor (r, n), the residual (n,), and `finished`.
py::tuple select(const SharedKernel& kernel, const Array& x /* (n, d) */, Index max_rank,
                 double tolerance, bool seek_low_rank) {
  const ConstMatrix rows = points_view(*kernel, x);
  auto owned = std::make_unique<Pivoted>(compute(
      [&] { return select_points(Points(kernel, rows), {max_rank, tolerance, seek_low_rank}); }));
  const Pivoted& found = *owned;
  const py::capsule owner(owned.release(), [](void* kept) { delete static_cast<Pivoted*>(kept); });
  const Matrix f = found.factor();
  constexpr Index kBytes = sizeof(double);
  return py::make_tuple(
      py::array_t<Index>(f.cols, found.indices.data()),
      py::array_t<double>({f.cols, f.rows}, {f.col_step * kBytes, kBytes}, f.data, owner),
      Array(f.rows, found.residual.data()), found.finished);
}

// Returns (n, 3).
Array on_sphere(const Array& x /* (n, 2) */, double radius) {
  const ConstMatrix rows = view(x);
  require(rows.cols == 2);
  const Result out(rows.rows, Sphere::kDimension);
  compute([&] { embed_on_sphere(rows, radius, out.matrix); });
  return out.array;
}

}  // namespace kernels_calls

void bind_kernels(py::module_& module) {
  using namespace kernels_calls;
  py::class_<Kernel, SharedKernel>(module, "Kernel", py::module_local())
      .def(py::init(&make_kernel))
      .def("with_parameters",
           [](const Kernel& kernel, const Array& parameters) {
             require(parameters.size() == kernel.parameter_count());
             return kernel.with_parameters(parameters.data());
           })
      .def("gram", gram_matrix)
      .def("diagonal", diagonal)
      .def("diagonal_input_gradients", diagonal_gradients)
      .def("select", select);
  py::class_<Points>(module, "Points", py::module_local())
      .def(py::init([](const SharedKernel& kernel, const Array& x /* (n, d) */) {
        const ConstMatrix rows = points_view(*kernel, x);
        return compute([&] { return Points(kernel, rows); });
      }))
      .def("pull_back", pull_back)
      .def("pull_back_diagonal", pull_back_diagonal)
      .def("input_gradients", input_gradients);
  module.def("embed_on_sphere", on_sphere);
}

}  // namespace gramian::bindings
