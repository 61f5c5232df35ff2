#include "gramian/linalg/cholesky.hpp"

#include <cmath>

#include "gramian/linalg/product.hpp"
#include "gramian/linalg/symmetric.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/errors.hpp"
#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// Whether flushing subnormal numbers to zero loses nothing on the scale of these variances.
bool is_zero_row_and_column(ConstMatrix a, Index i) {
  for (Index j = 0; j < a.rows; ++j) {
    if (a(std::max(i, j), std::min(i, j)) != 0) return false;
  }
  return true;
}

// llt() for a matrix whose rows are all zero wherever `diagonal` is.
Breakdown factor_nonzero_rows(Matrix a, const double* diagonal, double* reciprocals) {
  for (Index i = 0; i < a.rows; ++i) {
    if (diagonal[i] != 0) continue;
    if (!is_zero_row_and_column(a, i)) return i;
    a(i, i) = 1;
  }
  const Breakdown pivot = llt(a, reciprocals);
  for (Index i = 0; i < a.rows; ++i) {
    if (diagonal[i] == 0) a(i, i) = reciprocals[i] = 0;
  }
  return pivot;
}

}  // namespace

double factor_jittered(FillLower fill, Ladder ladder, const double* scale, Matrix l,
                       double* reciprocals) {
  const Index n = l.rows;
  const Scratch diagonal(n);
  return least_jitter(ladder, [&](double jitter) {
    fill(l);
    for (Index i = 0; i < n; ++i) {
      diagonal[i] = l(i, i) += jitter * (scale != nullptr ? scale[i] : l(i, i));
    }
    const auto mode = FloatMode::flushing(n > kLanes && far_from_subnormal(diagonal.data(), n));
    if (const Breakdown pivot = factor_nonzero_rows(l, diagonal.data(), reciprocals)) return pivot;
    return check_min_eigenvalue(n, diagonal.data(), reciprocals, 0, [&](double* b) {
      solve_lower({l, reciprocals}, b);
      solve_upper({l, reciprocals}, b);
    });
  });
}

void colour(ConstMatrix z, ConstMatrix c, const double* scale, Matrix out) {
  const Index n = c.rows, stride = padded_stride(n), strip = 2 * kBreadth;
  const Buffer storage(n * stride), reciprocals(n);
  const Matrix l(storage.data(), n, n, stride);
  factor_jittered([&](Matrix lower) { read_symmetric(c, kEpsilon, lower); }, {}, scale, l,
                  reciprocals.data());
  for (Index j = 0; j < n; j += strip) {
    const Index width = std::min(strip, n - j), depth = j + width;
    zero_upper(l.block(j, j, width, width));
    multiply(z.middle_cols(0, depth), l.block(j, 0, width, depth).transposed(),
             out.middle_cols(j, width), Update::kSet);
  }
}

Cholesky::Cholesky(ConstMatrix l) : block_rows_{{nullptr, l}}, reciprocals_(l.rows) {
  can_flush_ = true;
  for (Index i = 0; i < l.rows; ++i) {
    const double squared_pivot = l(i, i) * l(i, i);
    reciprocals_[i] = l(i, i) > 0 ? 1 / l(i, i) : 0;
    can_flush_ = can_flush_ && far_from_subnormal(&squared_pivot, 1);
  }
}

Matrix Cholesky::add_block_row(Index first, Index end) {
  const Index stride = padded_stride(end);
  auto storage = std::make_shared<Buffer>((end - first) * stride);
  const Matrix rows(storage->data(), end - first, end, stride);
  block_rows_.push_back({std::move(storage), rows});
  return rows;
}

Cholesky Cholesky::extended(Index n, FillRows fill, const double* noise, Ladder ladder) const {
  const Index old = size();
  if (n == old) return *this;
  if (old > 0) {
    // Block rows at least halve in height, so there are few, and a row is seldom copied: the
    // logarithmic method of Bentley and Saxe (1980).
    Cholesky grown = *this;
    Index first = old;
    while (!grown.block_rows_.empty() && grown.block_rows_.back().rows.rows < 2 * (n - first)) {
      first = grown.block_rows_.back().first();
      grown.block_rows_.pop_back();
    }
    const Matrix rows = grown.add_block_row(first, n);
    for (const BlockRow& block_row : block_rows_) {
      if (block_row.first() < first) continue;
      copy(block_row.rows,
           rows.block(block_row.first() - first, 0, block_row.rows.rows, block_row.end()));
    }
    if (!grown.append(*this, n, fill, noise, ladder, rows.middle_rows(old - first, n - old))) {
      return grown;
    }
    ladder.floor = std::max(ladder.floor, jitter_);
  }
  Cholesky fresh;
  const Matrix rows = fresh.add_block_row(0, n);
  least_jitter(ladder, [&](double jitter) {
    fresh.jitter_ = jitter;
    return fresh.append(Cholesky(), n, fill, noise, ladder, rows);
  });
  return fresh;
}

// Computes `rows`, the part of the last block row that follows the rows of `head`.
Breakdown Cholesky::append(const Cholesky& head, Index n, FillRows fill, const double* noise,
                           Ladder ladder, Matrix rows) {
  const Index old = head.size(), m = n - old;
  reciprocals_.resize(n);
  diagonal_.resize(n);
  fill(old, rows);
  const Matrix left = rows.middle_cols(0, old), diagonal_block = rows.middle_cols(old, m);
  for (Index i = 0; i < m; ++i) {
    diagonal_[old + i] = diagonal_block(i, i) =
        (diagonal_block(i, i) + noise[old + i]) * (1 + jitter_);
    if (std::isfinite(diagonal_block(i, i))) continue;
    throw std::invalid_argument(message("the kernel's variance overflows at point ", old + i));
  }
  can_flush_ = far_from_subnormal(diagonal_.data(), n);
  const auto mode = FloatMode::flushing(can_flush_);
  if (old > 0) {
    head.solve(left.transposed(), Solve::kLower);
    multiply(left, left.transposed(), diagonal_block, Update::kSubtract, 0);
  }
  if (const Breakdown pivot =
          factor_nonzero_rows(diagonal_block, &diagonal_[old], &reciprocals_[old])) {
    return old + *pivot;
  }
  double noise_share = 1;
  for (Index i = 0; i < n; ++i) {
    if (diagonal_[i] > 0) noise_share = std::min(noise_share, noise[i] / diagonal_[i] + jitter_);
  }
  return check_min_eigenvalue(
      n, diagonal_.data(), reciprocals_.data(), noise_share,
      [&](double* b) { solve(b, Solve::kBoth); }, ladder.trusts_noise);
}

double Cholesky::logdet() const {
  double total = 0;
  for (const double reciprocal : reciprocals_) total -= reciprocal > 0 ? std::log(reciprocal) : 0;
  return 2 * total;
}

// Block substitution with the rows and columns from `top`. part(first, count) gives those rows of
// the right-hand side, counted from `top`, and subtract(a, x, y) does y -= a x on such parts.
template <class Part, class Subtract>
void Cholesky::substitute(Index top, Solve which, const Part& part,
                          const Subtract& subtract) const {
  const auto step = [&](const BlockRow& block_row, bool forward) {
    const Index first = std::max(top, block_row.first()), count = block_row.end() - first;
    if (count <= 0) return;
    const ConstMatrix rows = block_row.rows.middle_rows(first - block_row.first(), count);
    const ConstMatrix left = rows.middle_cols(top, first - top);
    const Triangle triangle{rows.middle_cols(first, count), reciprocals_.data() + first};
    const auto before = part(0, first - top), own = part(first - top, count);
    if (forward) {
      if (first > top) subtract(left, before, own);
      solve_lower(triangle, own);
    } else {
      solve_upper(triangle, own);
      if (first > top) subtract(left.transposed(), own, before);
    }
  };
  if (which != Solve::kUpper) {
    for (const BlockRow& block_row : block_rows_) step(block_row, true);
  }
  if (which != Solve::kLower) {
    for (auto block_row = block_rows_.rbegin(); block_row != block_rows_.rend(); ++block_row)
      step(*block_row, false);
  }
}

void Cholesky::solve(Panels b, Solve which) const {
  substitute(
      size() - b.rows, which, [&](Index first, Index count) { return b.middle_rows(first, count); },
      [](ConstMatrix a, Panels x, Panels y) { multiply(a, x, y, Update::kSubtract); });
}

void Cholesky::solve(double* b, Solve which) const {
  substitute(0, which, [&](Index first, Index) { return b + first; }, subtract_product);
}

void Cholesky::solve(Matrix b, Solve which) const {
  const Index n = size();
  constexpr Index kMostSolvedAsVectors = 2;  // a panel would be mostly padding
  if (b.cols <= kMostSolvedAsVectors) {
    const Scratch vector(n);
    for (Index j = 0; j < b.cols; ++j) {
      for (Index i = 0; i < n; ++i) vector[i] = b(i, j);
      solve(vector.data(), which);
      for (Index i = 0; i < n; ++i) b(i, j) = vector[i];
    }
    return;
  }
  parallel_ranges(b.cols, solve_width(n, b.cols), 1.0 * n * n * b.cols, [&](Index j, Index width) {
    const Scratch buffer(Panels::size(n, width));
    const Panels packed = pack(b.middle_cols(j, width), buffer.data());
    solve(packed, which);
    unpack(packed, b.middle_cols(j, width));
  });
}

// A block wastes work on the zeros of its own diagonal block, so it is kept narrow beside n.
Index Cholesky::inverse_width() const {
  constexpr Index kFewestBlocks = 24;
  return std::min(kBreadth, round_up(size() / kFewestBlocks + 1, kLanes));
}

void Cholesky::for_inverse_blocks(Solve which, FunctionRef<void(Index, Panels)> use) const {
  const Index n = size();
  const auto mode = FloatMode::flushing(can_flush_);
  parallel_ranges(n, inverse_width(), (0.6 * n + 100) * n * n, [&](Index j, Index width) {
    const Scratch buffer(Panels::size(n - j, width));
    const Panels block = Panels::packed(buffer.data(), n - j, width);
    std::fill_n(block.data, Panels::size(n - j, width), 0.0);
    for (Index i = 0; i < width; ++i) block(i, i) = 1;
    solve(block, which);
    use(j, block);
  });
}

void Cholesky::copy_to(Matrix l) const {
  for (const BlockRow& block_row : block_rows_) {
    copy(block_row.rows, l.block(block_row.first(), 0, block_row.rows.rows, block_row.end()));
  }
  zero_upper(l);
}

// Wide blocks reuse L best, but there must be enough of them to share out evenly.
Index solve_width(Index n, Index total) {
  const Index widest = n < kDepth ? 2 * kLanes : kBreadth;
  const Index blocks = round_up(std::max<Index>(1, ceil_div(total, widest)), 4);
  return std::max(kLanes, round_up(ceil_div(total, blocks), kLanes));
}

}  // namespace gramian
