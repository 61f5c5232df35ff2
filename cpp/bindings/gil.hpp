// Running without the GIL, and calling back into Python meanwhile.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>
#include <utility>

#include "gramian/runtime/parallel.hpp"

namespace gramian::bindings {

// This thread's Python state, while it is within compute().
inline thread_local PyThreadState* released_state = nullptr;

// An interpreter that is shutting down ends a daemon thread here by unwinding its stack, which
// would free arrays without the GIL and abort the process. The thread sleeps instead.
inline void take_gil() {
  try {
    PyEval_RestoreThread(released_state);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

// Holds the GIL for a callback, on the thread that called compute().
struct WithGil {
  WithGil() { take_gil(); }
  ~WithGil() { PyEval_SaveThread(); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

  // The callback may enter the core again and keep the GIL. A checkpoint there must not poll, which
  // would wait for that GIL for ever. Python handles signals itself meanwhile.
  const Interruptible without_polling{nullptr};
};

// Raises KeyboardInterrupt, or whatever else a signal handler does.
inline void poll_signals() {
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

// Runs the arithmetic with the GIL released, and Ctrl-C honoured.
template <class Work>
auto compute(const Work& work) {
  struct Released {
    PyThreadState* outer = std::exchange(released_state, PyEval_SaveThread());
    ~Released() {
      take_gil();
      released_state = outer;
    }
  } const released;
  const Interruptible interruptible(poll_signals);
  return work();
}

}  // namespace gramian::bindings
