// The state-space forms of single kernels on a line (Hartikainen and Sarkka, 2010).
//
// A state x obeys dx = F x dt + white noise, in coordinates in which its stationary covariance is
// the identity, and the process is its first entry. Over a gap it is multiplied by A = exp(F gap),
// and gains the process noise Q = I - A A^T.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

// Steps from[t] <= to[t] along the line. Both ends are given, so that phases stay exact.
struct Gaps {
  const Vec* from;
  const Vec* to;
  Index count;
};

// A square matrix for each gap, with rows `width` apart and matrices `step` apart.
struct Squares {
  Vec* data;
  Index width, step = width * width;

  Vec& operator()(Index t, Index i, Index j) const { return data[t * step + i * width + j]; }
};

class Clock;

class LeafForm {
 public:
  virtual ~LeafForm() = default;
  virtual Index size() const = 0;
  // The one entry in the first row of F: the second, unless there is only one.
  virtual double drift() const = 0;
  // Writes A, and Q unless its data are null.
  virtual void transitions(Gaps gaps, Squares a, Squares q) const = 0;
  // Writes the derivative of A by the logarithm of this leaf's own parameter number `which`.
  virtual void derivatives(Gaps gaps, Index which, Squares out) const = 0;
};

// Null for a kernel that has none. `values` are the term's parameters.
std::unique_ptr<LeafForm> make_leaf_form(const Term& term, const double* values);
// The form of a cosine of this period in the clock's time: one harmonic of a season.
std::unique_ptr<LeafForm> make_harmonic_form(double period, std::shared_ptr<const Clock> clock);

}  // namespace gramian
