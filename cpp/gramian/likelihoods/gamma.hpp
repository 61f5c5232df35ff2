// The gamma function's logarithm and its derivative, less the terms that cancel in differences.
#pragma once

#include <cmath>

namespace gramian::likelihoods {

constexpr double kLogSqrtTwoPi = 0.9189385332046728;

// log(y!) less y log y - y, by Stirling's series where the difference would cancel.
inline double stirling_remainder(double y) {
  if (y == 0) return 0;
  if (y < 32) return std::log(std::tgamma(y + 1)) - y * std::log(y) + y;
  const double r = 1 / (y * y);
  return kLogSqrtTwoPi + std::log(y) / 2 + (1.0 / 12 - r * (1.0 / 360 - r / 1260)) / y;
}

// digamma(x) - log(x), by the recurrence and the asymptotic series.
inline double digamma_remainder(double x) {
  double shifted = x, steps = 0;
  while (shifted < 12) steps += 1 / shifted++;
  const double r = 1 / (shifted * shifted);
  const double series = r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r / 240)));
  return std::log(shifted / x) - steps - 0.5 / shifted - series;
}

}  // namespace gramian::likelihoods
