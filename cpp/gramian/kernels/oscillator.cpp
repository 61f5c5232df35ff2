// With t = 2 pi |difference| / period, a = 1 / (2 quality) and w^2 = 1 - a^2, the kernel is C + a S
// for C = exp(-a t) cos(w t) and S = exp(-a t) sin(w t) / w. Its derivative by t is -S, and by a it
// is (S - t C) / w^2. Below a quality of 1/2, w is imaginary.
//
// It is not a radial formula, because r^2 would lose the phase of distant points.
#include "gramian/kernels/oscillator.hpp"

#include <cmath>

namespace gramian {
namespace {

class Oscillator final : public Node {
 public:
  explicit Oscillator(const Recipe& recipe)
      : Node(recipe.layout),
        column_(recipe.term.columns.at(0)),
        parameter_(recipe.first),
        cosine_(recipe.layout.features),
        period_slot_(recipe.layout.claim_slot()),
        quality_slot_(recipe.layout.claim_slot()),
        coordinate_slot_(recipe.layout.claim_slot()),
        period_(recipe.values[0]),
        a_(0.5 / recipe.values[1]),
        w_(std::sqrt(std::abs(1 - a_)) * std::sqrt(1 + a_)),
        rings_(a_ < 1) {
    if (rings_) recipe.layout.features += 2;
  }

  // The remainder is exact, so the phases of any three points are consistent with each other.
  void derive_features(double* point) const override {
    if (!rings_) return;
    const double cycle = period_ / w_, turns = std::fmod(point[column_ * kLanes], cycle) / cycle;
    point[cosine_ * kLanes] = std::cos(2 * kPi * turns);
    point[(cosine_ + 1) * kLanes] = std::sin(2 * kPi * turns);
  }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    const double frequency = 2 * kPi / period_;
    for_vectors(pairs.rows, [&](Index k) {
      const Index r = k / kLanes, v = k % kLanes / kWidth;
      const Vec step = pairs.left(r, column_, v) - pairs.right(r, column_, v);
      const Vec sign = select(step < 0.0, -1.0, 1.0), t = min(abs(step) * frequency, 1e308);
      const Motion m = patched(rings_ ? ringing(pairs, r, v, t, sign) : creeping(t), t);
      (fma(m.s, a_, m.c) * amplitude_).store(values + k);
      if (!keep) return;
      (t * m.s).store(tape + period_slot_ + k);
      m.by_quality.store(tape + quality_slot_ + k);
      (sign * m.s * frequency).store(tape + coordinate_slot_ + k);
    });
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    const auto add = [&](double* to, Index slot) {
      add_row_sums(pairs.rows, amplitude_, to, rows_of(weights), rows_of(tape + slot));
    };
    if (sums.by_parameter != nullptr) {
      add(sums.by_parameter + parameter_ * kLanes, period_slot_);
      add(sums.by_parameter + (parameter_ + 1) * kLanes, quality_slot_);
    }
    if (sums.by_coordinate != nullptr) add(sums.by_coordinate + column_ * kLanes, coordinate_slot_);
  }

 private:
  struct Motion {
    Vec decay, c, s, by_quality;  // exp(-a t), C, S, and the derivative by log quality
  };

  GRAMIAN_INLINE Motion ringing(const Pairs& pairs, Index r, Index v, Vec t, Vec sign) const {
    const Vec c1 = pairs.left(r, cosine_, v), s1 = pairs.left(r, cosine_ + 1, v);
    const Vec c2 = pairs.right(r, cosine_, v), s2 = pairs.right(r, cosine_ + 1, v);
    const Vec decay = exp(t * -a_), c = fma(c1, c2, s1 * s2) * decay;
    // s1 c2 - c1 s2, in a form that is exactly odd in the pair, however products are fused.
    const Vec sine = fnma(c1 - c2, s1 + s2, (s1 - s2) * (c1 + c2)) * 0.5;
    const Vec s = sine * sign * decay * (1 / w_);
    return {decay, c, s, fnma(t, c, s) * (-a_ / w_ / w_)};
  }

  // Two decays, at the rates a -+ |w|; the slow one is written so that nothing cancels.
  GRAMIAN_INLINE Motion creeping(Vec t) const {
    const Vec slow = exp(t * (-1 / (a_ + w_))), gap = exp(t * -w_), fast = slow * gap * gap;
    const Vec c = (slow + fast) * 0.5, s = (slow - fast) * (0.5 / w_);
    return {slow * gap, c, s, fnma(t, c, s) * (a_ / w_ / w_)};
  }

  // Where |w| t < 1 the closed forms cancel, and at critical damping they are 0 / 0. Power series
  // in z = w^2 t^2 serve there: of sin(w t) / (w t), and of (that - cos(w t)) / z.
  GRAMIAN_INLINE Motion patched(const Motion& m, Vec t) const {
    const Vec angle = t * w_;
    const Mask near = angle < 1.0;
    if (!near.any()) return m;
    const Vec z = rings_ ? angle * angle : -(angle * angle);
    Vec sinc = 1.0, bend = 1.0;
    GRAMIAN_UNROLL
    for (int j = 16; j > 0; j -= 2) {
      sinc = fnma(z * (1.0 / (j * (j + 1))), sinc, 1.0);
      bend = fnma(z * (1.0 / (j * (j + 3))), bend, 1.0);
    }
    bend = bend * m.decay * (1.0 / 3);
    sinc = sinc * m.decay;
    return {m.decay, select(near, fnma(z, bend, sinc), m.c), select(near, sinc * t, m.s),
            select(near, bend * t * -a_ * t * t, m.by_quality)};
  }

  Index column_, parameter_, cosine_;  // the sine is the next feature
  Index period_slot_, quality_slot_, coordinate_slot_;
  double period_, a_, w_;  // w_ is |w|
  bool rings_;
};

}  // namespace

NodePointer make_oscillator(const Recipe& recipe) { return std::make_unique<Oscillator>(recipe); }

}  // namespace gramian
