// The squared scaled distance along one or two rotated columns: geometric anisotropy. With u and v
// the difference's components along the first column and across it, r^2 = (u / l_u)^2 + (v /
// l_v)^2.
#pragma once

#include "gramian/kernels/maps/direction.hpp"

namespace gramian {

class Ellipse {
 public:
  struct Axis {
    double scale = 0;      // 1 / length; zero for the second of a leaf with one column
    Index parameter = -1;  // of the length
  };

  // If `moderate`, no scale is so extreme that it must be applied before a sum.
  Ellipse(Direction first, Axis along, Axis across, bool moderate);

  // Each is at most `limit`.
  void squared_distances(const Pairs& pairs, double limit, double* out) const;
  // `weights` are those of r^2.
  void reverse(const Pairs& pairs, const double* weights, Sensitivity sums) const;

 private:
  template <Gather How, bool ByParameter>
  void pull_back(const Pairs& pairs, const double* weights, Sensitivity sums) const;

  Direction first_;
  Axis along_, across_;
  double prescale_;  // of u and v, in the sums of a reverse pass
};

}  // namespace gramian
