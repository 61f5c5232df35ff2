// Each likelihood's update of its sites, given the marginals of the latent processes.
#pragma once

#include <cstdint>
#include <memory>

#include "gramian/likelihoods/sites.hpp"

namespace gramian::likelihoods {

enum class Family : std::uint8_t {
  kSuccesses,     // by expectation propagation; the exposure is the number of trials
  kCounts,        // by expectation propagation; the scalar is the dispersion
  kStudent,       // by mean-field variation; the scalar is the degrees of freedom
  kVaryingNoise,  // by mean-field variation; a second process is the noise's logarithm
};

// Whether the evidence is a bound, and the noise belongs to the likelihood and not to the function.
constexpr bool is_variational(Family family) { return family >= Family::kStudent; }
constexpr bool has_scalar(Family family) {
  return family == Family::kCounts || family == Family::kStudent;
}

// One target's observations under fixed parameters. Each array has n entries, unless noted.
struct Observed {
  Family family;
  double scalar;
  Values y, exposure, noise;
  Values prior_variances;  // of the function, under kVaryingNoise
  // For each process, the variance that inducing points leave, which a bound counts. May be empty.
  Values unexplained;
};

struct SiteUpdate {
  Sites sites;
  // What the evidence has beyond that of the regressions on the sites.
  double correction = 0;
  // Its derivative and information by the logarithm of each row's noise, if it is variational.
  Values by_noise, noise_information;
  // The same by the logarithm of the scalar.
  double by_scalar = 0, scalar_information = 0;
};

class SiteRule {
 public:
  virtual ~SiteRule() = default;
  virtual SiteUpdate update(const Marginals& marginals) const = 0;
};

std::unique_ptr<SiteRule> site_rule(Observed observed);

}  // namespace gramian::likelihoods
