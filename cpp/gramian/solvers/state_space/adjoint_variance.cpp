// The smoother's recursion for the adjoint variance N, and the score that follows from r and N
// (Koopman and Shephard 1992). See chain.hpp for the notation.
#include "gramian/solvers/state_space/group.hpp"
#include "gramian/solvers/state_space/shapes.hpp"

namespace gramian::state_space {
namespace {

// With L = I - k h^T, a point turns N into L^T N L + h h^T / s. The two factors are applied one
// after the other, so that the second shrinks the rounding of the first along with N itself.
template <class Shape>
GRAMIAN_FLATTEN void smooth_variances_with(const Shape shape, const Group& g, const StepArray& as,
                                           Group::AdjointVariances& out) {
  const Index d = shape.size;
  Square<Shape> n(d * d);
  Column<Shape> w(d);
  for (Index i = 0; i < d * d; ++i) n[i] = out.state[i];
  for (Index t = g.length - 1; t >= 0; --t) {
    const Vec *gains = g.gains[t], precision = *g.precisions[t];
    Vec *nk = out.nk[t], *updated = out.updated[t];
    shape.each([&](Index i) { nk[i] = w[i] = dot(shape, strided(n, i * d), strided(gains)); });
    out.inverse[t] = precision + dot(shape, strided(gains), strided(w));
    shape.each([&](Index i) {
      shape.observed_entries([&](Index j) { n[i * d + j] = fnma(w[i], shape.h[j], n[i * d + j]); });
    });
    shape.each([&](Index j) {
      w[j] = fnma(precision, shape.h[j], dot(shape, strided(gains), strided(n, j, d)));
    });
    shape.observed_entries([&](Index i) {
      shape.each([&](Index j) { n[i * d + j] = fnma(shape.h[i], w[j], n[i * d + j]); });
    });
    for_lower(shape, [&](Index i, Index j) {
      const Vec entry = i == j ? n[i * d + i] : (n[i * d + j] + n[j * d + i]) * 0.5;
      updated[i * d + j] = updated[j * d + i] = n[i * d + j] = entry;
    });
    transform_symmetric<true>(shape, as[t], n);
    for_lower(shape, [&](Index i, Index j) { n[j * d + i] = n[i * d + j]; });
  }
  for (Index i = 0; i < d * d; ++i) out.state[i] = n[i];
}

// Without noise, a run of close points can take N to 1e12. The rounding error of that N remains
// after N has decayed, and spoils the variances before the run. So a near-noiseless chain carries
// R, with N = R^T R. A point turns R into R L and one more row, h^T / sqrt(s), and Gram-Schmidt
// brings that back to d rows.
template <class Shape>
GRAMIAN_FLATTEN void smooth_variances_by_roots(const Shape shape, const Group& g,
                                               const StepArray& as, Group::AdjointVariances& out) {
  const Index d = shape.size;
  Square<Shape> r(d * d), next(d * d);  // transposed
  Column<Shape> row(d), w(d);
  const auto column_product = [&](Index i, Index j) {
    return fma(row[i], row[j], dot(shape, strided(r, i * d), strided(r, j * d)));
  };
  for (Index i = 0; i < d * d; ++i) r[i] = out.state[i];
  for (Index t = g.length - 1; t >= 0; --t) {
    const Vec *gains = g.gains[t], precision = *g.precisions[t], root = sqrt(precision);
    Vec *nk = out.nk[t], *updated = out.updated[t];
    shape.each([&](Index i) { w[i] = dot(shape, strided(r, i, d), strided(gains)); });
    out.inverse[t] = precision + dot(shape, strided(w), strided(w));
    shape.each([&](Index j) {
      nk[j] = dot(shape, strided(r, j * d), strided(w));
      row[j] = root * shape.h[j];
    });
    shape.observed_entries([&](Index j) {
      shape.each([&](Index i) { r[j * d + i] = fnma(w[i], shape.h[j], r[j * d + i]); });
    });
    if (!out.as_roots) {
      for_lower(shape, [&](Index i, Index j) {
        updated[i * d + j] = updated[j * d + i] = column_product(i, j);
      });
    }
    shape.each([&](Index c) {
      const Vec square = column_product(c, c);
      const Vec inverse = select(square < 1e-200, 0.0, Vec(1.0) / square), scale = sqrt(inverse);
      shape.between(0, c, [&](Index j) { next[j * d + c] = 0.0; });
      next[c * d + c] = square * scale;
      shape.between(c + 1, d, [&](Index j) {
        const Vec product = column_product(c, j), share = product * inverse;
        next[j * d + c] = product * scale;
        shape.each([&](Index i) { r[j * d + i] = fnma(share, r[c * d + i], r[j * d + i]); });
        row[j] = fnma(share, row[c], row[j]);
      });
    });
    shape.each([&](Index j) { shape.each([&](Index i) { r[j * d + i] = next[j * d + i]; }); });
    if (out.as_roots)
      for_lower(shape, [&](Index i, Index j) { updated[i * d + j] = r[i * d + j]; });
    apply_transition_to_all<true>(shape, as[t], r, d, 1);
  }
  for (Index i = 0; i < d * d; ++i) out.state[i] = r[i];
}

// With x = m + P r, the derivative by h is u x, and that by A is (r + h u) times the transpose of
// the previous point's x - r. It includes the change of Q = I - A A^T.
template <class Shape>
GRAMIAN_FLATTEN void differentiate_quadratic_with(const Shape shape, const Group& g, const Vec* u,
                                                  Group::Sensitivities& sums) {
  const Index d = shape.size;
  Column<Shape> earlier(d);
  shape.each([&](Index i) { earlier[i] = 0.0; });
  for (Index t = -1; t < g.length; ++t) {
    const Vec *x = g.means[t], *r = g.adjoints[t];
    if (t >= 0) {
      Vec* by_a = sums.transitions[t];
      shape.tiles([&](const auto& loops, Index first, Index offset) {
        loops.each([&](Index i) {
          const Vec adjoint = fma(shape.h[first + i], u[t], r[first + i]);
          Vec* row = by_a + offset + i * loops.size;
          loops.each([&](Index j) { row[j] = fma(adjoint, earlier[first + j], row[j]); });
        });
      });
      shape.observed_entries([&](Index i) { sums.h[i] = fma(u[t], x[i], sums.h[i]); });
      sums.noise = fma(u[t], u[t], sums.noise);
    }
    shape.each([&](Index i) { earlier[i] = x[i] - r[i]; });
  }
}

// The derivatives of -log det K / 2 are P N k - k by h, and N A (I - P) by A.
template <class Shape>
GRAMIAN_FLATTEN void differentiate_determinant_with(
    const Shape shape, const Group& g, const StepArray& as,
    const Group::AdjointVariances& adjoint_variances, Vec weight, Group::Sensitivities& sums) {
  const Index d = shape.size;
  Square<Shape> na(d * d);
  for (Index t = 0; t < g.length; ++t) {
    const Vec *n = adjoint_variances.updated[t], *w = adjoint_variances.nk[t];
    const Vec *earlier = g.covariances[t - 1], *p = g.covariances[t];
    Vec* by_a = sums.transitions[t];
    shape.each([&](Index i) { shape.each([&](Index j) { na[i * d + j] = n[i * d + j]; }); });
    apply_transition_to_all<true>(shape, as[t], na, 1, d);
    shape.tiles([&](const auto& loops, Index first, Index offset) {
      loops.each([&](Index i) {
        const auto na_row = strided(na, (first + i) * d);
        Vec* row = by_a + offset + i * loops.size;
        loops.each([&](Index j) {
          const Vec entry =
              na_row(first + j) - dot(shape, na_row, strided(earlier, (first + j) * d));
          row[j] = fma(weight, entry, row[j]);
        });
      });
    });
    shape.observed_entries([&](Index i) {
      sums.h[i] = fma(weight, dot(shape, strided(p, i * d), strided(w)) - g.gains[t][i], sums.h[i]);
    });
    sums.noise = fnma(weight, adjoint_variances.inverse[t], sums.noise);
  }
}

}  // namespace

void Group::smooth_variances(AdjointVariances& out) const {
  with_shape(chain, [&](const auto& shape) {
    chain.near_noiseless() ? smooth_variances_by_roots(shape, *this, a_, out)
                           : smooth_variances_with(shape, *this, a_, out);
  });
}

double Group::inverse_trace(const AdjointVariances& adjoint_variances) const {
  Vec sum = 0.0;
  for (Index t = 0; t < length; ++t) {
    const Vec diagonal = select(*noise_[t] < kPadding, *noise_[t] + chain.signal, 0.0);
    sum = fma(diagonal, max(abs(adjoint_variances.inverse[t]), *precisions[t]), sum);
  }
  return sum.sum();
}

void Group::smooth_variances(const Boundaries& boundaries, AdjointVariances& out) const {
  load(boundaries.adjoint_variance(boundary + 1), out.state.data());
  smooth_variances(out);
}

Group::Sensitivities::Sensitivities(const Chain& chain)
    : transitions(chain.length, chain.form.entries()), h(chain.d) {
  std::fill_n(doubles(transitions[0]), chain.length * chain.form.entries() * kWidth, 0.0);
  std::fill_n(doubles(h.data()), chain.d * kWidth, 0.0);
}

void Group::differentiate_quadratic(const Vec* u, Sensitivities& sums) const {
  with_shape(chain,
             [&](const auto& shape) { differentiate_quadratic_with(shape, *this, u, sums); });
}

void Group::differentiate_determinant(const AdjointVariances& adjoint_variances, double weight,
                                      Sensitivities& sums) const {
  with_shape(chain, [&](const auto& shape) {
    differentiate_determinant_with(shape, *this, a_, adjoint_variances, weight, sums);
  });
}

}  // namespace gramian::state_space
