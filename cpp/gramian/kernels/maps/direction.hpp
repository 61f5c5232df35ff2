// A column as a leaf sees it: a feature of the points or, inside Rotated, a direction in the plane
// of two. A rotation has no features of its own, since rotating points before subtracting them
// would lose the digits of those that lie far from the origin.
#pragma once

#include "gramian/kernels/expression/node.hpp"

namespace gramian {

class Direction {
 public:
  explicit Direction(Index feature) : x(feature), y(feature) {}

  // Two perpendicular columns, turned from the first towards the second. The angle, in degrees, has
  // the position `parameter`.
  static std::vector<Direction> rotated(const Direction& first, const Direction& second,
                                        double degrees, Index parameter);

  bool is_rotated() const { return !angles_.empty(); }

  // The components of a vector: along this direction, and a quarter turn anticlockwise from it. The
  // second is the derivative of the first by the direction's angle.
  GRAMIAN_INLINE Vec along(Vec dx, Vec dy) const { return fma(dx, cosine, dy * sine); }
  GRAMIAN_INLINE Vec across(Vec dx, Vec dy) const { return fnma(dx, sine, dy * cosine); }

  // The left point's coordinate less the right one's.
  GRAMIAN_INLINE Vec difference(const Pairs& pairs, Index r, Index v) const {
    const Vec dx = step(pairs, r, x, v);
    return is_rotated() ? along(dx, step(pairs, r, y, v)) : dx;
  }

  // As the free function, for a panel of points.
  void embed_on_circle(const double* panel, double period, double* out) const;

  // Adds the derivatives by the right point's features, where `scale` times the sum over rows of
  // weight(r, v) slope(r, v) is that by its coordinate in this direction.
  template <class Weight, class Slope>
  GRAMIAN_INLINE void add_by_coordinate(Index rows, double scale, const Weight& weight,
                                        const Slope& slope, Sensitivity sums) const {
    if (sums.by_coordinate == nullptr) return;
    add_row_sums(rows, scale * cosine, sums.by_coordinate + x * kLanes, weight, slope);
    if (!is_rotated()) return;
    add_row_sums(rows, scale * sine, sums.by_coordinate + y * kLanes, weight, slope);
  }

  // Adds the derivatives by the parameters that turn it, where the same sum is that by its angle.
  template <class Weight, class Slope>
  GRAMIAN_INLINE void add_by_angle(Index rows, double scale, const Weight& weight,
                                   const Slope& slope, Sensitivity sums) const {
    if (sums.by_parameter == nullptr) return;
    for (const Angle& angle : angles_) {
      add_row_sums(rows, scale * angle.radians, sums.by_parameter + angle.parameter * kLanes,
                   weight, slope);
    }
  }

  // Both, for a leaf that depends only on the difference. The sum is as for add_by_coordinate.
  template <class Weight, class Slope>
  GRAMIAN_INLINE void pull_back(const Pairs& pairs, double scale, const Weight& weight,
                                const Slope& slope, Sensitivity sums) const {
    add_by_coordinate(pairs.rows, scale, weight, slope, sums);
    add_by_angle(
        pairs.rows, -scale, [&](Index r, Index v) { return weight(r, v) * slope(r, v); },
        [&](Index r, Index v) { return across(step(pairs, r, x, v), step(pairs, r, y, v)); }, sums);
  }

  Index x, y;                   // the features, which are the same unless it is rotated
  double cosine = 1, sine = 0;  // of its angle, from x towards y

 private:
  struct Angle {
    Index parameter;
    double radians;  // by which one degree of it turns this direction
  };

  static GRAMIAN_INLINE Vec step(const Pairs& pairs, Index r, Index feature, Index v) {
    return pairs.left(r, feature, v) - pairs.right(r, feature, v);
  }

  std::vector<Angle> angles_;
};

}  // namespace gramian
