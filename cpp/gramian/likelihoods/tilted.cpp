#include "gramian/likelihoods/tilted.hpp"

#include <cmath>

#include "gramian/runtime/parallel.hpp"

namespace gramian::likelihoods {
namespace {

constexpr double kLogSqrtTwoPi = 0.9189385332046728;
constexpr double kFarTail = -8;  // below it, Phi comes from Laplace's continued fraction
constexpr int kFractionTerms = 24;

constexpr double kNegligible = -32;  // a log density, from that at the mode
constexpr double kLeastVariance = 1e-200;
constexpr double kMostNodesPerDeviation = 1000;
constexpr double kMostNodesInTail = 32000;
constexpr Index kSitesInATask = 256;
constexpr double kFlopsPerSite = 4000;

// log(y!) less y log y - y, by Stirling's series where the difference would cancel.
double stirling_remainder(double y) {
  if (y == 0) return 0;
  if (y < 32) return std::log(std::tgamma(y + 1)) - y * std::log(y) + y;
  const double r = 1 / (y * y);
  return kLogSqrtTwoPi + std::log(y) / 2 + (1.0 / 12 - r * (1.0 / 360 - r / 1260)) / y;
}

// The mode solves f + variance exp(f) = mean + variance y. With u = f + log(variance) that is
// u + exp(u) = target, which is convex, so Newton's method converges from the right.
double poisson_mode(double y, double mean, double variance) {
  const double shift = std::log(variance), target = mean + variance * y + shift;
  double u = target > 1 ? std::log(target) : target;
  for (int step = 0; step < 50; ++step) {
    const double power = std::exp(u), change = (u + power - target) / (1 + power);
    u -= change;
    if (!(std::abs(change) > 1e-7)) break;
  }
  return u - shift;
}

// exp(x) - 1 - x.
GRAMIAN_INLINE Vec exp_remainder(Vec x) {
  const Vec series = fma(fma(fma(fma(x, 1.0 / 720, 1.0 / 120), x, 1.0 / 24), x, 1.0 / 6), x, 0.5);
  return select(abs(x) < Vec(0.01), series * x * x, exp(min(x, 700.0)) - 1.0 - x);
}

}  // namespace

Tilted probit(double y, double mean, double variance) {
  const double sign = 2 * y - 1, width = std::sqrt(1 + variance), z = sign * mean / width;
  // The inverse Mills ratio phi(z) / Phi(z), and z plus that.
  double log_normaliser = -z * z / 2 - kLogSqrtTwoPi, ratio = 0, excess = 0;
  if (z < kFarTail) {
    for (int k = kFractionTerms; k > 0; --k) excess = k / (excess - z);
    ratio = excess - z;
    log_normaliser -= std::log(ratio);
  } else {
    const double probability = std::erfc(-z / std::sqrt(2.0)) / 2;
    ratio = std::exp(log_normaliser) / probability;
    excess = z + ratio;
    log_normaliser = std::log(probability);
  }
  const double score = sign * ratio / width, shrinkage = ratio * excess;
  return {log_normaliser, mean + variance * score, score,
          shrinkage / (1 + variance * (1 - shrinkage))};
}

// The trapezoidal rule about the mode, which converges geometrically on an analytic integrand. Its
// step resolves both the curvature there and the unit scale of exp(f), on which a wide cavity is
// cut off. By Stein's identity the site's precision is cov(f, exp(f)) / var(f).
Tilted poisson(double y, double mean, double variance) {
  variance = std::max(variance, kLeastVariance);
  const double mode = poisson_mode(y, mean, variance), rate = std::exp(mode);
  // The mode is taken as exact, so the cavity's slope there balances the likelihood's.
  const double distance = rate * variance < 1 ? (y - rate) * variance : mode - mean;
  const double curvature = 1 / variance + rate;
  // At a tiny rate the left tail is exponential, and reaches far beyond what the curvature shows.
  const double tail = std::min(-kNegligible / rate, std::sqrt(-2 * kNegligible * variance));
  const double step =
      std::max({1 / std::sqrt(16 + 1.6 * curvature),
                1 / std::sqrt(curvature) / kMostNodesPerDeviation, tail / kMostNodesInTail});
  double offsets[kWidth];
  for (Index k = 0; k < kWidth; ++k) offsets[k] = static_cast<double>(k) + 0.5;
  Vec mass = 0.0, first = 0.0, second = 0.0, growth = 0.0, cross = 0.0;
  for (const double signed_step : {-step, step}) {
    for (Vec node = Vec::load(offsets);; node = node + static_cast<double>(kWidth)) {
      const Vec x = node * signed_step, remainder = exp_remainder(x);
      const Vec height = fnma(remainder, rate, x * x * (-0.5 / variance));
      if (!(Vec(kNegligible) < height).any()) break;
      const Vec weight = exp(height), grown = weight * (remainder + x);
      mass = mass + weight, first = fma(weight, x, first), second = fma(weight * x, x, second);
      growth = growth + grown, cross = fma(grown, x, cross);
    }
  }
  const double total = mass.sum(), shift = first.sum() / total, gain = growth.sum() / total;
  const double log_ratio = y > 0 ? mode - std::log(y) : 0;
  const double deviance = y > 0 ? y * (std::expm1(log_ratio) - log_ratio) : rate;
  return {std::log(total * step / std::sqrt(variance)) - kLogSqrtTwoPi -
              distance * distance / (2 * variance) - deviance - stirling_remainder(y),
          mode + shift, distance / variance - rate * gain,
          rate * (cross.sum() / total - shift * gain) / (second.sum() / total - shift * shift)};
}

void tilt_each(Tilted (*likelihood)(double, double, double), const double* y, const double* means,
               const double* variances, Matrix out) {
  const double flops = kFlopsPerSite * static_cast<double>(out.cols);
  parallel_ranges(out.cols, kSitesInATask, flops, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      const Tilted found = likelihood(y[i], means[i], variances[i]);
      out(0, i) = found.log_normaliser, out(1, i) = found.mean;
      out(2, i) = found.score, out(3, i) = found.precision;
    }
  });
}

}  // namespace gramian::likelihoods
