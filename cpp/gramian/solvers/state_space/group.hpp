// The recursions over one group of chunks, a chunk to a lane. See chain.hpp for the notation.
#pragma once

#include <array>
#include <limits>

#include "gramian/linalg/llt.hpp"
#include "gramian/runtime/function_ref.hpp"
#include "gramian/runtime/lanes.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

// Vectors for each step of a chunk, and for step -1, which is the edge before it.
class Track {
 public:
  Track(Index length, Index width) : storage_((length + 1) * width), width_(width) {}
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

// A local variable only, as it is made of scratches.
class Group {
 public:
  Group(const Chain& whole, Index index) : Group(whole, index, 0, whole.length) {}
  // Only some steps of each chunk, after the `skipped` ones.
  Group(const Chain& whole, Index index, Index skipped, Index steps);
  // Any segments in place of chunks. The steps after a segment's points are padding, at its end.
  Group(const Chain& whole, const Segments& segments, Index steps, Index first_edge = 0);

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

  // From covariances[-1], writes the gains, pivots, precisions and the last covariance. With
  // `keep`, all covariances.
  void filter(bool keep);
  // Of the pivots, unless one is too small for any rung to hold.
  Breakdown log_determinant(double& out) const;
  bool has_safe_pivots() const;
  // The sum of x y / s over the first `count` steps.
  Vec weighted(const Vec* x, const Vec* y, Index count) const;
  // From means[-1], writes the means and the innovations e (length) of y (length).
  void innovate(const Vec* y, Vec* e);
  // Writes the innovations (d, length) and the last means (d, d) that the unit vectors at the edge
  // would cause. Returns the number of steps that were written, which is less than `length` if all
  // means fell below `forgotten`.
  Index echo(double forgotten, Vec* echoes, Vec* carried) const;
  // From pulls[length - 1], writes the pulls, and u (length) = K^-1 y for the innovations e.
  void smooth(const Vec* e, Vec* u);
  // Turns the means into the smoothed ones, m + P r. All covariances must have been kept.
  void correct_means();

  // What `inform` leaves for each step.
  struct Information {
    Information(Index length, Index d)
        : state(d * d), before(length, d * d), along(length, d), inverse(length) {}
    Vecs state;    // N at the chunk's last point on entry, and at the edge before it on return
    Track before;  // N with the point's own information added
    Track along;   // N k
    Vecs inverse;  // the diagonal of K^-1
    // Whether a quiet chain is to leave in `before` a lower triangle S, with N = S S^T.
    bool as_roots = false;
  };
  void inform(Information& out) const;
  // These points' share of the trace of K^-1, for K on a unit diagonal.
  double inverse_trace(const Information& information) const;

  // The same recursions from edges that are known.
  void filter(const Edges& edges, bool keep);
  void innovate(const Edges& edges, ConstMatrix b, Index j, Vec* e);
  void smooth(const Edges& edges, ConstMatrix b, Index j, Vec* u);
  void inform(const Edges& edges, Information& out) const;

  // Derivatives of the log likelihood, times two for the noise.
  struct Sensitivities {
    explicit Sensitivities(const Chain& chain);
    Track transitions;
    Vecs h;
    Vec noise = 0.0;
  };
  // Adds the share of the column that was smoothed and corrected last, and that of weight times log
  // det K.
  void differentiate(const Vec* u, Sensitivities& sums) const;
  void differentiate(const Information& information, double weight, Sensitivities& sums) const;

  const Chain& chain;
  const Index edge, length;  // the edge before its first chunk

 private:
  static constexpr double kPadding = std::numeric_limits<double>::infinity();  // its noise

  Segments segments_;
  Track times_, noise_, a_, q_;

 public:
  Track covariances, gains, pivots, precisions, means, pulls;
};

// Calls body(group) for every group, on the threads, after filtering it from its known edges.
void for_groups(const Chain& chain, const Edges& edges, bool keep, FunctionRef<void(Group&)> body);

// Copy between vectors and a matrix of Edges, together with those of the next kWidth - 1 edges.
// The matrix is a covariance or an information, or one column of means or pulls.
void load(ConstMatrix first, Vec* to);
void store(const Vec* from, Matrix first);

}  // namespace gramian::state_space
