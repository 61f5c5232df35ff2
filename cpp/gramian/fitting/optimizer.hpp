// A trust-region Newton method with bounds, for any value and gradient. It knows nothing of models.
#pragma once

#include <memory>

#include "gramian/linalg/views.hpp"
#include "gramian/runtime/function_ref.hpp"

namespace gramian::fitting {

using Vector = Eigen::VectorXd;
using Columns = Eigen::MatrixXd;

inline Matrix view_of(Columns& a) { return {a.data(), a.rows(), a.cols(), 1, a.rows()}; }

struct Derivatives {
  Vector gradient;
  Columns curvature;  // a semidefinite approximation of minus the Hessian, or empty
};

// A function at one argument. The value is known; derivatives cost more, and are computed on
// demand.
struct Iterate {
  virtual ~Iterate() = default;
  virtual Derivatives derivatives() const = 0;

  Vector x;
  double value = 0;  // minus infinity where the function cannot be computed
};

using IteratePointer = std::unique_ptr<Iterate>;

struct Optimum {
  Vector x;
  double value = 0;
  bool converged = false;
  Columns curvature;  // the last estimate, a warm start for a similar function
};

struct Stopping {
  double tolerance;  // on the increase that the quadratic model predicts
  Index max_steps;
  bool tries_bounds;  // whether arguments whose supremum is at a bound are put on it
  double rival;       // the search is abandoned once it has no prospect of passing this value
};

// A function to maximise over a box, scaled so that a step of one is a large step.
struct BoxProblem {
  // The function at the nearest argument within the bounds, or at one that is higher still.
  FunctionRef<IteratePointer(const Vector&)> at;
  const Vector& low;
  const Vector& high;
  Stopping stopping;
};

// The curvature is the iterate's own, corrected by BFGS updates along the latest steps. Where
// iterates have none, BFGS starts from `curvature`, which may be empty. One iterate lives at a
// time.
Optimum maximize(const BoxProblem& problem, IteratePointer start, const Columns& curvature);

}  // namespace gramian::fitting
