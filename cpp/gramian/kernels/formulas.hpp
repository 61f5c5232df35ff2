// The radial kernels: f(r^2) and its derivatives.
#pragma once

#include "gramian/kernels/radial.hpp"

namespace gramian::formulas {

// x / r, or zero at r = 0, where it is only ever multiplied by a zero difference.
GRAMIAN_INLINE Vec over_distance(Vec x, Vec r) { return select(Vec(0.0) < r, x / r, 0.0); }

// On the circle, this is the periodic kernel.
struct Rbf {
  GRAMIAN_INLINE Profile operator()(Vec r2) const {
    const Vec value = exp(r2 * -0.5);
    return {value, value * -0.5};
  }
};

struct Matern12 {
  GRAMIAN_INLINE Profile operator()(Vec r2) const {
    const Vec r = sqrt(r2), value = exp(-r);
    return {value, over_distance(value * -0.5, r)};
  }
};

struct Matern32 {
  GRAMIAN_INLINE Profile operator()(Vec r2) const {
    const Vec s = sqrt(r2 * 3.0), decay = exp(-s);
    return {fma(s, decay, decay), decay * -1.5};
  }
};

struct Matern52 {
  GRAMIAN_INLINE Profile operator()(Vec r2) const {
    const Vec s = sqrt(r2 * 5.0), decay = exp(-s);
    return {fma(r2, 5.0 / 3, s + 1.0) * decay, (s + 1.0) * decay * (-5.0 / 6)};
  }
};

struct RationalQuadratic {
  double alpha;

  GRAMIAN_INLINE Profile operator()(Vec r2) const {
    const Vec z = min(r2 * (0.5 / alpha), 1e307), base = z + 1.0, inverse = Vec(1.0) / base;
    // log(1 + z), with the digits that the sum dropped: a large alpha would magnify them.
    const Vec logarithm = fma(z - (base - 1.0), inverse, log(base));
    const Vec value = exp(logarithm * -alpha);
    return {value, value * inverse * -0.5, value * (z * inverse - logarithm) * alpha};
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
