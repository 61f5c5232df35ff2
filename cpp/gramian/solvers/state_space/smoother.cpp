#include "gramian/solvers/state_space/smoother.hpp"

#include <numeric>

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/batch.hpp"
#include "gramian/solvers/state_space/group.hpp"
#include "gramian/solvers/state_space/small.hpp"

namespace gramian::state_space {
namespace {

// A correlation below this is dropped, long before it could become subnormal.
constexpr double kNegligible = 1e-100;

// Sorted queries. The covariance of one with a later one is the later's `behind`, times the
// propagators between them, times the earlier's `ahead`.
struct Stations {
  Index count, d;
  double floor;          // below which a covariance is dropped
  Buffer ahead, behind;  // (count, d)
  Buffer propagators;    // (count, d, d), each from the station before

  Stations(Index m, const Chain& chain)
      : count(m),
        d(chain.d),
        floor(kNegligible * chain.signal),
        ahead(m * d),
        behind(m * d),
        propagators(m * d * d) {}
  Matrix propagator(Index j) const { return {propagators.data() + j * d * d, d, d}; }

  // Calls visit(j, covariances, met) for the stations j from the first of the sources onwards, or
  // from the last backwards, with the covariances of j and the `met` sources that it has reached.
  template <class Visit>
  void radiate(const Index* sources, Index width, bool onwards, const Visit& visit) const {
    const Index vectors = ceil_div(width, kWidth), step = onwards ? 1 : -1;
    const Vecs first(d * vectors), second(d * vectors), sums(vectors);
    Vec *x = first.data(), *next = second.data();
    std::fill_n(x, d * vectors, 0.0);
    const double *sent = (onwards ? ahead : behind).data(),
                 *received = (onwards ? behind : ahead).data();
    const auto combine = [&](const double* weights, Index stride, Vec* out) {
      for (Index v = 0; v < vectors; ++v) {
        Vec sum = 0.0;
        for (Index k = 0; k < d; ++k) sum = fma(weights[k * stride], x[k * vectors + v], sum);
        out[v] = select(abs(sum) < floor, 0.0, sum);
      }
    };
    Index met = 0;
    for (Index j = sources[0]; j >= 0 && j < count; j += step) {
      if (met > 0) {
        const Matrix phi = onwards ? propagator(j) : propagator(j + 1).transposed();
        for (Index i = 0; i < d; ++i) combine(phi.at(i), phi.col_step, next + i * vectors);
        std::swap(x, next);
      }
      if (met < width && sources[met] == j) {
        for (Index i = 0; i < d; ++i) doubles(x + i * vectors)[met] = sent[j * d + i];
        ++met;
      }
      combine(received + j * d, 1, sums.data());
      visit(j, doubles(sums.data()), met);
    }
  }
};

}  // namespace

Smoother::Smoother(const Chain& chain, const Edges& edges, ConstMatrix b, bool for_variances)
    : chain_(chain),
      columns_(b.cols),
      stride_(record_size(chain.d, columns_, for_variances)),
      pulls_(chain.d * columns_),
      covariance_(2 * pulls_),
      information_(covariance_ + chain.d * (chain.d + 1) / 2),
      gain_(2 * information_ - covariance_),
      table_((chain.chunks() * chain.length + 1) * stride_) {
  const Index d = chain.d;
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
    keep(gain_, d, [&](Index t, Index k) { return g.gains[t] + k; });
  });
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
  parallel_ranges(
      q.rows, Batch::kMost, 3 * chain_.flops(q.rows, columns_), [&](Index first, Index size) {
        Batch batch(*this, q.middle_rows(first, size), h.data());
        batch.means(means.middle_rows(first, size));
        if (variances == nullptr) return;
        batch.inform();
        for (Index j = 0; j < size; ++j) {
          variances[first + j] = std::clamp(batch.covariance(batch, j) * scale, 0.0, prior);
        }
      });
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

void Smoother::propagator(double from, double to, Index first, Index end, Matrix out) const {
  const Index d = chain_.d, points = end - first;
  constexpr Index kVectorsAtOnce = 8, kAtOnce = kVectorsAtOnce * kWidth;
  const Index entries = chain_.form.entries();
  const Small moved(d, d);
  const Vecs starts(kVectorsAtOnce), ends(kVectorsAtOnce), a(kVectorsAtOnce * entries);
  const auto time = [&](Index t) {
    return t < 0 ? from : t < points ? chain_.times[first + t] : to;
  };
  set_identity(out);
  for (Index t = 0; t <= points; ++t) {
    const Index step = t % kAtOnce;
    if (step == 0) {
      if (t > 0) checkpoint();
      const Index vectors = std::min(kVectorsAtOnce, ceil_div(points + 1 - t, kWidth));
      for (Index k = 0; k < vectors * kWidth; ++k) {
        doubles(starts.data())[k] = time(t + k - 1), doubles(ends.data())[k] = time(t + k);
      }
      chain_.form.transitions({starts.data(), ends.data(), vectors}, a.data(), nullptr);
    }
    for (const auto& [row, size, offset] : chain_.form.tiles()) {
      const ConstMatrix tile = lane_of({&a[offset], size, entries}, step, size);
      update(moved->middle_rows(row, size), Update::kSet, tile, out.middle_rows(row, size));
    }
    const double* gain = record(first + t) + gain_;
    double largest = 0;
    for (Index j = 0; j < d; ++j) {
      double seen = 0;
      for (const Index i : chain_.heads) seen += t < points ? chain_.h[i] * (*moved)(i, j) : 0;
      for (Index i = 0; i < d; ++i) {
        out(i, j) = (*moved)(i, j) - gain[i] * seen;
        largest = std::max(largest, std::abs(out(i, j)));
      }
    }
    if (largest < kNegligible) return fill(out, 0);
  }
}

void Smoother::covariance(ConstMatrix q, ConstMatrix q2, Matrix out) const {
  // Sources send their covariances to all stations, so they are the smaller set.
  if (q2.data != nullptr && q2.rows > q.rows) return covariance(q2, q, out.transposed());
  const bool same = q2.data == nullptr;
  const Index d = chain_.d, m = q.rows + q2.rows, first_source = same ? 0 : q.rows;
  const auto given = [&](Index j) { return j < q.rows ? q(j, 0) : q2(j - q.rows, 0); };
  std::vector<Index> order(m), intervals(m), sources;
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index i, Index j) { return given(i) < given(j); });
  std::vector<double> times(m);
  for (Index j = 0; j < m; ++j) {
    times[j] = given(order[j]);
    if (order[j] >= first_source) sources.push_back(j);
  }

  const Stations stations(m, chain_);
  parallel_ranges(m, Batch::kMost, 3 * chain_.flops(m, 0), [&](Index first, Index count) {
    Batch batch(*this, {&times[first], count, 1}, chain_.h.data());
    batch.inform();
    for (Index j = 0; j < count; ++j) {
      intervals[first + j] = batch.interval(j);
      for (Index i = 0; i < d; ++i) {
        stations.ahead.data()[(first + j) * d + i] = batch.ahead(j, i);
        stations.behind.data()[(first + j) * d + i] = batch.behind(j, i);
      }
    }
  });
  parallel_for(std::max<Index>(m - 1, 0), 4 * chain_.flops(chain_.n + 8 * m, d), [&](Index j) {
    propagator(times[j], times[j + 1], intervals[j], intervals[j + 1], stations.propagator(j + 1));
  });

  const auto total = static_cast<Index>(sources.size());
  const double scale = chain_.unit * chain_.unit;
  parallel_ranges(total, 32, 8.0 * d * d * total * m, [&](Index first, Index width) {
    std::vector<Index> own(&sources[first], &sources[first] + width);
    const auto write = [&](Index j, const double* covariances, Index met) {
      if (order[j] >= q.rows) return;
      for (Index k = 0; k < met; ++k) {
        const Index i = order[own[k]] - first_source;
        out(order[j], i) = covariances[k] * scale;
        if (same) out(i, order[j]) = covariances[k] * scale;
      }
    };
    stations.radiate(own.data(), width, true, write);
    if (same) return;
    std::reverse(own.begin(), own.end());
    stations.radiate(own.data(), width, false, write);
  });
}

}  // namespace gramian::state_space
