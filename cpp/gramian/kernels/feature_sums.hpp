// Sums over features for each pair of points: the inner loop of distances and dot products.
#pragma once

#include "gramian/kernels/pairs.hpp"

namespace gramian {

// Several rows at once, so that their sums hide each other's latency. If they share their panel,
// it is loaded once.
template <bool Zipped, bool SharedPanel, Index Rows, class Terms, class Add, class Finish>
GRAMIAN_INLINE void sum_rows(const Pairs& pairs, Index first, const Terms& terms, const Add& add,
                             const Finish& finish, double* out) {
  Vec sums[Rows][kVectors];
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) sums[r][v] = 0.0;
  }
  for (const auto& term : terms) {
    GRAMIAN_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      GRAMIAN_UNROLL
      for (Index v = 0; v < kVectors; ++v) {
        sums[r][v] = add(term, pairs.left<Zipped>(first + r, term.feature, v),
                         pairs.right(SharedPanel ? 0 : first + r, term.feature, v), sums[r][v]);
      }
    }
  }
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) {
      finish(sums[r][v]).store(out + (first + r) * kLanes + v * kWidth);
    }
  }
}

template <bool Zipped, bool SharedPanel, class... Arguments>
void sum_all_rows(const Pairs& pairs, const Arguments&... arguments) {
  constexpr Index kRows = 8 / kVectors;
  Index r = 0;
  for (; r + kRows <= pairs.rows; r += kRows)
    sum_rows<Zipped, SharedPanel, kRows>(pairs, r, arguments...);
  for (; r < pairs.rows; ++r) sum_rows<Zipped, SharedPanel, 1>(pairs, r, arguments...);
}

// out (rows, kLanes) = finish(sum), where each term does sum = add(term, a, b, sum) with the values
// a and b that the two points have for term.feature.
template <class Terms, class Add, class Finish>
void sum_over_features(const Pairs& pairs, const Terms& terms, const Add& add, const Finish& finish,
                       double* out) {
  if (pairs.zipped) return sum_all_rows<true, false>(pairs, terms, add, finish, out);
  if (pairs.shared_panel) return sum_all_rows<false, true>(pairs, terms, add, finish, out);
  sum_all_rows<false, false>(pairs, terms, add, finish, out);
}

}  // namespace gramian
