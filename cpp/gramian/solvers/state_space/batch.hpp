// A batch of queries, a query to a lane, each joined to the points on its two sides.
#pragma once

#include "gramian/runtime/lanes.hpp"
#include "gramian/solvers/state_space/smoother.hpp"

namespace gramian::state_space {

// A local variable only, as it is made of scratches.
class Smoother::Batch {
 public:
  static constexpr Index kMost = 256;

  // Up to kMost queries (m, 1) of the process h^T x. Any `rough` (d,) is added to P h. A query at a
  // point comes just after it, or else just `before`.
  Batch(const Smoother& smoother, ConstMatrix q, const double* h, const double* rough = nullptr,
        bool before = false);

  // h^T P h at query j, after `add_past`.
  double filtered_variance(Index j) const {
    double sum = 0;
    for (Index i = 0; i < d_; ++i) sum += ahead(j, i) * lane(h_, j, i);
    return sum;
  }
  // Entry i of P h at query j after `add_past`, and of (I - N P) h after `inform`.
  double ahead(Index j, Index i) const { return lane(ahead_, j, i); }
  double behind(Index j, Index i) const { return lane(behind_, j, i); }

  // In this order. `inform` begins with `add_past`, which is not to be done twice.
  void means(Matrix out /* (m, c) */) const;
  void add_past();
  void inform();
  // The covariance at query j of this process and another, which has been informed.
  double covariance(const Batch& other, Index j) const {
    double sum = 0;
    for (Index i = 0; i < d_; ++i) sum += ahead(j, i) * other.behind(j, i);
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
  Vecs h_;                // (d, count), as are all vectors of states
  Vecs hither_, onward_;  // A from the last point to the query, and from there to the next
  Vecs back_, forth_;     // A^T h at the last point, and A times `ahead` at the next
  Vecs ahead_, behind_;   // the first begins as Q h, which is all that the means need
};

}  // namespace gramian::state_space
