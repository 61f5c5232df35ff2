// The log likelihood at one set of hyperparameters, and the dense Gaussian one as an accelerator.
#pragma once

#include <functional>

#include "gramian/fitting/optimizer.hpp"
#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/linalg/cholesky.hpp"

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

// The curvature is estimated from at most this many targets.
constexpr Index kInformationTargets = 3;

struct Trend {
  Index n_basis;
  bool restricted;         // whether it is integrated out
  double prior_precision;  // of each coefficient, if it is integrated out; zero is flat
};

// Generalised least squares, given the factor of the points' kernel plus noise. Its hyperparameters
// are the kernel's, followed by the part of the noise that is common to all points.
class DenseRegression final : public Likelihood {
 public:
  // b (n, t + n_basis) holds the targets, and then the trend's basis.
  DenseRegression(std::shared_ptr<const Points> points, double noise, Cholesky factor, Columns b,
                  Trend trend);

  Derivatives derivatives(const Vector& scales) const override { return derivatives(scales, true); }
  // Without it, the curvature is zero.
  Derivatives derivatives(const Vector& scales, bool with_curvature) const;
  // With every scale at one.
  double log_likelihood() const;
  // The error (n,) of each prediction of the first target from the other points, and its variance
  // (n,). The trend must be integrated out.
  void leave_one_out(double* errors, double* variances) const;

 private:
  ConstMatrix basis() const;
  void remove_trend();
  void add_information(const double* alpha, Columns& total) const;

  std::shared_ptr<const Points> points_;
  double noise_;
  Cholesky factor_;
  Columns whitened_;  // the residuals, and then the basis times the root of its covariance
  Trend trend_;
  Index targets_;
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
