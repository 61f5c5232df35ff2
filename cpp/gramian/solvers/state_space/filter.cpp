#include "gramian/solvers/state_space/filter.hpp"

#include <cmath>

#include "gramian/linalg/jitter.hpp"
#include "gramian/solvers/state_space/group.hpp"

namespace gramian::state_space {

Filter::Filter(Chain chain, ConstMatrix b, Index shared, double jitter_floor)
    : chain_(std::move(chain)), b_(b) {
  least_jitter({jitter_floor}, [&](double jitter) {
    chain_.jitter = jitter;
    sweep_ = std::make_unique<Sweep>(chain_, b, shared);
    finished_ = !chain_.quiet();
    return sweep_->breakdown ? sweep_->breakdown : judge();
  });
}

const Edges& Filter::edges() const {
  const std::lock_guard<std::mutex> lock(*finishing_);
  if (!finished_) sweep_->go_back(chain_, b_);
  finished_ = true;
  return sweep_->edges;
}

Edges Filter::edges_of(ConstMatrix b) const {
  Sweep sweep(chain_, b, 0);
  if (chain_.quiet()) sweep.go_back(chain_, b);
  return std::move(sweep.edges);
}

// The recursion's rounding does not grow with n, so any noise above the limit rules out luck.
Breakdown Filter::judge() {
  const Index n = chain_.n;
  if (chain_.noise_share() > 2 * kSmallestEigenvalue || sweep_->safe_pivots) return {};
  finished_ = true;
  if (sweep_->go_back(chain_, b_) * kSmallestEigenvalue < 1) return {};
  const Buffer diagonal(n), reciprocals(n);
  for_groups(chain_, sweep_->edges, false, [&](Group& g) {
    g.for_points([&](Index i, Index t, Index lane) {
      diagonal.data()[i] =
          (chain_.signal + chain_.total_noise(chain_.variances[i])) / chain_.inverse_scale;
      reciprocals.data()[i] = std::sqrt(doubles(g.precisions[t])[lane]) / chain_.unit;
    });
  });
  return check_min_eigenvalue(n, diagonal.data(), reciprocals.data(), 0, [&](double* b) {
    const Matrix column(b, n, 1);
    solve(edges_of(column), column, column);
  });
}

void Filter::solve(const Edges& edges, ConstMatrix b, Matrix out) const {
  const double factor = 1 / chain_.unit;
  for_groups(chain_, edges, false, [&](Group& g) {
    const Vecs u(g.length);
    for (Index j = 0; j < b.cols; ++j) {
      g.smooth(edges, b, j, u.data());
      g.for_points(
          [&](Index i, Index t, Index lane) { out(i, j) = doubles(&u[t])[lane] * factor; });
    }
  });
}

void Filter::inverse_diagonal(double* out) const {
  for_groups(chain_, edges(), false, [&](Group& g) {
    Group::Information information(g.length, chain_.d);
    g.inform(sweep_->edges, information);
    g.for_points([&](Index i, Index t, Index lane) {
      out[i] = doubles(&information.inverse[t])[lane] * chain_.inverse_scale;
    });
  });
}

void Filter::gradient(const Edges& edges, ConstMatrix r, double weight, double* out) const {
  const Index count = chain_.form.parameter_count();
  std::vector<double> partial(chain_.groups * (count + 1));
  for_groups(chain_, edges, true, [&](Group& g) {
    double* own = &partial[g.edge / kWidth * (count + 1)];
    Group::Sensitivities sums(chain_);
    Group::Information information(g.length, chain_.d);
    g.inform(edges, information);
    g.differentiate(information, weight, sums);
    const Vecs u(g.length);
    for (Index j = 0; j < r.cols; ++j) {
      g.smooth(edges, r, j, u.data());
      g.correct_means();
      g.differentiate(u.data(), sums);
    }
    chain_.form.pull_back(g.gaps(), sums.transitions[0], own);
    // The jitter is a share of the whole diagonal, so it moves with the amplitudes and the noise.
    const double by_noise = sums.noise.sum() / 2;
    own[count] = by_noise * (1 + chain_.jitter) * chain_.inverse_scale;
    for (const StateForm::Block& block : chain_.form.blocks()) {
      const double h = chain_.h[block.first];
      const double by_variance = h * (sums.h[block.first].sum() / 2 + h * chain_.jitter * by_noise);
      for (const Index amplitude : block.amplitudes) own[amplitude] += by_variance;
    }
  });
  std::fill_n(out, count + 1, 0.0);
  for (std::size_t k = 0; k < partial.size(); ++k) out[k % (count + 1)] += partial[k];
}

}  // namespace gramian::state_space
