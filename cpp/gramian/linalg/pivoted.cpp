#include "gramian/linalg/pivoted.hpp"

#include <cmath>

#include "gramian/linalg/product.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kRange = 512;
constexpr Index kFirstCapacity = 48;
// An exponential decay that is to reach rounding level has passed this share well before halfway.
constexpr double kShareAtHalfway = 1e-3;
// Once it is below a half, it also loses more than this while the rank doubles. Noise does not.
constexpr double kLeastFall = 0.2;

// A run of pivots is found on a shortlist of one row in kShortlisted. It pays once the factor has
// kRunsFromRank columns and kRunsFromSize entries, and if it is at least kShortestRun long.
constexpr Index kShortlisted = 12;
constexpr Index kRunsFromRank = 64, kRunsFromSize = Index{1} << 20;
constexpr Index kShortestRun = 6, kLongestRun = 48;

using Column = FunctionRef<void(Index, double*)>;

struct Candidate {
  Index index = -1;
  double score = 0;

  bool beats(const Candidate& other) const {
    return score > other.score || (score == other.score && index < other.index);
  }
};

// What is left of the diagonal of some rows, and which of them is the next pivot.
struct Remainder {
  std::vector<double> residual, weight;
  std::vector<double> enough;   // the residual at which a row is finished
  std::vector<Candidate> best;  // of each range

  explicit Remainder(Index n) : residual(n), weight(n, 1.0), enough(n), best(ceil_div(n, kRange)) {}
  Index size() const { return static_cast<Index>(residual.size()); }

  void search(Index first, Index count) {
    Candidate found;
    for (Index i = first; i < first + count; ++i) {
      const double score = residual[i] * weight[i];
      if (score > found.score && residual[i] > enough[i]) found = {i, score};
    }
    best[first / kRange] = found;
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
    parallel_ranges(f.rows, kRange, flops, [&](Index first, Index count) {
      double* left = residual.data();
      for (Index t = 0, c = f.cols - pivots.rows; t < pivots.rows; ++t, ++c) {
        double* fresh = f.at(0, c);
        subtract_product(f.block(first, 0, count, c), pivots.at(t), fresh + first);
        const double reciprocal = 1 / pivots(t, c);
        for (Index i = first; i < first + count; ++i) {
          const double entry = fresh[i] *= reciprocal;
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

// The best rows, in their own order, and in `bar` the best of all the others.
std::vector<Index> shortlist(const Remainder& all, Candidate& bar) {
  std::vector<Candidate> open;
  open.reserve(all.size());
  for (Index i = 0; i < all.size(); ++i) {
    if (all.residual[i] > all.enough[i]) open.push_back({i, all.residual[i] * all.weight[i]});
  }
  if (const Index count = all.size() / kShortlisted + 1; count < static_cast<Index>(open.size())) {
    std::nth_element(open.begin(), open.begin() + count, open.end(),
                     [](const Candidate& a, const Candidate& b) { return a.beats(b); });
    bar = open[count];
    open.resize(count);
  }
  std::vector<Index> rows;
  rows.reserve(open.size());
  for (const Candidate& candidate : open) rows.push_back(candidate.index);
  std::sort(rows.begin(), rows.end());
  return rows;
}

// One pivot at a time reads the whole factor for each. But residuals only fall, so for as long as
// the best of a shortlist beats what the other rows had at the start, it is the best of all, and
// they can catch up afterwards in one matrix product. Adds up to pivots.rows columns to f, in the
// space that follows it, and writes their pivots to `indices` and those rows of f to `pivots`.
void take_run(Remainder& all, Matrix f, Column column, Matrix pivots, std::vector<Index>& indices) {
  Candidate bar;
  const std::vector<Index> rows = shortlist(all, bar);
  const Index size = static_cast<Index>(rows.size()), r = f.cols;
  const Scratch storage(padded_stride(size) * (r + pivots.rows));
  const Matrix part(storage.data(), size, r + pivots.rows, 1, padded_stride(size));
  const auto gather = [&](const double* from, double* to) {
    for (Index i = 0; i < size; ++i) to[i] = from[rows[i]];
  };
  parallel_for(r, 100.0 * size * r, [&](Index c) { gather(f.at(0, c), part.at(0, c)); });
  Remainder few(size);
  gather(all.residual.data(), few.residual.data());
  gather(all.weight.data(), few.weight.data());
  gather(all.enough.data(), few.enough.data());
  parallel_ranges(size, kRange, 0, [&](Index first, Index count) { few.search(first, count); });

  Index taken = 0;
  for (; taken < pivots.rows; ++taken) {
    const Candidate next = few.next();
    if (next.index < 0 || bar.beats({rows[next.index], next.score})) break;
    const Index pivot = indices.emplace_back(rows[next.index]), c = r + taken;
    column(pivot, f.at(0, c));
    gather(f.at(0, c), part.at(0, c));
    few.take(next.index, part.middle_cols(0, c + 1), pivots.at(taken));
    all.residual[pivot] = 0;
  }
  const Matrix fresh = f.middle_cols(r, taken);
  multiply(pivots.block(0, 0, taken, r), f.transposed(), fresh.transposed(), Update::kSubtract);
  all.eliminate(fresh, pivots.block(0, r, taken, taken));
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
  Remainder all(n);
  for (Index i = 0; i < n; ++i) {
    all.residual[i] = std::max(diagonal[i], 0.0);
    all.enough[i] = rule.tolerance * diagonal[i];
    // The slight slope settles the ties of a symmetric grid, which rounding would otherwise
    // settle differently on each machine, and with them the draws that a seed gives.
    const double preference = 1 - 1e-3 * static_cast<double>(i) / static_cast<double>(n);
    if (rule.seek_low_rank && diagonal[i] > 0) all.weight[i] = preference / diagonal[i];
  }
  parallel_ranges(n, kRange, 10.0 * n, [&](Index first, Index count) { all.search(first, count); });

  Pivoted result;
  std::vector<Index>& indices = result.indices;
  std::vector<double> pivot_rows;
  const bool may_give_up = rule.seek_low_rank && rule.max_rank < n && rule.max_rank / 2 > 16;
  const Index halfway = may_give_up ? rule.max_rank / 2 : -1;
  Index next_run = std::max(kRunsFromRank, kRunsFromSize / (n + 1));
  Index marked =
      std::max<Index>(8, rule.max_rank / 16);  // the rank at which progress was last judged
  double marked_score = 1;
  for (Index r = 0;;) {
    const Candidate next = all.next();
    result.finished = next.index < 0;
    if (result.finished || r == rule.max_rank) break;
    if (r == halfway && next.score > kShareAtHalfway) break;
    if (may_give_up && r >= 2 * marked) {
      if (marked_score < 0.5 && next.score > (1 - kLeastFall) * marked_score) break;
      marked = r, marked_score = next.score;
    }
    checkpoint();
    const Index room = (r < halfway ? halfway : rule.max_rank) - r;
    const Index most = r < next_run ? 1 : std::min(kLongestRun, room);
    reserve(result.storage, stride, r, r + most, rule.max_rank);
    pivot_rows.resize(most * (r + most));
    const Matrix f(result.storage.data(), n, r, 1, stride);
    const Matrix pivots(pivot_rows.data(), most, r + most);
    if (most == 1) {
      column(indices.emplace_back(next.index), f.at(0, r));
      all.take(next.index, f.middle_cols(0, r + 1), pivots.data);
    } else {
      take_run(all, f, column, pivots, indices);
    }
    const auto rank = static_cast<Index>(indices.size());
    for (Index c = r; c < rank; ++c) {
      for (Index k = 0; k < c; ++k) f(indices[k], c) = 0;
      f(indices[c], c) = pivots(c - r, c);
    }
    if (most > 1 && rank - r < kShortestRun) next_run = rank + rank / 4;
    r = rank;
  }
  result.residual = std::move(all.residual);
  return result;
}

}  // namespace gramian
