// A batch of queries, one to a lane. Each is a prediction step from the point before it and a
// smoothing step from the point after it. See chain.hpp for the notation.
#pragma once

#include "gramian/runtime/lanes.hpp"
#include "gramian/solvers/state_space/smoother.hpp"

namespace gramian::state_space {

// A local variable only, as it is made of scratches.
class Smoother::QueryBatch {
 public:
  static constexpr Index kMost = 256;

  // Up to kMost queries (m, 1) of the process h^T x. Any `diffusion` (d,) is added to P h. A query
  // at a point comes just after it, or else just `before`.
  QueryBatch(const Smoother& smoother, ConstMatrix q, const double* h,
             const double* diffusion = nullptr, bool before = false);

  // h^T P h at query j, after `predict_covariance`.
  double filtered_variance(Index j) const {
    double sum = 0;
    for (Index i = 0; i < d_; ++i) sum += ph(j, i) * lane(h_, j, i);
    return sum;
  }
  // Entry i of P h at query j after `predict_covariance`, and of (I - N P) h after
  // `smooth_covariance`.
  double ph(Index j, Index i) const { return lane(ph_, j, i); }
  double smoothed_h(Index j, Index i) const { return lane(smoothed_h_, j, i); }

  // In this order. `smooth_covariance` begins with `predict_covariance`, which is not to be done
  // twice.
  void means(Matrix out /* (m, c) */) const;
  void predict_covariance();
  void smooth_covariance();
  // The covariance at query j of this process and another, which has been smoothed.
  double covariance(const QueryBatch& other, Index j) const {
    double sum = 0;
    for (Index i = 0; i < d_; ++i) sum += ph(j, i) * other.smoothed_h(j, i);
    return sum;
  }

 private:
  double lane(const Vecs& vectors, Index j, Index i) const {
    return doubles(&vectors[i * count_])[j];
  }
  // Entry k of each query's record.
  void gather(Index k, Vec* to) const;
  // out (d, count) = a x or its transpose times x, for a matrix (count, entries) like A.
  void apply(const Vecs& a, bool transposed, const Vecs& x, const Vecs& out) const;
  // out = S x, for the triangle at this place in the records: as it is, transposed, or mirrored.
  enum class Side { kLower, kUpper, kBoth };
  void apply_triangle(Index place, Side side, const Vecs& x, const Vecs& out) const;

  const Smoother& smoother_;
  const Index d_, size_, count_;  // the last is the number of vectors
  Index intervals_[kMost];
  Vecs h_;                 // (d, count), as are all vectors of states
  Vecs a_prev_, a_next_;   // A from the last point to the query, and from there to the next
  Vecs h_prev_, ph_next_;  // A^T h at the last point, and A times `ph` at the next
  Vecs ph_, smoothed_h_;   // the first begins as Q h, which is all that the means need
};

}  // namespace gramian::state_space
