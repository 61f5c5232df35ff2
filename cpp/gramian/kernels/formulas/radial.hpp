// A leaf that is a function of the squared distance alone.
#pragma once

#include "gramian/kernels/formulas/metric.hpp"

namespace gramian {

// A kernel's radial profile at r^2. The compiler drops the derivatives where they go unused.
struct Profile {
  Vec value;
  Vec by_r2;           // the derivative; any finite number at r = 0
  Vec by_shape = 0.0;  // by the logarithm of the formula's own parameter, if it has one
};

// Formula is a callable from r^2 to a Profile. One that is built on exp(-s) gives s as its
// `exponent` of r^2, and is called with r^2, s and exp(-s). See formulas.hpp.
template <class Formula>
class Radial final : public Node {
 public:
  // `shape` is the position of the formula's own parameter, or -1.
  Radial(Formula formula, Metric metric, Index shape, KernelLayout& layout)
      : Node(layout),
        formula_(std::move(formula)),
        metric_(std::move(metric)),
        shape_(shape),
        by_r2_slot_(layout.claim_slot()),
        shape_slot_(shape >= 0 ? layout.claim_slot() : 0) {}

  void derive_features(double* panel) const override { metric_.derive_features(panel); }

  void forward(const Pairs& pairs, double* tape, bool keep, double* values) const override {
    metric_.squared_distances(pairs, values);
    const Vec amplitude = amplitude_;
    if (!keep) {
      return for_profiles(pairs.rows, values, [&](Index k, const Profile& profile) {
        (profile.value * amplitude).store(values + k);
      });
    }
    double* by_r2 = tape + by_r2_slot_;
    double* by_shape = shape_ >= 0 ? tape + shape_slot_ : nullptr;
    for_profiles(pairs.rows, values, [&](Index k, const Profile& profile) {
      (profile.value * amplitude).store(values + k);
      profile.by_r2.store(by_r2 + k);
      if (by_shape != nullptr) profile.by_shape.store(by_shape + k);
    });
  }

  void reverse(const Pairs& pairs, double* tape, const double* weights,
               Sensitivity sums) const override {
    if (shape_ >= 0 && sums.by_parameter != nullptr) {
      add_row_sums(pairs.rows, amplitude_, sums.by_parameter + shape_ * kLanes, rows_of(weights),
                   rows_of(tape + shape_slot_));
    }
    alignas(64) double weighted[kBatch * kLanes];
    const double* by_r2 = tape + by_r2_slot_;
    const Vec amplitude = amplitude_;
    for_vectors(pairs.rows, [&](Index k) {
      (Vec::load(weights + k) * amplitude * Vec::load(by_r2 + k)).store(weighted + k);
    });
    metric_.reverse(pairs, weighted, sums);
  }

 private:
  // An exponential takes two short passes: processors overlap the steps of one long one poorly.
  template <class Use>
  GRAMIAN_INLINE void for_profiles(Index rows, const double* r2, const Use& use) const {
    const Formula formula = formula_;
    if constexpr (std::is_invocable_v<Formula, Vec>) {
      for_vectors(rows, [&](Index k) { use(k, formula(Vec::load(r2 + k))); });
    } else {
      Vec exponents[kBatch * kVectors];
      RangeReduced decays[kBatch * kVectors];
      const Index count = rows * kVectors;
      for (Index i = 0; i < count; ++i) {
        exponents[i] = formula.exponent(Vec::load(r2 + i * kWidth));
        decays[i] = reduce_range(-exponents[i]);
      }
      for (Index i = 0; i < count; ++i) {
        use(i * kWidth, formula(Vec::load(r2 + i * kWidth), exponents[i], exp(decays[i])));
      }
    }
  }

  Formula formula_;
  Metric metric_;
  Index shape_, by_r2_slot_, shape_slot_;
};

}  // namespace gramian
