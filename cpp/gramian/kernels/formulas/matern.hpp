// The Matern kernel of any order, from a table that python/gramian/_kernels/matern.py builds.
#pragma once

#include "gramian/kernels/formulas/radial.hpp"

namespace gramian::formulas {

// The table holds -log k as piecewise polynomials over unit steps of u = log r^2 + shift. Below its
// start, 1 - k is a power of r^2; at its end, k has underflowed.
class Matern {
 public:
  // The constants are the shift, that power, and kTerms coefficients for each step, highest first.
  // They must outlive the formula.
  explicit Matern(const std::vector<double>& constants)
      : shift_(constants.at(0)),
        power_(constants.at(1)),
        table_(constants.data() + 2),
        last_(static_cast<double>(constants.size() - 2) / kTerms - 1) {}

  GRAMIAN_INLINE Profile operator()(Vec r2) const {
    const Vec logarithm = log(r2), u = logarithm + shift_;
    const Vec step = min(max(floor(u), 0.0), last_);
    // The shift is whole, so this keeps all the digits of the logarithm.
    const Vec x = min(max(logarithm - (step - shift_), 0.0), 1.0) - 0.5;

    double steps[kWidth];
    step.store(steps);
    Vec minus_log_k = 0.0, derivative = 0.0;
    GRAMIAN_UNROLL
    for (Index first = 0; first < kTerms; first += kWidth) {
      Vec terms[kWidth];
      load_transposed(
          [&](Index lane) { return table_ + static_cast<Index>(steps[lane]) * kTerms + first; },
          terms);
      GRAMIAN_UNROLL
      for (Index i = 0; i < kWidth; ++i) {
        derivative = fma(derivative, x, minus_log_k);
        minus_log_k = fma(minus_log_k, x, terms[i]);
      }
    }
    Vec value = exp(-minus_log_k), minus_dk_du = value * derivative;
    if (const Mask below = u < 0.0; below.any()) {
      const Vec power_law = exp(min(u, 0.0) * power_);
      value = select(below, fma(Vec(1.0) - value, Vec(1.0) - power_law, value), value);
      minus_dk_du = minus_dk_du * power_law;
    }
    const Mask distinct = Vec(0.0) < r2;
    return {select(distinct, value, 1.0),
            select(distinct, -minus_dk_du / max(r2, kMinSquaredDistance), 0.0)};
  }

 private:
  static constexpr Index kTerms = 16;
  // A rough kernel's derivative grows as 1 / r^2, and must leave room for its weight.
  static constexpr double kMinSquaredDistance = 1e-280;

  double shift_, power_;
  const double* table_;
  double last_;
};

}  // namespace gramian::formulas
