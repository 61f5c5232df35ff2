// What all bindings share: views of NumPy arrays.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/gil.hpp"
#include "gramian/kernels/expression/kernel.hpp"

namespace gramian::bindings {

namespace py = pybind11;

using Array = py::array_t<double, py::array::c_style | py::array::forcecast>;
using SharedKernel = std::shared_ptr<Kernel>;

// The files are compiled as one, so each keeps the functions that it binds in its own namespace.
void bind_runtime(py::module_& module);
void bind_linalg(py::module_& module);
void bind_kernels(py::module_& module);
void bind_features(py::module_& module);
void bind_statistics(py::module_& module);
void bind_dense(py::module_& module);
void bind_trend(py::module_& module);
void bind_vecchia(py::module_& module);
void bind_replicates(py::module_& module);
void bind_inducing(py::module_& module);
void bind_state_space(py::module_& module);
void bind_hierarchical(py::module_& module);
void bind_grouped(py::module_& module);
void bind_fitting(py::module_& module);
void bind_likelihoods(py::module_& module);

// Python has checked the user's input, so a wrong shape here is a fault in gramian itself.
inline void require(bool shapes_agree) {
  if (!shapes_agree) throw std::logic_error("gramian passed its core arrays of the wrong shape");
}

inline ConstMatrix view(const Array& array) {
  require(array.ndim() == 2);
  return {array.data(), array.shape(0), array.shape(1)};
}

inline ConstMatrix points_view(const Kernel& kernel, const Array& points) {
  require(view(points).cols == kernel.dimension());
  return view(points);
}

// A new array to hold a result.
struct Result {
  Array array;
  Matrix matrix;

  Result(Index rows, Index cols) : array({rows, cols}), matrix(array.mutable_data(), rows, cols) {}
  explicit Result(Index size) : array(size), matrix(array.mutable_data(), size, 1) {}
  double* data() const { return matrix.data; }
};

inline Array to_array(ConstMatrix matrix) {
  const Result result(matrix.rows, matrix.cols);
  copy(matrix, result.matrix);
  return result.array;
}

}  // namespace gramian::bindings
