// The entry point. GRAMIAN_MODULE names it after the instruction set that it is compiled for.
#include "bindings/support.hpp"
#include "gramian/runtime/errors.hpp"

namespace gramian::bindings {
namespace {

bool is_clean(py::handle value) {
  if (!is_plain(value)) return false;
  const auto array = py::reinterpret_borrow<Array>(value);
  return all_finite(array.data(), array.size());
}

template <bool (*Predicate)(py::handle)>
PyObject* answer(PyObject* /*module*/, PyObject* value) {
  return PyBool_FromLong(Predicate(value) ? 1 : 0);
}

}  // namespace

void bind_runtime(py::module_& module) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const NotPositiveDefinite& error) {
      py::set_error(py::module_::import("gramian._errors").attr("NotPositiveDefiniteError"),
                    error.what());
    } catch (const std::bad_alloc&) {
      py::set_error(PyExc_MemoryError,
                    "the system refused gramian the working memory for this call. Use fewer points"
                    " or queries at once, or raise the process's memory limit");
    }
  });
  module.attr("eigen_version") = EIGEN_VERSION_STRING;
  module.def("num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
  // Python asks these of every array, and pybind11's dispatch would take longer than they do.
  static PyMethodDef predicates[] = {{"is_plain", answer<is_plain>, METH_O, nullptr},
                                     {"is_clean", answer<is_clean>, METH_O, nullptr},
                                     {}};
  if (PyModule_AddFunctions(module.ptr(), predicates) != 0) throw py::error_already_set();
}

}  // namespace gramian::bindings

PYBIND11_MODULE(GRAMIAN_MODULE, module) {
  using namespace gramian::bindings;
  bind_runtime(module);
  bind_linalg(module);
  bind_kernels(module);
  bind_features(module);
  bind_dense(module);
  bind_trend(module);
  bind_vecchia(module);
  bind_inducing(module);
  bind_state_space(module);
  bind_estimator(module);
  bind_fitting(module);
}
