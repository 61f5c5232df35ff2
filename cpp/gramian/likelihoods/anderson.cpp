#include "gramian/likelihoods/anderson.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>

namespace gramian::likelihoods {
namespace {

constexpr double kRidge = 1e-8;
constexpr double kLongestExtrapolation = 2;  // in the logarithm of any precision

}  // namespace

void extrapolate(const std::vector<Sweep>& sweeps, Index n, double* out) {
  using Column = Eigen::Map<const Eigen::ArrayXd>;
  const auto count = static_cast<Index>(sweeps.size()) - 1;
  const Column change(sweeps.back().change, 2 * n);
  const auto difference = [&](Index i) { return Column(sweeps[i].change, 2 * n) - change; };
  Eigen::MatrixXd gram(count, count);
  Eigen::VectorXd right(count);
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j <= i; ++j) gram(i, j) = (difference(i) * difference(j)).sum();
    gram(i, i) *= 1 + kRidge;
    right[i] = -(difference(i) * change).sum();
  }
  const Eigen::VectorXd weights = gram.ldlt().solve(right);

  const Column precisions(sweeps.back().step, n), scaled(sweeps.back().step + n, n);
  // Eigen's own arrays are aligned, so the same entries take its vector path in every call.
  Eigen::ArrayXd logs = Eigen::ArrayXd::Zero(n), values = logs;
  for (Index i = 0; i < count; ++i) {
    const Column own(sweeps[i].step, n);
    logs += weights[i] * (own / precisions).log();
    values += weights[i] * (Column(sweeps[i].step + n, n) / own - scaled / precisions);
  }
  if (!logs.allFinite()) values = logs.setZero();
  const double shortening = std::max(logs.abs().maxCoeff() / kLongestExtrapolation, 1.0);
  logs = precisions * (logs / shortening).exp();
  values = logs * (scaled / precisions + values / shortening);
  std::copy_n(values.data(), n, std::copy_n(logs.data(), n, out));
}

}  // namespace gramian::likelihoods
