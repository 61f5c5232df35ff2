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

void add_normal(const Vector& x, const Vector& centre, double precision, LogPrior& total) {
  total.value -= precision * (x - centre).squaredNorm() / 2;
  total.gradient += precision * (centre - x);
  total.hessian_diag.array() += precision;
}

// The changes of the log scale that keep x within its bounds.
struct ScaleRange {
  ScaleRange(const SearchSpace& space, const Vector& x) {
    const Vector& direction = space.scale_direction;
    for (Index i = 0; i < x.size(); ++i) {
      if (direction[i] == 0) continue;
      down = std::max(down, (space.low[i] - x[i]) / direction[i]);
      up = std::min(up, (space.high[i] - x[i]) / direction[i]);
    }
  }

  double down = -kInfinity, up = kInfinity;
};

// Scales the kernel and the noise together, which needs no new factor.
void profile_scale(const SearchSpace& space, const Likelihood& likelihood, ScaleRange range,
                   Vector& x, Vector& scales) {
  if (scales.size() == 0 || range.up == kInfinity) return;
  const double best =
      likelihood.misfit.cwiseQuotient(scales).mean() / std::max(likelihood.degrees, 1.0);
  if (!std::isfinite(best)) return;
  const double change = std::min(std::max(std::log(best + kLeastMisfit), range.down), range.up);
  x = (x + change * space.scale_direction).cwiseMax(space.low).cwiseMin(space.high);
  scales *= std::exp(change);
}

double value_at_scales(const Likelihood& likelihood, const Vector& scales) {
  return likelihood.constant +
         log_density(scales.size(), likelihood.misfit.data(), scales.data(), likelihood.degrees, 0);
}

// The average information vanishes with a column w of W, but the Hessian keeps the term 2 G, for G
// the gradient by W W^T. The gradient by w is 2 G w, which gives that term along w.
void add_factor_curvature(const SearchSpace& space, const Vector& x, Derivatives& own) {
  for (const std::vector<Index>& column : space.factor_columns) {
    double along = 0, square = 0;
    for (const Index i : column) along -= x[i] * own.gradient[i], square += x[i] * x[i];
    if (!(along > 0 && square > 0)) continue;
    for (const Index i : column) own.curvature(i, i) += along / square;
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
    // What the search has put on a bound stays there.
    if (const ScaleRange range(space_, x);
        profiles && std::min(-range.down, range.up) >= kOnBound) {
      profile_scale(space_, *likelihood_, range, x, scales_);
    }
    const Index n = x.size();
    prior_ = objective.priors ? objective.priors(x) : LogPrior{0, Vector::Zero(n), Vector::Zero(n)};
    if (proximal_centre.size() > 0) {
      add_normal(x, proximal_centre, objective.proximal_precision, prior_);
    }
    const double total =
        value_at_scales(*likelihood_, scales_) + prior_.value + space_.prior.profiled(x);
    if (std::isfinite(total)) value = total;
  }

  Derivatives derivatives() const override {
    if (!likelihood_) return {Vector::Zero(x.size()), {}};
    Derivatives own = space_.pull_back(likelihood_->derivatives(scales_));
    if (own.curvature.size() > 0) add_factor_curvature(space_, x, own);
    own.gradient += prior_.gradient;
    space_.prior.add_derivatives(x, own);
    if (!all_finite(own.gradient.data(), x.size())) {
      throw std::invalid_argument(
          "the gradient of the likelihood overflows float64. Change the units of X or of y");
    }
    if (own.curvature.size() > 0) own.curvature.diagonal() += prior_.hessian_diag;
    return own;
  }

 private:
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

double Objective::without_default_prior(Vector& x, bool integrates_scale) const {
  const ScaleRange range(space, x);
  if (integrates_scale && range.down > range.up + kOnBound) return -kInfinity;
  for (Index i = 0; i < x.size(); ++i) {
    const bool is_scaled = integrates_scale && space.scale_direction[i] != 0;
    if (!is_scaled && !(space.low[i] <= x[i] && x[i] <= space.high[i])) return -kInfinity;
  }
  const LikelihoodPointer found = likelihood.at(space.values_at(x));
  if (!found) return -kInfinity;
  Vector own = relative_scales(found->misfit, separate_scales);
  if (integrates_scale) profile_scale(space, *found, range, x, own);
  const double total = value_at_scales(*found, own) + (priors ? priors(x).value : 0);
  return std::isfinite(total) ? total : -kInfinity;
}

Vector Objective::scales(const Vector& x) const {
  const LikelihoodPointer found = likelihood.at(space.values_at(x));
  if (!found) throw NotPositiveDefinite("the kernel is not positive semidefinite at these points");
  return relative_scales(found->misfit, separate_scales);
}

}  // namespace gramian::fitting
