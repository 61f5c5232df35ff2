#include "gramian/linalg/llt.hpp"

#include "gramian/linalg/llt_unrolled.hpp"
#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/linalg/triangular.hpp"
#include "gramian/runtime/lanes.hpp"
#include "gramian/runtime/memory.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian {
namespace {

// In block rows; about as many threads can work without waiting.
constexpr Index kLongestLookahead = 32;

// Rows of U = L^T that are found at once: as many as fit a tile and divide a panel.
constexpr Index kStep = kTileRows >= 8 ? 8 : kTileRows >= 4 ? 4 : 2;

// Finds the rows [i, i + kStep) of the packed U, whose rows above `top` are all zero. Its panels do
// not wait on each other.
GRAMIAN_FLATTEN Breakdown factor_step(Panels u, Index top, Index i, double* reciprocals) {
  const Index own = i / kLanes * kLanes, lane = i - own;
  const ConstMatrix left(u.at(top, own) + lane, kStep, i - top, 1, kLanes);
  double* diagonal = u.at(i, own);
  const Tile<kStep> tile(left, u.at(top, own), kLanes);
  alignas(64) double schur[kStep * kLanes];
  GRAMIAN_UNROLL
  for (Index k = 0; k < kStep * kLanes; k += kWidth) {
    const Vec entries = Vec::load(diagonal + k) - tile.sums[k / kLanes][k % kLanes / kWidth];
    entries.store(diagonal + k);
    entries.store(schur + k);
  }
  const Matrix diagonal_block(schur + lane, kStep, kStep, 1, kLanes);
  if (const Breakdown pivot = llt_unrolled<kStep>(diagonal_block, reciprocals + i))
    return i + *pivot;
  solve_tile<kStep>(left.middle_cols(0, 0), diagonal_block, reciprocals + i, 1, diagonal, kLanes);
  // That rounds the diagonal block differently, and what is kept must be what the rest was solved
  // with.
  GRAMIAN_UNROLL
  for (Index k = 0; k < kStep * kStep; ++k) {
    const Index r = k / kStep, c = k % kStep;
    if (c <= r) diagonal[c * kLanes + lane + r] = diagonal_block(r, c);
  }
  for (Index j = own + kLanes; j < u.cols; j += kLanes) {
    solve_tile<kStep>(left, diagonal_block, reciprocals + i, 1, u.at(top, j), kLanes);
  }
  return {};
}

// Left-looking, on a packed copy that an identity pads to whole panels. The padding goes first,
// where it costs nothing.
Breakdown factor_serial(Matrix a, double* reciprocals) {
  const Index n = a.rows, size = round_up(n, kLanes), pad = size - n, top = pad / kStep * kStep;
  if (n <= kLargestUnrolled) {
    return with_constant_size(n, [&](auto rows) { return llt_unrolled<rows>(a, reciprocals); });
  }
  const Scratch storage(size * (size + 2));
  const Panels u{storage.data(), size, size, kLanes, (size + 1) * kLanes};
  double* padded = storage.data() + size * (size + 1);
  const auto for_panels = [&](const auto& visit) {
    for (Index j = 0; j < size; j += kLanes) {
      const Index first = std::max(j, pad), end = j + kLanes;
      visit(a.block(first - pad, 0, end - first, end - pad),
            Matrix(&u(pad, first), end - first, end - pad, 1, kLanes));
    }
  };
  std::fill_n(u.data, kLanes * kLanes, 0.0);
  for (Index j = kLanes; j < size; j += kLanes) std::fill(u.at(top, j), u.at(pad, j), 0.0);
  for (Index i = top; i < pad; ++i) u(i, i) = 1;
  for_panels([](Matrix rows, Matrix panel) { copy(rows, panel); });
  for (Index i = top; i < size; i += kStep) {
    if (const Breakdown pivot = factor_step(u, top, i, padded)) return *pivot - pad;
  }
  for_panels([](Matrix rows, Matrix panel) { copy(panel, rows); });
  std::copy_n(padded + pad, n, reciprocals);
  return {};
}

// A block row's height grows with n: higher ones reuse the cache better, but lengthen the critical
// path.
Index block_row_height(Index n) {
  constexpr Index kMediumFrom = 1200, kLargeFrom = 2400;
  return n < kMediumFrom  ? round_up(kBreadth / 4, kLanes)
         : n < kLargeFrom ? kBreadth / 2
                          : kBreadth;
}

// Up-looking, by block rows, each on one thread, which follows those above it as they finish. An
// entry is written once, so little has to move between the cores' caches.
Breakdown factor_pipelined(Matrix a, double* reciprocals) {
  const Index n = a.rows, height = block_row_height(n);
  const Index first_height = (n - 1) % height + 1;
  const auto start = [&](Index block_row) {
    return block_row == 0 ? 0 : first_height + (block_row - 1) * height;
  };
  Breakdown failed;
  Progress finished;
  parallel_for(ceil_div(n, height), 1.0 * n * n * n / 3, [&](Index block_row) {
    const Index first = start(block_row), rows = start(block_row + 1) - first;
    const Matrix left = a.block(first, 0, rows, first),
                 diagonal_block = a.block(first, first, rows, rows);
    const Scratch buffer(Panels::size(first, rows));
    const Panels packed = pack(left.transposed(), buffer.data());
    // Each step takes half of the block rows that remain: the first are long finished, and the
    // last, on which the next block row waits, leaves little to do.
    for (Index done = 0, next = 0; done < block_row; done = next) {
      next = block_row - std::min((block_row - done) / 2, kLongestLookahead);
      finished.wait_for(next);
      if (finished.abandoned()) return;
      const Index i = start(done), count = start(next) - i;
      const Panels own = packed.middle_rows(i, count);
      const Matrix part = left.middle_cols(i, count);
      if (i > 0)
        multiply(a.block(i, 0, count, i), packed.middle_rows(0, i), own, Update::kSubtract);
      solve_lower({a.block(i, i, count, count), reciprocals + i}, own);
      unpack(own, part.transposed());
      multiply(part, own, Panels::over(diagonal_block), Update::kSubtract, 0);
    }
    if (const Breakdown pivot = factor_serial(diagonal_block, reciprocals + first)) {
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
  return a.rows <= kLargestSerial ? factor_serial(a, reciprocals)
                                  : factor_pipelined(a, reciprocals);
}

}  // namespace gramian
