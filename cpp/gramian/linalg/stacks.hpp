// Factors and roots of users' matrices, one or many at a time.
#pragma once

#include <vector>

#include "gramian/linalg/cholesky.hpp"
#include "gramian/linalg/root.hpp"

namespace gramian {

// A C-contiguous array of shape (..., n, n), or one matrix that lies `by_columns`.
struct Stack {
  const double* data;
  std::vector<Index> leading;  // the shape before the last two axes
  Index n;
  bool by_columns = false;

  ConstMatrix operator[](Index i) const {
    const ConstMatrix matrix(data + i * n * n, n, n);
    return by_columns ? matrix.transposed() : matrix;
  }
};

// factors (..., n, n), jitters (...); `scale` is as in factor_jittered. An error names the first
// matrix at fault.
void cholesky_stack(const Stack& stack, double epsilon, double max_jitter, const double* scale,
                    double* factors, double* jitters);

void sqrt_stack(const Stack& stack, const RootOptions& options, double* roots);

// Solves each matrix of `factors` with its own b (n, columns), in place.
void solve_stack(const Stack& factors, double* b, Index columns, Solve which);

}  // namespace gramian
