#include "gramian/solvers/vecchia/sparse.hpp"

#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/parallel.hpp"
#include "gramian/solvers/vecchia/neighbors.hpp"

namespace gramian::vecchia {
namespace {

constexpr Index kSetsPerTask = 4 * kLanes;
// Vectors of a row that are held in registers at once.
constexpr Index kHeld = 8;
// A tile of dot products has as many accumulators as the tile of a matrix product, or fewer.
constexpr Index kDotRows = 4, kDotCols = std::min<Index>(4, kTileRows* kVectors / kDotRows);

// These products wait for memory, so each multiplication counts as several.
double sparse_flops(NeighborSets sets, Index columns) {
  return 8.0 * sets.rows * sets.cols * (columns + kWidth);
}

// Covers the columns from `first` to `end` by calls of vectors(j, count) and then of scalar(j),
// where the count of vectors is a compile-time constant.
template <class Vectors, class Scalar>
GRAMIAN_INLINE void for_columns(Index first, Index end, const Vectors& vectors,
                                const Scalar& scalar) {
  Index j = first;
  for (; j + kHeld * kWidth <= end; j += kHeld * kWidth) {
    vectors(j, std::integral_constant<Index, kHeld>());
  }
  for (; j + kWidth <= end; j += kWidth) vectors(j, std::integral_constant<Index, 1>());
  for (; j < end; ++j) scalar(j);
}

// out[r][c] = the dot product of a[r] and b[c].
template <Index Cols>
void dot_tile(const double* const* a, const double* const* b, Index length,
              double (&out)[kDotRows][Cols]) {
  Vec sums[kDotRows][Cols];
  GRAMIAN_UNROLL
  for (Index k = 0; k < kDotRows * Cols; ++k) sums[k / Cols][k % Cols] = 0.0;
  const Index whole = length / kWidth * kWidth;
  for (Index j = 0; j < whole; j += kWidth) {
    Vec right[Cols];
    GRAMIAN_UNROLL
    for (Index c = 0; c < Cols; ++c) right[c] = Vec::load(b[c] + j);
    GRAMIAN_UNROLL
    for (Index r = 0; r < kDotRows; ++r) {
      const Vec left = Vec::load(a[r] + j);
      GRAMIAN_UNROLL
      for (Index c = 0; c < Cols; ++c) sums[r][c] = fma(left, right[c], sums[r][c]);
    }
  }
  GRAMIAN_UNROLL
  for (Index k = 0; k < kDotRows * Cols; ++k) {
    out[k / Cols][k % Cols] = sums[k / Cols][k % Cols].sum();
  }
  for (Index j = whole; j < length; ++j) {
    for (Index k = 0; k < kDotRows * Cols; ++k) {
      out[k / Cols][k % Cols] += a[k / Cols][j] * b[k % Cols][j];
    }
  }
}

// The members' rows of `values`. The target's row stands for absent members, and fills the rest.
void point_at_rows(NeighborSets sets, Index i, ConstMatrix values, std::vector<const double*>& to) {
  const std::int32_t* set = sets.at(i);
  std::fill(to.begin(), to.end(), values.at(set[sets.cols - 1]));
  for (Index k = 0; k < sets.cols; ++k) {
    if (set[k] != kAbsent) to[k] = values.at(set[k]);
  }
}

}  // namespace

void sparse_product(NeighborSets sets, ConstMatrix entries, ConstMatrix values, Matrix out) {
  const double flops = sparse_flops(sets, values.cols);
  parallel_ranges(sets.rows, kSetsPerTask, flops, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      const std::int32_t* set = sets.at(i);
      const auto vectors = [&](Index j, auto held) {
        constexpr Index kCount = decltype(held)::value;
        Vec sums[kCount];
        std::fill_n(sums, kCount, Vec(0.0));
        for (Index k = 0; k < sets.cols; ++k) {
          if (set[k] == kAbsent) continue;
          const double* from = values.at(set[k]) + j;
          GRAMIAN_UNROLL
          for (Index v = 0; v < kCount; ++v) {
            sums[v] = fma(entries(i, k), Vec::load(from + v * kWidth), sums[v]);
          }
        }
        GRAMIAN_UNROLL
        for (Index v = 0; v < kCount; ++v) sums[v].store(out.at(i) + j + v * kWidth);
      };
      for_columns(0, values.cols, vectors, [&](Index j) {
        double sum = 0;
        for (Index k = 0; k < sets.cols; ++k) {
          if (set[k] != kAbsent) sum += entries(i, k) * values(set[k], j);
        }
        out(i, j) = sum;
      });
    }
  });
}

// Sets share their members, so the threads share out the columns.
void add_transposed_product(NeighborSets sets, ConstMatrix entries, ConstMatrix rows, Matrix out) {
  const double flops = sparse_flops(sets, rows.cols);
  parallel_ranges(rows.cols, kHeld * kWidth, flops, [&](Index first, Index width) {
    for (Index i = 0; i < sets.rows; ++i) {
      const std::int32_t* set = sets.at(i);
      const auto vectors = [&](Index j, auto held) {
        constexpr Index kCount = decltype(held)::value;
        Vec row[kCount];
        GRAMIAN_UNROLL
        for (Index v = 0; v < kCount; ++v) row[v] = Vec::load(rows.at(i) + j + v * kWidth);
        for (Index k = 0; k < sets.cols; ++k) {
          if (set[k] == kAbsent) continue;
          const Vec entry = entries(i, k);
          double* to = out.at(set[k]) + j;
          GRAMIAN_UNROLL
          for (Index v = 0; v < kCount; ++v) (entry * row[v]).add_to(to + v * kWidth);
        }
      };
      for_columns(first, first + width, vectors, [&](Index j) {
        const double value = rows(i, j);
        for (Index k = 0; k < sets.cols; ++k) {
          if (set[k] != kAbsent) out(set[k], j) += entries(i, k) * value;
        }
      });
    }
  });
}

void member_dots(NeighborSets sets, ConstMatrix rows, ConstMatrix values, Matrix out) {
  const double flops = sparse_flops(sets, values.cols);
  parallel_ranges(sets.rows, kSetsPerTask, flops, [&](Index first, Index count) {
    std::vector<const double*> members(sets.cols + kDotRows);
    for (Index i = first; i < first + count; ++i) {
      point_at_rows(sets, i, values, members);
      const double* row = rows.at(i);
      for (Index k = 0; k < sets.cols; k += kDotRows) {
        double dots[kDotRows][1];
        dot_tile(&members[k], &row, values.cols, dots);
        for (Index r = 0; r < std::min(kDotRows, sets.cols - k); ++r) {
          out(i, k + r) = sets(i, k + r) == kAbsent ? 0 : dots[r][0];
        }
      }
    }
  });
}

Index set_grams_size(NeighborSets sets) {
  return round_up(sets.rows, kLanes) * (sets.cols * (sets.cols + 1) / 2);
}

void set_grams(NeighborSets sets, ConstMatrix values, double* out) {
  const Index size = sets.cols, triangle = size * (size + 1) / 2;
  const double flops = 2.0 * sets.rows * triangle * values.cols;
  parallel_ranges(round_up(sets.rows, kLanes), kLanes, flops, [&](Index first, Index) {
    std::vector<const double*> members(size + kDotRows);
    for (Index lane = 0; lane < kLanes; ++lane) {
      point_at_rows(sets, std::min(first + lane, sets.rows - 1), values, members);
      double* entries = out + first * triangle + lane;
      for (Index i = 0; i < size; i += kDotRows) {
        const Index end = std::min(i + kDotRows, size);
        for (Index j = 0; j < end; j += kDotCols) {
          double dots[kDotRows][kDotCols];
          dot_tile(&members[i], &members[j], values.cols, dots);
          for (Index r = i; r < end; ++r) {
            for (Index c = j; c < std::min(j + kDotCols, r + 1); ++c) {
              entries[(r * (r + 1) / 2 + c) * kLanes] = dots[r - i][c - j];
            }
          }
        }
      }
    }
  });
}

}  // namespace gramian::vecchia
