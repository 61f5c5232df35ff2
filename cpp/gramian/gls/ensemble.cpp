#include "gramian/gls/ensemble.hpp"

#include "gramian/kernels/gram/input_gradients.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian {
namespace {

constexpr Index kQueriesInATask = 192;
constexpr double kFlopsOfACall = 1e4;  // what one member costs beside its arithmetic

// Adds the trend's share to the weights (n, m) of k*, and writes w (m, p) = R R^T (h - H^T K^-1
// k*), which is half the slope of the variance by the basis.
void weigh_trend(const EnsembleMember& member, ConstMatrix smoothed, ConstMatrix h, Matrix w,
                 Matrix weights) {
  const ConstMatrix root = member.trend.root;
  const Index t = member.alpha.cols, p = h.cols;
  fill(w, 0);
  for (Index j = 0; j < h.rows; ++j) {
    for (Index k = 0; k < p; ++k) {
      double along = 0;
      for (Index a = 0; a < p; ++a) along += (h(j, a) - smoothed(j, t + a)) * root(a, k);
      for (Index a = 0; a < p; ++a) w(j, a) += root(a, k) * along;
    }
  }
  for (Index a = 0; a < p; ++a) {
    for (Index i = 0; i < weights.rows; ++i) {
      for (Index j = 0; j < h.rows; ++j) weights(i, j) += member.solved(i, t + a) * w(j, a);
    }
  }
}

// Writes d_means (m d, t), and the derivatives (m, d) of the unscaled variance.
void differentiate(const EnsembleMember& member, const EnsembleQueries& queries, ConstMatrix w,
                   ConstMatrix weights, Matrix d_means, Matrix d_variance) {
  const Index m = queries.q.rows, d = queries.q.cols, p = w.cols;
  weighted_input_gradients(*member.x, queries.q, member.alpha, weights, d_means, d_variance);
  const Scratch d_prior(m * d);
  std::fill_n(d_prior.data(), m * d, 0.0);
  if (!member.is_stationary) {
    diagonal_input_gradients(Points(member.x->shared_kernel(), queries.q), {d_prior.data(), m, d});
  }
  for (Index row = 0; row < m * d; ++row) {
    double& slope = d_variance.data[row];
    slope = d_prior[row] - 2 * slope;
    for (Index a = 0; a < p && queries.d_h != nullptr; ++a) {
      const double d_h = queries.d_h[row * p + a];
      slope += 2 * d_h * w(row / d, a);
      for (Index s = 0; s < d_means.cols; ++s) {
        d_means(row, s) += d_h * (member.trend.ordinary(a, s) + member.trend.correction(a, s));
      }
    }
  }
}

// The results are those of this member alone, and begin at the first of these queries.
void predict_member(const EnsembleMember& member, const EnsembleQueries& queries,
                    const EnsembleResults& results) {
  const Index m = queries.q.rows, d = queries.q.cols, t = member.alpha.cols, p = queries.h.cols;
  const Index n = results.d_means != nullptr ? member.x->size() : 0;
  const Scratch storage(m * (t + 2 * p + 1 + d + n));
  const Matrix smoothed(storage.data(), m, t + p), w(smoothed.at(m), m, p);
  const Matrix d_variance(w.at(m), m, d), weights(d_variance.at(m), n, m);
  double* variance = weights.at(n);
  dense::predict(*member.factor, *member.x, queries.q, member.solved, smoothed, variance, weights);
  const Matrix means(results.means, m, t);
  p > 0 ? add_trend(member.trend, smoothed, queries.h, means, variance) : copy(smoothed, means);
  const double noise = queries.with_noise ? member.noise : 0;
  for (Index k = 0; k < m * t; ++k) {
    results.variances[k] = (variance[k / t] + noise) * member.scales[k % t];
  }
  if (results.d_means == nullptr) return;
  weigh_trend(member, smoothed, queries.h, w, weights);
  differentiate(member, queries, w, weights, {results.d_means, m * d, t}, d_variance);
  for (Index k = 0; k < m * d * t; ++k) {
    results.d_variances[k] = d_variance.data[k / t] * member.scales[k % t];
  }
}

}  // namespace

void predict_ensemble(const std::vector<EnsembleMember>& members, const EnsembleQueries& queries,
                      const EnsembleResults& results) {
  const Index m = queries.q.rows, d = queries.q.cols, p = queries.h.cols;
  const Index t = members[0].alpha.cols, blocks = ceil_div(m, kQueriesInATask);
  const auto count = static_cast<Index>(members.size());
  const Points& x = *members[0].x;
  const double flops = (x.kernel().cost() + x.size()) * x.size() * m + kFlopsOfACall;
  const bool has_slopes = results.d_means != nullptr;
  parallel_for(count * blocks, (has_slopes ? 3 : 1) * count * flops, [&](Index task) {
    const Index k = task / blocks, first = task % blocks * kQueriesInATask;
    const Index size = std::min(kQueriesInATask, m - first), offset = (k * m + first) * t;
    predict_member(
        members[k],
        {queries.q.middle_rows(first, size), queries.h.middle_rows(first, size),
         queries.d_h != nullptr ? queries.d_h + first * d * p : nullptr, queries.with_noise},
        {results.means + offset, results.variances + offset,
         has_slopes ? results.d_means + offset * d : nullptr,
         has_slopes ? results.d_variances + offset * d : nullptr});
  });
}

}  // namespace gramian
