// The objective of a fit: the log likelihood and the log priors, with the best scale in closed
// form.
#pragma once

#include "gramian/fitting/regression.hpp"

namespace gramian::fitting {

// The logarithms of the free parameters.
struct Space {
  Vector values;            // of all the parameters: the kernel's, and then the noise
  std::vector<Index> free;  // their positions
  Vector low, high;
  Vector gain;  // adding c times this only multiplies K by exp(c); zero if nothing does
  Vector centre, precision;  // of independent normal priors; a precision of zero is flat
};

// A log density, its gradient, and the positive part of minus its second derivatives.
struct Penalty {
  double value;
  Vector slope, bend;
};

struct Objective {
  Space space;
  Regress regress;
  std::function<Penalty(const Vector&)> priors;  // beyond the normal ones; may be empty
  bool separate;                                 // whether each target has its own scale
  double tether;  // the precision of a normal prior about the `anchor` of a call

  // At x itself. An empty anchor pulls nowhere.
  PointPointer at(const Vector& x, const Vector& anchor) const;
  // At the nearest argument within the bounds, and with the best common factor that they allow.
  PointPointer improved(const Vector& x, const Vector& anchor) const;
  // From the best of the starts (a column each), tethered to the first.
  Summit climb(const Columns& starts, const Columns& curvature, Stopping stopping) const;
  // (t,): the best scales for the targets at x, among those whose geometric mean is one.
  Vector scales(const Vector& x) const;
};

}  // namespace gramian::fitting
