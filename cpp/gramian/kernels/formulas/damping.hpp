// The motion of a damped oscillator, for the SHO kernel and for its state-space form.
//
// With t = 2 pi |difference| / period, a = 1 / (2 quality) and w^2 = 1 - a^2, the kernel is C + a S
// for C = exp(-a t) cos(w t) and S = exp(-a t) sin(w t) / w. Its derivative by t is -S, and by a it
// is (S - t C) / w^2. Below a quality of 1/2, w is imaginary.
#pragma once

#include <cmath>

#include "gramian/runtime/simd.hpp"

namespace gramian {

class Damping {
 public:
  struct Phase {
    Vec cosine, sine;  // of w t
  };
  struct Motion {
    Vec decay, c, s, by_quality;  // exp(-a t), C, S, and the kernel's derivative by log quality
  };

  explicit Damping(double quality)
      : a_(0.5 / quality),
        w_(std::sqrt(std::abs(1 - a_)) * std::sqrt(1 + a_)),
        underdamped_(a_ < 1) {}

  double ratio() const { return a_; }  // the damping ratio a
  bool underdamped() const { return underdamped_; }
  // Of an underdamped oscillator, given its undamped period.
  double damped_period(double period) const { return period / w_; }

  // phase() gives the Phase, and is called only if the oscillator is underdamped.
  template <class F>
  GRAMIAN_INLINE Motion motion(Vec t, const F& phase) const {
    return with_series_near_zero(
        underdamped_ ? underdamped_motion(t, phase()) : overdamped_motion(t), t);
  }

 private:
  GRAMIAN_INLINE Motion underdamped_motion(Vec t, const Phase& phase) const {
    const Vec decay = exp(t * -a_), c = phase.cosine * decay, s = phase.sine * decay * (1 / w_);
    return {decay, c, s, fnma(t, c, s) * (-a_ / w_ / w_)};
  }

  // Two decays, at the rates a -+ |w|; the slow one is written so that nothing cancels.
  GRAMIAN_INLINE Motion overdamped_motion(Vec t) const {
    const Vec slow = exp(t * (-1 / (a_ + w_))), gap = exp(t * -w_), fast = slow * gap * gap;
    const Vec c = (slow + fast) * 0.5, s = (slow - fast) * (0.5 / w_);
    return {slow * gap, c, s, fnma(t, c, s) * (a_ / w_ / w_)};
  }

  // Where |w| t < 1 the closed forms cancel, and at critical damping they are 0 / 0. Power series
  // in z = w^2 t^2 serve there: of sin(w t) / (w t), and of (that - cos(w t)) / z.
  GRAMIAN_INLINE Motion with_series_near_zero(const Motion& m, Vec t) const {
    const Vec angle = t * w_;
    const Mask near = angle < 1.0;
    if (!near.any()) return m;
    const Vec z = underdamped_ ? angle * angle : -(angle * angle);
    Vec sinc = 1.0, remainder = 1.0;
    GRAMIAN_UNROLL
    for (int j = 16; j > 0; j -= 2) {
      sinc = fnma(z * (1.0 / (j * (j + 1))), sinc, 1.0);
      remainder = fnma(z * (1.0 / (j * (j + 3))), remainder, 1.0);
    }
    remainder = remainder * m.decay * (1.0 / 3);
    sinc = sinc * m.decay;
    return {m.decay, select(near, fnma(z, remainder, sinc), m.c), select(near, sinc * t, m.s),
            select(near, remainder * t * -a_ * t * t, m.by_quality)};
  }

  double a_, w_;  // w_ is |w|
  bool underdamped_;
};

}  // namespace gramian
