// Climbs a smooth function within bounds, in few evaluations. It knows nothing of models.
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
  Columns curvature;  // a semidefinite stand-in for minus the Hessian, or empty
};

// A function at one argument. The value is known; derivatives cost more, and wait.
struct Point {
  virtual ~Point() = default;
  virtual Derivatives derivatives() const = 0;

  Vector x;
  double value = 0;  // minus infinity where the function cannot be computed
};

using PointPointer = std::unique_ptr<Point>;

// Where a climb ended.
struct Summit {
  Vector x;
  double value = 0;
  bool converged = false;
  Columns curvature;  // the last estimate, with which a similar function can be started
};

struct Stopping {
  double tolerance;  // the gain that is not worth another step
  Index steps;       // at most
  bool finishes;     // whether arguments that creep towards a bound are put on it
};

// A function to maximise over a box, of arguments in which a step of one is a large step.
struct Search {
  // The function at the nearest argument within the bounds, or at one that is higher still.
  FunctionRef<PointPointer(const Vector&)> at;
  const Vector& low;
  const Vector& high;
  Stopping stopping;
};

// Takes Newton steps within a trust region, on a curvature that the latest steps correct, and holds
// one point at a time. `curvature`, which may be empty, serves where points have none of their own.
Summit climb(const Search& search, PointPointer start, const Columns& curvature);

}  // namespace gramian::fitting
