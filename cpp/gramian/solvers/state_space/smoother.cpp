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
double largest_term(const Group& g, const Group::Information& information) {
  const Index d = g.chain.d;
  Vec largest = 0.0;
  for (Index t = 0; t < g.length; ++t) {
    const Vec *n = information.before[t], *p = g.covariances[t], *k = g.gains[t];
    const Vec s = min(*g.pivots[t], std::numeric_limits<double>::max());
    Vec sum = 0.0;
    for (Index i = 0; i < d; ++i) {
      Vec diagonal = n[i * d + i];
      if (g.chain.quiet()) {
        diagonal = 0.0;
        for (Index j = 0; j <= i; ++j) diagonal = fma(n[i * d + j], n[i * d + j], diagonal);
      }
      sum = fma(diagonal, fma(k[i] * s, k[i], p[i * d + i]), sum);
    }
    largest = max(largest, sum);
  }
  return *std::max_element(doubles(&largest), doubles(&largest) + kWidth);
}

}  // namespace

Smoother::Smoother(const Filter& filter, const Edges& edges, ConstMatrix b, bool for_variances)
    : filter_(filter),
      chain_(filter.chain()),
      columns_(b.cols),
      stride_(record_size(chain_.d, columns_, for_variances)),
      pulls_(chain_.d * columns_),
      covariance_(2 * pulls_),
      information_(covariance_ + chain_.d * (chain_.d + 1) / 2),
      table_((chain_.chunks() * chain_.length + 1) * stride_) {
  const Chain& chain = chain_;
  const Index d = chain.d;
  std::vector<double> largest_terms(chain.groups);
  for_groups(chain, edges, true, [&](Group& g) {
    // Copies entry k of each step, as `entry` gives it, to this place in the records.
    const auto keep = [&, stride = stride_, length = g.length](Index place, Index count,
                                                               const auto& entry) {
      double* to = record(g.edge * length) + place;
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
      g.smooth(edges, b, j, u.data());
      g.correct_means();
      for (const Index i : chain.heads) {
        for (Index t = 0; t < g.length; ++t) g.pulls[t][i] = fma(chain.h[i], u[t], g.pulls[t][i]);
      }
      keep(j * d, d, [&](Index t, Index k) { return g.means[t - 1] + k; });
      keep(pulls_ + j * d, d, [&](Index t, Index k) { return g.pulls[t] + k; });
    }
    if (!for_variances) return;
    Group::Information information(g.length, d);
    information.as_roots = true;
    g.inform(edges, information);
    std::vector<Index> lower;
    for (Index k = 0; k < d * d; ++k) {
      if (k % d <= k / d) lower.push_back(k);
    }
    const Index count = information_ - covariance_;
    keep(covariance_, count, [&](Index t, Index k) { return g.covariances[t - 1] + lower[k]; });
    keep(information_, count, [&](Index t, Index k) { return information.before[t] + lower[k]; });
    largest_terms[g.edge / kWidth] = largest_term(g, information);
  });
  // A root of N has the root of its error. The scan sums the terms of a whole chunk.
  const auto length = static_cast<double>(chain.length);
  for (const double term : largest_terms) {
    error_growth_ = std::max(error_growth_, chain.quiet() ? std::sqrt(term) : term * length);
  }
  // No point follows the last edge, and none comes before the first.
  double* last = record(chain.chunks() * chain.length);
  std::fill_n(last, stride_, 0.0);
  copy(edges.means(chain.chunks()).transposed(), {last, columns_, d});
  std::fill_n(record(0), pulls_, 0.0);
  if (!for_variances) return;
  last += covariance_;
  for (Index i = 0; i < d; ++i)
    last = std::copy_n(edges.covariance(chain.chunks()).at(i), i + 1, last);
  std::fill(record(0) + covariance_, record(0) + information_, 0.0);
}

void Smoother::predict(ConstMatrix q, Index summand, double prior, Matrix means,
                       double* variances) const {
  const std::vector<double> h = chain_.observation(summand);
  const double scale = chain_.unit * chain_.unit;
  std::vector<Index> inaccurate;
  std::mutex appending;
  parallel_ranges(q.rows, Batch::kMost, 3 * chain_.flops(q.rows, columns_),
                  [&](Index first, Index size) {
                    Batch batch(*this, q.middle_rows(first, size), h.data());
                    batch.means(means.middle_rows(first, size));
                    if (variances == nullptr) return;
                    batch.inform();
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

void Smoother::recompute(ConstMatrix q, const double* h, std::vector<Index>& which, double prior,
                         double* variances) const {
  std::sort(which.begin(), which.end(),
            [&](Index i, Index j) { return std::pair(q(i, 0), i) < std::pair(q(j, 0), j); });
  const auto total = static_cast<Index>(which.size());
  const Index step = std::max(chain_.n, kFewestRecomputed);
  for (Index first = 0; first < total; first += step) {
    const Index count = std::min(step, total - first);
    std::vector<double> times(count);
    for (Index j = 0; j < count; ++j) times[j] = q(which[first + j], 0);
    const JointPosterior joint(filter_, h, times.data(), count);
    for (Index j = 0; j < count; ++j) {
      const double variance = joint.variance(j) * chain_.unit * chain_.unit;
      variances[which[first + j]] = std::clamp(variance, 0.0, prior);
    }
  }
}

// The derivative of the process is (F^T h)^T x plus white noise, of which the later points know
// something. A rough process has a kink at each point, where both sides' slopes are averaged.
void Smoother::slopes(ConstMatrix q, Matrix means, double* variances) const {
  std::vector<double> smooth(chain_.d), rough(chain_.d);
  chain_.form.drift(chain_.h.data(), smooth.data(), rough.data());
  const double kink = dot(rough.data(), chain_.h.data(), chain_.d),
               scale = chain_.unit * chain_.unit;
  const Index sides = kink > 0 ? 2 : 1;
  fill(means, 0);
  std::fill_n(variances, q.rows, 0.0);
  parallel_ranges(
      q.rows, Batch::kMost, 6 * chain_.flops(q.rows, columns_), [&](Index first, Index size) {
        const Small own(size, columns_);
        for (Index side = 0; side < sides; ++side) {
          Batch slope(*this, q.middle_rows(first, size), smooth.data(), rough.data(), side == 1);
          Batch value(*this, q.middle_rows(first, size), chain_.h.data(), nullptr, side == 1);
          slope.means(*own);
          slope.add_past();
          value.inform();
          for (Index j = 0; j < size; ++j) {
            for (Index k = 0; k < columns_; ++k) means(first + j, k) += (*own)(j, k) / sides;
            variances[first + j] += (2 * slope.covariance(value, j) - kink) * scale / sides;
          }
        }
      });
}

}  // namespace gramian::state_space
