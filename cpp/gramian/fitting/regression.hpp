// What a fit asks of its data under one kernel and noise, and the dense solver's answer.
#pragma once

#include <functional>

#include "gramian/fitting/search.hpp"
#include "gramian/kernels/expression/kernel.hpp"

namespace gramian::fitting {

// Generalised least squares for t targets, of which target j has the covariance scales[j] K.
struct Regression {
  virtual ~Regression() = default;
  // By the logarithm of each of the kernel's parameters, and lastly by that of the noise.
  virtual Derivatives derivatives(const Vector& scales) const = 0;

  Vector misfit;       // (t,): r^T K^-1 r for each target's residual r
  double degrees = 0;  // the number of observations that the likelihood counts, for each target
  double logdet = 0;   // of their covariance; infinite if it rules the data out
};

using RegressionPointer = std::unique_ptr<Regression>;
// Takes the kernel's parameters and then the noise. Gives null if K is not positive definite.
using Regress = std::function<RegressionPointer(const Vector& values)>;

// Data whose every point has some variance.
struct DenseProblem {
  KernelPointer kernel;  // of any parameters
  ConstMatrix x;         // (n, d)
  const double* y_var;   // (n,)
  ConstMatrix b;         // (n, t + trends): the targets, and then the trend's basis
  Index trends;
  double jitter_floor;
  bool restricted;
};

RegressionPointer regress_densely(const DenseProblem& problem, const Vector& values);

}  // namespace gramian::fitting
