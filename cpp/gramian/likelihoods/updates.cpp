#include "gramian/likelihoods/updates.hpp"

#include <cmath>
#include <vector>

#include "gramian/likelihoods/gamma.hpp"
#include "gramian/likelihoods/tilted.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::likelihoods {
namespace {

// A cavity is a difference of two variances, so a site's may pass its by no more than this factor.
constexpr double kWeakestSite = 1e8;
constexpr Index kSitesInATask = 256;
constexpr double kFlopsPerSite = 4000;
// Each squared error gets this share of the prior variance, or exact data would take the noise's
// logarithm to minus infinity.
constexpr double kLeastSquare = 1e-10;
// A sweep that takes the noise's logarithm further is taken back, and must not overflow before.
constexpr double kLargestLogNoise = 100;

// The sum of the log densities of normal errors with these expected squares and variances.
double normal_log_density(const Values& squares, const Values& variances) {
  return -((2 * kPi * variances).log() + squares / variances).sum() / 2;
}

// Expectation propagation (Minka): each site matches the moments of its tilted distribution.
template <class Observation>
class MomentMatching final : public SiteRule {
 public:
  template <class... Parameters>
  explicit MomentMatching(const Observed& observed, Parameters... parameters) {
    observations_.reserve(observed.y.size());
    for (Index i = 0; i < observed.y.size(); ++i) {
      observations_.emplace_back(observed.y[i], observed.exposure[i], parameters...);
    }
  }

  SiteUpdate update(const Marginals& marginals) const override {
    const Index n = marginals.errors.size();
    SiteUpdate result;
    result.sites = {Values(n), Values(n)};
    Values log_normalisers(n), scores(n);
    const double flops = kFlopsPerSite * static_cast<double>(n);
    parallel_ranges(n, kSitesInATask, flops, [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) {
        const double variance =
            std::max(marginals.error_variances[i] - marginals.site_variances[i], 0.0);
        const Tilted tilted =
            observations_[i].tilted(marginals.site_values[i] - marginals.errors[i], variance);
        const double precision =
            std::max(tilted.precision, 1 / kWeakestSite / std::max(variance, 1.0));
        result.sites.values[i] = tilted.mean + tilted.score / precision;
        result.sites.precisions[i] = precision;
        log_normalisers[i] = tilted.log_normaliser, scores[i] = tilted.by_dispersion;
      }
    });
    result.correction = log_normalisers.sum() -
                        normal_log_density(marginals.errors.square(), marginals.error_variances);
    result.by_scalar = scores.sum(), result.scalar_information = scores.square().sum();
    return result;
  }

 private:
  std::vector<Observation> observations_;
};

// Normal errors of unknown variance, which the bound takes to be independent of the function.
class ScaleMixture : public SiteRule {
 public:
  explicit ScaleMixture(Observed observed) : observed_(std::move(observed)) {}

 protected:
  Values variances(const Marginals& marginals) const {
    if (observed_.unexplained.size() == 0) return marginals.variances();
    return marginals.variances() + observed_.unexplained;
  }

  Observed observed_;
};

// Each error's precision has a gamma distribution, given its expected square.
class Student final : public ScaleMixture {
 public:
  using ScaleMixture::ScaleMixture;

  SiteUpdate update(const Marginals& marginals) const override {
    const double df = observed_.scalar, half = df / 2;
    const Index n = observed_.y.size();
    const Values squares = marginals.residuals().square() + variances(marginals);
    const Values standard = squares / observed_.noise;
    const Values weights = (df + 1) / (df + standard), logs = (standard / df).log1p();
    const double growth = std::log1p(1 / df);
    const double log_peak = stirling_remainder(half + 0.5) - stirling_remainder(half) +
                            (half - 0.5) * growth - 0.5 - kLogSqrtTwoPi;
    const double digammas = digamma_remainder(half + 0.5) - digamma_remainder(half) + growth;
    SiteUpdate result;
    result.sites = {observed_.y, weights / observed_.noise};
    result.correction = (log_peak - ((df + 1) * logs + observed_.noise.log()) / 2).sum() -
                        normal_log_density(squares, marginals.site_variances);
    result.by_noise = (weights * standard - 1) / 2;
    result.noise_information = Values::Constant(n, half / (df + 3));
    const Values scores = half * (digammas - logs) + result.by_noise;
    result.by_scalar = scores.sum(), result.scalar_information = scores.square().sum();
    return result;
  }
};

// The noise is multiplied by exp(g). The sites of g take a natural-gradient step (Khan and Lin).
class VaryingNoise final : public ScaleMixture {
 public:
  using ScaleMixture::ScaleMixture;

  SiteUpdate update(const Marginals& marginals) const override {
    const Index n = observed_.y.size();
    const Values residuals = marginals.residuals(), spreads = variances(marginals);
    const Values squares = residuals.square() + spreads;
    const Values g = (marginals.site_values - residuals).tail(n);
    const Values precisions =
        (spreads.tail(n) / 2 - g).max(-kLargestLogNoise).exp() / observed_.noise;
    const Values halves =
        precisions * (squares.head(n) + kLeastSquare * observed_.prior_variances) / 2;
    const Values g_precisions = halves.max(1 / kWeakestSite);
    SiteUpdate result;
    result.sites = {Values(2 * n), Values(2 * n)};
    result.sites.values.head(n) = observed_.y;
    result.sites.values.tail(n) = g + (halves - 0.5) / g_precisions;
    result.sites.precisions.head(n) = precisions;
    result.sites.precisions.tail(n) = g_precisions;
    result.correction = -(((2 * kPi * observed_.noise).log() + g) / 2 + halves).sum() -
                        normal_log_density(squares, marginals.site_variances);
    result.by_noise = halves - 0.5;
    // The noise is the constant of g, and this is about what g leaves of its information.
    const double variation = (spreads.tail(n) + (g - g.mean()).square()).sum();
    result.noise_information = Values::Constant(n, 1 / (2 + variation));
    return result;
  }
};

}  // namespace

std::unique_ptr<SiteRule> site_rule(Observed observed) {
  switch (observed.family) {
    case Family::kSuccesses:
      return std::make_unique<MomentMatching<Successes>>(observed);
    case Family::kCounts:
      return std::make_unique<MomentMatching<Count>>(observed, observed.scalar);
    case Family::kStudent:
      return std::make_unique<Student>(std::move(observed));
    case Family::kVaryingNoise:
      break;
  }
  return std::make_unique<VaryingNoise>(std::move(observed));
}

}  // namespace gramian::likelihoods
