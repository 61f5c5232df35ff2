// Sorted points on a line as a Gauss-Markov chain (Hartikainen and Sarkka 2010), cut into chunks:
//
//   x[t] = A x[t - 1] + N(0, Q),   y[t] = h^T x[t] + noise.
//
// The Kalman filter gives the state's mean m and covariance P, given the points up to t:
//
//   m = A m,   P = A P A^T + Q,   e = y - h^T m,   s = h^T P h + noise,   k = P h / s,
//   m = m + k e,   P = P - k s k^T.
//
// e is the innovation, s its variance (a squared pivot of K) and k the gain. The modified
// Bryson-Frazier smoother (Bierman 1973; de Jong 1989) runs backwards, with the adjoint r, its
// variance N, and L = I - k h^T:
//
//   u = e / s - k^T r,   r = A^T (r + h u),   N = A^T (L^T N L + h h^T / s) A.
//
// Then u = K^-1 y, and the smoothed state has the mean m + P r and the covariance P - P N P.
//
// These recursions are bound by latency, so each lane of a vector takes a chunk, and each task a
// group of kWidth chunks. All that a chunk needs from the others is the state at its boundaries.
//
// In the shapes of arrays, n is the number of points, d the size of the state, m the number of
// queries and c the number of columns b that are solved for. A step is a position within a chunk.
// The state is whitened, so that its prior covariance is I and Q = I - A A^T. A tile is a square on
// the diagonal of A or Q; see kernels/sde/state_form.hpp.
//
//   group, adjoint_variance   the recursions within one group of chunks, given its boundaries
//   scan                      finds the boundaries, log det K and B^T K^-1 B
//   filter                    the factor of K: its jitter, solves and gradient
//   smoother, batch           means and variances at queries
//   square_root, covariance   joint covariances, and variances that the smoother would lose
//   sequential                the filter point by point, for streams, forecasts and large states
//   draw, order               draws from the prior, and the sorting of times
//   shapes, small             loops and arithmetic at the size of a state
#pragma once

#include "gramian/kernels/sde/state_form.hpp"
#include "gramian/linalg/jitter.hpp"

namespace gramian::state_space {

// Below this share of noise, chunks cannot be combined accurately by the scan in scan.cpp.
constexpr double kNearNoiseless = 5e-7;
// A smaller pivot shows that the jitter is too little, since no diagonal entry of K is below one in
// a chain's units.
constexpr double kLeastPivot = kSmallestEigenvalue / 2;

struct Chain {
  // The arrays (n,) are borrowed, and the times ascend.
  Chain(StateForm kernel, const double* sorted_times, const double* known_variances, Index count,
        double common_noise);

  // h for the whole kernel, or for one summand of it if that is not negative.
  std::vector<double> observation(Index summand) const;
  // The noise of points with these known variances, jitter included, in units of unit^2.
  template <class T>
  T total_noise(T known) const {
    return (known + noise) * inverse_scale * (1 + jitter) + jitter * signal;
  }
  // The least share of a diagonal entry of K that is noise or jitter.
  double noise_share() const { return 1 - signal + jitter; }
  // Whether the noise is so little that the recursions need slower and safer forms.
  bool near_noiseless() const { return noise_share() < kNearNoiseless; }
  Index chunks() const { return groups * kWidth; }
  // The rough operation count of a pass, which decides whether it is worth a second thread.
  double flops(Index points, Index columns) const;

  StateForm form;
  const double* times;
  const double* variances;
  Index n, d;  // points, and entries in a state
  double noise, jitter = 0;
  // All arithmetic is on y / unit, where unit^2 is the least diagonal entry of K.
  double unit;
  double inverse_scale;  // 1 / unit^2
  double signal;         // the kernel's variance in that unit
  std::vector<double> h;
  // The number of groups, and of steps in a chunk. The last chunks are padded with points of
  // infinite noise.
  Index groups, length;
};

// The state between chunks. Boundary j is at the last point before chunk j, after its update.
struct Boundaries {
  Boundaries(const Chain& chain, Index columns);

  // P (d, d). The same matrix of the next boundary lies just after it, as do N, m and r.
  Matrix covariance(Index boundary) const {
    return {matrices_.data() + boundary * d_ * d_, d_, d_};
  }
  // N, or for a near-noiseless chain the transpose of a root of it.
  Matrix adjoint_variance(Index boundary) const { return covariance(count_ + boundary); }
  // m and r, each (d, c).
  Matrix means(Index boundary) const { return means_and_adjoints().middle_rows(boundary * d_, d_); }
  Matrix adjoints(Index boundary) const { return means(count_ + boundary); }
  // All means and adjoints. They are linear in the columns, so they can be combined as those are.
  Matrix means_and_adjoints() const { return {vectors_.data(), 2 * count_ * d_, columns_}; }
  // A copy with other means and adjoints.
  Boundaries with_means_and_adjoints(const Chain& chain, ConstMatrix combined) const;

 private:
  Index count_, d_, columns_;
  Buffer matrices_, vectors_;
};

}  // namespace gramian::state_space
