#include "gramian/likelihoods/logistic.hpp"

#include <Eigen/Core>

namespace gramian::likelihoods {
namespace {

using Values = Eigen::ArrayXd;
using View = Eigen::Map<const Values>;

constexpr int kMostHalvings = 60;
constexpr double kSlack = 1e-8;  // a fall of the objective, for each point, that may be rounding
// f is a difference of terms as large as a site's distance from it, so that is limited.
constexpr double kFarthestSite = 1e8;
constexpr double kLeastPrecision = 1e-30;
// A Newton step that moves no f by more than this always gains, whatever rounding may suggest.
constexpr double kSafeStep = 1;
// The objective does not see alpha in the null space of K, where long steps make it grow, and its
// rounding with it. Scores, and so the mode's alpha, are within one.
constexpr double kLargestAlpha = 4;

// A point, or a direction: f = K alpha.
struct Pair {
  Values alpha, f;
  Pair plus(double t, const Pair& other) const {
    return {alpha + t * other.alpha, f + t * other.f};
  }
};

// The objective there, and the first and negated second derivatives of the log likelihood.
struct Point : Pair {
  Point(Pair at, const Values& signs) : Pair(std::move(at)) {
    const Values margin = signs * f, odds = (-f.abs()).exp(), likelier = (1 + odds).inverse();
    value = (margin.min(0.0) + likelier.log() - alpha * f / 2).sum();
    score = signs * likelier * (margin > 0).select(odds, 1.0);
    curvature = odds * likelier.square();
  }
  double value;
  Values score, curvature;
};

// Halves the step until the objective does not fall.
Point backtrack(const Point& from, const Pair& direction, double t, const Values& signs) {
  for (int i = 0; i < kMostHalvings; ++i, t /= 2) {
    Point to(from.plus(t, direction), signs);
    if (to.value >= from.value - kSlack * static_cast<double>(signs.size())) return to;
  }
  return from;
}

}  // namespace

double maximize_logistic(const Cholesky& factor, const double* precisions, const double* y,
                         ConstMatrix proposal, double tolerance, int most_steps, Matrix point,
                         Matrix sites) {
  const Index n = factor.size();
  const Values signs = 2 * View(y, n) - 1, variances = View(precisions, n).inverse();
  Point at({View(point.at(0), n), View(point.at(1), n)}, signs);
  Pair direction = Pair{View(proposal.at(0), n), View(proposal.at(1), n)}.plus(-1, at);
  const bool is_safe = direction.f.abs().maxCoeff() <= kSafeStep;
  at = is_safe ? Point(at.plus(1, direction), signs) : backtrack(at, direction, 1, signs);

  Values last_gradient = Values::Zero(n);
  double last_decrement = HUGE_VAL;
  for (int i = 0; i < most_steps && at.alpha.abs().maxCoeff() < kLargestAlpha; ++i) {
    const Values gradient = at.score - at.alpha;
    Pair step{gradient * variances, {}};
    if (!(step.alpha.abs().maxCoeff() < kFarthestSite)) break;
    factor.solve(step.alpha.data(), Solve::kBoth);
    step.f = (gradient - step.alpha) * variances;
    const double decrement = (gradient * step.f).sum();
    if (!(decrement > 0) || step.f.abs().maxCoeff() < tolerance) break;
    const double share = (decrement - (last_gradient * step.f).sum()) / last_decrement;
    direction = step.plus(std::max(share, 0.0), direction);
    const double curvature = (direction.f * (direction.alpha + at.curvature * direction.f)).sum();
    at = backtrack(at, direction, (gradient * direction.f).sum() / curvature, signs);
    last_gradient = gradient, last_decrement = decrement;
  }

  const Values precision = at.curvature.max(at.score.abs() / kFarthestSite).max(kLeastPrecision);
  Values::Map(point.at(0), n) = at.alpha;
  Values::Map(point.at(1), n) = at.f;
  Values::Map(sites.at(0), n) = at.f + at.score / precision;
  Values::Map(sites.at(1), n) = precision;
  return at.value;
}

}  // namespace gramian::likelihoods
