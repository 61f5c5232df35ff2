// A batch of queries, one to a lane. Each is a prediction step from the point before it and a
// smoothing step from the point after it. See chain.hpp for the notation.
#pragma once

#include "gramian/runtime/lanes.hpp"
#include "gramian/solvers/state_space/smoother.hpp"

namespace gramian::state_space {

// It is made of scratches, so must be a local variable.
class Smoother::QueryBatch {
 public:
  static constexpr Index kMost = 256;

  // Up to kMost queries (m, 1) of the process h^T x. Any `diffusion` (d,) is added to P h. A query
  // at a point comes just after it, or else just `before`.
  QueryBatch(const Smoother& smoother, ConstMatrix q, const double* h,
             const double* diffusion = nullptr, bool before = false);

  // h^T P h at query j, after `predict_covariance`.
  double filtered_variance(Index j) const { return ph_dot(h_, j); }

  // Must come before `smooth_covariance`, which overwrites what it reads.
  void means(Matrix out /* (m, c) */) const;
  // Call only one of these, once: `smooth_covariance` begins with `predict_covariance`.
  void predict_covariance();
  void smooth_covariance();
  // The covariance at query j of this process and another, which has been smoothed.
  double covariance(const QueryBatch& other, Index j) const { return ph_dot(other.smoothed_h_, j); }

 private:
  // (P h)^T x at query j, for x (d, count).
  double ph_dot(const Vecs& x, Index j) const {
    double sum = 0;
    for (Index i = 0; i < d_; ++i) sum += doubles(&ph_[i * count_])[j] * doubles(&x[i * count_])[j];
    return sum;
  }
  // Entry k of each query's record.
  void gather(Index k, Vec* to) const;
  // out (d, count) = a x or its transpose times x, for a matrix (count, entries) like A.
  void apply(const Vecs& a, bool transposed, const Vecs& x, const Vecs& out) const;
  // out = S x, for the triangle at this place in the records: as it is, transposed, or mirrored.
  enum class Side { kLower, kUpper, kBoth };
  void apply_triangle(Index place, Side side, const Vecs& x, const Vecs& out) const;

  const Smoother& smoother_;
  const Index d_;
  const Index size_, count_;  // of the queries, and of the vectors that hold them
  Index intervals_[kMost];
  Vecs h_;                 // (d, count), as are all vectors of states
  Vecs a_prev_, a_next_;   // A from the last point to the query, and from there to the next
  Vecs h_prev_, ph_next_;  // A^T h at the last point, and A times `ph` at the next
  Vecs ph_;                // P h; it begins as Q h, which is all that the means need
  Vecs smoothed_h_;        // (I - N P) h
};

}  // namespace gramian::state_space
