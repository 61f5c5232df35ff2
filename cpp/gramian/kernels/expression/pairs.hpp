// The flat array of pairs of points on which every kernel formula works.
#pragma once

#include <type_traits>

#include "gramian/runtime/simd.hpp"

namespace gramian {

// Rows of pairs in one evaluation: few enough that each intermediate result stays in cache.
constexpr Index kBatch = 512 / kLanes;

// Queries that are too few to fill the lanes, and are better taken one by one.
constexpr Index kFewQueries = 3;

// The memory access pattern of the pairs, for which inner loops are specialised.
enum class Gather { kZipped, kSharedPanel, kOwnPanels };

// `rows` x kLanes pairs. Points are held in panels: feature f of the point in lane l is at
// panel[f * kLanes + l]. Row r pairs each lane of the panel b[r] with the single point at a[r] or,
// if `zipped`, with the same lane of the panel a[r]. Values and weights are (rows, kLanes).
struct Pairs {
  Index rows = 0;
  bool zipped = false;
  bool shared_panel = false;  // whether every b[r] is the same
  const double* a[kBatch];
  const double* b[kBatch];
  // Row r of a Custom leaf's table t starts at tables[t] + table_offset + r * table_step.
  const double* const* tables = nullptr;
  Index table_offset = 0, table_step = 0;

  // Calls body(how), with the Gather as a compile-time constant.
  template <class Body>
  GRAMIAN_INLINE void with_gather(const Body& body) const {
    if (zipped) return body(std::integral_constant<Gather, Gather::kZipped>());
    if (shared_panel) return body(std::integral_constant<Gather, Gather::kSharedPanel>());
    body(std::integral_constant<Gather, Gather::kOwnPanels>());
  }

  // Vector v of feature f on either side of row r.
  template <Gather How>
  GRAMIAN_INLINE Vec left(Index r, Index f, Index v) const {
    const double* feature = a[r] + f * kLanes;
    return How == Gather::kZipped ? Vec::load(feature + v * kWidth) : Vec(*feature);
  }
  GRAMIAN_INLINE Vec left(Index r, Index f, Index v) const {
    return zipped ? left<Gather::kZipped>(r, f, v) : left<Gather::kOwnPanels>(r, f, v);
  }
  template <Gather How = Gather::kOwnPanels>
  GRAMIAN_INLINE Vec right(Index r, Index f, Index v) const {
    return Vec::load(b[How == Gather::kSharedPanel ? 0 : r] + f * kLanes + v * kWidth);
  }
};

// Where a reverse pass adds the sum over rows of weight times derivative, lane by lane. Either
// may be null. Derivatives by coordinates need every b[r] to be the same panel.
struct Sensitivity {
  double* by_parameter =
      nullptr;  // (parameters, kLanes), by the logarithm of each, or by a real one
  double* by_coordinate = nullptr;  // (dimension, kLanes), by the coordinates of the b points
};

}  // namespace gramian
