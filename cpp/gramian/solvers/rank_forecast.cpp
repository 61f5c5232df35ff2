#include "gramian/solvers/rank_forecast.hpp"

#include <cmath>

#include "gramian/kernels/gram/gram.hpp"
#include "gramian/linalg/product.hpp"

namespace gramian {
namespace {

// benchmarks/tuning/low_rank.py shows how well these forecast.
constexpr Index kRowsPerPivot = 4;
// The mean residual over the tolerance, once the largest is within it.
constexpr double kFinalResidual = 0.1;
// For a Gaussian kernel p is 2 along a long line, and 1 / d in a small cube.
constexpr double kLeastExponent = 0.25, kMostExponent = 2;

// Rows at multiples of the golden ratio: a stride could fall in with a grid.
Points sample_of(const KernelPointer& kernel, ConstMatrix x, Index count) {
  constexpr double kGolden = 0.6180339887498949;
  if (count >= x.rows) return {kernel, x};
  const Scratch storage(count * x.cols);
  const Matrix rows(storage.data(), count, x.cols);
  for (Index i = 0; i < count; ++i) {
    const double turns = static_cast<double>(i) * kGolden;
    const auto row = static_cast<Index>((turns - std::floor(turns)) * static_cast<double>(x.rows));
    for (Index j = 0; j < x.cols; ++j) rows(i, j) = x(row, j);
  }
  return {kernel, rows};
}

}  // namespace

double forecast_rank(const KernelPointer& kernel, ConstMatrix x, Index pivots, double tolerance) {
  const Pivoted found =
      select_points(sample_of(kernel, x, kRowsPerPivot * pivots), {pivots, tolerance, false});
  const ConstMatrix f = found.factor();
  if (found.finished) return static_cast<double>(f.cols);

  // The trace of the residual after each number of pivots.
  std::vector<double> traces(pivots + 1);
  for (const double residual : found.residual) traces[pivots] += residual;
  for (Index r = pivots - 1; r >= 0; --r) {
    traces[r] = traces[r + 1] + dot(f.at(0, r), f.at(0, r), f.rows);
  }
  const auto log_mean = [&](Index r) {
    return std::log(traces[r] / static_cast<double>(f.rows - r));
  };
  const double half = log_mean(pivots / 2), last = log_mean(pivots);
  const double earlier = log_mean(pivots / 4) - half, later = half - last;
  if (!(later > 0)) return std::numeric_limits<double>::infinity();
  const double p = earlier > 0
                       ? std::clamp(std::log2(later / earlier), kLeastExponent, kMostExponent)
                       : kMostExponent;
  const double remaining = std::max(last - log_mean(0) - std::log(kFinalResidual * tolerance), 0.0);
  return static_cast<double>(pivots) * std::pow(1 + remaining / later * (1 - std::exp2(-p)), 1 / p);
}

}  // namespace gramian
