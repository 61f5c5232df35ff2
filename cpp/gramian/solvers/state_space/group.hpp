// The recursions over one group of chunks, a chunk to a lane. See chain.hpp for the notation.
#pragma once

#include <array>
#include <limits>

#include "gramian/linalg/llt.hpp"
#include "gramian/runtime/function_ref.hpp"
#include "gramian/runtime/lanes.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

// Vectors for each step of a chunk, and for step -1, which is the boundary before it.
class StepArray {
 public:
  StepArray(Index length, Index width) : storage_((length + 1) * width), width_(width) {}
  Vec* operator[](Index t) const { return storage_.data() + (t + 1) * width_; }

 private:
  Vecs storage_;
  Index width_;
};

// The line from one time to a later one, and the points first ... first + count - 1 on the way.
struct Segment {
  double from, to;
  Index first, count;
};
using Segments = std::array<Segment, kWidth>;

// kWidth chunks, with their A and Q. It is made of scratches, so must be a local variable.
class Group {
 public:
  Group(const Chain& whole, Index index) : Group(whole, index, 0, whole.length) {}
  // Only some steps of each chunk, after the `skipped` ones.
  Group(const Chain& whole, Index index, Index skipped, Index steps);
  // Any segments in place of chunks. The steps after a segment's points are padding, at its end.
  Group(const Chain& whole, const Segments& segments, Index steps, Index first_boundary = 0);

  Gaps gaps() const { return {times_[-1], times_[0], length}; }
  // Calls body(i, t, lane) for each point i that is not padding.
  template <class Body>
  void for_points(const Body& body) const {
    for (Index lane = 0; lane < kWidth; ++lane) {
      const Index first = segments_[lane].first, count = segments_[lane].count;
      for (Index t = 0; t < count; ++t) body(first + t, t, lane);
    }
  }
  // Writes column j of b (n, c), divided by the unit, to y (length).
  void read(ConstMatrix b, Index j, Vec* y) const;

  // From covariances[-1], writes the gains, pivots, precisions and the last covariance, or all.
  void filter(bool keep_covariances);
  // Writes the sum of the pivots' logarithms, or returns a point whose pivot is below kLeastPivot.
  Breakdown log_determinant(double& out) const;
  // Whether no pivot is below kSafePivot of its diagonal entry.
  bool has_safe_pivots() const;
  // The sum of x y / s over the first `count` steps.
  Vec weighted_dot(const Vec* x, const Vec* y, Index count) const;
  // From means[-1], writes the means and the innovations e (length) of y (length).
  void filter_means(const Vec* y, Vec* e);
  // Writes the innovations (d, length) and the last means (d, d) that the unit vectors at the
  // boundary would cause. Returns the number of steps that were written, which is less than
  // `length` if all means fell below `forgotten`.
  Index initial_state_response(double forgotten, Vec* responses, Vec* last_means) const;
  // From adjoints[length - 1], writes the adjoints, and u (length) = K^-1 y for the innovations e.
  void smooth(const Vec* e, Vec* u);
  // Turns the means into the smoothed ones, m + P r. All covariances must have been kept.
  void correct_means();

  // What `smooth_variances` leaves for each step.
  struct AdjointVariances {
    AdjointVariances(Index length, Index d)
        : state(d * d), updated(length, d * d), nk(length, d), inverse(length) {}
    Vecs state;  // N at the chunk's last point on entry, and at the boundary before it on return
    StepArray updated;  // N with the point's own observation included
    StepArray nk;       // N k
    Vecs inverse;       // the diagonal of K^-1
    // Whether a near-noiseless chain is to leave in `updated` a lower triangle S, with N = S S^T.
    bool as_roots = false;
  };
  void smooth_variances(AdjointVariances& out) const;
  // These points' share of the trace of K^-1, for K on a unit diagonal.
  double inverse_trace(const AdjointVariances& adjoint_variances) const;

  // The same recursions from boundaries that are known.
  void filter(const Boundaries& boundaries, bool keep_covariances);
  void filter_means(const Boundaries& boundaries, ConstMatrix b, Index j, Vec* e);
  void smooth(const Boundaries& boundaries, ConstMatrix b, Index j, Vec* u);
  void smooth_variances(const Boundaries& boundaries, AdjointVariances& out) const;

  // Derivatives of the log likelihood by each step's A and by h, and twice that by the noise.
  struct Sensitivities {
    explicit Sensitivities(const Chain& chain);
    StepArray transitions;
    Vecs h;
    Vec noise = 0.0;
  };
  // Adds the derivatives of -y^T K^-1 y / 2, for the column that was smoothed and corrected last.
  void differentiate_quadratic(const Vec* u, Sensitivities& sums) const;
  // Adds the derivatives of -weight log det K / 2.
  void differentiate_determinant(const AdjointVariances& adjoint_variances, double weight,
                                 Sensitivities& sums) const;

  const Chain& chain;
  const Index boundary;  // before the first chunk
  const Index length;    // steps

 private:
  static constexpr double kPadding = std::numeric_limits<double>::infinity();  // a padding's noise

  Segments segments_;
  StepArray times_, noise_, a_, q_;

 public:
  // P, k, s, 1 / s, m and r after each step.
  StepArray covariances, gains, pivots, precisions, means, adjoints;
};

// Calls body(group) for every group, on the threads, after filtering it from its known boundaries.
void for_groups(const Chain& chain, const Boundaries& boundaries, bool keep_covariances,
                FunctionRef<void(Group&)> body);
// The same for `count` groups from the `first`.
void for_groups(const Chain& chain, const Boundaries& boundaries, bool keep_covariances,
                Index first, Index count, FunctionRef<void(Group&)> body);

// Copy between vectors and a matrix of Boundaries, together with those of the next kWidth - 1
// boundaries. The matrix is a covariance or an adjoint variance, or one column of means or
// adjoints.
void load(ConstMatrix first, Vec* to);
void store(const Vec* from, Matrix first);

}  // namespace gramian::state_space
