// The entry point. GRAMIAN_MODULE names it after the instruction set that it is compiled for.
#include <pybind11/gil_safe_call_once.h>

#include <cstdint>
#include <new>

#include "bindings/support.hpp"
#include "gramian/runtime/errors.hpp"

namespace gramian::bindings {
namespace {

// Whether it is an ndarray itself, of aligned doubles in C order, that the core can read in place.
bool is_plain(py::handle value) {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> ndarray;
  ndarray.call_once_and_store_result([] { return py::module_::import("numpy").attr("ndarray"); });
  if (!py::type::handle_of(value).is(ndarray.get_stored()) || !py::isinstance<Array>(value)) {
    return false;
  }
  const auto array = py::reinterpret_borrow<py::array>(value);
  return reinterpret_cast<std::uintptr_t>(array.data()) % alignof(double) == 0 || array.size() == 0;
}

// Whether it is plain, and finite too.
bool is_clean(py::handle value) {
  if (!is_plain(value)) return false;
  const auto array = py::reinterpret_borrow<Array>(value);
  return all_finite(array.data(), array.size());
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
  module.def("is_plain", is_plain);
  module.def("is_clean", is_clean);
}

}  // namespace gramian::bindings

PYBIND11_MODULE(GRAMIAN_MODULE, module) {
  using namespace gramian::bindings;
  bind_runtime(module);
  bind_linalg(module);
  bind_kernels(module);
  bind_features(module);
  bind_statistics(module);
  bind_dense(module);
  bind_trend(module);
  bind_vecchia(module);
  bind_replicates(module);
  bind_inducing(module);
  bind_state_space(module);
  bind_hierarchical(module);
  bind_grouped(module);
  bind_fitting(module);
  bind_likelihoods(module);
}
