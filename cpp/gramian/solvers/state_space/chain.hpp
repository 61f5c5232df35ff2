// A model of sorted points on a line, as a Markov chain that is cut into chunks.
//
// Point t is observed as y = h^T x + noise. Going forwards, a Kalman filter gives the mean m and
// the covariance P of the state given the points up to t, the innovation e, its variance s (a
// squared pivot of K) and the gain k. Going backwards gives the pull r and the information N of the
// later points, with which the state has the mean m + P r and the covariance P - P N P.
//
// These recursions wait on their own results, so each lane of a vector takes a chunk, and each
// task a group of kWidth chunks. What a chunk needs from the others is the state at its edges.
#pragma once

#include "gramian/kernels/sde/state_form.hpp"

namespace gramian::state_space {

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
  // Whether that is so little that the recursions need slower and safer forms.
  bool quiet() const { return noise_share() < 5e-7; }
  Index chunks() const { return groups * kWidth; }
  // The rough price of a pass over this many points and columns.
  double flops(Index points, Index columns) const;

  StateForm form;
  const double* times;
  const double* variances;
  Index n, d;  // points, and entries in a state
  double noise, jitter = 0;
  // All arithmetic is on y / unit, where unit^2 is the least diagonal entry of K.
  double unit, inverse_scale;  // the second is 1 / unit^2
  double signal;               // the kernel's variance in that unit
  std::vector<double> h;
  std::vector<Index> heads;  // the entries of h that need not be zero
  Index groups, length;      // the last chunks are padded with points that say nothing
};

// The state between chunks. Edge j is at the last point before chunk j, once that is observed.
struct Edges {
  Edges(const Chain& chain, Index columns);

  Matrix covariance(Index edge) const { return {squares_.data() + edge * d_ * d_, d_, d_}; }
  // N, or for a quiet chain the transpose of a root of it.
  Matrix information(Index edge) const { return covariance(count_ + edge); }
  Matrix means(Index edge) const { return linear().middle_rows(edge * d_, d_); }  // (d, c)
  Matrix pulls(Index edge) const { return means(count_ + edge); }
  // All means and pulls. They depend linearly on the columns, so they can be mixed as those are.
  Matrix linear() const { return {linear_.data(), 2 * count_ * d_, columns_}; }
  // A copy with other means and pulls.
  Edges with_linear(const Chain& chain, ConstMatrix mixed) const;

 private:
  Index count_, d_, columns_;
  Buffer squares_, linear_;
};

}  // namespace gramian::state_space
