#include "gramian/solvers/grouped/levels.hpp"

#include <numeric>

#include "gramian/runtime/parallel.hpp"

namespace gramian::grouped {
namespace {

// Packing does not pay for a matrix with a side this short, unless the job is worth threads.
constexpr Index kThin = 3, kLargeJob = Index{1} << 17;

}  // namespace

Levels::Levels(const Index* level_of_row, Index rows, Index fewest)
    : level_of_(level_of_row, level_of_row + rows), place_of_(rows), order_(rows) {
  for (const Index level : level_of_) fewest = std::max(fewest, level + 1);
  starts_.assign(fewest + 1, 0);
  for (Index i = 0; i < rows; ++i) place_of_[i] = starts_[level_of_[i] + 1]++;
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (Index i = 0; i < rows; ++i) order_[starts_[level_of_[i]] + place_of_[i]] = i;
}

void Levels::gather(Index level, ConstMatrix all, Matrix part) const {
  const Index* members = rows(level);
  for (Index i = 0; i < part.rows; ++i) {
    for (Index j = 0; j < part.cols; ++j) part(i, j) = all(members[i], j);
  }
}

void Levels::scatter(Index level, ConstMatrix part, Matrix all, Update update) const {
  const Index* members = rows(level);
  const double sign = update == Update::kSubtract ? -1 : 1;
  for (Index i = 0; i < part.rows; ++i) {
    for (Index j = 0; j < part.cols; ++j) {
      double& entry = all(members[i], j);
      entry = (update == Update::kSet ? 0 : entry) + sign * part(i, j);
    }
  }
}

void for_levels(Index count, double flops, FunctionRef<void(Index)> body) {
  parallel_ranges(count, level_grain(count), flops, [&](Index first, Index size) {
    for (Index level = first; level < first + size; ++level) body(level);
  });
}

void product(ConstMatrix a, ConstMatrix b, Matrix c, Update update) {
  if (std::min({a.rows, a.cols, b.cols}) > kThin || a.rows * a.cols * b.cols > kLargeJob) {
    return multiply(a, b, c, update);
  }
  const double sign = update == Update::kSubtract ? -1 : 1;
  for (Index i = 0; i < c.rows; ++i) {
    double* out = c.at(i);
    if (update == Update::kSet) std::fill_n(out, c.cols, 0.0);
    if (a.cols < b.cols) {
      for (Index k = 0; k < a.cols; ++k) {
        const double factor = sign * a(i, k);
        for (Index j = 0; j < c.cols; ++j) out[j] += factor * b(k, j);
      }
      continue;
    }
    for (Index j = 0; j < c.cols; ++j) {
      double even = 0, odd = 0;
      Index k = 0;
      for (; k + 1 < a.cols; k += 2) even += a(i, k) * b(k, j), odd += a(i, k + 1) * b(k + 1, j);
      out[j] += sign * (even + odd + (k < a.cols ? a(i, k) * b(k, j) : 0));
    }
  }
}

void solve_triangular(ConstMatrix l, Matrix b, Solve which) {
  const Index n = l.rows;
  if (n > kThin) return Cholesky(l).solve(b, which);
  const bool forward = which == Solve::kLower;
  for (Index step = 0; step < n; ++step) {
    const Index i = forward ? step : n - 1 - step;
    const double reciprocal = 1 / l(i, i);
    for (Index j = 0; j < b.cols; ++j) {
      double entry = b(i, j);
      for (Index k = forward ? 0 : i + 1; k < (forward ? i : n); ++k) {
        entry -= (forward ? l(i, k) : l(k, i)) * b(k, j);
      }
      b(i, j) = entry * reciprocal;
    }
  }
}

void row_forms(Index rows, SparseView left, ConstMatrix middle, SparseView right, double* out) {
  const double pairs = 1.0 * left.starts[rows] * right.starts[rows] / (rows + 1);
  for_levels(rows, 40 * pairs, [&](Index i) {
    out[i] = 0;
    for (Index a = left.starts[i]; a < left.starts[i + 1]; ++a) {
      const double* row = middle.at(left.columns[a]);
      double sum = 0;
      for (Index b = right.starts[i]; b < right.starts[i + 1]; ++b) {
        sum += row[right.columns[b]] * right.values[b];
      }
      out[i] += left.values[a] * sum;
    }
  });
}

}  // namespace gramian::grouped
