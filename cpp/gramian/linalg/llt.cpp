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
constexpr Index kPipelineUpTo = 1400;
constexpr Index kUpdateRows = 480;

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
  const Index n = a.rows, width = n < 400 ? round_up(24, kLanes) : 48;
  const Index odd = (n - 1) % width + 1;
  const auto start = [&](Index band) { return band == 0 ? 0 : odd + (band - 1) * width; };
  Breakdown failed;
  Progress finished;
  parallel_for(ceil_div(n, width), 1.0 * n * n * n / 3, [&](Index band) {
    const Index first = start(band), rows = start(band + 1) - first;
    const Matrix left = a.block(first, 0, rows, first), corner = a.block(first, first, rows, rows);
    const Scratch buffer(Panels::size(first, rows));
    const Panels packed = pack(left.transposed(), buffer.data());
    Index used = 0;  // columns of `left` already taken from the corner
    for (Index above = 0; above < band; ++above) {
      finished.wait_for(above + 1);
      if (finished.abandoned()) return;
      const Index i = start(above), end = start(above + 1);
      const Panels own = packed.middle_rows(i, end - i);
      if (i > 0)
        multiply(a.block(i, 0, end - i, i), packed.middle_rows(0, i), own, Update::kSubtract);
      solve_lower({a.block(i, i, end - i, end - i), reciprocals + i}, own);
      // Little is left for the last step, on which the next band waits.
      if (above + 2 < band) continue;
      const Panels solved = packed.middle_rows(used, end - used);
      const Matrix part = left.middle_cols(used, end - used);
      unpack(solved, part.transposed());
      multiply(part, solved, Panels::over(corner), Update::kSubtract, 0);
      used = end;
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

// Right-looking by blocks, which gives work to any number of threads. The first task of each update
// goes on to factor the next diagonal block, so that this serial part overlaps the rest.
Breakdown factor_blocked(Matrix a, double* reciprocals) {
  const Index n = a.rows, block = 2 * kBreadth;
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

}  // namespace

Breakdown llt(Matrix a, double* reciprocals) {
  if (a.rows == 0) return {};
  if (a.rows <= kSerialUpTo) return factor_serial(a, reciprocals);
  return a.rows <= kPipelineUpTo ? factor_pipelined(a, reciprocals)
                                 : factor_blocked(a, reciprocals);
}

}  // namespace gramian
