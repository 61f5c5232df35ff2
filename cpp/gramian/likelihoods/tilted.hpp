// The tilted distributions of expectation propagation (Minka): a normal cavity N(mean, variance)
// times the likelihood p(y | f) of one observation, for many observations at once.
#pragma once

#include "gramian/linalg/views.hpp"

namespace gramian::likelihoods {

// What matches the tilted moments, in a form that loses no digits where a site is weak or strong.
struct Tilted {
  double log_normaliser;  // log Z, for Z the integral of the cavity times the likelihood
  double mean;
  double score;      // the tilted mean of d log p / df, which is d log Z by the cavity's mean
  double precision;  // of the site: one over the tilted variance, less the cavity's precision
};

// p(y = 1 | f) = Phi(f), for y of zero or one.
Tilted probit(double y, double mean, double variance);

// y ~ Poisson(exp(f)).
Tilted poisson(double y, double mean, double variance);

// Each row of out (4, n) takes one member of Tilted.
void tilt_each(Tilted (*likelihood)(double, double, double), const double* y, const double* means,
               const double* variances, Matrix out);

}  // namespace gramian::likelihoods
