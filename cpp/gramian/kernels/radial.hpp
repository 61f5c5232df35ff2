// A leaf that is a function of the squared distance alone.
#pragma once

#include "gramian/kernels/metric.hpp"

namespace gramian {

// What a formula gives for r^2. The compiler drops the derivatives where they go unused.
struct Profile {
  Vec value;
  Vec slope;           // by r^2; any finite number at r = 0
  Vec by_shape = 0.0;  // by the logarithm of the formula's own parameter, if it has one
};

// Formula is a callable from Vec (r^2) to Profile; see formulas.hpp.
template <class Formula>
class Radial final : public Node {
 public:
  // `shape` is the position of the formula's own parameter, or -1.
  Radial(Formula formula, Metric metric, Index shape, Layout& layout)
      : Node(layout),
        formula_(std::move(formula)),
        metric_(std::move(metric)),
        shape_(shape),
        slope_slot_(layout.claim_slot()),
        shape_slot_(shape >= 0 ? layout.claim_slot() : 0) {}

  void derive_features(double* point) const override { metric_.derive_features(point); }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    metric_.squared_distances(pairs, values);
    const Vec amplitude = amplitude_;
    if (!keep) {
      for_vectors(pairs.rows, [&](Index k) {
        (formula_(Vec::load(values + k)).value * amplitude).store(values + k);
      });
      return;
    }
    double* slopes = tape + slope_slot_;
    double* by_shape = shape_ >= 0 ? tape + shape_slot_ : nullptr;
    for_vectors(pairs.rows, [&](Index k) {
      const Profile profile = formula_(Vec::load(values + k));
      (profile.value * amplitude).store(values + k);
      profile.slope.store(slopes + k);
      if (by_shape != nullptr) profile.by_shape.store(by_shape + k);
    });
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    if (shape_ >= 0 && sums.by_parameter != nullptr) {
      add_row_sums(pairs.rows, amplitude_, sums.by_parameter + shape_ * kLanes, rows_of(weights),
                   rows_of(tape + shape_slot_));
    }
    double* slopes = tape + slope_slot_;
    const Vec amplitude = amplitude_;
    for_vectors(pairs.rows, [&](Index k) {
      (Vec::load(weights + k) * amplitude * Vec::load(slopes + k)).store(slopes + k);
    });
    metric_.reverse(pairs, slopes, sums);
  }

 private:
  Formula formula_;
  Metric metric_;
  Index shape_, slope_slot_, shape_slot_;
};

}  // namespace gramian
