// What all bindings share: views of NumPy arrays.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>

#include "bindings/gil.hpp"
#include "gramian/kernels/expression/kernel.hpp"

namespace gramian::bindings {

namespace py = pybind11;

using Array = py::array_t<double, py::array::c_style | py::array::forcecast>;
using SharedKernel = std::shared_ptr<Kernel>;

}  // namespace gramian::bindings

// pybind11's own caster allocates an empty array for each argument, which shows in small calls.
template <>
class pybind11::detail::type_caster<gramian::bindings::Array> {
  using Array = gramian::bindings::Array;

 public:
  PYBIND11_TYPE_CASTER(Array, const_name("numpy.ndarray"));

  type_caster() : value(reinterpret_steal<Array>(handle())) {}
  bool load(handle source, bool /*convert*/) {
    value = Array::check_(source) ? reinterpret_borrow<Array>(source) : Array::ensure(source);
    return static_cast<bool>(value);
  }
  static handle cast(const Array& array, return_value_policy, handle) { return array.inc_ref(); }
};

namespace gramian::bindings {

void bind_runtime(py::module_& module);
void bind_linalg(py::module_& module);
void bind_kernels(py::module_& module);
void bind_features(py::module_& module);
void bind_dense(py::module_& module);
void bind_trend(py::module_& module);
void bind_vecchia(py::module_& module);
void bind_inducing(py::module_& module);
void bind_state_space(py::module_& module);
void bind_estimator(py::module_& module);
void bind_fitting(py::module_& module);

// Python has checked the user's input, so a wrong shape here is a fault in gramian itself.
inline void require(bool shapes_agree) {
  if (!shapes_agree) throw std::logic_error("gramian passed its core arrays of the wrong shape");
}

// Whether it is an ordinary array of doubles that the core can read as it lies.
inline bool is_plain(py::handle value) {
  using Api = py::detail::npy_api;
  return Py_TYPE(value.ptr()) == Api::get().PyArray_Type_ && Array::check_(value) &&
         py::detail::check_flags(value.ptr(), Api::NPY_ARRAY_ALIGNED_);
}

inline ConstMatrix view(const Array& array) {
  require(array.ndim() == 2);
  return {array.data(), array.shape(0), array.shape(1)};
}

inline ConstMatrix points_view(const Kernel& kernel, const Array& points) {
  require(view(points).cols == kernel.dimension());
  return view(points);
}

// Straight from NumPy: pybind11's constructors first build vectors of the shape and the strides.
inline Array new_array(py::ssize_t axes, const py::ssize_t* shape) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* array =
      numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, py::dtype::of<double>().release().ptr(),
                                  static_cast<int>(axes), shape, nullptr, nullptr, 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<Array>(array);
}

// A new array to hold a result.
struct Result {
  Array array;
  Matrix matrix;

  Result(Index rows, Index cols)
      : array(new_array(2, std::array<py::ssize_t, 2>{rows, cols}.data())),
        matrix(array.mutable_data(), rows, cols) {}
  explicit Result(Index size)
      : array(new_array(1, std::array<py::ssize_t, 1>{size}.data())),
        matrix(array.mutable_data(), size, 1) {}
  double* data() const { return matrix.data; }
};

inline Array to_array(ConstMatrix matrix) {
  const Result result(matrix.rows, matrix.cols);
  copy(matrix, result.matrix);
  return result.array;
}

}  // namespace gramian::bindings
