#include "gramian/fitting/search.hpp"

#include <cmath>
#include <vector>

#include "gramian/linalg/llt.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::fitting {
namespace {

constexpr double kFirstRadius = 1.5, kLargestRadius = 6;
constexpr std::size_t kSecants = 4;  // that correct a point's own curvature
constexpr double kLeastCurvature = 1e-13;

// The top of the model within a ball, by Moré and Sorensen's iteration on the damping.
Vector round_step(const Vector& gradient, const Columns& curvature, double radius) {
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

// A step up the quadratic model. An argument that meets its bound stays on it.
Vector bounded_step(const Vector& gradient, const Columns& curvature, const Vector& low,
                    const Vector& high, double radius) {
  Vector step = Vector::Zero(gradient.size()), slope = gradient;
  std::vector<Index> free;
  for (Index i = 0; i < step.size(); ++i) {
    if ((gradient[i] > 0 ? high[i] : -low[i]) > 0) free.push_back(i);
  }
  while (!free.empty()) {
    const Vector aim = round_step(slope(free), curvature(free, free), radius);
    const Index count = aim.size();
    const auto allowed = [&](Index k) { return std::clamp(aim[k], low[free[k]], high[free[k]]); };
    Vector reach(count);  // the share of its way that each can go
    double share = 1;
    for (Index k = 0; k < count; ++k) {
      reach[k] = (allowed(k) - step[free[k]]) / (aim[k] - step[free[k]]);
      share = std::min(share, reach[k]);
    }
    for (Index k = 0; k < count; ++k) step[free[k]] += share * (aim[k] - step[free[k]]);
    if (share == 1) break;
    for (Index k = count - 1; k >= 0; --k) {
      if (reach[k] != share) continue;
      step[free[k]] = allowed(k);
      slope -= curvature.col(free[k]) * allowed(k);
      free.erase(free.begin() + k);
    }
  }
  return step;
}

// A step, and the fall of the gradient along it.
struct Secant {
  Vector step, fall;
};

// The BFGS update, with Powell's damping.
void correct(Columns& curvature, const Secant& secant) {
  const Vector expected = curvature.lazyProduct(secant.step);
  const double modelled = secant.step.dot(expected);
  if (!(modelled > kLeastCurvature)) return;
  Vector fall = secant.fall;
  double found = secant.step.dot(fall);
  if (found < 0.2 * modelled) {
    const double share = 0.8 * modelled / (modelled - found);
    fall = share * fall + (1 - share) * expected;
    found = 0.2 * modelled;
  }
  for (Index j = 0; j < fall.size(); ++j) {
    curvature.col(j) += fall * (fall[j] / found) - expected * (expected[j] / modelled);
  }
}

// Tries the bound for each argument whose own Newton step would go far past a unit.
void finish(const Search& search, const Vector& gradient, const Columns& curvature, Summit& end) {
  Vector x = end.x;
  for (Index i = 0; i < x.size(); ++i) {
    if (std::abs(gradient[i]) > 10 * curvature(i, i) + 100 * kLeastCurvature) {
      x[i] = gradient[i] > 0 ? search.high[i] : search.low[i];
    }
  }
  if (x == end.x) return;
  const PointPointer trial = search.at(x);
  if (trial->value > end.value) end.x = trial->x, end.value = trial->value;
}

}  // namespace

Summit climb(const Search& search, PointPointer start, const Columns& curvature) {
  Derivatives own = start->derivatives();
  Summit end{start->x, start->value, false, own.curvature.size() > 0 ? own.curvature : curvature};
  start.reset();
  Columns& model = end.curvature;
  if (model.size() == 0) model.setIdentity(end.x.size(), end.x.size());
  Vector earlier = own.gradient;
  std::vector<Secant> nearby;  // since the last that was too long to tell the curvature at its end
  double radius = kFirstRadius;
  for (Index count = 0; count < search.stopping.steps; ++count) {
    checkpoint();
    const Vector step =
        bounded_step(own.gradient, model, search.low - end.x, search.high - end.x, radius);
    const double promised = own.gradient.dot(step) - step.dot(model.lazyProduct(step)) / 2;
    // A slope that steepens along a long step is the edge of a plateau, not a summit.
    bool steepens = false;
    for (Index i = 0; i < step.size(); ++i) {
      steepens |= std::abs(own.gradient[i]) > 2 * std::abs(earlier[i]) + kLeastCurvature &&
                  std::abs(step[i]) > 0.5;
    }
    if (!(promised > search.stopping.tolerance) && !steepens) {
      if (search.stopping.finishes) {
        finish(search, own.gradient, own.curvature.size() > 0 ? own.curvature : model, end);
      }
      end.converged = true;
      break;
    }
    const PointPointer trial = search.at(end.x + step);
    const double gain = trial->value - end.value;
    if (gain < promised / 4) {
      radius = step.norm() * (gain > 0 ? 0.5 : 0.25);
    } else if (gain > promised / 2) {
      radius = std::min(std::max(radius, 2 * step.norm()), kLargestRadius);
    }
    if (!(gain > 0)) continue;
    earlier = std::move(own.gradient);
    own = trial->derivatives();
    const Secant secant{trial->x - end.x, earlier - own.gradient};
    end.x = trial->x, end.value = trial->value;
    if (nearby.size() == kSecants) nearby.erase(nearby.begin());
    nearby.push_back(secant);
    if (secant.step.cwiseAbs().maxCoeff() > 1) nearby.clear();
    if (own.curvature.size() == 0) {
      correct(model, secant);
    } else {
      model = own.curvature;
      for (const Secant& each : nearby) correct(model, each);
    }
  }
  return end;
}

}  // namespace gramian::fitting
