// Arithmetic on matrices of the size of a state, for which the threaded routines cost too much.
#pragma once

#include <cmath>

#include "gramian/kernels/sde/leaf_forms.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/runtime/lanes.hpp"

namespace gramian::state_space {

// A temporary matrix: a local variable only.
class ScratchMatrix {
 public:
  ScratchMatrix(Index rows, Index cols)
      : storage_(rows * cols), view_(storage_.data(), rows, cols) {}
  const Matrix& operator*() const { return view_; }
  const Matrix* operator->() const { return &view_; }

 private:
  Scratch storage_;
  Matrix view_;
};

// The matrix of one gap, where each lane of each vector has its own.
GRAMIAN_INLINE Matrix lane_of(Squares squares, Index gap, Index size) {
  return {doubles(&squares(gap / kWidth, 0, 0)) + gap % kWidth, size, size, squares.width * kWidth,
          kWidth};
}

// c, whose rows are contiguous, updated by a b.
GRAMIAN_INLINE void update(Matrix c, Update how, ConstMatrix a, ConstMatrix b) {
  if (a.rows * a.cols * b.cols > 200) return multiply(a, b, c, how);
  for (Index i = 0; i < c.rows; ++i) {
    for (Index j = 0; j < c.cols; ++j) {
      double sum = 0;
      for (Index k = 0; k < a.cols; ++k) sum += a(i, k) * b(k, j);
      c(i, j) = how == Update::kSet ? sum : how == Update::kAdd ? c(i, j) + sum : c(i, j) - sum;
    }
  }
}

inline void set_identity(Matrix a) {
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < a.cols; ++j) a(i, j) = i == j ? 1 : 0;
  }
}

// The lower triangular l with l l^T = a, for a semidefinite a. A pivot that is only rounding gives
// a column of zeros, and no entry may take more than its row has left.
// It goes by columns, whose entries do not wait on each other. Until its turn, a diagonal entry
// holds what is left.
GRAMIAN_INLINE void semidefinite_root(ConstMatrix a, Matrix l) {
  const Index d = a.rows;
  for (Index i = 0; i < d; ++i) l(i, i) = a(i, i);
  for (Index j = 0; j < d; ++j) {
    const double pivot = l(j, j) =
        l(j, j) > 0 && l(j, j) > 4 * kEpsilon * a(j, j) ? std::sqrt(l(j, j)) : 0;
    for (Index i = j + 1; i < d; ++i) {
      double entry = a(i, j);
      for (Index k = 0; k < j; ++k) entry -= l(i, k) * l(j, k);
      entry = pivot > 0 ? entry / pivot : 0;
      const double left = l(i, i);
      if (entry * entry > left) entry = std::copysign(std::sqrt(std::max(left, 0.0)), entry);
      l(i, i) = left - entry * entry;
      l(i, j) = entry;
      l(j, i) = 0;
    }
  }
}

}  // namespace gramian::state_space
