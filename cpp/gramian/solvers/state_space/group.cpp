#include "gramian/solvers/state_space/group.hpp"

#include <limits>

#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/shapes.hpp"

namespace gramian::state_space {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class Shape>
GRAMIAN_FLATTEN void filter_with(const Shape shape, const Group& g, const Track& as,
                                 const Track& qs, const Track& noise) {
  const Index d = shape.d;
  Square<Shape> p(d * d), ap(d * d);
  Column<Shape> ph(d);
  for (Index i = 0; i < d * d; ++i) p[i] = g.covariances[-1][i];
  for (Index t = 0; t < g.length; ++t) {
    const Vec *a = as[t], *q = qs[t];
    shape.each([&](Index i) {
      shape.each([&](Index j) {
        ap[i * d + j] = block_dot(shape, i, 0.0, line(a, i * d), line(p, j, d));
      });
    });
    shape.each([&](Index i) {
      shape.up_to(i, [&](Index j) {
        p[i * d + j] = p[j * d + i] =
            block_dot(shape, j, q[i * d + j], line(ap, i * d), line(a, j * d));
      });
    });
    shape.each([&](Index i) { ph[i] = observed(shape, 0.0, line(p, i * d)); });
    const Vec pivot = observed(shape, *noise[t], line(ph)), precision = Vec(1.0) / pivot;
    *g.pivots[t] = pivot;
    *g.precisions[t] = precision;
    Vec *gains = g.gains[t], *kept = g.covariances[t];
    shape.each([&](Index i) {
      const Vec gain = ph[i] * precision;
      gains[i] = gain;
      shape.up_to(i, [&](Index j) {
        const Vec entry = fnma(gain, ph[j], p[i * d + j]);
        kept[i * d + j] = kept[j * d + i] = p[i * d + j] = p[j * d + i] = entry;
      });
    });
  }
}

template <class Shape>
GRAMIAN_FLATTEN Index innovate_with(const Shape shape, const Group& g, const Track& as,
                                    const Vec* y, Vec* e) {
  constexpr double kForgotten = 1e-25;
  const Index d = shape.d;
  Column<Shape> m(d), ahead(d);
  shape.each([&](Index i) { m[i] = g.means[-1][i]; });
  for (Index t = 0; t < g.length; ++t) {
    const Vec *a = as[t], *gains = g.gains[t];
    Vec* kept = g.means[t];
    shape.each([&](Index i) { ahead[i] = block_dot(shape, i, 0.0, line(a, i * d), line(m)); });
    const Vec innovation = -observed(shape, y != nullptr ? -y[t] : Vec(0.0), line(ahead));
    e[t] = innovation;
    shape.each([&](Index i) { kept[i] = m[i] = fma(gains[i], innovation, ahead[i]); });
    if (y == nullptr && t % 8 == 7 &&
        !(Vec(kForgotten * kForgotten) < dot(shape, line(m), line(m))).any()) {
      shape.each([&](Index i) { g.means[g.length - 1][i] = 0.0; });
      return t + 1;
    }
  }
  return g.length;
}

template <class Shape>
GRAMIAN_FLATTEN void smooth_with(const Shape shape, const Group& g, const Track& as, const Vec* e,
                                 Vec* u) {
  const Index d = shape.d;
  Column<Shape> r(d), before(d);
  shape.each([&](Index i) { r[i] = g.pulls[g.length - 1][i]; });
  for (Index t = g.length - 1; t >= 0; --t) {
    const Vec *a = as[t], *gains = g.gains[t];
    Vec* kept = g.pulls[t - 1];
    const Vec solved = e[t] * *g.precisions[t] - dot(shape, line(gains), line(r));
    u[t] = solved;
    shape.each([&](Index i) { before[i] = fma(shape.h[i], solved, r[i]); });
    shape.each(
        [&](Index i) { kept[i] = r[i] = block_dot(shape, i, 0.0, line(a, i, d), line(before)); });
  }
}

// With L = I - k h^T, a point turns N into L^T N L + h h^T / s. The two factors are applied one
// after the other, so that the second shrinks the rounding of the first along with N itself.
template <class Shape>
GRAMIAN_FLATTEN void inform_with(const Shape shape, const Group& g, const Track& as,
                                 Group::Information& out) {
  const Index d = shape.d;
  Square<Shape> n(d * d), na(d * d);
  Column<Shape> w(d);
  for (Index i = 0; i < d * d; ++i) n[i] = out.state[i];
  for (Index t = g.length - 1; t >= 0; --t) {
    const Vec *a = as[t], *gains = g.gains[t], precision = *g.precisions[t];
    Vec *along = out.along[t], *before = out.before[t];
    shape.each([&](Index i) { along[i] = w[i] = dot(shape, line(n, i * d), line(gains)); });
    out.inverse[t] = precision + dot(shape, line(gains), line(w));
    shape.each([&](Index i) {
      shape.heads([&](Index j) { n[i * d + j] = fnma(w[i], shape.h[j], n[i * d + j]); });
    });
    shape.each([&](Index j) {
      w[j] = fnma(precision, shape.h[j], dot(shape, line(gains), line(n, j, d)));
    });
    shape.heads([&](Index i) {
      shape.each([&](Index j) { n[i * d + j] = fnma(shape.h[i], w[j], n[i * d + j]); });
    });
    shape.each([&](Index i) {
      shape.up_to(i, [&](Index j) {
        const Vec entry = i == j ? n[i * d + i] : (n[i * d + j] + n[j * d + i]) * 0.5;
        before[i * d + j] = before[j * d + i] = n[i * d + j] = n[j * d + i] = entry;
      });
    });
    shape.each([&](Index i) {
      shape.each([&](Index j) {
        na[i * d + j] = block_dot(shape, j, 0.0, line(n, i * d), line(a, j, d));
      });
    });
    shape.each([&](Index i) {
      shape.up_to(i, [&](Index j) {
        n[i * d + j] = n[j * d + i] = block_dot(shape, i, 0.0, line(a, i, d), line(na, j, d));
      });
    });
  }
  for (Index i = 0; i < d * d; ++i) out.state[i] = n[i];
}

// With x = m + P r, the derivative by h is u x, and that by A is (r + h u) times the transpose of
// the previous point's x - r. It includes the change of Q = I - A A^T.
template <class Shape>
GRAMIAN_FLATTEN void differentiate_column(const Shape shape, const Group& g, const Vec* u,
                                          Group::Sensitivities& sums) {
  const Index d = shape.d;
  Column<Shape> x(d), earlier(d);
  shape.each([&](Index i) { earlier[i] = 0.0; });
  for (Index t = -1; t < g.length; ++t) {
    const Vec *p = g.covariances[t], *r = g.pulls[t];
    shape.each([&](Index i) { x[i] = g.means[t][i] + dot(shape, line(p, i * d), line(r)); });
    if (t >= 0) {
      Vec* by_a = sums.transitions[t];
      shape.each([&](Index i) {
        const Vec pull = fma(shape.h[i], u[t], r[i]);
        shape.beside(i, [&](Index j) { by_a[i * d + j] = fma(pull, earlier[j], by_a[i * d + j]); });
      });
      shape.heads([&](Index i) { sums.h[i] = fma(u[t], x[i], sums.h[i]); });
      sums.noise = fma(u[t], u[t], sums.noise);
    }
    shape.each([&](Index i) { earlier[i] = x[i] - r[i]; });
  }
}

// The derivatives of -log det K / 2 are P N k - k by h, and N A (I - P) by A.
template <class Shape>
GRAMIAN_FLATTEN void differentiate_determinant(const Shape shape, const Group& g, const Track& as,
                                               const Group::Information& information, Vec weight,
                                               Group::Sensitivities& sums) {
  const Index d = shape.d;
  Column<Shape> na(d);
  for (Index t = 0; t < g.length; ++t) {
    const Vec *a = as[t], *n = information.before[t], *w = information.along[t];
    const Vec *earlier = g.covariances[t - 1], *p = g.covariances[t];
    Vec* by_a = sums.transitions[t];
    shape.each([&](Index i) {
      shape.each([&](Index j) { na[j] = block_dot(shape, j, 0.0, line(n, i * d), line(a, j, d)); });
      shape.beside(i, [&](Index j) {
        const Vec entry = na[j] - dot(shape, line(na), line(earlier, j * d));
        by_a[i * d + j] = fma(weight, entry, by_a[i * d + j]);
      });
    });
    shape.heads([&](Index i) {
      sums.h[i] = fma(weight, dot(shape, line(p, i * d), line(w)) - g.gains[t][i], sums.h[i]);
    });
    sums.noise = fnma(weight, information.inverse[t], sums.noise);
  }
}

}  // namespace

Group::Group(const Chain& whole, Index index)
    : chain(whole),
      edge(index * kWidth),
      length(whole.length),
      times_(length, 1),
      noise_(length, 1),
      a_(length, chain.d * chain.d),
      q_(length, chain.d * chain.d),
      covariances(length, chain.d * chain.d),
      gains(length, chain.d),
      pivots(length, 1),
      precisions(length, 1),
      means(length, chain.d),
      pulls(length, chain.d) {
  double *times = doubles(times_[0]), *noise = doubles(noise_[0]);
  if ((edge + kWidth) * length > chain.n) {
    std::fill_n(times, length * kWidth, chain.times[chain.n - 1]);
    std::fill_n(noise, length * kWidth, kInfinity);
  }
  for (Index lane = 0; lane < kWidth; ++lane) {
    times[lane - kWidth] =
        chain.times[std::clamp<Index>((edge + lane) * length - 1, 0, chain.n - 1)];
  }
  for_points([&](Index i, Index t, Index lane) {
    times[t * kWidth + lane] = chain.times[i];
    noise[t * kWidth + lane] = chain.variances[i];
  });
  for (Index t = 0; t < length; ++t) *noise_[t] = chain.total_noise(*noise_[t]);
  chain.form.transitions(gaps(), a_[0], q_[0]);
}

void Group::read(ConstMatrix b, Index j, Vec* y) const {
  double* to = doubles(y);
  const double factor = 1 / chain.unit;
  if ((edge + kWidth) * length > chain.n) std::fill_n(to, length * kWidth, 0.0);
  for_points([&](Index i, Index t, Index lane) { to[t * kWidth + lane] = b(i, j) * factor; });
}

void Group::filter() {
  with_shape(chain, [&](const auto& shape) { filter_with(shape, *this, a_, q_, noise_); });
}

// A logarithm is taken only when the product of the pivots is about to leave the range.
Breakdown Group::log_determinant(double& out) const {
  Vec sum = 0.0, product = 1.0;
  for (Index t = 0; t < length; ++t) {
    const Vec pivot = select(*noise_[t] < kInfinity, *pivots[t], 1.0), next = product * pivot;
    if (!(less_or_nan(next, 1e-280) | (Vec(1e280) < next)).any()) {
      product = next;
      continue;
    }
    for (Index lane = 0; lane < kWidth; ++lane) {
      if (!(doubles(&pivot)[lane] > 0)) return (edge + lane) * length + t;
    }
    sum = sum + log(product) + log(pivot);
    product = 1.0;
  }
  out = (sum + log(product)).sum();
  return {};
}

Index Group::innovate(const Vec* y, Vec* e) {
  return with_shape(chain,
                    [&](const auto& shape) { return innovate_with(shape, *this, a_, y, e); });
}

void Group::smooth(const Vec* e, Vec* u) {
  with_shape(chain, [&](const auto& shape) { smooth_with(shape, *this, a_, e, u); });
}

void Group::inform(Information& out) const {
  with_shape(chain, [&](const auto& shape) { inform_with(shape, *this, a_, out); });
}

void Group::filter(const Edges& edges) {
  load(edges.covariance(edge), covariances[-1]);
  filter();
}

void Group::innovate(const Edges& edges, ConstMatrix b, Index j, Vec* e) {
  read(b, j, e);
  load(edges.means(edge).middle_cols(j, 1), means[-1]);
  innovate(e, e);
}

void Group::smooth(const Edges& edges, ConstMatrix b, Index j, Vec* u) {
  innovate(edges, b, j, u);
  load(edges.pulls(edge + 1).middle_cols(j, 1), pulls[length - 1]);
  smooth(u, u);
}

void Group::inform(const Edges& edges, Information& out) const {
  load(edges.information(edge + 1), out.state.data());
  inform(out);
}

Group::Sensitivities::Sensitivities(Index length, Index d) : transitions(length, d * d), h(d) {
  std::fill_n(doubles(transitions[0]), length * d * d * kWidth, 0.0);
  std::fill_n(doubles(h.data()), d * kWidth, 0.0);
}

void Group::differentiate(const Vec* u, Sensitivities& sums) const {
  with_shape(chain, [&](const auto& shape) { differentiate_column(shape, *this, u, sums); });
}

void Group::differentiate(const Information& information, double weight,
                          Sensitivities& sums) const {
  with_shape(chain, [&](const auto& shape) {
    differentiate_determinant(shape, *this, a_, information, weight, sums);
  });
}

void for_groups(const Chain& chain, const Edges& edges, FunctionRef<void(Group&)> body) {
  parallel_for(chain.groups, 2 * chain.flops(chain.n, edges.linear().cols), [&](Index index) {
    Group group(chain, index);
    group.filter(edges);
    body(group);
  });
}

void load(ConstMatrix first, Vec* to) {
  for (Index lane = 0; lane < kWidth; ++lane) {
    copy(first.middle_rows(lane * first.rows, first.rows),
         {doubles(to) + lane, first.rows, first.cols, first.cols * kWidth, kWidth});
  }
}

void store(const Vec* from, Matrix first) {
  for (Index lane = 0; lane < kWidth; ++lane) {
    copy({doubles(from) + lane, first.rows, first.cols, first.cols * kWidth, kWidth},
         first.middle_rows(lane * first.rows, first.rows));
  }
}

}  // namespace gramian::state_space
