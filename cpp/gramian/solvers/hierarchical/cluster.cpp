#include "gramian/solvers/hierarchical/cluster.hpp"

#include "gramian/linalg/product.hpp"
#include "gramian/linalg/tile.hpp"
#include "gramian/runtime/parallel.hpp"

namespace gramian::hierarchical {
namespace {

// A block of columns wastes work on the zeros of its own corner, so it is kept narrow beside e.
Index inverse_width(Index e) { return std::min(kBreadth, round_up(e / 24 + 1, kLanes)); }

}  // namespace

Breakdown Cluster::eliminate() {
  const Index e = redundant();
  const Matrix rr = block.block(0, 0, e, e), sr = c(), ss = corner(block);
  reciprocals.resize(e);
  if (e == 0 || rank == 0) return llt(rr, reciprocals.data());
  mirror_lower(ss);
  multiply(sr.transposed(), t(), rr, Update::kSubtract, 0);
  multiply(ss, t(), sr, Update::kSubtract);
  multiply(t().transposed(), sr, rr, Update::kSubtract, 0);
  if (const Breakdown pivot = llt(rr, reciprocals.data())) return pivot;
  parallel_ranges(rank, kBreadth, 1.0 * e * e * rank, [&](Index j, Index width) {
    const Scratch storage(Panels::size(e, width));
    const Matrix columns = sr.middle_rows(j, width).transposed();
    const Panels packed = pack(columns, storage.data());
    solve_lower(l(), packed);
    unpack(packed, columns);
  });
  multiply(sr, sr.transposed(), ss, Update::kSubtract, 0);
  return {};
}

void Cluster::forward(Panels b) const {
  const Panels r = b.middle_rows(0, redundant()), s = b.middle_rows(redundant(), rank);
  if (rank > 0) multiply(t().transposed(), s, r, Update::kSubtract);
  solve_lower(l(), r);
  multiply(c(), r, s, Update::kSubtract);
}

void Cluster::backward(Panels b) const {
  const Panels r = b.middle_rows(0, redundant()), s = b.middle_rows(redundant(), rank);
  if (rank > 0) multiply(c().transposed(), s, r, Update::kSubtract);
  solve_upper(l(), r);
  multiply(t(), r, s, Update::kSubtract);
}

// What `forward` makes of the identity is [W; P], and then g = [W; V P].
void Cluster::inverse_root(ConstMatrix v, Matrix g) const {
  const Index e = redundant(), width = inverse_width(e);
  const auto finish = [&](Index j, Panels r, Panels s) {
    fill(g.block(0, j, e - r.rows, r.cols), 0.0);
    unpack(r, g.block(e - r.rows, j, r.rows, r.cols));
    if (rank > 0) multiply(v, s, Panels::over(g.block(e, j, rank, s.cols)), Update::kSet);
  };
  // The columns of R are zero above the diagonal, and T does not act on them.
  parallel_ranges(e, width, 1.0 * e * e * size, [&](Index j, Index count) {
    const Scratch own(Panels::size(size - j, count));
    std::fill_n(own.data(), Panels::size(size - j, count), 0.0);
    const Panels b = Panels::packed(own.data(), size - j, count);
    const Panels r = b.middle_rows(0, e - j), s = b.middle_rows(e - j, rank);
    for (Index i = 0; i < count; ++i) b(i, i) = 1;
    solve_lower({block.block(j, j, e - j, e - j), reciprocals.data() + j}, r);
    multiply(c().middle_cols(j, e - j), r, s, Update::kSubtract);
    finish(j, r, s);
  });
  parallel_ranges(rank, kBreadth, 2.0 * rank * size * size, [&](Index j, Index count) {
    const Scratch own(Panels::size(size, count));
    std::fill_n(own.data(), Panels::size(size, count), 0.0);
    const Panels b = Panels::packed(own.data(), size, count);
    for (Index i = 0; i < count; ++i) b(e + j + i, i) = 1;
    forward(b);
    finish(e + j, b.middle_rows(0, e), b.middle_rows(e, rank));
  });
}

void Cluster::inverse(ConstMatrix g, Matrix z) const {
  const Index e = redundant(), width = inverse_width(size);
  parallel_ranges(size, width, 1.0 * size * size * (e / 3.0 + rank), [&](Index j, Index count) {
    const Scratch own(Panels::size(size, count));
    const Panels columns = pack(g.middle_cols(j, count), own.data());
    for (Index i = j; i < size; i += width) {
      const Index height = std::min(width, size - i), top = i + height <= e ? i : 0;
      multiply(g.block(top, i, size - top, height).transposed(),
               columns.middle_rows(top, size - top), Panels::over(z.block(i, j, height, count)),
               Update::kSet);
    }
  });
}

void Cluster::gather(ConstMatrix stacked, Matrix to) const {
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < to.cols; ++j) to(position[i], j) = stacked(first + i, j);
  }
}

Panels Cluster::gather_packed(ConstMatrix stacked, double* storage) const {
  const Panels to = Panels::packed(storage, size, stacked.cols);
  std::fill_n(storage, Panels::size(size, stacked.cols), 0.0);
  for (Index j = 0; j < to.cols; j += kLanes) {
    gather(stacked.middle_cols(j, to.panel(j).cols), to.panel(j));
  }
  return to;
}

void Cluster::scatter(Panels from, Matrix stacked) const {
  for (Index j = 0; j < from.cols; j += kLanes) {
    const Matrix panel = from.panel(j);
    for (Index i = 0; i < size; ++i) {
      for (Index k = 0; k < panel.cols; ++k) stacked(first + i, j + k) = panel(position[i], k);
    }
  }
}

}  // namespace gramian::hierarchical
