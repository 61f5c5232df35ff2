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

RegressionPointer regress_at(const Objective& objective, const Vector& x) {
  Vector values = objective.space.values;
  for (Index i = 0; i < x.size(); ++i) {
    values[objective.space.free[i]] =
        std::exp(std::clamp(x[i], -kLargestLogarithm, kLargestLogarithm));
  }
  return objective.regress(values);
}

Vector own_scales(const Vector& misfit, bool separate) {
  Vector scales = Vector::Ones(misfit.size());
  if (!separate) return scales;
  for (Index j = 0; j < scales.size(); ++j) scales[j] = std::log(misfit[j] + kLeastMisfit);
  const double mean = scales.mean();
  for (double& scale : scales) scale = std::exp(scale - mean);
  return scales;
}

void add_normal(const Vector& x, const Vector& centre, const Vector& precision, Penalty& total) {
  for (Index i = 0; i < x.size(); ++i) {
    const double slope = precision[i] * (centre[i] - x[i]);
    total.value += slope * (x[i] - centre[i]) / 2;
    total.slope[i] += slope;
    total.bend[i] += precision[i];
  }
}

class Evaluation final : public Point {
 public:
  Evaluation(const Objective& objective, const Vector& where, const Vector& anchor, bool rescales)
      : space_(objective.space), regression_(regress_at(objective, where)) {
    x = where, value = -kInfinity;
    if (!regression_) return;
    scales_ = own_scales(regression_->misfit, objective.separate);
    if (rescales) rescale();
    const Index n = x.size();
    penalty_ =
        objective.priors ? objective.priors(x) : Penalty{0, Vector::Zero(n), Vector::Zero(n)};
    add_normal(x, space_.centre, space_.precision, penalty_);
    if (anchor.size() > 0) add_normal(x, anchor, Vector::Constant(n, objective.tether), penalty_);
    const double total = log_density(scales_.size(), regression_->misfit.data(), scales_.data(),
                                     regression_->degrees, regression_->logdet) +
                         penalty_.value;
    if (std::isfinite(total)) value = total;
  }

  Derivatives derivatives() const override {
    if (!regression_) return {Vector::Zero(x.size()), {}};
    const Derivatives all = regression_->derivatives(scales_);
    Derivatives own{all.gradient(space_.free) + penalty_.slope, {}};
    if (!all_finite(own.gradient.data(), x.size())) {
      throw std::invalid_argument(
          "the gradient of the likelihood overflows float64. Change the units of X or of y");
    }
    if (all.curvature.size() > 0) {
      own.curvature = all.curvature(space_.free, space_.free);
      own.curvature.diagonal() += penalty_.bend;
    }
    return own;
  }

 private:
  // Scales the kernel and the noise together, which needs no new factor.
  void rescale() {
    double down = -kInfinity, up = kInfinity;
    for (Index i = 0; i < x.size(); ++i) {
      if (space_.gain[i] == 0) continue;
      down = std::max(down, (space_.low[i] - x[i]) / space_.gain[i]);
      up = std::min(up, (space_.high[i] - x[i]) / space_.gain[i]);
    }
    const double best =
        regression_->misfit.cwiseQuotient(scales_).mean() / std::max(regression_->degrees, 1.0);
    // What the search has put on a bound stays there.
    if (up == kInfinity || std::min(-down, up) < 1e-9 || !std::isfinite(best)) return;
    const double change = std::clamp(std::log(best + kLeastMisfit), down, up);
    x = (x + change * space_.gain).cwiseMax(space_.low).cwiseMin(space_.high);
    scales_ *= std::exp(change);
  }

  const Space& space_;
  RegressionPointer regression_;
  Vector scales_;
  Penalty penalty_;
};

}  // namespace

PointPointer Objective::at(const Vector& x, const Vector& anchor) const {
  return std::make_unique<Evaluation>(*this, x, anchor, false);
}

PointPointer Objective::improved(const Vector& x, const Vector& anchor) const {
  return std::make_unique<Evaluation>(*this, x.cwiseMax(space.low).cwiseMin(space.high), anchor,
                                      true);
}

Summit Objective::climb(const Columns& starts, const Columns& curvature, Stopping stopping) const {
  const Vector anchor = starts.col(0);
  const auto function = [&](const Vector& x) { return improved(x, anchor); };
  PointPointer best = function(anchor);
  for (Index j = 1; j < starts.cols(); ++j) {
    PointPointer rival = function(starts.col(j));
    if (rival->value > best->value) best = std::move(rival);
  }
  return fitting::climb({function, space.low, space.high, stopping}, std::move(best), curvature);
}

Vector Objective::scales(const Vector& x) const {
  const RegressionPointer regression = regress_at(*this, x);
  if (!regression)
    throw NotPositiveDefinite("the kernel is not positive semidefinite at these points");
  return own_scales(regression->misfit, separate);
}

}  // namespace gramian::fitting
