#include "gramian/linalg/pivoted.hpp"

#include <cmath>

#include "gramian/linalg/product.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kRowsPerTask = 512;
constexpr Index kFirstCapacity = 48;
// The search for a low rank may stop early, from this rank on, if the residual decays too slowly.
constexpr Index kEarliestStop = 16;
// An exponential decay that will reach rounding level is below this well before half of max_rank.
constexpr double kMaxResidualAtHalfway = 1e-3;
// Once it is below a half, it also falls by more than this share while the rank doubles. Noise does
// not.
constexpr double kMinDecrease = 0.2;

// A block of pivots is found among candidates, one row in kRowsPerCandidate. It pays once the
// factor has kBlocksFromRank columns and kBlocksFromSize entries, and if it has at least
// kSmallestBlock pivots.
constexpr Index kRowsPerCandidate = 12;
constexpr Index kBlocksFromRank = 64, kBlocksFromSize = Index{1} << 20;
constexpr Index kSmallestBlock = 6, kLargestBlock = 48;

constexpr double kTieBreak = 1e-3;

using Column = FunctionRef<void(Index, double*)>;

struct Candidate {
  Index index = -1;
  double score = 0;

  bool beats(const Candidate& other) const {
    return score > other.score || (score == other.score && index < other.index);
  }
};

// What is left of the diagonal of some rows, and which of them is the next pivot.
struct ResidualDiagonal {
  std::vector<double> residual, weight;
  std::vector<double> converged_at;  // the residual at which a row is finished
  std::vector<Candidate> best;       // of each range

  explicit ResidualDiagonal(Index n)
      : residual(n), weight(n, 1.0), converged_at(n), best(ceil_div(n, kRowsPerTask)) {}
  Index size() const { return static_cast<Index>(residual.size()); }

  void search(Index first, Index count) {
    Candidate found;
    for (Index i = first; i < first + count; ++i) {
      const double score = residual[i] * weight[i];
      if (score > found.score && residual[i] > converged_at[i]) found = {i, score};
    }
    best[first / kRowsPerTask] = found;
  }

  Candidate next() const {
    Candidate found;
    for (const Candidate& candidate : best) {
      if (candidate.score > found.score) found = candidate;
    }
    return found;
  }

  // Finishes the last pivots.rows columns of f, given its rows at their pivots.
  void eliminate(Matrix f, ConstMatrix pivots) {
    const double flops = (8.0 * f.cols + 30) * f.rows * pivots.rows;
    parallel_ranges(f.rows, kRowsPerTask, flops, [&](Index first, Index count) {
      double* left = residual.data();
      for (Index t = 0, c = f.cols - pivots.rows; t < pivots.rows; ++t, ++c) {
        double* added = f.at(0, c);
        subtract_product(f.block(first, 0, count, c), pivots.at(t), added + first);
        const double reciprocal = 1 / pivots(t, c);
        for (Index i = first; i < first + count; ++i) {
          const double entry = added[i] *= reciprocal;
          left[i] = std::max(left[i] - entry * entry, 0.0);
        }
      }
      search(first, count);
    });
  }

  // Finishes the last column of f, which holds that of K, and writes the pivot's row to `row`.
  void take(Index pivot, Matrix f, double* row) {
    for (Index c = 0; c + 1 < f.cols; ++c) row[c] = f(pivot, c);
    row[f.cols - 1] = std::sqrt(residual[pivot]);
    residual[pivot] = 0;
    eliminate(f, {row, 1, f.cols});
  }
};

// The best rows, in their own order, and in `best_excluded` the best of all the others.
std::vector<Index> candidate_rows(const ResidualDiagonal& all, Candidate& best_excluded) {
  std::vector<Candidate> unfinished;
  unfinished.reserve(all.size());
  for (Index i = 0; i < all.size(); ++i) {
    if (all.residual[i] > all.converged_at[i])
      unfinished.push_back({i, all.residual[i] * all.weight[i]});
  }
  if (const Index count = all.size() / kRowsPerCandidate + 1;
      count < static_cast<Index>(unfinished.size())) {
    std::nth_element(unfinished.begin(), unfinished.begin() + count, unfinished.end(),
                     [](const Candidate& a, const Candidate& b) { return a.beats(b); });
    best_excluded = unfinished[count];
    unfinished.resize(count);
  }
  std::vector<Index> rows;
  rows.reserve(unfinished.size());
  for (const Candidate& candidate : unfinished) rows.push_back(candidate.index);
  std::sort(rows.begin(), rows.end());
  return rows;
}

// One pivot at a time reads the whole factor for each. But residuals only fall, so for as long as
// the best of the candidates beats what the other rows had at the start, it is the best of all, and
// they can be updated afterwards in one matrix product: a blocked form of Minoux's (1978) lazy
// greedy algorithm. Adds up to pivots.rows columns to f, in the space that follows it, and writes
// their pivots to `indices` and those rows of f to `pivots`.
void take_block(ResidualDiagonal& all, Matrix f, Column column, Matrix pivots,
                std::vector<Index>& indices) {
  Candidate best_excluded;
  const std::vector<Index> rows = candidate_rows(all, best_excluded);
  const Index size = static_cast<Index>(rows.size()), r = f.cols;
  const Scratch storage(padded_stride(size) * (r + pivots.rows));
  const Matrix part(storage.data(), size, r + pivots.rows, 1, padded_stride(size));
  const auto gather = [&](const double* from, double* to) {
    for (Index i = 0; i < size; ++i) to[i] = from[rows[i]];
  };
  parallel_for(r, 100.0 * size * r, [&](Index c) { gather(f.at(0, c), part.at(0, c)); });
  ResidualDiagonal candidates(size);
  gather(all.residual.data(), candidates.residual.data());
  gather(all.weight.data(), candidates.weight.data());
  gather(all.converged_at.data(), candidates.converged_at.data());
  parallel_ranges(size, kRowsPerTask, 0,
                  [&](Index first, Index count) { candidates.search(first, count); });

  Index taken = 0;
  for (; taken < pivots.rows; ++taken) {
    const Candidate next = candidates.next();
    if (next.index < 0 || best_excluded.beats({rows[next.index], next.score})) break;
    const Index pivot = indices.emplace_back(rows[next.index]), c = r + taken;
    column(pivot, f.at(0, c));
    gather(f.at(0, c), part.at(0, c));
    candidates.take(next.index, part.middle_cols(0, c + 1), pivots.at(taken));
    all.residual[pivot] = 0;
  }
  const Matrix added = f.middle_cols(r, taken);
  multiply(pivots.block(0, 0, taken, r), f.transposed(), added.transposed(), Update::kSubtract);
  all.eliminate(added, pivots.block(0, r, taken, taken));
}

// Makes room for `columns` in all, of which the first r are kept.
void reserve(Buffer& storage, Index stride, Index r, Index columns, Index max_rank) {
  if (columns * stride <= storage.size()) return;
  const Index wanted = std::max({kFirstCapacity, 3 * r, columns});
  Buffer larger((2 * wanted > max_rank ? max_rank : wanted) * stride);
  std::copy_n(storage.data(), r * stride, larger.data());
  storage = std::move(larger);
}

}  // namespace

Pivoted pivoted_cholesky(const std::vector<double>& diagonal, Column column, PivotRule rule) {
  const auto n = static_cast<Index>(diagonal.size());
  const Index stride = padded_stride(n);
  ResidualDiagonal all(n);
  for (Index i = 0; i < n; ++i) {
    all.residual[i] = std::max(diagonal[i], 0.0);
    all.converged_at[i] = rule.tolerance * diagonal[i];
    // A slight preference for early rows breaks the ties of a symmetric grid, which rounding would
    // otherwise break differently on each machine, and with them the draws that a seed gives.
    const double preference = 1 - kTieBreak * static_cast<double>(i) / static_cast<double>(n);
    if (rule.seek_low_rank && diagonal[i] > 0) all.weight[i] = preference / diagonal[i];
  }
  parallel_ranges(n, kRowsPerTask, 10.0 * n,
                  [&](Index first, Index count) { all.search(first, count); });

  Pivoted result;
  std::vector<Index>& indices = result.indices;
  std::vector<double> pivot_rows;
  const bool may_stop_early =
      rule.seek_low_rank && rule.max_rank < n && rule.max_rank / 2 > kEarliestStop;
  const Index halfway = may_stop_early ? rule.max_rank / 2 : -1;
  Index next_block = std::max(kBlocksFromRank, kBlocksFromSize / (n + 1));
  Index checked_rank = std::max(kEarliestStop / 2, rule.max_rank / 16);  // when decay was checked
  double checked_score = 1;
  for (Index r = 0;;) {
    const Candidate next = all.next();
    result.finished = next.index < 0;
    if (result.finished || r == rule.max_rank) break;
    if (r == halfway && next.score > kMaxResidualAtHalfway) break;
    if (may_stop_early && r >= 2 * checked_rank) {
      if (checked_score < 0.5 && next.score > (1 - kMinDecrease) * checked_score) break;
      checked_rank = r, checked_score = next.score;
    }
    checkpoint();
    const Index room = (r < halfway ? halfway : rule.max_rank) - r;
    const Index most = r < next_block ? 1 : std::min(kLargestBlock, room);
    reserve(result.storage, stride, r, r + most, rule.max_rank);
    pivot_rows.resize(most * (r + most));
    const Matrix f(result.storage.data(), n, r, 1, stride);
    const Matrix pivots(pivot_rows.data(), most, r + most);
    if (most == 1) {
      column(indices.emplace_back(next.index), f.at(0, r));
      all.take(next.index, f.middle_cols(0, r + 1), pivots.data);
    } else {
      take_block(all, f, column, pivots, indices);
    }
    const auto rank = static_cast<Index>(indices.size());
    for (Index c = r; c < rank; ++c) {
      for (Index k = 0; k < c; ++k) f(indices[k], c) = 0;
      f(indices[c], c) = pivots(c - r, c);
    }
    if (most > 1 && rank - r < kSmallestBlock) next_block = rank + rank / 4;
    r = rank;
  }
  result.residual = std::move(all.residual);
  return result;
}

}  // namespace gramian
