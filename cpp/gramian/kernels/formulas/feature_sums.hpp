// Sums over features for each pair of points: the inner loop of distances and dot products.
#pragma once

#include "gramian/kernels/expression/pairs.hpp"

namespace gramian {

// Rows that are summed at once, so that they hide each other's latency.
constexpr Index kSummedRows = 8 / kVectors;

template <Gather How, Index Rows, class Terms, class Add, class Use>
GRAMIAN_INLINE void sum_rows(const Pairs& pairs, Index first, Index offset, const Terms& terms,
                             const Add& add, const Use& use) {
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
        sums[r][v] = add(term, pairs.left<How>(first + r, term.feature, v),
                         pairs.right<How>(first + r, term.feature, v), sums[r][v]);
      }
    }
  }
  GRAMIAN_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL
    for (Index v = 0; v < kVectors; ++v) use(offset + r * kLanes + v * kWidth, sums[r][v]);
  }
}

// Calls use(k, sum) for the offset k of each vector in `count` rows from `first`. Each term does
// sum = add(term, a, b, sum) with the values a and b that the two points have for term.feature.
template <class Terms, class Add, class Use>
void sum_over_features(const Pairs& pairs, Index first, Index count, const Terms& terms,
                       const Add& add, const Use& use) {
  pairs.with_gather([&](auto how) {
    Index r = 0;
    for (; r + kSummedRows <= count; r += kSummedRows) {
      sum_rows<how, kSummedRows>(pairs, first + r, r * kLanes, terms, add, use);
    }
    for (; r < count; ++r) sum_rows<how, 1>(pairs, first + r, r * kLanes, terms, add, use);
  });
}

}  // namespace gramian
