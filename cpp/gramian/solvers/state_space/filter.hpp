// The state-space solver: K for sorted points on a line, factored in time linear in their number.
// It keeps only the boundaries between chunks, and runs the recursions within them again for each
// call.
#pragma once

#include <mutex>

#include "gramian/solvers/state_space/scan.hpp"

namespace gramian::state_space {

class Filter {
 public:
  // Finds the least jitter with which K factors, and filters the columns b (n, c), which it
  // borrows.
  Filter(Chain chain, ConstMatrix b, Index n_basis, double jitter_floor);

  const Chain& chain() const { return chain_; }
  const Scan& scan() const { return *scan_; }
  // The boundaries of the constructor's columns, and of any others.
  const Boundaries& boundaries() const;
  Boundaries boundaries_of(ConstMatrix b) const;

  // Below, `boundaries` must be those of the columns that are passed beside them.

  // out (n, c) = K^-1 b. They may be the same matrix.
  void solve(const Boundaries& boundaries, ConstMatrix b, Matrix out) const;
  void inverse_diagonal(double* out /* (n,) */) const;
  // The gradient of -(weight log det K + trace(R^T K^-1 R)) / 2: by the logarithm of each kernel
  // parameter, and lastly by a noise variance common to all points.
  void gradient(const Boundaries& boundaries, ConstMatrix r /* (n, c) */, double weight,
                double* out /* (parameters + 1,) */) const;

 private:
  Breakdown check_conditioning();

  Chain chain_;
  ConstMatrix b_;
  std::unique_ptr<Scan> scan_;
  // Whether the boundaries have their r and N. A likelihood needs neither, so a near-noiseless
  // chain puts off its backward pass until they are asked for.
  mutable bool is_smoothed_ = false;
  std::unique_ptr<std::mutex> smoothing_mutex_ = std::make_unique<std::mutex>();
};

}  // namespace gramian::state_space
