// Tells Python which cores it may import. Compiled for the baseline.
#include <Python.h>

#include "cpu_level.hpp"

namespace {

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_probe", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__probe() {
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr && PyModule_AddIntConstant(module, "level", cpu_level()) < 0)
    Py_CLEAR(module);
  return module;
}
