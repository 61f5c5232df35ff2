// The log likelihood at one set of hyperparameters, and the dense Gaussian one as an accelerator.
#pragma once

#include <functional>

#include "gramian/fitting/optimizer.hpp"
#include "gramian/kernels/expression/kernel.hpp"

namespace gramian::fitting {

// constant - sum over j of (misfit[j] / scales[j] + degrees log(2 pi scales[j])) / 2, in which form
// the scale of each Gaussian target can be profiled out. Any other function is its `constant`.
struct Likelihood {
  virtual ~Likelihood() = default;
  // By each hyperparameter after its transform.
  virtual Derivatives derivatives(const Vector& scales) const = 0;

  double constant = 0;
  Vector misfit;       // (t,): r^T K^-1 r for each target's residual r; may be empty
  double degrees = 0;  // of freedom, for each target
};

using LikelihoodPointer = std::unique_ptr<Likelihood>;

struct LikelihoodFunction {
  // Takes the values of all hyperparameters. Gives null where K is not positive definite.
  std::function<LikelihoodPointer(const Vector& values)> at;
  double flops = 0;  // of one evaluation, if several may run at once; otherwise zero
};

// Generalised least squares on data whose every point has some variance.
struct DenseProblem {
  KernelPointer kernel;  // of any parameters
  ConstMatrix x;         // (n, d)
  const double* y_var;   // (n,)
  ConstMatrix b;         // (n, t + n_basis): the targets, and then the trend's basis
  Index n_basis;
  double min_jitter;
  bool restricted;
};

// The values are the kernel's parameters, followed by the noise.
LikelihoodPointer dense_likelihood(const DenseProblem& problem, const Vector& values);

}  // namespace gramian::fitting
