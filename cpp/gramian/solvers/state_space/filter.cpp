#include "gramian/solvers/state_space/filter.hpp"

#include <cmath>

#include "gramian/linalg/jitter.hpp"
#include "gramian/solvers/state_space/group.hpp"

namespace gramian::state_space {

Filter::Filter(Chain chain, ConstMatrix b, Index n_basis, double jitter_floor)
    : chain_(std::move(chain)), b_(b) {
  least_jitter({jitter_floor}, [&](double jitter) {
    chain_.jitter = jitter;
    scan_ = std::make_unique<Scan>(chain_, b, n_basis);
    is_smoothed_ = !chain_.near_noiseless();
    return scan_->breakdown ? scan_->breakdown : check_conditioning();
  });
}

const Boundaries& Filter::boundaries() const {
  const std::lock_guard<std::mutex> lock(*smoothing_mutex_);
  if (!is_smoothed_) scan_->smooth_boundaries(chain_, b_);
  is_smoothed_ = true;
  return scan_->boundaries;
}

Boundaries Filter::boundaries_of(ConstMatrix b) const {
  Scan scan(chain_, b, 0);
  if (chain_.near_noiseless()) scan.smooth_boundaries(chain_, b);
  return std::move(scan.boundaries);
}

// Whether K is numerically singular although every pivot was positive.
Breakdown Filter::check_conditioning() {
  const Index n = chain_.n;
  if (scan_->is_well_conditioned(chain_.noise_share())) return {};
  is_smoothed_ = true;
  if (scan_->smooth_boundaries(chain_, b_) * kSmallestEigenvalue < 1) return {};
  const Buffer diagonal(n), reciprocals(n);
  for_groups(chain_, scan_->boundaries, false, [&](Group& g) {
    g.for_points([&](Index i, Index t, Index lane) {
      diagonal.data()[i] =
          (chain_.signal + chain_.total_noise(chain_.variances[i])) / chain_.inverse_scale;
      reciprocals.data()[i] = std::sqrt(doubles(g.precisions[t])[lane]) / chain_.unit;
    });
  });
  return check_min_eigenvalue(n, diagonal.data(), reciprocals.data(), 0, [&](double* b) {
    const Matrix column(b, n, 1);
    solve(boundaries_of(column), column, column);
  });
}

void Filter::solve(const Boundaries& boundaries, ConstMatrix b, Matrix out) const {
  const double factor = 1 / chain_.unit;
  for_groups(chain_, boundaries, false, [&](Group& g) {
    const Vecs u(g.length);
    for (Index j = 0; j < b.cols; ++j) {
      g.smooth(boundaries, b, j, u.data());
      g.for_points(
          [&](Index i, Index t, Index lane) { out(i, j) = doubles(&u[t])[lane] * factor; });
    }
  });
}

void Filter::inverse_diagonal(double* out) const {
  for_groups(chain_, boundaries(), false, [&](Group& g) {
    Group::AdjointVariances adjoint_variances(g.length, chain_.d);
    g.smooth_variances(scan_->boundaries, adjoint_variances);
    g.for_points([&](Index i, Index t, Index lane) {
      out[i] = doubles(&adjoint_variances.inverse[t])[lane] * chain_.inverse_scale;
    });
  });
}

void Filter::gradient(const Boundaries& boundaries, ConstMatrix r, double weight,
                      double* out) const {
  const Index count = chain_.form.parameter_count();
  std::vector<double> partial(chain_.groups * (count + 1));
  for_groups(chain_, boundaries, true, [&](Group& g) {
    double* group_sums = &partial[g.boundary / kWidth * (count + 1)];
    Group::Sensitivities sums(chain_);
    Group::AdjointVariances adjoint_variances(g.length, chain_.d);
    g.smooth_variances(boundaries, adjoint_variances);
    g.differentiate_determinant(adjoint_variances, weight, sums);
    const Vecs u(g.length);
    for (Index j = 0; j < r.cols; ++j) {
      g.smooth(boundaries, r, j, u.data());
      g.correct_means();
      g.differentiate_quadratic(u.data(), sums);
    }
    chain_.form.pull_back(g.gaps(), sums.transitions[0], group_sums);
    // The jitter is a share of the whole diagonal, so it moves with the amplitudes and the noise.
    const double by_noise = sums.noise.sum() / 2;
    group_sums[count] = by_noise * (1 + chain_.jitter) * chain_.inverse_scale;
    for (const StateForm::Block& block : chain_.form.blocks()) {
      const double h = chain_.h[block.first];
      const double by_variance = h * (sums.h[block.first].sum() / 2 + h * chain_.jitter * by_noise);
      for (const auto& [position, power] : block.amplitudes)
        group_sums[position] += power * by_variance;
    }
  });
  std::fill_n(out, count + 1, 0.0);
  for (std::size_t k = 0; k < partial.size(); ++k) out[k % (count + 1)] += partial[k];
}

}  // namespace gramian::state_space
