// The oscillator is not a radial formula, because r^2 would lose the phase of distant points.
#include "gramian/kernels/formulas/oscillator.hpp"

#include "gramian/kernels/formulas/damping.hpp"
#include "gramian/kernels/maps/direction.hpp"

namespace gramian {
namespace {

class Oscillator final : public Node {
 public:
  explicit Oscillator(const LeafSpec& spec)
      : Node(spec.layout),
        column_(spec.columns.at(0)),
        parameter_(spec.first),
        cosine_(spec.layout.features),
        period_slot_(spec.layout.claim_slot()),
        quality_slot_(spec.layout.claim_slot()),
        coordinate_slot_(spec.layout.claim_slot()),
        period_(spec.values[0]),
        damping_(spec.values[1]) {
    if (damping_.underdamped()) spec.layout.features += 2;
  }

  void derive_features(double* panel) const override {
    if (!damping_.underdamped()) return;
    column_.embed_on_circle(panel, damping_.damped_period(period_), panel + cosine_ * kLanes);
  }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    const double frequency = 2 * kPi / period_;
    for_vectors(pairs.rows, [&](Index k) {
      const Index r = k / kLanes, v = k % kLanes / kWidth;
      const Vec step = column_.difference(pairs, r, v);
      const Vec sign = select(step < 0.0, -1.0, 1.0), t = min(abs(step) * frequency, 1e308);
      const Damping::Motion m = damping_.motion(t, [&] { return phase(pairs, r, v, sign); });
      (fma(m.s, damping_.ratio(), m.c) * amplitude_).store(values + k);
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
    column_.pull_back(pairs, amplitude_, rows_of(weights), rows_of(tape + coordinate_slot_), sums);
  }

 private:
  GRAMIAN_INLINE Damping::Phase phase(const Pairs& pairs, Index r, Index v, Vec sign) const {
    const Vec c1 = pairs.left(r, cosine_, v), s1 = pairs.left(r, cosine_ + 1, v);
    const Vec c2 = pairs.right(r, cosine_, v), s2 = pairs.right(r, cosine_ + 1, v);
    // s1 c2 - c1 s2, in a form that is exactly odd in the pair, however products are fused.
    const Vec sine = fnma(c1 - c2, s1 + s2, (s1 - s2) * (c1 + c2)) * 0.5;
    return {fma(c1, c2, s1 * s2), sine * sign};
  }

  Direction column_;
  Index parameter_, cosine_;  // the sine is the next feature
  Index period_slot_, quality_slot_, coordinate_slot_;
  double period_;
  Damping damping_;
};

}  // namespace

NodePointer make_oscillator(const LeafSpec& spec) { return std::make_unique<Oscillator>(spec); }

}  // namespace gramian
