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

// Calls step(t, A, Q) for the gaps from time(t - 1) to time(t), t < count, while it returns true.
template <class Time, class Step>
void walk(const StateForm& form, Index count, const Time& time, const Step& step) {
  constexpr Index kVectorsAtOnce = 16, kAtOnce = kVectorsAtOnce * kWidth;
  const Index d = form.size();
  const Vecs from(kVectorsAtOnce), to(kVectorsAtOnce);
  const Vecs a(kVectorsAtOnce * d * d), q(kVectorsAtOnce * d * d);
  for (Index first = 0; first < count; first += kAtOnce) {
    if (first > 0) checkpoint();
    const Index size = std::min(kAtOnce, count - first), vectors = ceil_div(size, kWidth);
    for (Index j = 0; j < vectors * kWidth; ++j) {
      const Index t = first + std::min(j, size - 1);
      doubles(from.data())[j] = time(t - 1);
      doubles(to.data())[j] = time(t);
    }
    form.transitions({from.data(), to.data(), vectors}, a.data(), q.data());
    for (Index j = 0; j < size; ++j) {
      const auto lane = [&](const Vecs& all) {
        return ConstMatrix(doubles(&all[j / kWidth * d * d]) + j % kWidth, d, d, d * kWidth,
                           kWidth);
      };
      if (!step(first + j, lane(a), lane(q))) return;
    }
  }
}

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

Smoother::Smoother(const Chain& chain, const Edges& edges, ConstMatrix b)
    : chain_(chain),
      columns_(b.cols),
      stride_(record_size(chain.d, columns_)),
      information_(chain.d * (chain.d + 1) / 2),
      gain_(2 * information_),
      means_(gain_ + chain.d),
      pulls_(means_ + chain.d * columns_),
      table_((chain.chunks() * chain.length + 1) * stride_) {
  const Index d = chain.d;
  for_groups(chain, edges, [&](Group& g) {
    const Index size = g.length * stride_;
    const Vecs records(size), u(g.length);
    // Copies entry k of a track, `lag` steps back, to a place in the records.
    const auto keep = [&](const Track& track, Index lag, Index k, Index place) {
      for (Index t = 0; t < g.length; ++t) records[t * stride_ + place] = track[t - lag][k];
    };
    Group::Information information(g.length, d);
    g.inform(edges, information);
    for (Index i = 0, place = 0; i < d; ++i) {
      keep(g.gains, 0, i, gain_ + i);
      for (Index j = 0; j <= i; ++j, ++place) {
        keep(g.covariances, 1, i * d + j, place);
        keep(information.before, 0, i * d + j, information_ + place);
      }
    }
    for (Index j = 0; j < columns_; ++j) {
      g.smooth(edges, b, j, u.data());
      for (const Index i : chain.heads) {
        for (Index t = 0; t < g.length; ++t) g.pulls[t][i] = fma(chain.h[i], u[t], g.pulls[t][i]);
      }
      for (Index i = 0; i < d; ++i) {
        keep(g.means, 1, i, means_ + j * d + i);
        keep(g.pulls, 0, i, pulls_ + j * d + i);
      }
    }
    copy({doubles(records.data()), size, kWidth},
         {record(g.edge * g.length), size, kWidth, 1, size});
  });
  // No point follows the last edge.
  double* last = record(chain.chunks() * chain.length);
  std::fill_n(last, stride_, 0.0);
  copy(edges.means(chain.chunks()).transposed(), {last + means_, columns_, d});
  for (Index i = 0; i < d; ++i)
    last = std::copy_n(edges.covariance(chain.chunks()).at(i), i + 1, last);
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
          const Batch slope(*this, q.middle_rows(first, size), smooth.data(), rough.data(),
                            side == 1);
          Batch value(*this, q.middle_rows(first, size), chain_.h.data(), nullptr, side == 1);
          slope.means(*own);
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
  const Small moved(d, d);
  const auto time = [&](Index t) {
    return t < 0 ? from : t < points ? chain_.times[first + t] : to;
  };
  set_identity(out);
  walk(chain_.form, points + 1, time, [&](Index t, ConstMatrix a, ConstMatrix) {
    update(*moved, Update::kSet, a, out);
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
    if (largest < kNegligible) fill(out, 0);
    return largest >= kNegligible;
  });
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

void draw(const StateForm& form, const double* times, const double* normals, Matrix out) {
  const Index d = form.size(), count = out.cols;
  const Small root(d, d), first(d, count), second(d, count);
  Matrix x = *first, next = *second;
  const auto time = [&](Index t) { return times[std::max<Index>(t, 0)]; };
  std::vector<double> deviations;
  for (const StateForm::Block& block : form.blocks())
    deviations.push_back(std::sqrt(block.variance));
  walk(form, out.rows, time, [&](Index t, ConstMatrix a, ConstMatrix q) {
    const ConstMatrix z(normals + t * d * count, d, count);
    std::fill_n(out.at(t), count, 0.0);
    for (std::size_t b = 0; b < deviations.size(); ++b) {
      const Index i = form.blocks()[b].first, size = form.blocks()[b].size;
      const Matrix own = next.middle_rows(i, size), l = root->block(0, 0, size, size);
      t == 0 ? set_identity(l) : semidefinite_root(q.block(i, i, size, size), l);
      update(own, Update::kSet, l, z.middle_rows(i, size));
      if (t > 0) update(own, Update::kAdd, a.block(i, i, size, size), x.middle_rows(i, size));
      for (Index k = 0; k < count; ++k) out(t, k) += deviations[b] * own(0, k);
    }
    std::swap(x, next);
    return true;
  });
}

}  // namespace gramian::state_space
