// The squared scaled distance r^2 between pairs of points, and its derivatives.
#pragma once

#include <optional>
#include <vector>

#include "gramian/kernels/maps/ellipse.hpp"

namespace gramian {

class Metric {
 public:
  // Length scales or periods: none, one for all columns, or one for each.
  struct Scales {
    const double* values = nullptr;
    Index count = 0;
    Index first = 0;  // position in the parameter vector
  };

  // The Euclidean distance after dividing each difference by its length scale.
  Metric(const std::vector<Direction>& columns, Scales lengths, KernelLayout& layout);
  // The same after wrapping each coordinate around the unit circle once a period, so that
  // r^2 = sum of 4 sin^2(pi difference / period) / length^2, with no sine to take for each pair.
  Metric(const std::vector<Direction>& columns, Scales lengths, Scales periods,
         KernelLayout& layout);

  void derive_features(double* panel) const;
  void squared_distances(const Pairs& pairs, double* out) const;
  // `weights` are those of r^2.
  void reverse(const Pairs& pairs, const double* weights, Sensitivity sums) const;

 private:
  struct Axis {
    Index feature;
    double scale;     // 1 / length
    Index parameter;  // or -1
  };
  struct Circle {
    Direction column;
    Index cosine;  // the sine is the next feature
    double period, scale;
    Index parameter;
  };

  struct Prescaled {
    Index feature;  // that holds the same axis's coordinate times its scale
  };

  void add_axis(Index feature, Scales lengths, Index position);
  void from_differences(const Pairs& pairs, Index first, Index count, double* out) const;
  void from_inner_products(const Pairs& pairs, double* out) const;
  template <Gather How, bool ByLength, Index Count>
  void pull_back_axes(const Pairs& pairs, const double* weights, std::size_t first,
                      double* sums) const;
  template <Gather How>
  void pull_back_circles(const Pairs& pairs, const double* weights, Sensitivity sums) const;

  std::vector<Axis> axes_;
  std::vector<Circle> circles_;
  std::optional<Ellipse> ellipse_;            // which stands for the axes, if they are rotated
  std::vector<std::vector<Prescaled>> runs_;  // of the axes, if there are many
  Index norm_ = 0;                            // the feature that holds the sum of their squares
  bool moderate_ = true;                      // whether no scale is extreme
};

}  // namespace gramian
