#include "bindings/support.hpp"
#include "gramian/linalg/cholesky.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/stacks.hpp"
#include "gramian/linalg/symmetric.hpp"

namespace gramian::bindings {
namespace linalg_calls {

Stack stack_of(const Array& k) {
  const auto axes = k.ndim();
  require(axes >= 2 && k.shape(axes - 1) == k.shape(axes - 2));
  return {k.data(), {k.shape(), k.shape() + axes - 2}, k.shape(axes - 1)};
}

// A user's symmetric matrices. One in Fortran order, as LAPACK and pandas give, needs no copy.
struct Symmetric {
  explicit Symmetric(const py::array& k)
      : by_columns(k.ndim() == 2 && (k.flags() & py::array::c_style) == 0),
        array(py::cast<Array>(by_columns ? py::object(k.attr("T")) : py::object(k))),
        stack(stack_of(array)) {
    stack.by_columns = by_columns;
  }

  bool by_columns;
  Array array;
  Stack stack;
};

// A new array with the first `axes` axes of another.
Array shaped_like(const Array& array, py::ssize_t axes) {
  return Array(py::array::ShapeContainer(array.shape(), array.shape() + axes));
}

Array shaped_like(const Array& array) { return shaped_like(array, array.ndim()); }

py::tuple cholesky(const py::object& given /* (..., n, n) */, double epsilon, double max_jitter,
                   const std::optional<Array>& scale /* (n,) */) {
  const Symmetric matrices(py::reinterpret_borrow<py::array>(given));
  const Array& k = matrices.array;
  const Stack& stack = matrices.stack;
  require(!scale || scale->size() == stack.n);
  Array factors = shaped_like(k), jitters = shaped_like(k, k.ndim() - 2);
  double *l = factors.mutable_data(), *jitter = jitters.mutable_data();
  const double* scales = scale ? scale->data() : nullptr;
  compute([&] { cholesky_stack(stack, epsilon, max_jitter, scales, l, jitter); });
  return py::make_tuple(factors, jitters);
}

Array colouring_transform(const Array& z /* (k, n) */, const Array& c /* (n, n) */,
                          const Array& scale /* (n,) */) {
  const ConstMatrix white = view(z), covariance = view(c);
  const Index n = white.cols;
  require(covariance.rows == n && covariance.cols == n && scale.size() == n);
  const double* scales = scale.data();
  const Result out(white.rows, n);
  compute([&] { colour(white, covariance, scales, out.matrix); });
  return out.array;
}

// attempt(jitter) returns the pivot at which it broke down, or None.
double least_jitter_from(double floor, const py::function& attempt) {
  return least_jitter({floor}, [&](double jitter) { return attempt(jitter).cast<Breakdown>(); });
}

template <Solve Which>
Array solve(const Array& l /* (..., n, n) */, const Array& b /* (..., n, c) or (..., n) */) {
  const Stack stack = stack_of(l);
  const bool flat = b.ndim() == l.ndim() - 1;
  require((flat || b.ndim() == l.ndim()) &&
          std::equal(l.shape(), l.shape() + l.ndim() - 1, b.shape()));
  Array result = shaped_like(b);
  double* x = std::copy_n(b.data(), b.size(), result.mutable_data()) - b.size();
  const Index columns = flat ? 1 : b.shape(b.ndim() - 1);
  compute([&] { solve_stack(stack, x, columns, Which); });
  return result;
}

Array root(const py::object& given /* (..., n, n) */, double epsilon, double rtol, double scale,
           const py::function& eigh) {
  std::optional<std::pair<Array, Array>> last_result;
  const auto lapack_eigenpairs = [&](ConstMatrix a) {
    const WithGil gil;
    last_result.reset();
    last_result = eigh(Array({a.rows, a.cols}, a.data, py::none())).cast<std::pair<Array, Array>>();
    return std::pair(last_result->first.mutable_data(),
                     Matrix(last_result->second.mutable_data(), a.rows, a.rows));
  };
  const Symmetric matrices(py::reinterpret_borrow<py::array>(given));
  const Array& k = matrices.array;
  const Stack& stack = matrices.stack;
  Array roots = shaped_like(k);
  double* out = roots.mutable_data();
  compute([&] { sqrt_stack(stack, {epsilon, rtol, scale, lapack_eigenpairs}, out); });
  return roots;
}

Array symmetric(const Array& k /* (n, n) */, double epsilon) {
  const ConstMatrix given = view(k);
  require(given.rows == given.cols);
  const Result out(given.rows, given.rows);
  compute([&] {
    read_symmetric(given, epsilon, out.matrix);
    mirror_lower(out.matrix);
  });
  return out.array;
}

ConstMatrix strided_view(const py::array_t<double>& array) {
  require(array.ndim() == 2);
  constexpr Index kBytes = sizeof(double);
  return {array.data(), array.shape(0), array.shape(1), array.strides(0) / kBytes,
          array.strides(1) / kBytes};
}

Array product(const py::array_t<double>& a /* (m, k) */,
              const py::array_t<double>& b /* (k, n) */) {
  const ConstMatrix left = strided_view(a), right = strided_view(b);
  require(left.cols == right.rows);
  const Result out(left.rows, right.cols);
  compute([&] { multiply(left, right, out.matrix, Update::kSet); });
  return out.array;
}

// The diagonal of a^T b, and its last columns.
py::tuple inner_products(const Array& a /* (n, c) */, const Array& b /* (n, c) */, Index last) {
  const ConstMatrix left = view(a), right = view(b);
  const Index c = left.cols;
  require(left.rows == right.rows && right.cols == c && last <= c);
  const Result diagonal(c), columns(c, last);
  compute([&] {
    column_dots(left, right, diagonal.data());
    multiply(left.transposed(), right.middle_cols(c - last, last), columns.matrix, Update::kSet);
  });
  return py::make_tuple(diagonal.array, columns.array);
}

Cholesky view_of_factor(const Array& l /* (n, n) */) {
  require(view(l).rows == view(l).cols);
  return Cholesky(view(l));
}

auto solver(Solve which) {
  return [which](const Cholesky& factor, const Array& b /* (n, c) */) {
    const ConstMatrix given = view(b);
    require(given.rows == factor.size());
    const Result out(given.rows, given.cols);
    compute([&] {
      copy(given, out.matrix);
      factor.solve(out.matrix, which);
    });
    return out.array;
  };
}

}  // namespace linalg_calls

void bind_linalg(py::module_& module) {
  using namespace linalg_calls;
  module.def("cholesky", cholesky);
  module.def("colour", colouring_transform);
  module.def("least_jitter", least_jitter_from);
  module.attr("smallest_eigenvalue") = kSmallestEigenvalue;
  module.def("solve", solve<Solve::kBoth>);
  module.def("solve_lower", solve<Solve::kLower>);
  module.def("solve_upper", solve<Solve::kUpper>);
  module.def("sqrt_psd", root);
  module.def("symmetric", symmetric);
  module.def("product", product);
  module.def("inner_products", inner_products);
  py::class_<Cholesky>(module, "Cholesky", py::module_local())
      .def(py::init<>())
      // A view. A converted copy would not outlive the call, so the array must be usable as it is.
      .def(py::init(&view_of_factor), py::arg().noconvert(), py::keep_alive<1, 2>())
      .def_property_readonly("jitter", &Cholesky::jitter)
      .def("logdet", &Cholesky::logdet)
      .def("solve", solver(Solve::kBoth))
      .def("solve_lower", solver(Solve::kLower))
      .def("solve_upper", solver(Solve::kUpper))
      .def("lower", [](const Cholesky& factor) {
        const Result out(factor.size(), factor.size());
        compute([&] { factor.copy_to(out.matrix); });
        return out.array;
      });
}

}  // namespace gramian::bindings
