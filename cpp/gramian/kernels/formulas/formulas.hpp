// The radial kernels: f(r^2) and its derivatives.
#pragma once

#include "gramian/kernels/formulas/radial.hpp"

namespace gramian::formulas {

// x / r, or zero at r = 0, where it is only ever multiplied by a zero difference.
GRAMIAN_INLINE Vec over_distance(Vec x, Vec r) { return select(Vec(0.0) < r, x / r, 0.0); }

// On the circle, this is the periodic kernel.
struct Rbf {
  GRAMIAN_INLINE Vec exponent(Vec r2) const { return r2 * 0.5; }
  GRAMIAN_INLINE Profile operator()(Vec, Vec, Vec decay) const { return {decay, decay * -0.5}; }
};

struct Matern12 {
  GRAMIAN_INLINE Vec exponent(Vec r2) const { return sqrt(r2); }
  GRAMIAN_INLINE Profile operator()(Vec, Vec r, Vec decay) const {
    return {decay, over_distance(decay * -0.5, r)};
  }
};

struct Matern32 {
  GRAMIAN_INLINE Vec exponent(Vec r2) const { return sqrt(r2 * 3.0); }
  GRAMIAN_INLINE Profile operator()(Vec, Vec s, Vec decay) const {
    return {fma(s, decay, decay), decay * -1.5};
  }
};

struct Matern52 {
  GRAMIAN_INLINE Vec exponent(Vec r2) const { return sqrt(r2 * 5.0); }
  GRAMIAN_INLINE Profile operator()(Vec r2, Vec s, Vec decay) const {
    return {fma(r2, 5.0 / 3, s + 1.0) * decay, (s + 1.0) * decay * (-5.0 / 6)};
  }
};

// (1 + z)^-alpha.
struct RationalQuadratic {
  double alpha;

  GRAMIAN_INLINE Vec ratio(Vec r2) const { return min(r2 * (0.5 / alpha), 1e307); }
  // log(1 + z) gets back the digits that the sum dropped: a large alpha would magnify them.
  GRAMIAN_INLINE Vec exponent(Vec r2) const {
    const Vec z = ratio(r2), base = z + 1.0;
    return (log(base) + (z - (base - 1.0)) / base) * alpha;
  }
  GRAMIAN_INLINE Profile operator()(Vec r2, Vec s, Vec decay) const {
    const Vec z = ratio(r2), inverse = Vec(1.0) / (z + 1.0);
    return {decay, decay * inverse * -0.5, decay * (z * inverse * alpha - min(s, 1e3))};
  }
};

struct Spherical {
  GRAMIAN_INLINE Profile operator()(Vec r2) const {
    const Vec r = min(sqrt(r2), 1.0), gap = Vec(1.0) - r;
    return {gap * gap * fma(r, 0.5, 1.0), over_distance(gap * (r + 1.0) * -0.75, r)};
  }
};

// On the unit circle, where r^2 = 2 - 2 cos(angle).
struct Cosine {
  GRAMIAN_INLINE Profile operator()(Vec r2) const { return {fma(r2, -0.5, 1.0), -0.5}; }
};

}  // namespace gramian::formulas
