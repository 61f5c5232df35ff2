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

struct Candidate {
  Index index = -1;
  double score = 0;
};

}  // namespace

Pivoted pivoted_cholesky(const std::vector<double>& diagonal,
                         FunctionRef<void(Index, double*)> column, PivotRule rule) {
  const auto n = static_cast<Index>(diagonal.size());
  const Index stride = padded_stride(n);
  Pivoted result;
  std::vector<double>& residual = result.residual;
  residual.resize(n);
  std::vector<double> weight(n, 1.0);
  for (Index i = 0; i < n; ++i) {
    residual[i] = std::max(diagonal[i], 0.0);
    // The slight slope settles the ties of a symmetric grid, which rounding would otherwise
    // settle differently on each machine, and with them the draws that a seed gives.
    const double preference = 1 - 1e-3 * static_cast<double>(i) / static_cast<double>(n);
    if (rule.seek_low_rank && diagonal[i] > 0) weight[i] = preference / diagonal[i];
  }
  std::vector<Candidate> best(ceil_div(n, kRange));
  const auto search = [&](Index first, Index count) {
    Candidate found;
    for (Index i = first; i < first + count; ++i) {
      const double score = residual[i] * weight[i];
      if (score > found.score && residual[i] > rule.tolerance * diagonal[i]) found = {i, score};
    }
    best[first / kRange] = found;
  };
  parallel_ranges(n, kRange, 10.0 * n, search);

  std::vector<double> pivot_row;
  for (Index r = 0;; ++r) {
    Candidate next;
    for (const Candidate& candidate : best) {
      if (candidate.score > next.score) next = candidate;
    }
    result.finished = next.index < 0;
    if (result.finished || r == rule.max_rank) break;
    if (rule.seek_low_rank && r > 16 && r == rule.max_rank / 2 && next.score > kShareAtHalfway)
      break;
    checkpoint();
    if ((r + 1) * stride > result.storage.size()) {
      Buffer larger(std::min(rule.max_rank, std::max(kFirstCapacity, 3 * r)) * stride);
      std::copy_n(result.storage.data(), r * stride, larger.data());
      result.storage = std::move(larger);
    }
    const ConstMatrix earlier = result.factor();
    const Index pivot = next.index;
    const double root = std::sqrt(residual[pivot]), reciprocal = 1 / root;
    pivot_row.resize(r);
    for (Index k = 0; k < r; ++k) pivot_row[k] = earlier(pivot, k);
    double* fresh = result.storage.data() + r * stride;
    column(pivot, fresh);
    residual[pivot] = 0;
    parallel_ranges(n, kRange, (8.0 * r + 30) * n, [&](Index first, Index count) {
      subtract_product(earlier.middle_rows(first, count), pivot_row.data(), fresh + first);
      double* left = residual.data();
      for (Index i = first; i < first + count; ++i) {
        const double entry = fresh[i] *= reciprocal;
        left[i] = std::max(left[i] - entry * entry, 0.0);
      }
      search(first, count);
    });
    fresh[pivot] = root;
    for (const Index taken : result.indices) fresh[taken] = 0;
    result.indices.push_back(pivot);
  }
  return result;
}

}  // namespace gramian
