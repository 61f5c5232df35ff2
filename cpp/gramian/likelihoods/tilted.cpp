#include "gramian/likelihoods/tilted.hpp"

#include <cmath>

#include "gramian/likelihoods/gamma.hpp"
#include "gramian/runtime/simd.hpp"

namespace gramian::likelihoods {
namespace {

constexpr double kFarTail = -8;  // below it, Phi comes from Laplace's continued fraction
constexpr int kFractionTerms = 24;

constexpr double kNegligible = -32;  // a log density, from that at the mode
constexpr double kLeastVariance = 1e-200;
constexpr double kLeastDispersion = 1e-100;
constexpr double kMostNodesPerDeviation = 1000;
constexpr double kMostNodesInTail = 32000;
constexpr double kModeTolerance = 1e-3;  // in deviations; the quadrature corrects the rest
constexpr int kMostNewtonSteps = 400;

// log Phi(z), its slope phi(z) / Phi(z), and z plus that slope.
struct LogProbit {
  explicit LogProbit(double z) : value(-z * z / 2 - kLogSqrtTwoPi) {
    if (z < kFarTail) {
      for (int k = kFractionTerms; k > 0; --k) excess = k / (excess - z);
      slope = excess - z;
      value -= std::log(slope);
      return;
    }
    const double tail = std::erfc(std::abs(z) / std::sqrt(2.0)) / 2;
    slope = std::exp(value) / (z < 0 ? tail : 1 - tail);
    excess = z + slope;
    value = z < 0 ? std::log(tail) : std::log1p(-tail);
  }

  double value, slope, excess = 0;
};

// The slope of a concave log likelihood at one point, and minus its second derivative.
struct Local {
  double slope, curvature;
};

// The tilted mode less the cavity's mean, by Newton's method within a shrinking bracket.
template <class LocalAt>
double distance_to_mode(const LocalAt& local_at, double mean, double variance) {
  Local local = local_at(mean);
  double low = std::min(variance * local.slope, 0.0), high = std::max(variance * local.slope, 0.0);
  double distance = 0, last_step = 2 * (high - low);
  for (int k = 0; k < kMostNewtonSteps; ++k) {
    const double curvature = local.curvature + 1 / variance;
    double step = (local.slope - distance / variance) / curvature;
    if (!(std::abs(step) * std::sqrt(std::max(curvature, 1.0)) > kModeTolerance)) break;
    (step > 0 ? low : high) = distance;
    const bool is_inside = low <= distance + step && distance + step <= high;
    if (!is_inside || 2 * std::abs(step) > last_step) step = (low + high) / 2 - distance;
    if (distance + step == distance) break;
    distance += step, last_step = std::abs(step);
    local = local_at(mean + distance);
  }
  return distance;
}

// How a log likelihood differs from its tangent at the quadrature's centre, and how its slope does.
struct Departure {
  Vec value, slope;
};

// Where the quadrature is centred, at or near the tilted mode.
struct Centre {
  double position;
  double distance;   // from the cavity's mean
  double imbalance;  // the slope of the tilted log density
  double log_likelihood, curvature;
};

struct Integrals {
  Tilted tilted;
  double shift;      // of the tilted mean from the centre
  double departure;  // the tilted mean of Departure::value
};

// The trapezoidal rule about the mode, which converges geometrically on an analytic integrand. Its
// step resolves both the curvature there and the `edge`, the scale on which the likelihood cuts off
// a wide cavity. By Stein's identity the site's precision is -cov(f, slope) / var(f).
template <class DepartureAt>
Integrals integrate(const Centre& centre, double variance, double edge,
                    const DepartureAt& departure_at) {
  const double curvature = 1 / variance + centre.curvature;
  // Under a tiny curvature one tail is exponential, and reaches far beyond what that shows.
  const double tail =
      std::min(-kNegligible / centre.curvature, std::sqrt(-2 * kNegligible * variance));
  const double step =
      std::max({1 / std::sqrt(16 / (edge * edge) + 1.6 * curvature),
                1 / std::sqrt(curvature) / kMostNodesPerDeviation, tail / kMostNodesInTail});
  double offsets[kWidth];
  for (Index k = 0; k < kWidth; ++k) offsets[k] = static_cast<double>(k) + 0.5;
  Vec mass = 0.0, first = 0.0, second = 0.0, slopes = 0.0, cross = 0.0, departures = 0.0;
  for (const double signed_step : {-step, step}) {
    Vec node = Vec::load(offsets);
    for (Index k = 0; k < 4 * kMostNodesInTail; k += kWidth, node = node + Vec(kWidth * 1.0)) {
      const Vec x = node * signed_step;
      const Departure departure = departure_at(x);
      const Vec height = fma(fma(x, -0.5 / variance, centre.imbalance), x, departure.value);
      if (!(Vec(kNegligible) < height).any()) break;
      const Vec weight = exp(height), sloped = weight * departure.slope;
      mass = mass + weight, first = fma(weight, x, first), second = fma(weight * x, x, second);
      slopes = slopes + sloped, cross = fma(sloped, x, cross);
      departures = fma(weight, departure.value, departures);
    }
  }
  const double total = mass.sum(), shift = first.sum() / total, slope = slopes.sum() / total;
  const double log_cavity = -kLogSqrtTwoPi - centre.distance * centre.distance / (2 * variance);
  return {{std::log(total * step / std::sqrt(variance)) + log_cavity + centre.log_likelihood,
           centre.position + shift, centre.distance / variance + centre.imbalance + slope,
           (shift * slope - cross.sum() / total) / (second.sum() / total - shift * shift)},
          shift,
          departures.sum() / total};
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
  return select(abs(x) < Vec(0.01), series * x * x, exp(min(x, 600.0)) - 1.0 - x);
}

double exp_remainder(double x) { return std::expm1(x) - x; }

}  // namespace

Successes::Successes(double successes, double trials)
    : successes_(successes), failures_(trials - successes), log_choices_(0) {
  if (successes_ == 0 || failures_ == 0) return;
  log_choices_ = stirling_remainder(trials) - stirling_remainder(successes_) -
                 stirling_remainder(failures_) + successes_ * std::log1p(failures_ / successes_) +
                 failures_ * std::log1p(successes_ / failures_);
}

Tilted Successes::tilted(double mean, double variance) const {
  const double trials = successes_ + failures_;
  if (trials == 0) return {0, mean, 0, 0};
  if (trials == 1) {
    const double sign = successes_ - failures_, width = std::sqrt(1 + variance);
    const LogProbit probit(sign * mean / width);
    const double score = sign * probit.slope / width, shrinkage = probit.slope * probit.excess;
    return {probit.value, mean + variance * score, score,
            shrinkage / (1 + variance * (1 - shrinkage))};
  }
  variance = std::max(variance, kLeastVariance);
  double log_likelihood = 0;  // at the latest argument of local_at
  const auto local_at = [&](double f) {
    const LogProbit up(f), down(-f);
    log_likelihood = successes_ * up.value + failures_ * down.value;
    return Local{successes_ * up.slope - failures_ * down.slope,
                 successes_ * up.slope * up.excess + failures_ * down.slope * down.excess};
  };
  const double distance = distance_to_mode(local_at, mean, variance), mode = mean + distance;
  const Local local = local_at(mode);
  const double peak = log_likelihood;
  const Centre centre{mode, distance, local.slope - distance / variance, peak + log_choices_,
                      local.curvature};
  const auto departure_at = [&](Vec nodes) {
    double values[kWidth], slopes[kWidth];
    nodes.store(values);
    for (Index k = 0; k < kWidth; ++k) {
      slopes[k] = local_at(mode + values[k]).slope - local.slope;
      values[k] = log_likelihood - peak - local.slope * values[k];
    }
    return Departure{Vec::load(values), Vec::load(slopes)};
  };
  // Phi(f) to the power of the trials rises as the distribution of their maximum does.
  Tilted tilted = integrate(centre, variance, 1 / std::sqrt(std::log(trials)), departure_at).tilted;
  if (variance < kEpsilon) tilted.precision = local.curvature;  // the nodes differ by rounding
  return tilted;
}

// The probability is written in Loader's saddle-point form, in which no large terms cancel.
Count::Count(double count, double exposure, double dispersion)
    : count_(count),
      dispersion_(dispersion < kLeastDispersion ? 0 : dispersion),
      log_exposure_(std::log(exposure)),
      log_count_(count > 0 ? std::log(count) : 0),
      log_peak_(-stirling_remainder(count)),
      digamma_term_(0) {
  if (dispersion_ == 0 || count == 0) return;
  const double shape = 1 / dispersion;
  log_peak_ += stirling_remainder(count + shape) - stirling_remainder(shape) -
               std::log1p(dispersion * count);
  digamma_term_ = shape * (digamma_remainder(shape) - digamma_remainder(count + shape));
}

Tilted Count::tilted(double mean, double variance) const {
  if (std::isinf(log_exposure_)) return {0, mean, 0, 0};
  mean += log_exposure_, variance = std::max(variance, kLeastVariance);
  Tilted tilted = dispersion_ > 0 ? negative_binomial(mean, variance) : poisson(mean, variance);
  tilted.mean -= log_exposure_;
  return tilted;
}

Tilted Count::poisson(double mean, double variance) const {
  const double mode = poisson_mode(count_, mean, variance), rate = std::exp(mode);
  // The mode is taken as exact, so the cavity's slope there balances the likelihood's.
  const double distance = rate * variance < 1 ? (count_ - rate) * variance : mode - mean;
  const double deviance = count_ > 0 ? count_ * exp_remainder(mode - log_count_) : rate;
  const auto departure_at = [&](Vec x) {
    const Vec remainder = exp_remainder(x);
    return Departure{remainder * -rate, (remainder + x) * -rate};
  };
  return integrate({mode, distance, 0, log_peak_ - deviance, rate}, variance, 1, departure_at)
      .tilted;
}

// With the shape r = 1 / dispersion and p = mu / (r + mu), the likelihood is p^count (1 - p)^r.
Tilted Count::negative_binomial(double mean, double variance) const {
  const double shape = 1 / dispersion_, total = count_ + shape;
  double odds = 0;  // p / (1 - p), at the latest argument of local_at
  const auto local_at = [&](double f) {
    odds = dispersion_ * std::exp(std::min(f, 400.0));
    const double q = 1 / (1 + odds), p = odds * q;
    return Local{count_ * q - shape * p, total * p * q};
  };
  const double distance = distance_to_mode(local_at, mean, variance), mode = mean + distance;
  const Local local = local_at(mode);
  const double log_ratio = std::log1p(dispersion_ * count_) - std::log1p(odds);
  const double p = odds / (1 + odds);
  const double deviance =
      shape * exp_remainder(log_ratio) +
      (count_ > 0 ? count_ * exp_remainder(mode - log_count_ + log_ratio) : total * p);
  // Exchanging p with 1 - p and x with -x leaves the departure alone. The smaller loses no digits.
  const double sign = odds < 1 ? 1 : -1, smaller = std::min(odds, 1.0) / (1 + odds);
  const auto departure_at = [&](Vec nodes) {
    const Vec x = nodes * sign, growth = (exp_remainder(x) + x) * smaller;
    const Vec sum = growth + 1.0, reciprocal = Vec(1.0) / sum;
    const Vec log1p = fma(growth - (sum - 1.0), reciprocal, log(sum));
    return Departure{fnma(x, smaller, log1p) * -total,
                     growth * reciprocal * (-sign * total * (1 - smaller))};
  };
  const Centre centre{mode, distance, local.slope - distance / variance, log_peak_ - deviance,
                      local.curvature};
  auto [tilted, shift, departure] = integrate(centre, variance, 1, departure_at);
  tilted.by_dispersion =
      digamma_term_ - shape * (log_ratio - p * shift + departure / total) + tilted.score;
  return tilted;
}

}  // namespace gramian::likelihoods
