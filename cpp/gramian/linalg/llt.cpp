#include "gramian/linalg/llt.hpp"

#include "gramian/linalg/corner.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

constexpr Index kSerialUpTo = 160;
constexpr Index kLongestLead = 32;  // bands; about as many threads can work without waiting

// Turns rows of K, left of the diagonal, into rows of L. Returns their packed transpose.
Panels solve_rows(const Triangle& above, Matrix rows, double* buffer) {
  const Panels packed = pack(rows.transposed(), buffer);
  solve_lower(above, packed);
  unpack(packed, rows.transposed());
  return packed;
}

// One panel of rows at a time, each against all the rows above it.
Breakdown factor_serial(Matrix a, double* reciprocals) {
  if (a.rows <= kCorner) {
    return with_constant_size(
        a.rows, [&](auto n) { return factor_corner<n>(a.data, a.row_step, reciprocals); });
  }
  const Index width = a.rows > kLanes ? kLanes : kCorner;
  const Scratch buffer(a.rows * kLanes);
  // The odd rows go first, where they have nothing to be solved against.
  for (Index i = 0, rows = (a.rows - 1) % width + 1; i < a.rows; i += rows, rows = width) {
    const Matrix corner = a.block(i, i, rows, rows);
    if (i > 0) {
      const Matrix left = a.block(i, 0, rows, i);
      const Panels packed = solve_rows({a.block(0, 0, i, i), reciprocals}, left, buffer.data());
      multiply(left, packed, Panels::over(corner), Update::kSubtract);
    }
    if (const Breakdown pivot = factor_serial(corner, reciprocals + i)) return i + *pivot;
  }
  return {};
}

// The same by wider bands, each on one thread, which follows those above it as they finish. An
// entry is written once, so little has to move between the cores' caches.
Breakdown factor_pipelined(Matrix a, double* reciprocals) {
  const Index n = a.rows, width = n < 400 ? round_up(24, kLanes) : n < 2400 ? 48 : kBreadth;
  const Index odd = (n - 1) % width + 1;
  const auto start = [&](Index band) { return band == 0 ? 0 : odd + (band - 1) * width; };
  Breakdown failed;
  Progress finished;
  parallel_for(ceil_div(n, width), 1.0 * n * n * n / 3, [&](Index band) {
    const Index first = start(band), rows = start(band + 1) - first;
    const Matrix left = a.block(first, 0, rows, first), corner = a.block(first, first, rows, rows);
    const Scratch buffer(Panels::size(first, rows));
    const Panels packed = pack(left.transposed(), buffer.data());
    // Each step takes half of the bands that remain: the first are long finished, and the last,
    // on which the next band waits, leaves little to do.
    for (Index done = 0, next = 0; done < band; done = next) {
      next = band - std::min((band - done) / 2, kLongestLead);
      finished.wait_for(next);
      if (finished.abandoned()) return;
      const Index i = start(done), count = start(next) - i;
      const Panels own = packed.middle_rows(i, count);
      const Matrix part = left.middle_cols(i, count);
      if (i > 0)
        multiply(a.block(i, 0, count, i), packed.middle_rows(0, i), own, Update::kSubtract);
      solve_lower({a.block(i, i, count, count), reciprocals + i}, own);
      unpack(own, part.transposed());
      multiply(part, own, Panels::over(corner), Update::kSubtract, 0);
    }
    if (const Breakdown pivot = factor_serial(corner, reciprocals + first)) {
      failed = first + *pivot;
      finished.abandon();
    } else {
      finished.advance();
    }
  });
  return failed;
}

}  // namespace

Breakdown llt(Matrix a, double* reciprocals) {
  if (a.rows == 0) return {};
  return a.rows <= kSerialUpTo ? factor_serial(a, reciprocals) : factor_pipelined(a, reciprocals);
}

}  // namespace gramian
