// Points on the unit circle.
#pragma once

#include <cmath>

#include "gramian/runtime/simd.hpp"

namespace gramian {

// The cosine and sine of 2 pi turns, from the Taylor series of a quarter of the angle and two
// double-angle steps.
GRAMIAN_INLINE void sincos_turns(Vec turns, Vec& cosine, Vec& sine) {
  const Vec part = select(abs(turns) < 0x1p52, turns - rint(turns), 0.0);
  const Vec angle = part * (kPi / 2), square = angle * angle;
  double even[9] = {1}, odd[9] = {1};
  GRAMIAN_UNROLL
  for (int j = 1; j < 9; ++j) even[j] = -odd[j - 1] / (2 * j), odd[j] = even[j] / (2 * j + 1);
  Vec c = even[8], s = odd[7];
  GRAMIAN_UNROLL
  for (int j = 7; j >= 0; --j) {
    c = fma(c, square, even[j]);
    if (j > 0) s = fma(s, square, odd[j - 1]);
  }
  s = s * angle;
  const Vec half_sine = (s + s) * c, half_cosine = fnma(s + s, s, 1.0);
  sine = (half_sine + half_sine) * half_cosine;
  cosine = fnma(half_sine + half_sine, half_sine, 1.0);
}

// Places kLanes coordinates on the unit circle, at one turn a period (MacKay, 1998). The remainder
// is exact, so a point a billion periods away is placed as well as any other, and the phases of any
// three points are consistent. out (2, kLanes) holds the cosines and the sines.
inline void embed_on_circle(const double* coordinates, double period, double* out) {
  for (Index lane = 0; lane < kLanes; ++lane) {
    const double turns = std::fmod(coordinates[lane], period) / period;
    out[lane] = std::cos(2 * kPi * turns);
    out[kLanes + lane] = std::sin(2 * kPi * turns);
  }
}

}  // namespace gramian
