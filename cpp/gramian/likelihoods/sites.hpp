// Gaussian sites: each observation as a pseudo-value with a precision, iterated to a fixed point.
// Every array holds n entries for each latent process, one process after another.
#pragma once

#include <optional>

#include "gramian/runtime/function_ref.hpp"
#include "gramian/runtime/simd.hpp"

namespace gramian::likelihoods {

// Eigen's own arrays are aligned, so the same entries take its vector path in every call.
using Values = Eigen::ArrayXd;

struct Sites {
  Values values, precisions;
};

// The latent processes at the observed points, given all their sites.
struct Marginals {
  Values site_values, site_variances;
  // Each site's value less its cavity's mean, and the sum of their variances.
  Values errors, error_variances;

  // Each site's value less the posterior mean.
  Values residuals() const { return site_variances / error_variances * errors; }
  // The posterior variances.
  Values variances() const {
    return site_variances * (1 - site_variances / error_variances).max(0.0);
  }
};

// One regression on the sites, and what the likelihood makes of it.
struct Sweep {
  Marginals marginals;
  Sites next;
  double log_evidence;
};

struct Settling {
  // Whether the sites maximise the evidence, as they do a variational bound.
  bool is_bound;
  // For the root sum of squared changes in 100 sites, in their own deviations.
  double tolerance;
  Index most_sweeps;
  Index memory;  // of Anderson's acceleration
  // An evidence that is only to be compared with this one needs less accuracy, the further it is
  // from it. Its error is about the square of the change.
  std::optional<double> rival;
};

struct Outcome {
  bool has_settled;
  double least_change;
};

// Updates all the sites of n observations in parallel until they settle. The fixed point is the
// last argument of `sweep`.
//
// The steps are extrapolated by Anderson's acceleration. One is taken back, and damped in the
// natural parameters, if the next change is much larger, or if a bound falls. Extrapolation could
// otherwise find a saddle.
Outcome settle(FunctionRef<const Sweep&(const Sites&)> sweep, const Sites& start, Index n,
               const Settling& settling);

}  // namespace gramian::likelihoods
