#include "gramian/solvers/inducing.hpp"

#include <cmath>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/dense.hpp"

namespace gramian::inducing {
namespace {

// Rows that are prepared together, and that a Custom function is asked for at once.
constexpr Index kChunkRows = 8 * kDepth;

// A residual variance that rounding takes below zero by this share of the noise has swamped it.
constexpr double kMaxRoundingInNoise = 0.1;

// Flushes subnormal numbers to zero if that loses nothing on the scale of this factor.
FloatMode flushing_for(ConstMatrix l) {
  bool safe = true;
  for (Index i = 0; i < l.rows; ++i) safe = safe && l(i, i) > 1e-70 && l(i, i) < 1e70;
  return FloatMode::flushing(safe);
}

// Few points leave too little work in a chunk to share out, so each thread then takes its own rows.
struct RowPartition {
  RowPartition(const Points& z, Index rows)
      : total(rows),
        by_rows(z.size() <= kDepth && z.kernel().functions().empty() && rows > 2 * kDepth),
        chunk(by_rows ? kDepth : kChunkRows),
        size(by_rows ? kDepth * std::min<Index>(4, 1 + rows / (8 * kDepth)) : rows + 1),
        count(std::max<Index>(1, ceil_div(rows, size))),
        flops((z.kernel().cost() + 2.0 * z.size()) * z.size() * rows) {}

  // Calls use(part, first, rows) for each chunk.
  void for_chunks(FunctionRef<void(Index, Index, Index)> use) const {
    parallel_ranges(total, size, flops, [&](Index begin, Index rows) {
      for (Index first = begin; first < begin + rows; first += chunk)
        use(begin / size, first, std::min(chunk, begin + rows - first));
    });
  }

  Index total;
  bool by_rows;
  Index chunk, size, count;
  double flops;
};

// Some rows of x, and their covariances with z.
struct RowChunk {
  RowChunk(const Points& z, ConstMatrix root, ConstMatrix x, Wanted wanted = Wanted::kValues)
      : l(root), m(z.size()), points(z.shared_kernel(), x), view(z, points, wanted) {}

  Index size() const { return points.size(); }
  Index strip_width() const { return solve_width(m, size()); }

  // Calls use(j, k), threaded, with packed strips k of k(z, points) that start at column j.
  void for_strips(FunctionRef<void(Index, Panels)> use) const {
    const auto mode = flushing_for(l);
    const double flops = (view.kernel().cost() + m) * m * size();
    parallel_ranges(size(), strip_width(), flops, [&](Index j, Index width) {
      const Scratch storage(Panels::size(m, width));
      const Panels k = Panels::packed(storage.data(), m, width);
      view.block(0, j, k);
      use(j, k);
    });
  }

  ConstMatrix l;
  Index m;
  Points points;
  GramView view;
};

// Sets a = a diag(scale). `scale` has an entry for each lane of the packed a, spare ones too.
void scale_columns(Panels a, const double* scale) {
  for (Index j = 0; j < a.cols; j += kLanes) {
    for (Index i = 0; i < a.rows; ++i) {
      double* row = a.at(i, j);
      for (Index v = 0; v < kLanes; v += kWidth) {
        (Vec::load(row + v) * Vec::load(scale + j + v)).store(row + v);
      }
    }
  }
}

// column_dots for packed matrices.
void panel_dots(Panels a, Panels b, double* out) {
  for (Index j = 0; j < a.cols; j += kLanes) column_dots(a.panel(j), b.panel(j), out + j);
}

// (inner^-1 l^-1 k(z, q))^T, in `storage`.
Matrix twice_whitened(const Points& z, ConstMatrix l, ConstMatrix inner, const Points& q,
                      Buffer& storage) {
  const Matrix rows = dense::whitened(Cholesky(l), z, q, storage);
  const auto mode = flushing_for(l);
  Cholesky(inner).solve(rows.transposed(), Solve::kLower);
  return rows;
}

}  // namespace

Breakdown factor(const Points& z, double ridge, Matrix l) {
  gram_symmetric(z, l);
  for (Index i = 0; i < l.rows; ++i) l(i, i) *= 1 + ridge;
  const Scratch reciprocals(l.rows);
  const Breakdown pivot = llt(l, reciprocals.data());
  zero_upper(l);
  return pivot;
}

bool are_independent(const Points& z) {
  constexpr double kMinRelativeVariance = 1e-6;
  const Index m = z.size();
  const Scratch storage(m * padded_stride(m)), prior(m), precisions(m);
  const Matrix l(storage.data(), m, m, padded_stride(m));
  gram_diagonal(z, prior.data());
  if (factor(z, 0, l)) return false;
  dense::inverse_diagonal(Cholesky(l), precisions.data());
  for (Index i = 0; i < m; ++i) {
    if (!(kMinRelativeVariance * prior[i] * precisions[i] < 1)) return false;
  }
  return true;
}

bool factor_inner(const double* triangle, Matrix s, Matrix inner) {
  for (Index i = 0; i < s.rows; triangle += ++i) std::copy_n(triangle, i + 1, s.at(i));
  mirror_lower(s);
  const auto fill_lower = [&](Matrix a) {
    copy(s, a);
    for (Index i = 0; i < a.rows; ++i) a(i, i) += 1;
  };
  const Scratch reciprocals(s.rows);
  const double jitter = factor_jittered(fill_lower, {}, nullptr, inner, reciprocals.data());
  zero_upper(inner);
  return jitter == 0;
}

// V N^-1/2 has no units, and its rows shrink as the pivots of l do. So s is accurate entry by
// entry, where l^-1 (k(z, x) N^-1 k(x, z)) l^-T would square the condition number.
void sums(const Points& z, ConstMatrix l, Rows rows, double* triangle, Matrix p,
          double* explained) {
  const Index m = z.size(), c = rows.b.cols, width = padded_stride(m + c);
  const Cholesky root(l);
  const RowPartition partition(z, rows.x.rows);
  const Scratch partial(partition.count * m * width);
  const auto sums_of = [&](Index part) {
    return Matrix(partial.data() + part * m * width, m, width);
  };
  if (rows.x.rows == 0) fill(sums_of(0), 0);
  partition.for_chunks([&](Index part, Index first, Index count) {
    const RowChunk chunk(z, l, rows.x.middle_rows(first, count));
    const Scratch storage((m + c) * padded_stride(count));
    const Matrix v(storage.data(), m, count, padded_stride(count)), b = v.middle_rows(m, c);
    chunk.for_strips([&](Index j, Panels k) {
      root.solve(k, Solve::kLower);
      column_squares(k, explained + first + j);
      double scale[kBreadth] = {};
      for (Index i = 0; i < k.cols; ++i) {
        scale[i] = 1 / std::sqrt(rows.noise[first + j + i]);
        for (Index t = 0; t < c; ++t) b(t, j + i) = scale[i] * rows.b(first + j + i, t);
      }
      scale_columns(k, scale);
      unpack(k, v.middle_cols(j, k.cols));
    });
    const auto mode = flushing_for(l);
    const Update how = first == part * partition.size ? Update::kSet : Update::kAdd;
    multiply(v, v.transposed(), sums_of(part).middle_cols(0, m), how, 0);
    multiply(v, b.transposed(), sums_of(part).middle_cols(width - c, c), how);
  });
  for (Index i = 0; i < m; ++i) {
    double* total = sums_of(0).at(i);
    for (Index part = 1; part < partition.count; ++part) {
      const double* own = sums_of(part).at(i);
      for (Index j = 0; j <= i; ++j) total[j] += own[j];
      for (Index j = width - c; j < width; ++j) total[j] += own[j];
    }
    triangle = std::copy_n(total, i + 1, triangle);
    std::copy_n(total + width - c, c, p.at(i));
  }
}

void explained_variances(const Points& z, ConstMatrix l, ConstMatrix x, double* explained) {
  const Cholesky root(l);
  RowPartition(z, x.rows).for_chunks([&](Index, Index first, Index count) {
    RowChunk(z, l, x.middle_rows(first, count)).for_strips([&](Index j, Panels k) {
      root.solve(k, Solve::kLower);
      column_squares(k, explained + first + j);
    });
  });
}

void whitened_rows(const Points& z, ConstMatrix l, ConstMatrix x, Matrix out) {
  const Cholesky root(l);
  RowPartition(z, x.rows).for_chunks([&](Index, Index first, Index count) {
    RowChunk(z, l, x.middle_rows(first, count)).for_strips([&](Index j, Panels k) {
      root.solve(k, Solve::kLower);
      unpack(k, out.middle_rows(first + j, k.cols).transposed());
    });
  });
}

void pull_back_whitened(const Points& z, ConstMatrix l, ConstMatrix x, ConstMatrix adjoint,
                        double* gradient) {
  const Index count = z.kernel().parameter_count();
  const Cholesky root(l);
  const auto mode = flushing_for(l);
  for (Index first = 0; first < x.rows; first += kChunkRows) {
    const Index rows = std::min(kChunkRows, x.rows - first);
    const RowChunk chunk(z, l, x.middle_rows(first, rows), Wanted::kByParameters);
    const Index m = chunk.m, width = chunk.strip_width();
    std::vector<double> partial(ceil_div(rows, width) * count);
    parallel_ranges(rows, width, (z.kernel().cost() + m) * m * rows, [&](Index j, Index cols) {
      const Scratch storage(Panels::size(m, cols));
      const Panels weights =
          pack(adjoint.middle_rows(first + j, cols).transposed(), storage.data());
      root.solve(weights, Solve::kUpper);
      chunk.view.pull_back_strip(j, weights, partial.data() + j / width * count);
    });
    for (std::size_t k = 0; k < partial.size(); ++k) gradient[k % count] += partial[k];
  }
}

void solved_squares(ConstMatrix l, ConstMatrix rows, double* out) {
  const Cholesky root(l);
  const auto mode = flushing_for(l);
  const double flops = 1.0 * l.rows * l.rows * rows.rows;
  parallel_ranges(rows.rows, solve_width(l.rows, rows.rows), flops, [&](Index j, Index cols) {
    const Scratch storage(Panels::size(l.rows, cols));
    const Panels strip = pack(rows.middle_rows(j, cols).transposed(), storage.data());
    root.solve(strip, Solve::kLower);
    column_squares(strip, out + j);
  });
}

TraceTerms trace_terms(Index n, const double* prior, const double* noise, const double* resolved,
                       const double* explained, double weight) {
  using Values = Eigen::Map<const Eigen::ArrayXd>;
  TraceTerms total;
  for (Index first = 0; first < n; first += kDepth) {  // short sums lose fewer digits
    const auto part = [&](const double* all) {
      return Values(all + first, std::min(kDepth, n - first));
    };
    const auto left = part(prior) - part(explained);
    total.logdet += part(resolved).log().sum();
    total.trace += (left / part(resolved)).sum();
    total.prior += (part(prior) * weight).sum();
    total.unexplained += (left.max(0.0) * weight).sum();
    total.unresolved +=
        (part(noise) < part(resolved) || left < -kMaxRoundingInNoise * part(noise)).count();
  }
  return total;
}

void pull_back_rows(const Points& z, ConstMatrix l, Rows rows, BoundAdjoint adjoint,
                    double* gradient, double* squares, double* explained) {
  const Index m = z.size(), c = rows.b.cols, count = z.kernel().parameter_count();
  const Cholesky root(l);
  const RowPartition partition(z, rows.x.rows);
  std::vector<double> totals(partition.count * count);
  partition.for_chunks([&](Index part, Index first, Index length) {
    const RowChunk chunk(z, l, rows.x.middle_rows(first, length), Wanted::kByParameters);
    std::vector<double> partial(ceil_div(chunk.size(), chunk.strip_width()) * count);
    chunk.for_strips([&](Index j, Panels k) {
      const Index at = first + j, size = Panels::size(m, k.cols);
      const Scratch first_space(size), second_space(size), small(Panels::size(c, k.cols));
      const Panels v = adjoint.whitened ? Panels::packed(first_space.data(), m, k.cols) : k;
      if (adjoint.whitened) {
        std::copy_n(k.data, size, v.data);
        root.solve(v, Solve::kLower);
      }
      double precision[kBreadth] = {};
      for (Index i = 0; i < k.cols; ++i) precision[i] = 1 / rows.noise[at + i];
      const Panels alpha = pack(rows.b.middle_rows(at, k.cols).transposed(), small.data());
      multiply(adjoint.u.transposed(), v, alpha, Update::kSubtract);
      scale_columns(alpha, precision);
      column_squares(alpha, squares + at);

      const Panels weights = Panels::packed(second_space.data(), m, k.cols);
      std::fill_n(weights.at(0, k.cols - 1), m * kLanes, 0.0);  // for the spare lanes
      multiply(adjoint.t, v, weights, Update::kSet);
      scale_columns(weights, precision);
      panel_dots(k, weights, explained + at);
      multiply(adjoint.beta, alpha, weights, Update::kAdd);
      chunk.view.pull_back_strip(j, weights, partial.data() + j / chunk.strip_width() * count);
    });
    for (std::size_t k = 0; k < partial.size(); ++k) totals[part * count + k % count] += partial[k];
  });
  for (std::size_t k = 0; k < totals.size(); ++k) gradient[k % count] += totals[k];
}

void predict(const Points& z, ConstMatrix l, ConstMatrix inner, ConstMatrix q, ConstMatrix beta,
             Matrix means, double* variances) {
  const Cholesky root(l), inner_root(inner);
  dense::predict(root, z, q, beta, means, variances, {nullptr, 0, 0}, &inner_root);
}

// The covariance given exact values at z, plus that due to the posterior of those values.
void covariance(const Points& z, ConstMatrix l, ConstMatrix inner, const Points& q,
                const Points& q2, Matrix out) {
  const bool same = &q == &q2;
  dense::covariance(Cholesky(l), z, q, q2, out);
  Buffer first, second;
  const Matrix left = twice_whitened(z, l, inner, q, first);
  const Matrix right = same ? left : twice_whitened(z, l, inner, q2, second);
  const auto mode = flushing_for(l);
  multiply(left, right.transposed(), out, Update::kAdd, same ? 0 : kWhole);
  if (same) mirror_lower(out);
}

}  // namespace gramian::inducing
