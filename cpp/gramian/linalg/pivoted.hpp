// Partial Cholesky with diagonal pivoting (Harbrecht, Peters and Schneider, 2012):
// K = F F^T + residual, from a few columns of K.
#pragma once

#include <vector>

#include "gramian/linalg/views.hpp"
#include "gramian/runtime/function_ref.hpp"
#include "gramian/runtime/memory.hpp"

namespace gramian {

struct PivotRule {
  Index max_rank;
  // A point is finished once its residual is at most this share of its own diagonal entry.
  double tolerance = 64 * kEpsilon;
  // Takes the largest share rather than the largest residual, which makes the factor independent
  // of the units of each row. It then also stops halfway to max_rank if it will clearly not finish.
  bool seek_low_rank = false;
};

struct Pivoted {
  std::vector<Index> indices;    // (r,)
  std::vector<double> residual;  // (n,) the diagonal that is left, never negative
  Buffer storage;
  bool finished = false;  // whether every point is

  Matrix factor() const {  // (n, r), with contiguous columns
    const auto n = static_cast<Index>(residual.size());
    return {storage.data(), n, static_cast<Index>(indices.size()), 1, padded_stride(n)};
  }
};

// column(j, out) writes column j of K, (n,), and is called on this thread.
Pivoted pivoted_cholesky(const std::vector<double>& diagonal,
                         FunctionRef<void(Index, double*)> column, PivotRule rule);

}  // namespace gramian
