#include "gramian/linalg/llt.hpp"

#include <cmath>

#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kSerialUpTo = 288;
constexpr Index kUpdateRows = 480;

// At most kLanes rows.
Breakdown factor_corner(Matrix a, double* reciprocals) {
  const Index n = a.rows;
  for (Index k = 0; k < n; ++k) {
    const double pivot = a.at(k)[k];
    if (!(pivot > 0)) return k;
    const double root = std::sqrt(pivot), reciprocal = 1 / root;
    a.at(k)[k] = root;
    reciprocals[k] = reciprocal;
    double column[kLanes];
    for (Index i = k + 1; i < n; ++i) {
      double* row = a.at(i);
      column[i] = row[k] *= reciprocal;
      for (Index j = k + 1; j <= i; ++j) row[j] -= column[i] * column[j];
    }
  }
  return {};
}

// Turns rows of K, left of the diagonal, into rows of L. Returns their packed transpose.
Panels solve_rows(const Triangle& above, Matrix rows, double* buffer) {
  const Panels packed = pack(rows.transposed(), buffer);
  solve_lower(above, packed);
  unpack(packed, rows.transposed());
  return packed;
}

// One panel of rows at a time, each against all the rows above it.
Breakdown factor_serial(Matrix a, double* reciprocals) {
  alignas(64) double buffer[kSerialUpTo * kLanes];
  for (Index i = 0; i < a.rows; i += kLanes) {
    const Index rows = std::min(kLanes, a.rows - i);
    const Matrix corner = a.block(i, i, rows, rows);
    if (i > 0) {
      const Matrix left = a.block(i, 0, rows, i);
      const Panels packed = solve_rows({a.block(0, 0, i, i), reciprocals}, left, buffer);
      multiply(left, packed, Panels::over(corner), Update::kSubtract);
    }
    if (const Breakdown pivot = factor_corner(corner, reciprocals + i)) return i + *pivot;
  }
  return {};
}

}  // namespace

// Right-looking by blocks. The first task of each update goes on to factor the next diagonal
// block, so that this serial part overlaps the rest of the update.
Breakdown llt(Matrix a, double* reciprocals) {
  const Index n = a.rows;
  if (n <= kSerialUpTo) return factor_serial(a, reciprocals);
  const Index block = n < 1500 ? kBreadth : 2 * kBreadth;
  const Scratch buffer(Panels::size(block, n - block));
  Breakdown failed = factor_serial(a.block(0, 0, block, block), reciprocals);
  for (Index k = 0; !failed && k + block < n; k += block) {
    const Index start = k + block, m = n - start, next = std::min(block, m);
    const Triangle above{a.block(k, k, block, block), reciprocals + k};
    const Matrix left = a.block(start, k, m, block), rest = a.block(start, start, m, m);
    const Panels packed = Panels::packed(buffer.data(), block, m);
    parallel_ranges(m, kBreadth / 2, 1.5 * m * block * block, [&](Index i, Index rows) {
      solve_rows(above, left.middle_rows(i, rows), packed.at(0, i));
    });
    const auto update = [&](Index i, Index end, Index j) {
      const Index width = std::min(kBreadth, m - j);
      if (i >= end) return;
      multiply(left.middle_rows(i, end - i), packed.middle_cols(j, width),
               Panels::over(rest.block(i, j, end - i, width)), Update::kSubtract, i - j);
    };
    const Index bands = ceil_div(m, kUpdateRows);
    parallel_for(1 + ceil_div(m, kBreadth) * bands, 1.0 * m * m * block, [&](Index task) {
      if (task == 0) {
        for (Index j = 0; j < next; j += kBreadth) update(j, next, j);
        failed = factor_serial(rest.block(0, 0, next, next), reciprocals + start);
        if (failed) *failed += start;
      } else {
        const Index j = (task - 1) / bands * kBreadth, i = (task - 1) % bands * kUpdateRows;
        update(std::max({i, j, next}), std::min(m, i + kUpdateRows), j);
      }
    });
  }
  return failed;
}

}  // namespace gramian
