#include "gramian/kernels/formulas/metric.hpp"

#include "gramian/kernels/formulas/feature_sums.hpp"

namespace gramian {
namespace {

// Every formula has reached its limit here, and none overflows.
constexpr double kMaxSquaredDistance = 1e300;

// From this many columns, the distance costs more than the formula does.
constexpr std::size_t kExpandSquareFrom = 48;
constexpr double kMaxCancellation = 8;  // three bits
constexpr std::size_t kRunLength = 32;
constexpr Index kExpandedRows = 2 * kLanes;

// Within this factor of one, a scale can wait until after a sum without any risk of overflow.
constexpr double kModerateScale = 1e30;

constexpr Index kAxesAtOnce = kVectors > 2 ? 2 : 3;

}  // namespace

Metric::Metric(const std::vector<Direction>& columns, Scales lengths, KernelLayout& layout) {
  for (std::size_t j = 0; j < columns.size(); ++j) {
    add_axis(columns[j].x, lengths, static_cast<Index>(j));
    if (columns.size() < kExpandSquareFrom) continue;
    if (j % kRunLength == 0) runs_.emplace_back();
    runs_.back().push_back({layout.features++});
  }
  if (!runs_.empty()) norm_ = layout.features++;
  if (!columns[0].is_rotated()) return;
  const auto axis = [&](std::size_t j) {
    return j < axes_.size() ? Ellipse::Axis{axes_[j].scale, axes_[j].parameter} : Ellipse::Axis{};
  };
  ellipse_.emplace(columns[0], axis(0), axis(1), moderate_);
}

Metric::Metric(const std::vector<Direction>& columns, Scales lengths, Scales periods,
               KernelLayout& layout) {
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
  moderate_ = moderate_ && std::max(axes_.back().scale, 1 / axes_.back().scale) < kModerateScale;
}

void Metric::derive_features(double* panel) const {
  for (const Circle& circle : circles_) {
    circle.column.embed_on_circle(panel, circle.period, panel + circle.cosine * kLanes);
  }
  for (Index lane = 0; lane < kLanes && !runs_.empty(); lane += kWidth) {
    const Axis* axis = axes_.data();
    Vec norm = 0.0;
    for (const std::vector<Prescaled>& run : runs_) {
      Vec sum = 0.0;
      for (const Prescaled& each : run) {
        const Vec scaled = Vec::load(panel + axis->feature * kLanes + lane) * axis->scale;
        scaled.store(panel + each.feature * kLanes + lane);
        sum = fma(scaled, scaled, sum);
        ++axis;
      }
      norm = norm + sum;
    }
    norm.store(panel + norm_ * kLanes + lane);
  }
}

void Metric::squared_distances(const Pairs& pairs, double* out) const {
  if (ellipse_) return ellipse_->squared_distances(pairs, kMaxSquaredDistance, out);
  // Pairs that share no panel wait on their loads, and not on arithmetic.
  if (!runs_.empty() && pairs.shared_panel) return from_inner_products(pairs, out);
  from_differences(pairs, 0, pairs.rows, out);
}

// Right for any pair, however close to each other and far from the origin.
void Metric::from_differences(const Pairs& pairs, Index first, Index count, double* out) const {
  const auto add = [](const Axis& axis, Vec a, Vec b, Vec sum) {
    const Vec step = (a - b) * axis.scale;
    return fma(step, step, sum);
  };
  sum_over_features(pairs, first, count, axes_, add,
                    [out](Index k, Vec r2) { min(r2, kMaxSquaredDistance).store(out + k); });
}

// |a|^2 + |b|^2 - 2 a.b of scaled points takes one operation a column in place of three. It is kept
// only where it cancels less than three bits, and blocked summation, in short runs, wins most of
// those back.
void Metric::from_inner_products(const Pairs& pairs, double* out) const {
  const auto add = [](Prescaled, Vec a, Vec b, Vec sum) { return fma(a, b, sum); };
  for (Index first = 0; first < pairs.rows; first += kExpandedRows, out += kExpandedRows * kLanes) {
    const Index count = std::min(kExpandedRows, pairs.rows - first);
    alignas(64) double products[kExpandedRows * kLanes];
    for (const std::vector<Prescaled>& run : runs_) {
      sum_over_features(pairs, first, count, run, add,
                        [&, fresh = &run == runs_.data()](Index k, Vec sum) {
                          fresh ? sum.store(products + k) : sum.add_to(products + k);
                        });
    }
    Index missed = 0;
    for (Index top = 0; top < count; top += kSummedRows) {
      const Index rows = std::min(kSummedRows, count - top);
      Mask cancels = Vec(0.0) < Vec(0.0);
      for (Index r = top; r < top + rows; ++r) {
        GRAMIAN_UNROLL
        for (Index v = 0, k = r * kLanes; v < kVectors; ++v, k += kWidth) {
          const Vec norms = pairs.left(first + r, norm_, v) + pairs.right(first + r, norm_, v);
          const Vec r2 = fnma(2.0, Vec::load(products + k), norms);
          cancels = cancels | less_or_nan(min(r2 * kMaxCancellation, kMaxSquaredDistance), norms);
          r2.store(out + k);
        }
      }
      if (!cancels.any()) continue;
      from_differences(pairs, first + top, rows, out + top * kLanes);
      missed += rows;
    }
    // Rows that cross the diagonal always cancel. If more do, so will the rest.
    if (missed <= kLanes) continue;
    return from_differences(pairs, first + count, pairs.rows - first - count, out + count * kLanes);
  }
}

// The derivatives by the length scales or by the coordinates, Count axes at a time from `first`.
template <Gather How, bool ByLength, Index Count>
void Metric::pull_back_axes(const Pairs& pairs, const double* weights, std::size_t first,
                            double* sums) const {
  const auto add_axes = [&](const Axis* axes, auto moderate) {
    Vec totals[Count][kVectors];
    GRAMIAN_UNROLL
    for (Index k = 0; k < Count * kVectors; ++k) totals[k / kVectors][k % kVectors] = 0.0;
    for (Index r = 0; r < pairs.rows; ++r) {
      GRAMIAN_UNROLL
      for (Index k = 0; k < Count * kVectors; ++k) {
        const Index j = k / kVectors, v = k % kVectors, feature = axes[j].feature;
        const Vec weight = Vec::load(weights + r * kLanes + v * kWidth);
        Vec step = pairs.left<How>(r, feature, v) - pairs.right<How>(r, feature, v);
        if constexpr (!moderate) step = step * axes[j].scale;
        totals[j][v] = fma(ByLength ? weight * step : weight, step, totals[j][v]);
      }
    }
    GRAMIAN_UNROLL
    for (Index k = 0; k < Count * kVectors; ++k) {
      const Index j = k / kVectors, v = k % kVectors;
      const double scale = axes[j].scale, each = moderate ? scale : 1;
      (totals[j][v] * (-2 * each * (ByLength ? each : scale)))
          .add_to(sums + (ByLength ? axes[j].parameter : axes[j].feature) * kLanes + v * kWidth);
    }
  };
  for (; first + Count <= axes_.size(); first += Count) {
    moderate_ ? add_axes(&axes_[first], std::true_type())
              : add_axes(&axes_[first], std::false_type());
  }
  if constexpr (Count > 1) pull_back_axes<How, ByLength, Count - 1>(pairs, weights, first, sums);
}

// With t the difference of the two angles, r^2 = (2 - 2 cos t) / length^2.
template <Gather How>
void Metric::pull_back_circles(const Pairs& pairs, const double* weights, Sensitivity sums) const {
  const auto weight = rows_of(weights);
  for (const Circle& circle : circles_) {
    const auto sine = [&](Index r, Index v) {
      return fnma(pairs.left<How>(r, circle.cosine, v), pairs.right(r, circle.cosine + 1, v),
                  pairs.left<How>(r, circle.cosine + 1, v) * pairs.right(r, circle.cosine, v));
    };
    const double frequency = 2 * kPi / circle.period, factor = -2 * circle.scale * circle.scale;
    if (sums.by_parameter != nullptr) {
      add_row_sums(
          pairs.rows, factor, sums.by_parameter + circle.parameter * kLanes,
          [&](Index r, Index v) { return weight(r, v) * sine(r, v); },
          [&](Index r, Index v) { return circle.column.difference(pairs, r, v) * frequency; });
    }
    circle.column.pull_back(pairs, factor * frequency, weight, sine, sums);
  }
}

void Metric::reverse(const Pairs& pairs, const double* weights, Sensitivity sums) const {
  if (ellipse_) return ellipse_->reverse(pairs, weights, sums);
  pairs.with_gather([&](auto how) {
    if (sums.by_parameter != nullptr && axes_.front().parameter >= 0) {
      pull_back_axes<how, true, kAxesAtOnce>(pairs, weights, 0, sums.by_parameter);
    }
    if (sums.by_coordinate != nullptr && circles_.empty()) {
      pull_back_axes<how, false, kAxesAtOnce>(pairs, weights, 0, sums.by_coordinate);
    }
    pull_back_circles<how>(pairs, weights, sums);
  });
}

}  // namespace gramian
