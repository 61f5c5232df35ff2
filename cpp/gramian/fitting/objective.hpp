// The objective of a fit: the log likelihood and the log priors, with the overall scale profiled
// out.
#pragma once

#include "gramian/fitting/likelihood.hpp"

namespace gramian::fitting {

// How one free hyperparameter follows the search's argument x.
struct Link {
  Index position;  // among the values
  Index source;    // in x; tied hyperparameters share one
  double factor;   // the value is this times exp(x[source]), or if it is real times x[source]
  bool is_real;
};

struct SearchSpace {
  Vector values;  // of all the hyperparameters
  std::vector<Link> links;
  Vector low, high;
  Vector scale_direction;  // adding c times this only multiplies K by exp(c); zero if nothing does
  Vector centre, precision;  // of independent normal priors; a precision of zero is flat

  Vector values_at(const Vector& x) const;
  // The chain rule, from the transformed hyperparameters to x.
  Derivatives pull_back(const Derivatives& by_value) const;
};

struct LogPrior {
  double value;
  Vector gradient;
  Vector hessian_diag;  // the positive part of minus the second derivatives
};

struct Objective {
  SearchSpace space;
  LikelihoodFunction likelihood;
  std::function<LogPrior(const Vector&)> priors;  // beyond the normal ones; may be empty
  bool separate_scales;                           // whether each target has its own
  double proximal_precision;  // of a normal prior about the `proximal_centre` of a call

  // At x itself. An empty centre adds no proximal term.
  IteratePointer at(const Vector& x, const Vector& proximal_centre) const;
  // At the nearest argument within the bounds, with the best overall scale that they allow.
  IteratePointer profiled(const Vector& x, const Vector& proximal_centre) const;
  // (t,): the best scales for the targets at x, among those whose geometric mean is one.
  Vector scales(const Vector& x) const;
};

}  // namespace gramian::fitting
