#include "gramian/statistics/mixture.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kRootHalf = 0.70710678118654752440;
constexpr double kPeakDensity = 0.39894228040143267794;
constexpr double kTolerance = 1e-12;  // relative, in the probability of the tail
constexpr int kMostSteps = 100;
constexpr Index kPointsInATask = 32;
constexpr double kFlopsForAComponent = 4000;

struct Component {
  double weight, mean, deviation;
};

double normal_cdf(double z) { return std::erfc(-z * kRootHalf) / 2; }

// Newton's method on the logarithm of the distribution function, safeguarded by bisection. The
// components' own quantiles bracket the mixture's.
double lower_quantile(const std::vector<Component>& components, double z) {
  const double tail = normal_cdf(-z);
  double low = kInfinity, high = -kInfinity, x = 0;
  for (const Component& each : components) {
    const double own = each.mean - z * each.deviation;
    low = std::min(low, own), high = std::max(high, own), x += each.weight * own;
  }
  x = std::clamp(x, low, high);
  for (int step = 0; step < kMostSteps; ++step) {
    double below = 0, density = 0;
    for (const Component& each : components) {
      if (each.deviation > 0) {
        const double u = (x - each.mean) / each.deviation;
        below += each.weight * normal_cdf(u);
        density += each.weight * kPeakDensity * std::exp(-u * u / 2) / each.deviation;
      } else if (x >= each.mean) {
        below += each.weight;
      }
    }
    (below < tail ? low : high) = x;
    const double error = std::log(below / tail), next = x - error * below / density;
    if (std::abs(error) < kTolerance || next == x) break;
    x = next > low && next < high ? next : low / 2 + high / 2;
    if (x <= low || x >= high) break;
  }
  return x;
}

}  // namespace

void central_intervals(const NormalMixtures& mixtures, double z, double* lower, double* upper) {
  const Index count = mixtures.means.rows, m = mixtures.means.cols;
  const double flops = kFlopsForAComponent * static_cast<double>(count * m);
  parallel_ranges(m, kPointsInATask, flops, [&](Index first, Index size) {
    std::vector<Component> components(count);
    for (Index i = first; i < first + size; ++i) {
      for (Index k = 0; k < count; ++k) {
        components[k] = {mixtures.weights[k], mixtures.means(k, i),
                         std::sqrt(mixtures.variances(k, i))};
      }
      lower[i] = lower_quantile(components, z);
      for (Component& each : components) each.mean = -each.mean;
      upper[i] = -lower_quantile(components, z);
    }
  });
}

void mixture_moments(const NormalMixtures& mixtures, double* mean, double* variance) {
  const auto& [weights, means, variances] = mixtures;
  std::fill_n(mean, means.cols, 0.0);
  std::fill_n(variance, means.cols, 0.0);
  for (Index k = 0; k < means.rows; ++k) {
    for (Index j = 0; j < means.cols; ++j) mean[j] += weights[k] * means(k, j);
  }
  for (Index k = 0; k < means.rows; ++k) {
    for (Index j = 0; j < means.cols; ++j) {
      const double deviation = means(k, j) - mean[j];
      variance[j] += weights[k] * (variances(k, j) + deviation * deviation);
    }
  }
}

void mixture_slopes(const NormalMixtures& mixtures, const double* mean, Index d, Index t,
                    const double* d_means, const double* d_variances, double* d_mean,
                    double* d_variance) {
  const Index size = mixtures.means.cols * d;
  std::fill_n(d_mean, size, 0.0);
  std::fill_n(d_variance, size, 0.0);
  for (Index k = 0; k < mixtures.means.rows; ++k) {
    for (Index j = 0; j < mixtures.means.cols; ++j) {
      const double weight = mixtures.weights[k], deviation = mixtures.means(k, j) - mean[j];
      for (Index i = j / t * d * t + j % t, end = i + d * t; i < end; i += t) {
        d_mean[i] += weight * d_means[k * size + i];
        d_variance[i] +=
            weight * (d_variances[k * size + i] + 2 * deviation * d_means[k * size + i]);
      }
    }
  }
}

}  // namespace gramian
