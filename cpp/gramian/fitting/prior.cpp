#include "gramian/fitting/prior.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gramian::fitting {
namespace {

constexpr int kMostReweighings = 200;
constexpr double kLevelTolerance = 1e-12;
constexpr double kLargestLogRatio = 100;  // whose square float64 holds

double square(double x) { return x * x; }

// Minus the slope of Student's log density, over the residual: the weight of reweighted least
// squares, and a positive stand-in for the curvature.
double student_weight(double residual, double spread) {
  return (kStudentDegrees + 1) / (kStudentDegrees * square(spread) + square(residual));
}

double log_variance(const Prior& prior, const Amplitude& summand, const Vector& x) {
  return (x[summand.index] - prior.centre[summand.index]) / summand.power;
}

// The kernel's: zero where each summand is at its centre.
double log_variance(const Prior& prior, const Vector& x) {
  if (prior.amplitudes.empty()) return 0;
  double top = -std::numeric_limits<double>::infinity(), sum = 0;
  for (const Amplitude& each : prior.amplitudes) top = std::max(top, log_variance(prior, each, x));
  for (const Amplitude& each : prior.amplitudes) {
    sum += std::exp(log_variance(prior, each, x) - top);
  }
  return top + std::log(sum / static_cast<double>(prior.amplitudes.size()));
}

// Of the logarithm of the ratio of the noise's variance to the kernel's.
struct NoiseDensity {
  NoiseDensity(const PriorConstants& constants, double log_ratio) {
    const double u = std::exp(std::min(log_ratio, kLargestLogRatio) / 2) / constants.noise_scale;
    const double noisy = u / (u + constants.exact_height), falling = u * u / (1 + u * u);
    value = std::log((u + constants.exact_height) / (1 + u * u));
    slope = noisy / 2 - falling;
    curvature = falling * (1 - falling);
  }

  double value, slope;
  double curvature;  // the positive part of minus the second derivative
};

// Adds weight * v v^T, unless there is no curvature.
void add_outer(double weight, const Vector& v, Columns& curvature) {
  for (Index j = 0; j < curvature.cols(); ++j) {
    if (v[j] != 0) curvature.col(j) += weight * v[j] * v;
  }
}

void add_group(const Prior& prior, const std::vector<Index>& group, const Vector& x,
               Derivatives& total) {
  const double level = prior.best_shared(group, x).level;
  Vector weights = Vector::Zero(x.size());
  for (const Index i : group) {
    const double residual = x[i] - prior.centre[i] - level;
    weights[i] = student_weight(residual, prior.constants.spread_scale);
    total.gradient[i] -= weights[i] * residual;
  }
  if (total.curvature.size() == 0) return;
  total.curvature.diagonal() += weights;
  const double of_level = weights.sum() + 1 / square(prior.constants.level_deviation);
  add_outer(-1 / of_level, weights, total.curvature);
}

void add_variances(const Prior& prior, const Vector& x, Derivatives& total) {
  const PriorConstants& constants = prior.constants;
  const double whole = log_variance(prior, x), count = static_cast<double>(prior.amplitudes.size());
  Vector slopes = Vector::Zero(x.size());  // of the kernel's log variance
  for (const Amplitude& each : prior.amplitudes) {
    const double share = std::exp(log_variance(prior, each, x) - whole) / count;
    slopes[each.index] = share / each.power;
    total.gradient[each.index] += constants.concentration * (1 - count * share) / each.power;
    if (total.curvature.size() == 0) continue;
    total.curvature(each.index, each.index) +=
        constants.concentration * count * share / square(each.power);
  }
  total.gradient -= constants.scale_precision * whole * slopes;
  add_outer(constants.scale_precision - constants.concentration * count, slopes, total.curvature);
  for (const Index noise : prior.noises) {
    const NoiseDensity density(constants, x[noise] - whole);
    slopes[noise] = -1;
    total.gradient -= density.slope * slopes;
    add_outer(density.curvature, slopes, total.curvature);
    slopes[noise] = 0;
  }
}

}  // namespace

double Prior::of_ungrouped(const Vector& x) const {
  const double whole = log_variance(*this, x);
  double value = -constants.scale_precision * square(whole) / 2;
  if (centre.size() > 0) value -= (x - centre).dot(precision.lazyProduct(x - centre)) / 2;
  for (const Amplitude& each : amplitudes) {
    value += constants.concentration * (log_variance(*this, each, x) - whole);
  }
  for (const Index noise : noises) value += NoiseDensity(constants, x[noise] - whole).value;
  return value;
}

double Prior::of_group(const std::vector<Index>& group, const Vector& x, Shared shared) const {
  const double spread = std::exp(shared.log_spread);
  double value = shared.log_spread - square(spread / constants.spread_scale) / 2 -
                 square(shared.level / constants.level_deviation) / 2;
  for (const Index i : group) {
    const double t = (x[i] - centre[i] - shared.level) / spread;
    value -= shared.log_spread + (kStudentDegrees + 1) / 2 * std::log(1 + t * t / kStudentDegrees);
  }
  return value;
}

Shared Prior::best_shared(const std::vector<Index>& group, const Vector& x) const {
  double level = 0;
  for (int step = 0; step < kMostReweighings; ++step) {
    double sum = 0, total = 1 / square(constants.level_deviation);
    for (const Index i : group) {
      const double weight = student_weight(x[i] - centre[i] - level, constants.spread_scale);
      sum += weight * (x[i] - centre[i]), total += weight;
    }
    const double change = sum / total - level;
    level += change;
    if (std::abs(change) < kLevelTolerance) break;
  }
  return {level, std::log(constants.spread_scale)};
}

double Prior::profiled(const Vector& x) const {
  double value = of_ungrouped(x);
  for (const auto& group : groups) value += of_group(group, x, best_shared(group, x));
  return value;
}

void Prior::add_derivatives(const Vector& x, Derivatives& total) const {
  if (centre.size() == 0) return;
  total.gradient -= precision.lazyProduct(x - centre);
  if (total.curvature.size() > 0) total.curvature += precision;
  for (const auto& group : groups) add_group(*this, group, x, total);
  add_variances(*this, x, total);
}

}  // namespace gramian::fitting
