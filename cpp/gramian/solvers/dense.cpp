#include "gramian/solvers/dense.hpp"

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::dense {
namespace {

constexpr Index kQueriesAtOnce = 24576;
// A Custom function is asked for so many entries at once, which stay in cache, but for enough
// queries that the threads can share them.
constexpr Index kCustomEntries = Index{1} << 18, kFewestCustomQueries = 256;

double remaining(double prior, double explained) {
  return std::max(prior - std::max(explained, 0.0), 0.0);
}

// Too few queries to fill the lanes: each is a vector, solved by all threads together.
void predict_few(const Cholesky& factor, const Points& x, const Points& q, ConstMatrix alpha,
                 Matrix means, double* variances, Matrix weights, const Cholesky* inner) {
  const Index n = x.size();
  const Scratch storage(q.size() * n);
  const Matrix cross(storage.data(), q.size(), n);
  gram(q, x, cross);
  fill(means, 0);
  for (Index j = 0; j < q.size(); ++j) {
    double* column = cross.at(j);
    if (alpha.cols == 1) {
      means(j, 0) = dot(alpha.data, column, n);
    } else {
      subtract_product(alpha.transposed(), column, means.at(j));
      for (Index c = 0; c < means.cols; ++c) means(j, c) = 0 - means(j, c);
    }
    if (variances == nullptr) continue;
    const auto mode = FloatMode::flushing(factor.can_flush());
    factor.solve(column, Solve::kLower);
    double explained = dot(column, column, n);
    if (inner != nullptr) {
      inner->solve(column, Solve::kLower);
      explained -= dot(column, column, n);
    }
    variances[j] = remaining(variances[j], explained);
    if (weights.rows == 0) continue;
    factor.solve(column, Solve::kUpper);
    copy({column, n, 1}, weights.middle_cols(j, 1));
  }
}

// Each task builds its block of k* already packed, and solves it in place.
void predict_many(const Cholesky& factor, const Points& x, const Points& q, ConstMatrix alpha,
                  Matrix means, double* variances, Matrix weights, const Cholesky* inner) {
  const Index n = x.size(), m = q.size(), c = alpha.cols;
  const GramView view(x, q);
  const double flops = (x.kernel().cost() + 2.0 * c + (variances != nullptr ? n : 0)) * n * m;
  const Index height = variances != nullptr ? n : std::min(n, kDepth);
  parallel_ranges(m, solve_width(height, m), flops, [&](Index j, Index width) {
    const Scratch cross(Panels::size(height, width)), products(Panels::size(c, width));
    const Panels whole = Panels::packed(cross.data(), height, width);
    const Panels sums = Panels::packed(products.data(), c, width);
    std::fill_n(sums.data, Panels::size(c, width), 0.0);
    for (Index i = 0; i < n; i += kDepth) {
      const Index rows = std::min(kDepth, n - i);
      const Panels block = whole.middle_rows(variances != nullptr ? i : 0, rows);
      view.block(i, j, block);
      multiply(alpha.middle_rows(i, rows).transposed(), block, sums, Update::kAdd);
    }
    unpack(sums, means.middle_rows(j, width).transposed());
    if (variances == nullptr) return;
    const auto mode = FloatMode::flushing(factor.can_flush());
    double explained[kBreadth];
    factor.solve(whole, Solve::kLower);
    column_squares(whole, explained);
    if (inner != nullptr) {
      double unknown[kBreadth];
      inner->solve(whole, Solve::kLower);
      column_squares(whole, unknown);
      for (Index k = 0; k < width; ++k) explained[k] -= unknown[k];
    }
    for (Index k = 0; k < width; ++k) variances[j + k] = remaining(variances[j + k], explained[k]);
    if (weights.rows == 0) return;
    factor.solve(whole, Solve::kUpper);
    unpack(whole, weights.middle_cols(j, width));
  });
}

}  // namespace

void weigh_inverse(ConstMatrix alpha, double weight, Panels w) {
  const Scratch packed(Panels::size(alpha.cols, w.cols));
  const Vec negated = -weight;
  for (Index k = 0; k < Panels::size(w.rows, w.cols); k += kWidth) {
    (Vec::load(w.data + k) * negated).store(w.data + k);
  }
  multiply(alpha, pack(alpha.middle_rows(0, w.cols).transposed(), packed.data()), w, Update::kAdd);
}

Cholesky factor(const Cholesky& head, const Points& x, const double* noise, Ladder ladder) {
  return head.extended(
      x.size(), [&](Index first, Matrix rows) { gram_lower(x, first, rows); }, noise, ladder);
}

Cholesky factor(ConstMatrix k, const double* noise, Ladder ladder) {
  return Cholesky().extended(k.rows, [&](Index, Matrix rows) { copy(k, rows); }, noise, ladder);
}

void predict(const Cholesky& factor, const Points& x, ConstMatrix q, ConstMatrix alpha,
             Matrix means, double* variances, Matrix weights, const Cholesky* inner) {
  if (x.size() == 0 && variances == nullptr) return fill(means, 0);
  const Index step =
      x.kernel().functions().empty()
          ? kQueriesAtOnce
          : std::clamp(kCustomEntries / (x.size() + 1), kFewestCustomQueries, kQueriesAtOnce);
  for (Index j = 0; j < q.rows; j += step) {
    const Points queries(x.shared_kernel(), q.middle_rows(j, std::min(step, q.rows - j)));
    double* own = variances != nullptr ? variances + j : nullptr;
    if (own != nullptr) gram_diagonal(queries, own);
    (queries.size() <= kFewQueries ? predict_few : predict_many)(
        factor, x, queries, alpha, means.middle_rows(j, queries.size()), own,
        weights.middle_cols(weights.rows > 0 ? j : 0, queries.size()), inner);
  }
}

Matrix whitened(const Cholesky& factor, const Points& x, const Points& q, Buffer& storage) {
  const Index stride = padded_stride(x.size());
  storage = Buffer(q.size() * stride);
  const Matrix rows(storage.data(), q.size(), x.size(), stride);
  gram(q, x, rows);
  const auto mode = FloatMode::flushing(factor.can_flush());
  factor.solve(rows.transposed(), Solve::kLower);
  return rows;
}

void covariance(const Cholesky& factor, const Points& x, const Points& q, const Points& q2,
                Matrix out) {
  const bool same = &q == &q2;
  same ? gram_symmetric(q, out) : gram(q, q2, out);
  if (x.size() == 0) return;
  Buffer first, second;
  const Matrix left = whitened(factor, x, q, first);
  const Matrix right = same ? left : whitened(factor, x, q2, second);
  const auto mode = FloatMode::flushing(factor.can_flush());
  multiply(left, right.transposed(), out, Update::kSubtract, same ? 0 : kWhole);
  if (same) mirror_lower(out);
}

// Half the sum of (alpha alpha^T - weight K^-1) times dK, entry by entry. Each block of K^-1 is
// used as soon as it is made, so neither it nor dK is ever stored.
void gradient(const Cholesky& factor, const Points& x, ConstMatrix alpha, double weight,
              double* out, double* by_noise) {
  const Index n = x.size(), count = x.kernel().parameter_count(), width = factor.inverse_width();
  const GramView view(x, x, Wanted::kByParameters);
  std::vector<double> partial(ceil_div(n, width) * (count + 1));
  factor.for_inverse_blocks(Solve::kBoth, [&](Index j, Panels w) {
    double* own = &partial[j / width * (count + 1)];
    weigh_inverse(alpha.middle_rows(j, w.rows), weight, w);
    const Scratch sums(count * kLanes);
    std::fill_n(sums.data(), count * kLanes, 0.0);
    for (Index c = 0; c < w.cols; c += kLanes) {
      // Entries below the diagonal stand for their mirror images too.
      for (Index r = c; r < std::min(w.cols, c + kLanes); ++r) {
        std::fill(&w(r, r) + 1, w.at(r, c) + kLanes, 0.0);
        own[count] += w(r, r) *= 0.5 * (1 + factor.jitter());
        if (by_noise != nullptr) by_noise[j + r] = w(r, r);
      }
      view.pull_back(j + c, w.rows - c, j + c, w.at(c, c), {sums.data(), nullptr});
    }
    for (Index k = 0; k < count * kLanes; ++k) own[k / kLanes] += sums[k];
  });
  std::fill_n(out, count + 1, 0.0);
  for (std::size_t k = 0; k < partial.size(); ++k) out[k % (count + 1)] += partial[k];
}

void derivative_products(const Cholesky& factor, const Points& x, const double* v, Matrix out) {
  const Index n = x.size(), count = x.kernel().parameter_count();
  const GramView view(x, x, Wanted::kByParameters);
  parallel_ranges(n, kLanes, 2 * x.kernel().cost() * n * n, [&](Index j, Index width) {
    const Scratch weights(n * kLanes), sums(count * kLanes);
    for (Index i = 0; i < n; ++i) std::fill_n(&weights[i * kLanes], kLanes, v[i]);
    for (Index lane = 0; lane < width; ++lane) {
      out(j + lane, count) = weights[(j + lane) * kLanes + lane] *= 1 + factor.jitter();
    }
    std::fill_n(sums.data(), count * kLanes, 0.0);
    view.pull_back(0, n, j, weights.data(), {sums.data(), nullptr});
    copy(ConstMatrix(sums.data(), count, width, kLanes),
         out.block(j, 0, width, count).transposed());
  });
}

void inverse_diagonal(const Cholesky& factor, double* out) {
  factor.for_inverse_blocks(Solve::kLower, [&](Index j, Panels w) { column_squares(w, out + j); });
}

}  // namespace gramian::dense
