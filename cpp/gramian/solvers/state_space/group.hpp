// The recursions over one group of chunks, a chunk to a lane. See chain.hpp for the notation.
#pragma once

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

// A local variable only, as it is made of scratches.
class Group {
 public:
  Group(const Chain& whole, Index index);

  Gaps gaps() const { return {times_[-1], times_[0], length}; }
  // Calls body(i, t, lane) for each point i that is not padding.
  template <class Body>
  void for_points(const Body& body) const {
    for (Index lane = 0; lane < kWidth; ++lane) {
      const Index first = (edge + lane) * length, count = std::min(length, chain.n - first);
      for (Index t = 0; t < count; ++t) body(first + t, t, lane);
    }
  }
  // Writes column j of b (n, c), divided by the unit, to y (length).
  void read(ConstMatrix b, Index j, Vec* y) const;

  // From covariances[-1], writes the covariances, gains, pivots and precisions.
  void filter();
  // Of the pivots, unless one is not positive.
  Breakdown log_determinant(double& out) const;
  // From means[-1], writes the means and the innovations e (length) of y (length). A null y is
  // zero, and then only the last mean is written: the result is the number of steps after which
  // the start was forgotten, and beyond which e is left as it was.
  Index innovate(const Vec* y, Vec* e);
  // From pulls[length - 1], writes the pulls, and u (length) = K^-1 y for the innovations e.
  void smooth(const Vec* e, Vec* u);

  // What `inform` leaves for each step.
  struct Information {
    Information(Index length, Index d)
        : state(d * d), before(length, d * d), along(length, d), inverse(length) {}
    Vecs state;    // N at the chunk's last point on entry, and at the edge before it on return
    Track before;  // N with the point's own information added
    Track along;   // N k
    Vecs inverse;  // the diagonal of K^-1
  };
  void inform(Information& out) const;

  // The same recursions from edges that are known.
  void filter(const Edges& edges);
  void innovate(const Edges& edges, ConstMatrix b, Index j, Vec* e);
  void smooth(const Edges& edges, ConstMatrix b, Index j, Vec* u);
  void inform(const Edges& edges, Information& out) const;

  // Derivatives of the log likelihood, times two for the noise.
  struct Sensitivities {
    Sensitivities(Index length, Index d);
    Track transitions;
    Vecs h;
    Vec noise = 0.0;
  };
  // Adds the share of the column that was smoothed last, and that of weight times log det K.
  void differentiate(const Vec* u, Sensitivities& sums) const;
  void differentiate(const Information& information, double weight, Sensitivities& sums) const;

  const Chain& chain;
  const Index edge, length;  // the edge before its first chunk

 private:
  Track times_, noise_, a_, q_;

 public:
  Track covariances, gains, pivots, precisions, means, pulls;
};

// Calls body(group) for every group, on the threads, after filtering it from its known edges.
void for_groups(const Chain& chain, const Edges& edges, FunctionRef<void(Group&)> body);

// Copy between vectors and a matrix of Edges, together with those of the next kWidth - 1 edges.
// The matrix is a covariance or an information, or one column of means or pulls.
void load(ConstMatrix first, Vec* to);
void store(const Vec* from, Matrix first);

}  // namespace gramian::state_space
