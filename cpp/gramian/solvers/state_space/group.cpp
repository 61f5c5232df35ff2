#include "gramian/solvers/state_space/group.hpp"

#include "gramian/linalg/jitter.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/state_space/shapes.hpp"

namespace gramian::state_space {
namespace {

// The bodies of Group's recursions, for each shape of the state. `as` and `qs` hold A and Q.

template <class Shape>
GRAMIAN_FLATTEN void filter_with(const Shape shape, const Group& g, const StepArray& as,
                                 const StepArray& qs, const StepArray& noise,
                                 bool keep_covariances) {
  const Index d = shape.size;
  Square<Shape> p(d * d);
  Column<Shape> ph(d);
  for_lower(shape, [&](Index i, Index j) { p[i * d + j] = g.covariances[-1][i * d + j]; });
  for (Index t = 0; t < g.length; ++t) {
    const Vec* q = qs[t];
    transform_symmetric<false>(shape, as[t], p);
    shape.tiles([&](const auto& loops, Index first, Index offset) {
      for_lower(loops, [&](Index i, Index j) {
        Vec& entry = p[(first + i) * d + first + j];
        entry = entry + q[offset + i * loops.size + j];
      });
    });
    shape.each([&](Index i) {
      ph[i] = add_h_dot(shape, 0.0, [&](Index k) { return p[k < i ? i * d + k : k * d + i]; });
    });
    const Vec pivot = add_h_dot(shape, *noise[t], strided(ph)), precision = Vec(1.0) / pivot;
    *g.pivots[t] = pivot;
    *g.precisions[t] = precision;
    Vec *gains = g.gains[t], *kept = g.covariances[t];
    shape.each([&](Index i) {
      const Vec gain = gains[i] = ph[i] * precision;
      shape.between(0, i + 1, [&](Index j) { p[i * d + j] = fnma(gain, ph[j], p[i * d + j]); });
    });
    if (!keep_covariances && t < g.length - 1) continue;
    for_lower(shape, [&](Index i, Index j) { kept[i * d + j] = kept[j * d + i] = p[i * d + j]; });
  }
}

template <class Shape>
GRAMIAN_FLATTEN void filter_means_with(const Shape shape, const Group& g, const StepArray& as,
                                       const Vec* y, Vec* e) {
  Column<Shape> m(shape.size);
  shape.each([&](Index i) { m[i] = g.means[-1][i]; });
  for (Index t = 0; t < g.length; ++t) {
    const Vec* gains = g.gains[t];
    Vec* kept = g.means[t];
    apply_transition<false>(shape, as[t], m);
    const Vec innovation = e[t] = -add_h_dot(shape, -y[t], strided(m));
    shape.each([&](Index i) { kept[i] = m[i] = fma(gains[i], innovation, m[i]); });
  }
}

template <class Shape>
GRAMIAN_FLATTEN Index respond_with(const Shape shape, const Group& g, const StepArray& as,
                                   double forgotten, Vec* responses, Vec* last_means) {
  const Index d = shape.size, length = g.length;
  Square<Shape> phi(d * d);  // transposed
  shape.each([&](Index j) { shape.each([&](Index i) { phi[j * d + i] = i == j ? 1.0 : 0.0; }); });
  for (Index t = 0; t < length; ++t) {
    const Vec* gains = g.gains[t];
    apply_transition_to_all<false>(shape, as[t], phi, 1, d);
    shape.each([&](Index j) {
      const Vec e = responses[j * length + t] = -add_h_dot(shape, 0.0, strided(phi, j * d));
      shape.each([&](Index i) { phi[j * d + i] = fma(gains[i], e, phi[j * d + i]); });
    });
    if (t % 8 < 7) continue;  // every eighth step asks whether Phi has decayed
    Vec remaining = 0.0;
    shape.each([&](Index j) {
      remaining = remaining + dot(shape, strided(phi, j * d), strided(phi, j * d));
    });
    if (less_or_nan(forgotten * forgotten, remaining).any()) continue;
    std::fill_n(last_means, d * d, 0.0);
    return t + 1;
  }
  shape.each(
      [&](Index j) { shape.each([&](Index i) { last_means[i * d + j] = phi[j * d + i]; }); });
  return length;
}

template <class Shape>
GRAMIAN_FLATTEN void smooth_with(const Shape shape, const Group& g, const StepArray& as,
                                 const Vec* e, Vec* u) {
  Column<Shape> r(shape.size);
  shape.each([&](Index i) { r[i] = g.adjoints[g.length - 1][i]; });
  for (Index t = g.length - 1; t >= 0; --t) {
    const Vec* gains = g.gains[t];
    Vec* kept = g.adjoints[t - 1];
    const Vec solved = u[t] = e[t] * *g.precisions[t] - dot(shape, strided(gains), strided(r));
    shape.observed_entries([&](Index i) { r[i] = fma(shape.h[i], solved, r[i]); });
    apply_transition<true>(shape, as[t], r);
    shape.each([&](Index i) { kept[i] = r[i]; });
  }
}

template <class Shape>
GRAMIAN_FLATTEN void correct_with(const Shape shape, const Group& g) {
  for (Index t = -1; t < g.length; ++t) {
    const Vec *p = g.covariances[t], *r = g.adjoints[t];
    Vec* m = g.means[t];
    shape.each([&](Index i) { m[i] = m[i] + dot(shape, strided(p, i * shape.size), strided(r)); });
  }
}

Segments chunk_segments(const Chain& chain, Index group, Index skipped, Index steps) {
  Segments segments;
  for (Index lane = 0; lane < kWidth; ++lane) {
    const Index first = (group * kWidth + lane) * chain.length + skipped;
    segments[lane] = {chain.times[std::clamp<Index>(first - 1, 0, chain.n - 1)],
                      chain.times[chain.n - 1], first,
                      std::clamp<Index>(chain.n - first, 0, steps)};
  }
  return segments;
}

}  // namespace

Group::Group(const Chain& whole, Index index, Index skipped, Index steps)
    : Group(whole, chunk_segments(whole, index, skipped, steps), steps, index * kWidth) {}

Group::Group(const Chain& whole, const Segments& segments, Index steps, Index first_boundary)
    : chain(whole),
      boundary(first_boundary),
      length(steps),
      segments_(segments),
      times_(length, 1),
      noise_(length, 1),
      a_(length, chain.form.entries()),
      q_(length, chain.form.entries()),
      covariances(length, chain.d * chain.d),
      gains(length, chain.d),
      pivots(length, 1),
      precisions(length, 1),
      means(length, chain.d),
      adjoints(length, chain.d) {
  double *times = doubles(times_[0]), *noise = doubles(noise_[0]);
  for (Index lane = 0; lane < kWidth; ++lane) {
    times[lane - kWidth] = segments[lane].from;
    for (Index t = segments[lane].count; t < length; ++t) {
      times[t * kWidth + lane] = segments[lane].to;
      noise[t * kWidth + lane] = kPadding;
    }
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
  for (Index lane = 0; lane < kWidth; ++lane) {
    for (Index t = segments_[lane].count; t < length; ++t) to[t * kWidth + lane] = 0;
  }
  for_points([&](Index i, Index t, Index lane) { to[t * kWidth + lane] = b(i, j) * factor; });
}

void Group::filter(bool keep_covariances) {
  with_shape(chain, [&](const auto& shape) {
    filter_with(shape, *this, a_, q_, noise_, keep_covariances);
  });
}

// A logarithm is taken only when the product of the pivots is about to leave the range.
Breakdown Group::log_determinant(double& out) const {
  Vec sum = 0.0, product = 1.0;
  for (Index t = 0; t < length; ++t) {
    const Vec pivot = select(*noise_[t] < kPadding, *pivots[t], 1.0), next = product * pivot;
    if (!(less_or_nan(pivot, kLeastPivot) | (next < 1e-280) | (Vec(1e280) < next)).any()) {
      product = next;
      continue;
    }
    for (Index lane = 0; lane < kWidth; ++lane) {
      if (!(doubles(&pivot)[lane] >= kLeastPivot)) return segments_[lane].first + t;
    }
    sum = sum + log(product) + log(pivot);
    product = 1.0;
  }
  out = (sum + log(product)).sum();
  return {};
}

bool Group::has_safe_pivots() const {
  for (Index t = 0; t < length; ++t) {
    if ((*pivots[t] < (*noise_[t] + chain.signal) * kSafePivot).any()) return false;
  }
  return true;
}

Vec Group::weighted_dot(const Vec* x, const Vec* y, Index count) const {
  const Vec* weights = precisions[0];
  Vec even = 0.0, odd = 0.0;
  for (Index t = 0; t + 1 < count; t += 2) {
    even = fma(x[t] * weights[t], y[t], even);
    odd = fma(x[t + 1] * weights[t + 1], y[t + 1], odd);
  }
  if (count % 2 == 1) even = fma(x[count - 1] * weights[count - 1], y[count - 1], even);
  return even + odd;
}

void Group::filter_means(const Vec* y, Vec* e) {
  with_shape(chain, [&](const auto& shape) { filter_means_with(shape, *this, a_, y, e); });
}

Index Group::initial_state_response(double forgotten, Vec* responses, Vec* last_means) const {
  const auto mode = FloatMode::flushing(true);
  return with_shape(chain, [&](const auto& shape) {
    return respond_with(shape, *this, a_, forgotten, responses, last_means);
  });
}

void Group::smooth(const Vec* e, Vec* u) {
  with_shape(chain, [&](const auto& shape) { smooth_with(shape, *this, a_, e, u); });
}

void Group::correct_means() {
  with_shape(chain, [&](const auto& shape) { correct_with(shape, *this); });
}

void Group::filter(const Boundaries& boundaries, bool keep_covariances) {
  load(boundaries.covariance(boundary), covariances[-1]);
  filter(keep_covariances);
}

void Group::filter_means(const Boundaries& boundaries, ConstMatrix b, Index j, Vec* e) {
  read(b, j, e);
  load(boundaries.means(boundary).middle_cols(j, 1), means[-1]);
  filter_means(e, e);
}

void Group::smooth(const Boundaries& boundaries, ConstMatrix b, Index j, Vec* u) {
  filter_means(boundaries, b, j, u);
  load(boundaries.adjoints(boundary + 1).middle_cols(j, 1), adjoints[length - 1]);
  smooth(u, u);
}

void for_groups(const Chain& chain, const Boundaries& boundaries, bool keep_covariances,
                FunctionRef<void(Group&)> body) {
  for_groups(chain, boundaries, keep_covariances, 0, chain.groups, body);
}

void for_groups(const Chain& chain, const Boundaries& boundaries, bool keep_covariances,
                Index first, Index count, FunctionRef<void(Group&)> body) {
  const Index points = count * kWidth * chain.length;
  parallel_for(count, 2 * chain.flops(points, boundaries.means_and_adjoints().cols),
               [&](Index index) {
                 Group group(chain, first + index);
                 group.filter(boundaries, keep_covariances);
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
