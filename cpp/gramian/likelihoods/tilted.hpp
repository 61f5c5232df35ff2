// The tilted distributions of expectation propagation (Minka): a normal cavity N(mean, variance)
// times the likelihood p(y | f) of one observation.
#pragma once

namespace gramian::likelihoods {

// What matches the tilted moments, in a form that loses no digits where a site is weak or strong.
struct Tilted {
  double log_normaliser;  // log Z, for Z the integral of the cavity times the likelihood
  double mean;
  double score;      // the tilted mean of d log p / df, which is d log Z by the cavity's mean
  double precision;  // of the site: one over the tilted variance, less the cavity's precision
  double by_dispersion = 0;  // d log Z by the logarithm of a count's dispersion
};

// Successes out of trials, each of which succeeds with the probability Phi(f).
class Successes {
 public:
  Successes(double successes, double trials);
  Tilted tilted(double mean, double variance) const;

 private:
  double successes_, failures_, log_choices_;
};

// A count of mean mu = exposure exp(f) and variance mu + dispersion mu^2: negative binomial, or
// Poisson if the dispersion is zero.
class Count {
 public:
  Count(double count, double exposure, double dispersion);
  Tilted tilted(double mean, double variance) const;

 private:
  // Both take and give the logarithm of mu in place of f.
  Tilted poisson(double mean, double variance) const;
  Tilted negative_binomial(double mean, double variance) const;

  double count_, dispersion_, log_exposure_, log_count_;
  double log_peak_;      // the log probability of the count where mu equals it
  double digamma_term_;  // the part of `by_dispersion` that does not depend on f
};

}  // namespace gramian::likelihoods
