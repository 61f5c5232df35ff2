// The objective of a fit: the log likelihood and the log priors, with the overall scale profiled
// out.
#pragma once

#include "gramian/fitting/likelihood.hpp"
#include "gramian/fitting/prior.hpp"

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
  Prior prior;             // the default one; may be empty
  // The arguments in each column of a W, where the likelihood depends only on W W^T.
  std::vector<std::vector<Index>> factor_columns;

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
  std::function<LogPrior(const Vector&)> priors;  // the user's; may be empty
  bool separate_scales;                           // whether each target has its own
  double proximal_precision;  // of a normal prior about the `proximal_centre` of a call

  // At x itself. An empty centre adds no proximal term.
  IteratePointer at(const Vector& x, const Vector& proximal_centre) const;
  // At the nearest argument within the bounds, with the best overall scale that they allow.
  IteratePointer profiled(const Vector& x, const Vector& proximal_centre) const;
  // For a sampler: the value less the default prior, and minus infinity outside the bounds. If it
  // `integrates_scale`, x moves to its best scale. The value there differs by a constant from the
  // integral over the scale's logarithm.
  double without_default_prior(Vector& x, bool integrates_scale) const;
  // Of one evaluation, if several may run at once. The user's priors are called in Python.
  double concurrent_flops() const { return priors ? 0 : likelihood.flops; }
  // (t,): the best scales for the targets at x, among those whose geometric mean is one.
  Vector scales(const Vector& x) const;
};

}  // namespace gramian::fitting
