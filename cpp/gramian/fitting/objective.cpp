#include "gramian/fitting/objective.hpp"

#include <cmath>
#include <limits>

#include "gramian/gls/trend.hpp"
#include "gramian/runtime/errors.hpp"

namespace gramian::fitting {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLeastMisfit = 1e-100;
constexpr double kLargestLogarithm = 702;
constexpr double kOnBound = 1e-9;

Vector relative_scales(const Vector& misfit, bool separate) {
  Vector scales = Vector::Ones(misfit.size());
  if (!separate) return scales;
  for (Index j = 0; j < scales.size(); ++j) scales[j] = std::log(misfit[j] + kLeastMisfit);
  const double mean = scales.mean();
  for (double& scale : scales) scale = std::exp(scale - mean);
  return scales;
}

void add_normal(const Vector& x, const Vector& centre, const Vector& precision, LogPrior& total) {
  for (Index i = 0; i < x.size(); ++i) {
    const double slope = precision[i] * (centre[i] - x[i]);
    total.value += slope * (x[i] - centre[i]) / 2;
    total.gradient[i] += slope;
    total.hessian_diag[i] += precision[i];
  }
}

class Evaluation final : public Iterate {
 public:
  Evaluation(const Objective& objective, const Vector& where, const Vector& proximal_centre,
             bool profiles)
      : space_(objective.space), likelihood_(objective.likelihood.at(space_.values_at(where))) {
    x = where, value = -kInfinity;
    if (!likelihood_) return;
    scales_ = relative_scales(likelihood_->misfit, objective.separate_scales);
    if (profiles && scales_.size() > 0) profile_scale();
    const Index n = x.size();
    prior_ = objective.priors ? objective.priors(x) : LogPrior{0, Vector::Zero(n), Vector::Zero(n)};
    add_normal(x, space_.centre, space_.precision, prior_);
    if (proximal_centre.size() > 0) {
      add_normal(x, proximal_centre, Vector::Constant(n, objective.proximal_precision), prior_);
    }
    const double total = likelihood_->constant + prior_.value +
                         log_density(scales_.size(), likelihood_->misfit.data(), scales_.data(),
                                     likelihood_->degrees, 0);
    if (std::isfinite(total)) value = total;
  }

  Derivatives derivatives() const override {
    if (!likelihood_) return {Vector::Zero(x.size()), {}};
    Derivatives own = space_.pull_back(likelihood_->derivatives(scales_));
    own.gradient += prior_.gradient;
    if (!all_finite(own.gradient.data(), x.size())) {
      throw std::invalid_argument(
          "the gradient of the likelihood overflows float64. Change the units of X or of y");
    }
    if (own.curvature.size() > 0) own.curvature.diagonal() += prior_.hessian_diag;
    return own;
  }

 private:
  // Scales the kernel and the noise together, which needs no new factor.
  void profile_scale() {
    const Vector& direction = space_.scale_direction;
    double down = -kInfinity, up = kInfinity;
    for (Index i = 0; i < x.size(); ++i) {
      if (direction[i] == 0) continue;
      down = std::max(down, (space_.low[i] - x[i]) / direction[i]);
      up = std::min(up, (space_.high[i] - x[i]) / direction[i]);
    }
    const double best =
        likelihood_->misfit.cwiseQuotient(scales_).mean() / std::max(likelihood_->degrees, 1.0);
    // What the search has put on a bound stays there.
    if (up == kInfinity || std::min(-down, up) < kOnBound || !std::isfinite(best)) return;
    const double change = std::clamp(std::log(best + kLeastMisfit), down, up);
    x = (x + change * direction).cwiseMax(space_.low).cwiseMin(space_.high);
    scales_ *= std::exp(change);
  }

  const SearchSpace& space_;
  LikelihoodPointer likelihood_;
  Vector scales_;
  LogPrior prior_;
};

}  // namespace

Vector SearchSpace::values_at(const Vector& x) const {
  Vector all = values;
  for (const Link& link : links) {
    const double own = x[link.source];
    all[link.position] =
        link.factor *
        (link.is_real ? own : std::exp(std::clamp(own, -kLargestLogarithm, kLargestLogarithm)));
  }
  return all;
}

Derivatives SearchSpace::pull_back(const Derivatives& by_value) const {
  const auto slope = [](const Link& link) { return link.is_real ? link.factor : 1.0; };
  const Index n = low.size(), curved = by_value.curvature.size() > 0 ? n : 0;
  Derivatives own{Vector::Zero(n), Columns::Zero(curved, curved)};
  for (const Link& a : links) {
    own.gradient[a.source] += slope(a) * by_value.gradient[a.position];
    if (curved == 0) continue;
    for (const Link& b : links) {
      own.curvature(b.source, a.source) +=
          slope(a) * slope(b) * by_value.curvature(b.position, a.position);
    }
  }
  return own;
}

IteratePointer Objective::at(const Vector& x, const Vector& proximal_centre) const {
  return std::make_unique<Evaluation>(*this, x, proximal_centre, false);
}

IteratePointer Objective::profiled(const Vector& x, const Vector& proximal_centre) const {
  return std::make_unique<Evaluation>(*this, x.cwiseMax(space.low).cwiseMin(space.high),
                                      proximal_centre, true);
}

Vector Objective::scales(const Vector& x) const {
  const LikelihoodPointer found = likelihood.at(space.values_at(x));
  if (!found) throw NotPositiveDefinite("the kernel is not positive semidefinite at these points");
  return relative_scales(found->misfit, separate_scales);
}

}  // namespace gramian::fitting
