#include "gramian/likelihoods/sites.hpp"

#include <Eigen/Cholesky>
#include <cmath>
#include <deque>
#include <limits>

#include "gramian/runtime/parallel.hpp"

namespace gramian::likelihoods {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kShareOfGap = 0.05;  // an evidence's error, beside its distance from a rival
constexpr double kDiverging = 3;      // a growth of the change from one sweep to the next
constexpr double kSlack = 1e-8;  // a fall of a bound, for each site, that is put down to rounding
constexpr double kLeastDamping = 0.05;
constexpr Index kStalled = 25;  // sweeps without a new least change
// A change that stalls below this tolerance is put down to rounding. It is the same for a search
// as for the fitted model, or the search could end where that model's sites do not settle.
constexpr double kRounding = 0.1;
constexpr double kRidge = 1e-8;
constexpr double kLongestExtrapolation = 2;  // in the logarithm of any precision

struct Step {
  Sites sites;    // where it led
  Values change;  // how far it moved
};

// The average of two sets of sites in their natural parameters, with this share of the second.
Sites blend(const Sites& first, const Sites& second, double share) {
  if (share == 1) return second;
  Values precisions = (1 - share) * first.precisions + share * second.precisions;
  Values values =
      first.values + share * second.precisions / precisions * (second.values - first.values);
  return {std::move(values), std::move(precisions)};
}

// The change in the natural parameters, scaled so that its norm bounds its effect in posterior
// deviations.
Values standardised_change(const Sites& sites, const Sweep& sweep) {
  const Values scale = sweep.next.precisions.max(sites.precisions).sqrt();
  const Values growth = (sweep.next.precisions - sites.precisions) / scale;
  Values change(2 * scale.size());
  change.head(scale.size()) = growth * sweep.marginals.variances().sqrt();
  change.tail(scale.size()) = sweep.next.precisions / scale * (sweep.next.values - sites.values) +
                              growth * sweep.marginals.residuals();
  return change;
}

// The affine combination of the steps whose change would be least. It is taken in the values and in
// the logarithms of the precisions, which fall geometrically in separable data.
Sites extrapolate(const std::deque<Step>& steps) {
  const auto count = static_cast<Index>(steps.size()) - 1;
  const auto& [latest, change] = steps.back();
  if (count == 0) return latest;
  const auto difference = [&](Index i) { return steps[i].change - steps.back().change; };
  Eigen::MatrixXd gram(count, count);
  Eigen::VectorXd right(count);
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j <= i; ++j) gram(i, j) = (difference(i) * difference(j)).sum();
    gram(i, i) *= 1 + kRidge;
    right[i] = -(difference(i) * change).sum();
  }
  const Eigen::VectorXd weights = gram.ldlt().solve(right);
  Values logs = Values::Zero(latest.values.size()), shifts = logs;
  for (Index i = 0; i < count; ++i) {
    logs += weights[i] * (steps[i].sites.precisions / latest.precisions).log();
    shifts += weights[i] * (steps[i].sites.values - latest.values);
  }
  if (!logs.allFinite()) return latest;
  const double shortening = std::max(logs.abs().maxCoeff() / kLongestExtrapolation, 1.0);
  return {latest.values + shifts / shortening, latest.precisions * (logs / shortening).exp()};
}

}  // namespace

Outcome settle(FunctionRef<const Sweep&(const Sites&)> sweep, const Sites& start, Index n,
               const Settling& settling) {
  const auto count = static_cast<double>(n);
  const double scale = std::max(1.0, std::sqrt(count / 100));
  Sites sites = start, accepted, aim;  // the last sweep that was not taken back, and its result
  std::deque<Step> steps;
  double damping = 1, last = kInfinity, least = kInfinity, evidence = -kInfinity;
  Index stalled = 0;
  for (Index k = 0; k < settling.most_sweeps; ++k) {
    checkpoint();
    const Sweep& result = sweep(sites);
    Values change = standardised_change(sites, result);
    const double size = std::sqrt(change.square().sum()), value = result.log_evidence;
    stalled = size < least ? 0 : stalled + 1;
    least = std::min(least, size);
    if (size <= (stalled > kStalled ? kRounding : settling.tolerance) * scale) return {true, size};
    if (const std::optional<double> rival = settling.rival) {
      // Far from the fixed point, a vast gain may be only the rounding of vast terms.
      const double gap = std::max(*rival - value, std::min(value - *rival, count));
      if (size * size <= kShareOfGap * gap && gap < kInfinity) return {true, size};
    }
    const bool improves =
        settling.is_bound ? value >= evidence - kSlack * count : size < kDiverging * last;
    if (!(size < kInfinity) || !(improves || damping < kLeastDamping)) {
      if (last == kInfinity) break;
      if (steps.size() <= 1) damping /= 2;
      sites = blend(accepted, aim, damping);
      steps.clear();
      continue;
    }
    if (settling.is_bound || size < last) damping = std::min(1.2 * damping, 1.0);
    accepted = std::move(sites), aim = result.next, last = size, evidence = value;
    if (static_cast<Index>(steps.size()) > settling.memory) steps.pop_front();
    steps.push_back({blend(accepted, aim, damping), std::move(change)});
    sites = extrapolate(steps);
  }
  return {false, least};
}

}  // namespace gramian::likelihoods
