// Loops over the entries of a state, written once for small dense states and large blocked ones.
#pragma once

#include "gramian/runtime/lanes.hpp"
#include "gramian/solvers/state_space/chain.hpp"

namespace gramian::state_space {

// Small states are dense, with loops that unroll and values that stay in registers.
template <Index D>
struct Unrolled {
  static constexpr Index d = D;
  template <Index Rank>
  struct Local {
    explicit Local(Index) {}
    GRAMIAN_INLINE Vec& operator[](Index i) { return entries[i]; }
    Vec entries[Rank == 1 ? D : D * D];
  };
  Vec h[D];

  explicit Unrolled(const Chain& chain) { std::copy_n(chain.h.data(), D, h); }

  template <class Body>
  GRAMIAN_INLINE void each(const Body& body) const {
    GRAMIAN_UNROLL
    for (Index i = 0; i < D; ++i) body(i);
  }
  template <class Body>
  GRAMIAN_INLINE void up_to(Index last, const Body& body) const {
    each([&](Index i) {
      if (i <= last) body(i);
    });
  }
  template <class Body>
  GRAMIAN_INLINE void beside(Index, const Body& body) const {
    each(body);
  }
  template <class Body>
  GRAMIAN_INLINE void heads(const Body& body) const {
    each(body);
  }
};

// Larger ones skip the zeros of h, and those outside the blocks of A.
struct Blocked {
  Index d;
  template <Index>
  using Local = Vecs;
  const Chain& chain;
  const double* h;

  explicit Blocked(const Chain& whole) : d(whole.d), chain(whole), h(whole.h.data()) {}

  template <class Body>
  GRAMIAN_INLINE void each(const Body& body) const {
    up_to(d - 1, body);
  }
  template <class Body>
  GRAMIAN_INLINE void up_to(Index last, const Body& body) const {
    for (Index i = 0; i <= last; ++i) body(i);
  }
  template <class Body>
  GRAMIAN_INLINE void beside(Index row, const Body& body) const {
    for (Index i = chain.begin[row], end = chain.end[row]; i < end; ++i) body(i);
  }
  template <class Body>
  GRAMIAN_INLINE void heads(const Body& body) const {
    for (const Index i : chain.heads) body(i);
  }
};

// Sums of oscillators and of Matern 3/2, whose blocks all have two rows.
struct Paired : Blocked {
  using Blocked::Blocked;

  template <class Body>
  GRAMIAN_INLINE void beside(Index row, const Body& body) const {
    body(row & ~Index{1});
    body(row | 1);
  }
};

template <class Body>
auto with_shape(const Chain& chain, const Body& body) {
  if (chain.d == 1) return body(Unrolled<1>(chain));
  if (chain.d == 2) return body(Unrolled<2>(chain));
  if (chain.d == 3) return body(Unrolled<3>(chain));
  if (chain.d == 4) return body(Unrolled<4>(chain));
  return chain.paired ? body(Paired(chain)) : body(Blocked(chain));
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

// sum + the sum of x(k) y(k) over the block around `row`.
template <class Shape, class X, class Y>
GRAMIAN_INLINE Vec block_dot(const Shape& shape, Index row, Vec sum, const X& x, const Y& y) {
  shape.beside(row, [&](Index k) { sum = fma(x(k), y(k), sum); });
  return sum;
}

// sum + h^T x.
template <class Shape, class X>
GRAMIAN_INLINE Vec observed(const Shape& shape, Vec sum, const X& x) {
  shape.heads([&](Index k) { sum = fma(shape.h[k], x(k), sum); });
  return sum;
}

// Entries first, first + step, ... of an array, as a function of their number.
template <class Array>
GRAMIAN_INLINE auto line(Array& array, Index first = 0, Index step = 1) {
  return [&array, first, step](Index k) -> Vec { return array[first + k * step]; };
}

}  // namespace gramian::state_space
