// Loops over the entries of a state, written once for small dense states and large blocked ones.
#pragma once

#include <array>

#include "gramian/runtime/lanes.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

// The numbers below Size, in loops that unroll.
template <Index Size>
struct FixedLoops {
  static constexpr Index size = Size, kMost = Size;

  template <class Body>
  GRAMIAN_INLINE void each(const Body& body) const {
    GRAMIAN_UNROLL
    for (Index i = 0; i < Size; ++i) body(i);
  }
  template <class Body>
  GRAMIAN_INLINE void between(Index first, Index end, const Body& body) const {
    each([&](Index i) {
      if (first <= i && i < end) body(i);
    });
  }
  // A square matrix of this size, copied so that it can stay in registers.
  GRAMIAN_INLINE auto local_copy(const Vec* square) const {
    std::array<Vec, Size * Size> entries;
    each([&](Index i) { each([&](Index j) { entries[i * Size + j] = square[i * Size + j]; }); });
    return entries;
  }
};

// The same for any size.
struct DynamicLoops {
  static constexpr Index kMost = StateForm::kLargestState;
  Index size;

  template <class Body>
  GRAMIAN_INLINE void each(const Body& body) const {
    between(0, size, body);
  }
  template <class Body>
  GRAMIAN_INLINE void between(Index first, Index end, const Body& body) const {
    for (Index i = first; i < end; ++i) body(i);
  }
  const Vec* local_copy(const Vec* square) const { return square; }
};

// Calls body(loops) with the loops for this size.
template <class Body>
GRAMIAN_INLINE void with_size(Index size, const Body& body) {
  if (size == 2) return body(FixedLoops<2>());
  if (size == 1) return body(FixedLoops<1>());
  if (size == 3) return body(FixedLoops<3>());
  if (size == 4) return body(FixedLoops<4>());
  body(DynamicLoops{size});
}

// Small states are dense, with values that stay in registers.
template <Index D>
struct DenseState : FixedLoops<D> {
  template <Index Rank>
  struct Local {
    explicit Local(Index) {}
    GRAMIAN_INLINE Vec& operator[](Index i) { return entries[i]; }
    Vec entries[Rank == 1 ? D : D * D];
  };
  Vec h[D];

  explicit DenseState(const Chain& chain) { std::copy_n(chain.h.data(), D, h); }

  template <class Body>
  GRAMIAN_INLINE void observed_entries(const Body& body) const {
    this->each(body);
  }
  // Calls body(loops, first, offset) for each tile of A.
  template <class Body>
  GRAMIAN_INLINE void tiles(const Body& body) const {
    body(FixedLoops<D>(), Index{0}, Index{0});
  }
};

// Larger ones skip the zeros of h, and those outside the tiles of A.
struct BlockState : DynamicLoops {
  template <Index>
  using Local = Vecs;
  const double* h;
  const StateForm::StoredBlock *first_tile, *last_tile;

  explicit BlockState(const Chain& chain)
      : DynamicLoops{chain.d},
        h(chain.h.data()),
        first_tile(&chain.form.tiles().front()),
        last_tile(&chain.form.tiles().back()) {}

  template <class Body>
  GRAMIAN_INLINE void observed_entries(const Body& body) const {
    for (const StateForm::StoredBlock* tile = first_tile; tile <= last_tile; ++tile)
      body(tile->first);
  }
  template <class Body>
  GRAMIAN_INLINE void tiles(const Body& body) const {
    for (const StateForm::StoredBlock* tile = first_tile; tile <= last_tile; ++tile) {
      with_size(tile->size, [&](const auto& loops) { body(loops, tile->first, tile->offset); });
    }
  }
};

template <class Body>
auto with_shape(const Chain& chain, const Body& body) {
  static_assert(StateForm::kLargestDense == 4);
  if (chain.d == 1) return body(DenseState<1>(chain));
  if (chain.d == 2) return body(DenseState<2>(chain));
  if (chain.d == 3) return body(DenseState<3>(chain));
  if (chain.d == 4) return body(DenseState<4>(chain));
  return body(BlockState(chain));
}

template <class Shape>
using Column = typename Shape::template Local<1>;
template <class Shape>
using Square = typename Shape::template Local<2>;

template <class Shape, class X, class Y>
GRAMIAN_INLINE Vec dot(const Shape& shape, const X& x, const Y& y) {
  Vec sum = x(0) * y(0);
  shape.each([&](Index k) {
    if (k > 0) sum = fma(x(k), y(k), sum);
  });
  return sum;
}

// sum + h^T x.
template <class Shape, class X>
GRAMIAN_INLINE Vec add_h_dot(const Shape& shape, Vec sum, const X& x) {
  shape.observed_entries([&](Index k) { sum = fma(shape.h[k], x(k), sum); });
  return sum;
}

// Entries first, first + step, ... of an array, as a function of their number.
template <class Array>
GRAMIAN_INLINE auto strided(Array& array, Index first = 0, Index step = 1) {
  return [&array, first, step](Index k) -> Vec { return array[first + k * step]; };
}

// Multiplies the entries first, first + step, ... of x by a tile of A, or by its transpose.
template <bool Transposed, class Loops, class Tile, class Array>
GRAMIAN_INLINE void apply_block(const Loops& loops, const Tile& a, Array& x, Index first,
                                Index step) {
  Vec old[Loops::kMost];
  old[0] = x[first];
  loops.between(1, loops.size, [&](Index k) { old[k] = x[first + k * step]; });
  loops.each([&](Index i) {
    const auto row = Transposed ? strided(a, i, loops.size) : strided(a, i * loops.size);
    x[first + i * step] = dot(loops, row, strided(old));
  });
}

// x = A x, or A^T x, for a vector.
template <bool Transposed, class Shape, class Array>
GRAMIAN_INLINE void apply_transition(const Shape& shape, const Vec* a, Array& x) {
  shape.tiles([&](const auto& loops, Index first, Index offset) {
    apply_block<Transposed>(loops, a + offset, x, first, 1);
  });
}

// The same for the vectors of a square matrix, which are `across` apart with entries `down` apart.
template <bool Transposed, class Shape, class Array>
GRAMIAN_INLINE void apply_transition_to_all(const Shape& shape, const Vec* a, Array& x, Index down,
                                            Index across) {
  shape.tiles([&](const auto& loops, Index first, Index offset) {
    const auto tile = loops.local_copy(a + offset);
    shape.each(
        [&](Index j) { apply_block<Transposed>(loops, tile, x, first * down + j * across, down); });
  });
}

// S = A S A^T, or A^T S A, for a symmetric S. Only its lower triangle is read, or of use
// afterwards.
template <bool Transposed, class Shape, class Array>
GRAMIAN_INLINE void transform_symmetric(const Shape& shape, const Vec* a, Array& s) {
  const Index d = shape.size;
  shape.tiles([&](const auto& loops, Index first, Index offset) {
    const auto tile = loops.local_copy(a + offset);
    const Index corner = first * (d + 1);
    loops.each([&](Index i) {
      loops.between(0, i, [&](Index j) { s[corner + j * d + i] = s[corner + i * d + j]; });
    });
    shape.between(0, first + loops.size,
                  [&](Index j) { apply_block<Transposed>(loops, tile, s, first * d + j, d); });
    shape.between(first, d,
                  [&](Index i) { apply_block<Transposed>(loops, tile, s, i * d + first, 1); });
  });
}

// Calls body(i, j) for j <= i.
template <class Loops, class Body>
GRAMIAN_INLINE void for_lower(const Loops& loops, const Body& body) {
  loops.each([&](Index i) { loops.between(0, i + 1, [&](Index j) { body(i, j); }); });
}

}  // namespace gramian::state_space
