#include "gramian/solvers/state_space/chain.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>

namespace gramian::state_space {
namespace {

// Long chunks leave few to combine, but a group's covariances should fit a scratch that is kept.
constexpr Index kShortestChunk = 64, kLongestChunk = 400, kNumbersInGroup = 2000000;

Index longest_chunk(Index d) {
  return std::clamp(kNumbersInGroup / (kWidth * d * d), kShortestChunk, kLongestChunk);
}

}  // namespace

Chain::Chain(StateForm kernel, const double* sorted_times, const double* known_variances,
             Index count, double common_noise)
    : form(std::move(kernel)),
      times(sorted_times),
      variances(known_variances),
      n(count),
      d(form.size()),
      noise(common_noise) {
  const double least_variance =
      n > 0 ? Eigen::Map<const Eigen::ArrayXd>(variances, n).minCoeff() : 0;
  const double scale =
      std::max(form.variance() + noise + least_variance, std::numeric_limits<double>::min());
  if (!std::isfinite(scale)) throw std::invalid_argument("the kernel's variance overflows");
  unit = std::sqrt(scale);
  inverse_scale = 1 / scale;
  signal = form.variance() / scale;
  h = observation(-1);
  groups = ceil_div(n, kWidth * longest_chunk(d));
  if (groups > 1) groups = round_up(groups, 2);
  length = n > 0 ? ceil_div(n, chunks()) : 0;
}

std::vector<double> Chain::observation(Index summand) const {
  std::vector<double> deviations(d);
  for (const StateForm::Block& block : form.blocks()) {
    if (summand >= 0 && block.summand != summand) continue;
    deviations[block.first] = std::sqrt(block.variance) / unit;
  }
  return deviations;
}

double Chain::flops(Index points, Index columns) const {
  return (200.0 + 40.0 * d * d + 30.0 * d * columns) * static_cast<double>(points);
}

Boundaries::Boundaries(const Chain& chain, Index columns)
    : count_(chain.chunks() + 1),
      d_(chain.d),
      columns_(columns),
      matrices_(2 * count_ * d_ * d_),
      vectors_(2 * count_ * d_ * columns) {
  std::fill_n(matrices_.data(), matrices_.size(), 0.0);
  std::fill_n(vectors_.data(), vectors_.size(), 0.0);
  for (Index i = 0; i < d_; ++i) covariance(0)(i, i) = 1;
}

Boundaries Boundaries::with_means_and_adjoints(const Chain& chain, ConstMatrix combined) const {
  Boundaries result(chain, combined.cols);
  std::copy_n(matrices_.data(), matrices_.size(), result.matrices_.data());
  copy(combined, result.means_and_adjoints());
  return result;
}

}  // namespace gramian::state_space
