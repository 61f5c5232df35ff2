// Aligned arrays: owned ones, and temporaries that each thread reuses.
#pragma once

#include <memory>

#include "gramian/runtime/simd.hpp"

namespace gramian {

// Uninitialised doubles on a cache-line boundary, in huge pages when there are many. A few
// blocks of medium size are kept for reuse, since mapping a fresh page costs as much as a pass
// of kernel values over it.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index count);
  double* data() const { return data_; }
  Index size() const { return size_; }

 private:
  struct Release {
    int size_class;
    void operator()(double* block) const;
  };

  std::unique_ptr<double[], Release> storage_;
  double* data_ = nullptr;
  Index size_ = 0;
};

// An uninitialised temporary from this thread's stack of buffers, whose pages are already mapped.
// Use it as a local variable only: scratches must end in the reverse order of their start.
class Scratch {
 public:
  explicit Scratch(Index count);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  double* data() const { return data_; }
  double& operator[](Index i) const { return data_[i]; }

 private:
  double* data_;
};

// A leading dimension of at least `columns` that keeps rows aligned and out of each other's cache
// sets.
constexpr Index padded_stride(Index columns) { return (ceil_div(columns, kLanes) | 1) * kLanes; }

}  // namespace gramian
