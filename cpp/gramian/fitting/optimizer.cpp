#include "gramian/fitting/optimizer.hpp"

#include <cmath>
#include <vector>

#include "gramian/linalg/llt.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::fitting {
namespace {

constexpr double kFirstRadius = 1.5, kLargestRadius = 6;
constexpr std::size_t kSecants = 4;  // that correct an iterate's own curvature
constexpr double kLeastCurvature = 1e-13;
constexpr double kStepsToPassRival = 10;  // at most, if each gained what the next is predicted to

// The maximum of the quadratic model within a ball, by Moré and Sorensen's iteration on the
// damping.
Vector trust_region_step(const Vector& gradient, const Columns& curvature, double radius) {
  const Index n = gradient.size();
  double damping = kLeastCurvature;
  for (Index i = 0; i < n; ++i) {
    damping = std::max(damping, std::abs(gradient[i]) / radius - std::abs(curvature(i, i)));
  }
  Columns root(n, n);
  Vector reciprocals(n), step(n), whitened(n);
  const Matrix rows = view_of(root).transposed();
  const Triangle lower{rows, reciprocals.data()};
  for (int attempt = 0; attempt < 30; ++attempt) {
    root = curvature;
    for (Index i = 0; i < n; ++i) root(i, i) += 1e-12 * std::abs(root(i, i)) + damping;
    if (llt(rows, reciprocals.data())) {
      damping *= 100;
      continue;
    }
    step = gradient;
    solve_lower(lower, step.data());
    solve_upper(lower, step.data());
    const double length = step.norm();
    if (length <= 1.1 * radius) return step;
    whitened = step;
    solve_lower(lower, whitened.data());
    damping += length * length / whitened.squaredNorm() * (length / radius - 1);
  }
  const double slope = gradient.norm();
  return gradient * (slope > 0 ? radius / slope : 0);
}

// The active-set step on the quadratic model: an argument that meets its bound stays on it.
Vector bounded_step(const Vector& gradient, const Columns& curvature, const Vector& low,
                    const Vector& high, double radius) {
  Vector step = Vector::Zero(gradient.size()), slope = gradient;
  std::vector<Index> free;
  for (Index i = 0; i < step.size(); ++i) {
    if ((gradient[i] > 0 ? high[i] : -low[i]) > 0) free.push_back(i);
  }
  while (!free.empty()) {
    const Vector target = trust_region_step(slope(free), curvature(free, free), radius);
    const Index count = target.size();
    const auto allowed = [&](Index k) {
      return std::clamp(target[k], low[free[k]], high[free[k]]);
    };
    Vector feasible(count);  // the fraction of its step that each can take
    double fraction = 1;
    for (Index k = 0; k < count; ++k) {
      feasible[k] = (allowed(k) - step[free[k]]) / (target[k] - step[free[k]]);
      fraction = std::min(fraction, feasible[k]);
    }
    for (Index k = 0; k < count; ++k) step[free[k]] += fraction * (target[k] - step[free[k]]);
    if (fraction == 1) break;
    for (Index k = count - 1; k >= 0; --k) {
      if (feasible[k] != fraction) continue;
      step[free[k]] = allowed(k);
      slope -= curvature.col(free[k]) * allowed(k);
      free.erase(free.begin() + k);
    }
  }
  return step;
}

// A step s, and the decrease y of the gradient along it.
struct Secant {
  Vector s, y;
};

// The BFGS update, with Powell's damping.
void bfgs_update(Columns& curvature, const Secant& secant) {
  const Vector expected = curvature.lazyProduct(secant.s);
  const double modelled = secant.s.dot(expected);
  if (!(modelled > kLeastCurvature)) return;
  Vector y = secant.y;
  double found = secant.s.dot(y);
  if (found < 0.2 * modelled) {
    const double fraction = 0.8 * modelled / (modelled - found);
    y = fraction * y + (1 - fraction) * expected;
    found = 0.2 * modelled;
  }
  for (Index j = 0; j < y.size(); ++j) {
    curvature.col(j) += y * (y[j] / found) - expected * (expected[j] / modelled);
  }
}

// Tries the bound for each argument whose own Newton step would go far past a unit.
void try_bounds(const BoxProblem& problem, const Vector& gradient, const Columns& curvature,
                Optimum& best) {
  Vector x = best.x;
  for (Index i = 0; i < x.size(); ++i) {
    if (std::abs(gradient[i]) > 10 * curvature(i, i) + 100 * kLeastCurvature) {
      x[i] = gradient[i] > 0 ? problem.high[i] : problem.low[i];
    }
  }
  if (x == best.x) return;
  const IteratePointer trial = problem.at(x);
  if (trial->value > best.value) best.x = trial->x, best.value = trial->value;
}

}  // namespace

Optimum maximize(const BoxProblem& problem, IteratePointer start, const Columns& curvature) {
  Derivatives own = start->derivatives();
  Optimum best{start->x, start->value, false, own.curvature.size() > 0 ? own.curvature : curvature};
  start.reset();
  Columns& model = best.curvature;
  if (model.size() == 0) model.setIdentity(best.x.size(), best.x.size());
  Vector earlier = own.gradient;
  std::vector<Secant> secants;  // since the last that was too long to tell the curvature at its end
  double radius = kFirstRadius;
  for (Index count = 0; count < problem.stopping.max_steps; ++count) {
    checkpoint();
    const Vector step =
        bounded_step(own.gradient, model, problem.low - best.x, problem.high - best.x, radius);
    const double predicted = own.gradient.dot(step) - step.dot(model.lazyProduct(step)) / 2;
    // A slope that steepens along a long step is the edge of a plateau, not a maximum.
    bool steepens = false;
    for (Index i = 0; i < step.size(); ++i) {
      steepens |= std::abs(own.gradient[i]) > 2 * std::abs(earlier[i]) + kLeastCurvature &&
                  std::abs(step[i]) > 0.5;
    }
    const double needed = (problem.stopping.rival - best.value) / kStepsToPassRival;
    if (!(predicted > std::max(problem.stopping.tolerance, needed)) && !steepens) {
      if (problem.stopping.tries_bounds) {
        try_bounds(problem, own.gradient, own.curvature.size() > 0 ? own.curvature : model, best);
      }
      best.converged = true;
      break;
    }
    const IteratePointer trial = problem.at(best.x + step);
    const double increase = trial->value - best.value;
    if (increase < predicted / 4) {
      radius = step.norm() * (increase > 0 ? 0.5 : 0.25);
    } else if (increase > predicted / 2) {
      radius = std::min(std::max(radius, 2 * step.norm()), kLargestRadius);
    }
    if (!(increase > 0)) continue;
    earlier = std::move(own.gradient);
    own = trial->derivatives();
    const Secant secant{trial->x - best.x, earlier - own.gradient};
    best.x = trial->x, best.value = trial->value;
    if (secants.size() == kSecants) secants.erase(secants.begin());
    secants.push_back(secant);
    if (secant.s.cwiseAbs().maxCoeff() > 1) secants.clear();
    if (own.curvature.size() == 0) {
      bfgs_update(model, secant);
    } else {
      model = own.curvature;
      for (const Secant& each : secants) bfgs_update(model, each);
    }
  }
  return best;
}

}  // namespace gramian::fitting
