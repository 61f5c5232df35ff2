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

// Takahashi's selected inversion. The block R, R is the same in the decoupled variables. The rows
// of S are solved for: as products of T with that block they would cancel, where times repeat.
void Cluster::invert(Matrix z) const {
  const Index e = redundant();
  const Matrix ss = corner(z);
  mirror_lower(ss);
  parallel_ranges(e, inverse_width(e), 1.0 * e * size * size, [&](Index j, Index width) {
    const Scratch storage(Panels::size(size - j, width)), reduced(Panels::size(rank, width));
    std::fill_n(storage.data(), Panels::size(size - j, width), 0.0);
    const Panels b = Panels::packed(storage.data(), size - j, width);
    const Panels r = b.middle_rows(0, e - j), s = b.middle_rows(e - j, rank);
    for (Index i = 0; i < width; ++i) b(i, i) = 1;
    const Triangle trailing{block.block(j, j, e - j, e - j), reciprocals.data() + j};
    solve_lower(trailing, r);
    if (rank > 0) {
      const Matrix coupling = c().middle_cols(j, e - j);
      const Panels passed = Panels::packed(reduced.data(), rank, width);
      std::fill_n(passed.data, Panels::size(rank, width), 0.0);
      multiply(coupling, r, passed, Update::kSubtract);
      multiply(ss, passed, s, Update::kSet);
      multiply(coupling.transposed(), s, r, Update::kSubtract);
    }
    solve_upper(trailing, r);
    unpack(r, z.block(j, j, e - j, width));
  });
  if (e == 0) return;
  const Scratch kept(rank * rank);
  const Matrix above(kept.data(), rank, rank);
  copy(ss, above);
  parallel_ranges(rank, kBreadth, 4.0 * rank * size * size, [&](Index j, Index width) {
    const Scratch storage(Panels::size(size, width)), reduced(Panels::size(rank, width));
    std::fill_n(storage.data(), Panels::size(size, width), 0.0);
    const Panels b = Panels::packed(storage.data(), size, width), s = b.middle_rows(e, rank);
    const Panels passed = Panels::packed(reduced.data(), rank, width);
    for (Index i = 0; i < width; ++i) s(j + i, i) = 1;
    forward(b);
    copy_panels(s, passed);
    multiply(above, passed, s, Update::kSet);
    backward(b);
    unpack(b, z.middle_rows(e + j, width).transposed());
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
