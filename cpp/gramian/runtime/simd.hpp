// One vector type for every instruction set, on Eigen's packets.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cstddef>

#if defined(__GNUC__)
#define GRAMIAN_INLINE inline __attribute__((always_inline))
#define GRAMIAN_UNROLL _Pragma("GCC unroll 16")
#define GRAMIAN_UNROLL_4 _Pragma("GCC unroll 4")
#else
#define GRAMIAN_INLINE __forceinline
#define GRAMIAN_UNROLL
#define GRAMIAN_UNROLL_4
#endif

namespace gramian {

using Index = std::ptrdiff_t;
using Packet = Eigen::internal::packet_traits<double>::type;

// Doubles in a register.
constexpr Index kWidth = Eigen::internal::packet_traits<double>::size;
// Columns in a panel: the unit in which kernels are evaluated and products are formed.
constexpr Index kLanes = std::max<Index>(8, 2 * kWidth);
// Registers across a panel.
constexpr Index kVectors = kLanes / kWidth;

constexpr double kEpsilon = 0x1p-52;
constexpr double kPi = 3.141592653589793;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

struct Vec {
  Packet raw;

  Vec() = default;
  // A template, so that it yields to the next where there is no vector unit and Packet is double.
  template <class = void>
  GRAMIAN_INLINE Vec(Packet packet) : raw(packet) {}
  GRAMIAN_INLINE Vec(double value) : raw(Eigen::internal::pset1<Packet>(value)) {}
  static GRAMIAN_INLINE Vec load(const double* from) {
    return Eigen::internal::ploadu<Packet>(from);
  }
  GRAMIAN_INLINE void store(double* to) const { Eigen::internal::pstoreu(to, raw); }
  GRAMIAN_INLINE void add_to(double* to) const {
    Eigen::internal::pstoreu(to, Eigen::internal::padd(load(to).raw, raw));
  }
  GRAMIAN_INLINE double sum() const { return Eigen::internal::predux(raw); }
};

// The outcome of a comparison, lane by lane.
struct Mask {
  Packet raw;
  GRAMIAN_INLINE bool any() const { return Eigen::internal::predux_any(raw); }
};

GRAMIAN_INLINE Vec operator+(Vec a, Vec b) { return Eigen::internal::padd(a.raw, b.raw); }
GRAMIAN_INLINE Vec operator-(Vec a, Vec b) { return Eigen::internal::psub(a.raw, b.raw); }
GRAMIAN_INLINE Vec operator*(Vec a, Vec b) { return Eigen::internal::pmul(a.raw, b.raw); }
GRAMIAN_INLINE Vec operator/(Vec a, Vec b) { return Eigen::internal::pdiv(a.raw, b.raw); }
GRAMIAN_INLINE Vec operator-(Vec a) { return Eigen::internal::pnegate(a.raw); }
GRAMIAN_INLINE Mask operator<(Vec a, Vec b) { return {Eigen::internal::pcmp_lt(a.raw, b.raw)}; }
GRAMIAN_INLINE Mask operator|(Mask a, Mask b) { return {Eigen::internal::por(a.raw, b.raw)}; }
// a < b, or either is NaN.
GRAMIAN_INLINE Mask less_or_nan(Vec a, Vec b) {
  return {Eigen::internal::pcmp_lt_or_nan(a.raw, b.raw)};
}
GRAMIAN_INLINE Vec select(Mask mask, Vec yes, Vec no) {
  return Eigen::internal::pselect(mask.raw, yes.raw, no.raw);
}
// a b + c, and c - a b.
GRAMIAN_INLINE Vec fma(Vec a, Vec b, Vec c) { return Eigen::internal::pmadd(a.raw, b.raw, c.raw); }
GRAMIAN_INLINE Vec fnma(Vec a, Vec b, Vec c) {
  return Eigen::internal::pnmadd(a.raw, b.raw, c.raw);
}
GRAMIAN_INLINE Vec min(Vec a, Vec b) { return Eigen::internal::pmin(a.raw, b.raw); }
GRAMIAN_INLINE Vec max(Vec a, Vec b) { return Eigen::internal::pmax(a.raw, b.raw); }
GRAMIAN_INLINE Vec abs(Vec a) { return Eigen::internal::pabs(a.raw); }
GRAMIAN_INLINE Vec sqrt(Vec a) { return Eigen::internal::psqrt(a.raw); }
GRAMIAN_INLINE Vec floor(Vec a) { return Eigen::internal::pfloor(a.raw); }
GRAMIAN_INLINE Vec rint(Vec a) { return Eigen::internal::print(a.raw); }

// Cody and Waite's range reduction: exp(a) = power * exp(rest), where `power` is a power of two and
// |rest| <= log(2) / 2.
struct RangeReduced {
  Vec power, rest;
};

// Below exp(-708.8) the power is zero: a subnormal number can take a hundred times longer to make
// and to use.
GRAMIAN_INLINE RangeReduced reduce_range(Vec a) {
  namespace eigen = Eigen::internal;
  using Bits = eigen::unpacket_traits<Packet>::integer_packet;
  // Adding this rounds to a whole number, and leaves the exponent of 2^n in the lowest bits.
  constexpr double kShift = 0x1.8p52 + 1023;
  const Vec x = min(max(a, -709.0), 710.0);
  const Vec shifted = fma(x, 1.4426950408889634, kShift), n = shifted - kShift;
  const Bits power = eigen::plogical_shift_left<52>(eigen::preinterpret<Bits>(shifted.raw));
  return {eigen::preinterpret<Packet>(power),
          fnma(n, 1.9082149292705877e-10, fnma(n, 0.6931471803691238, x))};
}

// Within an ulp. Eigen's own divides and branches, and takes half as long again.
GRAMIAN_INLINE Vec exp(RangeReduced a) {
  // A Chebyshev approximation of (exp(r) - 1 - r) / r^2, from the constant term up.
  constexpr double c[] = {0.5000000000000001,     0.16666666666666669,    0.04166666666662413,
                          0.008333333333330062,   0.0013888888917213717,  0.00019841269863053618,
                          2.4801521295954376e-05, 2.7557268459997064e-06, 2.7620088445409746e-07,
                          2.510038549551032e-08};
  const Vec r = a.rest, r2 = r * r;
  Vec tail = fma(r, c[9], c[8]);
  GRAMIAN_UNROLL
  for (int k = 6; k >= 0; k -= 2) tail = fma(tail, r2, fma(r, c[k + 1], c[k]));
  return (fma(tail, r2, r) + 1.0) * a.power;
}
GRAMIAN_INLINE Vec exp(Vec a) { return exp(reduce_range(a)); }
GRAMIAN_INLINE Vec log(Vec a) { return Eigen::internal::plog(a.raw); }

// Loads by columns the kWidth x kWidth block whose row i begins at row(i).
template <class Row>
GRAMIAN_INLINE void load_transposed(const Row& row, Vec (&columns)[kWidth]) {
  Eigen::internal::PacketBlock<Packet, kWidth> block;
  GRAMIAN_UNROLL
  for (Index i = 0; i < kWidth; ++i) block.packet[i] = Vec::load(row(i)).raw;
  Eigen::internal::ptranspose(block);
  GRAMIAN_UNROLL
  for (Index i = 0; i < kWidth; ++i) columns[i] = block.packet[i];
}

// The same for the block at `from`, with rows `step` apart.
GRAMIAN_INLINE void load_transposed(const double* from, Index step, Vec (&columns)[kWidth]) {
  load_transposed([=](Index i) { return from + i * step; }, columns);
}

GRAMIAN_INLINE void prefetch(const double* address) { Eigen::internal::prefetch(address); }

}  // namespace gramian
