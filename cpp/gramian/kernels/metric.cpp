#include "gramian/kernels/metric.hpp"

#include <cmath>

#include "gramian/kernels/feature_sums.hpp"

namespace gramian {
namespace {

// Every formula has reached its limit here, and none overflows.
constexpr double kFarthest = 1e300;

}  // namespace

Metric::Metric(const std::vector<Index>& columns, Scales lengths) {
  for (std::size_t j = 0; j < columns.size(); ++j)
    add_axis(columns[j], lengths, static_cast<Index>(j));
}

Metric::Metric(const std::vector<Index>& columns, Scales lengths, Scales periods, Layout& layout) {
  for (Index j = 0; j < static_cast<Index>(columns.size()); ++j) {
    const Index cosine = layout.features, own = periods.count > 1 ? j : 0;
    layout.features += 2;
    add_axis(cosine, lengths, j);
    add_axis(cosine + 1, lengths, j);
    circles_.push_back(
        {columns[j], cosine, periods.values[own], axes_.back().scale, periods.first + own});
  }
}

void Metric::add_axis(Index feature, Scales lengths, Index position) {
  const Index own = lengths.count > 1 ? position : 0;
  axes_.push_back(lengths.count == 0 ? Axis{feature, 1, -1}
                                     : Axis{feature, 1 / lengths.values[own], lengths.first + own});
}

// The remainder is exact, so a point a billion periods away is placed as well as any other.
void Metric::derive_features(double* point) const {
  for (const Circle& circle : circles_) {
    const double turns = std::fmod(point[circle.column * kLanes], circle.period) / circle.period;
    point[circle.cosine * kLanes] = std::cos(2 * kPi * turns);
    point[(circle.cosine + 1) * kLanes] = std::sin(2 * kPi * turns);
  }
}

// Differences are taken before scaling: expanding the square would lose distant points' digits.
void Metric::squared_distances(const Pairs& pairs, double* out) const {
  const auto add = [](const Axis& axis, Vec a, Vec b, Vec sum) {
    const Vec step = (a - b) * axis.scale;
    return fma(step, step, sum);
  };
  sum_over_features(pairs, axes_, add, [](Vec sum) { return min(sum, kFarthest); }, out);
}

template <bool Zipped>
void Metric::derivatives(const Pairs& pairs, const double* weights, Sensitivity sums) const {
  const auto weight = rows_of(weights);
  const auto steps = [&](Index feature, Vec scale) {
    return [&pairs, feature, scale](Index r, Index v) {
      return (pairs.left<Zipped>(r, feature, v) - pairs.right(r, feature, v)) * scale;
    };
  };
  for (const Axis& axis : axes_) {
    const auto step = steps(axis.feature, axis.scale);
    if (sums.by_parameter != nullptr && axis.parameter >= 0) {
      add_row_sums(
          pairs.rows, -2, sums.by_parameter + axis.parameter * kLanes,
          [&](Index r, Index v) { return weight(r, v) * step(r, v); }, step);
    }
    if (sums.by_coordinate != nullptr && circles_.empty()) {
      add_row_sums(pairs.rows, -2 * axis.scale, sums.by_coordinate + axis.feature * kLanes, weight,
                   step);
    }
  }
  // With t the difference of the two angles, r^2 = (2 - 2 cos t) / length^2.
  for (const Circle& circle : circles_) {
    const auto sine = [&](Index r, Index v) {
      return fnma(pairs.left<Zipped>(r, circle.cosine, v), pairs.right(r, circle.cosine + 1, v),
                  pairs.left<Zipped>(r, circle.cosine + 1, v) * pairs.right(r, circle.cosine, v));
    };
    const double frequency = 2 * kPi / circle.period, factor = -2 * circle.scale * circle.scale;
    if (sums.by_parameter != nullptr) {
      add_row_sums(
          pairs.rows, factor, sums.by_parameter + circle.parameter * kLanes,
          [&](Index r, Index v) { return weight(r, v) * sine(r, v); },
          steps(circle.column, frequency));
    }
    if (sums.by_coordinate != nullptr) {
      add_row_sums(pairs.rows, factor * frequency, sums.by_coordinate + circle.column * kLanes,
                   weight, sine);
    }
  }
}

void Metric::reverse(const Pairs& pairs, const double* weights, Sensitivity sums) const {
  pairs.zipped ? derivatives<true>(pairs, weights, sums) : derivatives<false>(pairs, weights, sums);
}

}  // namespace gramian
