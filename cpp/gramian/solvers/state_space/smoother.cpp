#include "gramian/solvers/state_space/smoother.hpp"

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/batch.hpp"
#include "gramian/solvers/state_space/group.hpp"
#include "gramian/solvers/state_space/small.hpp"
#include "gramian/solvers/state_space/square_root.hpp"

namespace gramian::state_space {
namespace {

constexpr double kHalfOfTheDigits = 0x1p-26;
// Each pass of the square-root smoother serves as many queries as there are points, or this many.
constexpr Index kFewestRecomputed = 1024;

// The largest sum over i of N[i, i] times the predicted P[i, i]. This is the size of the terms of
// P N P in units of P, whatever the scales of the state's entries.
double largest_term(const Group& g, const Group::AdjointVariances& adjoint_variances) {
  const Index d = g.chain.d;
  Vec largest = 0.0;
  for (Index t = 0; t < g.length; ++t) {
    const Vec *n = adjoint_variances.updated[t], *p = g.covariances[t], *k = g.gains[t];
    const Vec s = min(*g.pivots[t], std::numeric_limits<double>::max());
    Vec sum = 0.0;
    for (Index i = 0; i < d; ++i) {
      Vec diagonal = n[i * d + i];
      if (g.chain.near_noiseless()) {
        diagonal = 0.0;
        for (Index j = 0; j <= i; ++j) diagonal = fma(n[i * d + j], n[i * d + j], diagonal);
      }
      sum = fma(diagonal, fma(k[i] * s, k[i], p[i * d + i]), sum);
    }
    largest = max(largest, sum);
  }
  return *std::max_element(doubles(&largest), doubles(&largest) + kWidth);
}

// The group of chunks that holds an interval's record. The last holds that after the last point
// too.
Index group_of(const Chain& chain, Index interval) {
  return chain.n == 0 ? 0 : std::min(interval / (kWidth * chain.length), chain.groups - 1);
}

}  // namespace

Smoother::Smoother(const Filter& filter, const Boundaries& boundaries, ConstMatrix b,
                   bool for_variances, Index first_interval, Index last_interval)
    : filter_(filter),
      chain_(filter.chain()),
      columns_(b.cols),
      stride_(record_size(chain_.d, columns_, for_variances)),
      adjoints_(chain_.d * columns_),
      covariance_(2 * adjoints_),
      adjoint_variance_(covariance_ + chain_.d * (chain_.d + 1) / 2),
      first_group_(group_of(chain_, first_interval)),
      groups_(std::min(group_of(chain_, last_interval) + 1, chain_.groups) - first_group_),
      first_record_(first_group_ * kWidth * chain_.length),
      table_((groups_ * kWidth * chain_.length + 1) * stride_) {
  const Chain& chain = chain_;
  const Index d = chain.d;
  std::vector<double> largest_terms(chain.groups);
  for_groups(chain, boundaries, true, first_group_, groups_, [&](Group& g) {
    // Copies entry k of each step, as `entry` gives it, to this place in the records.
    const auto tabulate = [&, stride = stride_, length = g.length](Index place, Index count,
                                                                   const auto& entry) {
      double* to = record(g.boundary * length) + place;
      for (Index t = 0; t < length; ++t, to += stride) {
        for (Index k = 0; k < count; ++k) {
          const double* lanes = doubles(entry(t, k));
          GRAMIAN_UNROLL
          for (Index lane = 0; lane < kWidth; ++lane) to[lane * length * stride + k] = lanes[lane];
        }
      }
    };
    const Vecs u(g.length);
    for (Index j = 0; j < columns_; ++j) {
      g.smooth(boundaries, b, j, u.data());
      g.correct_means();
      for (const StateForm::Block& block : chain.form.blocks()) {
        const Index i = block.first;
        for (Index t = 0; t < g.length; ++t)
          g.adjoints[t][i] = fma(chain.h[i], u[t], g.adjoints[t][i]);
      }
      tabulate(j * d, d, [&](Index t, Index k) { return g.means[t - 1] + k; });
      tabulate(adjoints_ + j * d, d, [&](Index t, Index k) { return g.adjoints[t] + k; });
    }
    if (!for_variances) return;
    Group::AdjointVariances adjoint_variances(g.length, d);
    adjoint_variances.as_roots = true;
    g.smooth_variances(boundaries, adjoint_variances);
    std::vector<Index> lower;
    for (Index k = 0; k < d * d; ++k) {
      if (k % d <= k / d) lower.push_back(k);
    }
    const Index count = adjoint_variance_ - covariance_;
    tabulate(covariance_, count, [&](Index t, Index k) { return g.covariances[t - 1] + lower[k]; });
    tabulate(adjoint_variance_, count,
             [&](Index t, Index k) { return adjoint_variances.updated[t] + lower[k]; });
    largest_terms[g.boundary / kWidth] = largest_term(g, adjoint_variances);
  });
  // Where a root of N is carried, the error grows as the root of the largest term. Otherwise the
  // scan has summed the terms of a whole chunk.
  const auto length = static_cast<double>(chain.length);
  for (const double term : largest_terms) {
    error_growth_ =
        std::max(error_growth_, chain.near_noiseless() ? std::sqrt(term) : term * length);
  }
  // No point follows the last boundary, and none comes before the first.
  if (first_group_ + groups_ == chain.groups) {
    double* last = record(chain.chunks() * chain.length);
    std::fill_n(last, stride_, 0.0);
    copy(boundaries.means(chain.chunks()).transposed(), {last, columns_, d});
    last += covariance_;
    for (Index i = 0; for_variances && i < d; ++i)
      last = std::copy_n(boundaries.covariance(chain.chunks()).at(i), i + 1, last);
  }
  if (first_group_ > 0) return;
  std::fill_n(record(0), adjoints_, 0.0);
  if (for_variances) std::fill(record(0) + covariance_, record(0) + adjoint_variance_, 0.0);
}

void Smoother::predict(ConstMatrix q, Index summand, double prior, Matrix means,
                       double* variances) const {
  const std::vector<double> h = chain_.observation(summand);
  const double scale = chain_.unit * chain_.unit;
  std::vector<Index> inaccurate;
  std::mutex appending;
  parallel_ranges(q.rows, QueryBatch::kMost, 3 * chain_.flops(q.rows, columns_),
                  [&](Index first, Index size) {
                    QueryBatch batch(*this, q.middle_rows(first, size), h.data());
                    batch.means(means.middle_rows(first, size));
                    if (variances == nullptr) return;
                    batch.smooth_covariance();
                    for (Index j = 0; j < size; ++j) {
                      const double variance = batch.covariance(batch, j);
                      variances[first + j] = std::clamp(variance * scale, 0.0, prior);
                      if (!is_inaccurate(batch.filtered_variance(j), variance)) continue;
                      const std::lock_guard<std::mutex> lock(appending);
                      inaccurate.push_back(first + j);
                    }
                  });
  recompute(q, h.data(), inaccurate, prior, variances);
}

bool Smoother::is_inaccurate(double filtered_variance, double variance) const {
  const double error = kEpsilon * error_growth_ * filtered_variance;
  return error > kHalfOfTheDigits * variance &&
         error > kEpsilon * static_cast<double>(chain_.n) * chain_.signal;
}

void Smoother::recompute(ConstMatrix q, const double* h, std::vector<Index>& rows, double prior,
                         double* variances) const {
  std::sort(rows.begin(), rows.end(),
            [&](Index i, Index j) { return std::pair(q(i, 0), i) < std::pair(q(j, 0), j); });
  const auto total = static_cast<Index>(rows.size());
  const Index step = std::max(chain_.n, kFewestRecomputed);
  for (Index first = 0; first < total; first += step) {
    const Index count = std::min(step, total - first);
    std::vector<double> times(count);
    for (Index j = 0; j < count; ++j) times[j] = q(rows[first + j], 0);
    const JointPosterior joint(filter_, h, times.data(), count);
    for (Index j = 0; j < count; ++j) {
      const double variance = joint.variance(j) * chain_.unit * chain_.unit;
      variances[rows[first + j]] = std::clamp(variance, 0.0, prior);
    }
  }
}

// The derivative of the process is (F^T h)^T x plus white noise, which is correlated with the later
// points. Where the paths are not differentiable the posterior has a kink at each point, and the
// two one-sided derivatives are averaged.
void Smoother::input_gradients(ConstMatrix q, Matrix means, double* variances) const {
  std::vector<double> drift(chain_.d), diffusion(chain_.d);
  chain_.form.drift(chain_.h.data(), drift.data(), diffusion.data());
  const double diffusion_rate = dot(diffusion.data(), chain_.h.data(), chain_.d),
               scale = chain_.unit * chain_.unit;
  const Index sides = diffusion_rate > 0 ? 2 : 1;
  fill(means, 0);
  std::fill_n(variances, q.rows, 0.0);
  parallel_ranges(
      q.rows, QueryBatch::kMost, 6 * chain_.flops(q.rows, columns_), [&](Index first, Index size) {
        const ScratchMatrix side_means(size, columns_);
        for (Index side = 0; side < sides; ++side) {
          QueryBatch slope(*this, q.middle_rows(first, size), drift.data(), diffusion.data(),
                           side == 1);
          QueryBatch value(*this, q.middle_rows(first, size), chain_.h.data(), nullptr, side == 1);
          slope.means(*side_means);
          slope.predict_covariance();
          value.smooth_covariance();
          for (Index j = 0; j < size; ++j) {
            for (Index k = 0; k < columns_; ++k) means(first + j, k) += (*side_means)(j, k) / sides;
            variances[first + j] +=
                (2 * slope.covariance(value, j) - diffusion_rate) * scale / sides;
          }
        }
      });
}

}  // namespace gramian::state_space
