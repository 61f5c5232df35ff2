// Samples of the covariances between a cluster of points and the line outside it.
//
// The samples lie anywhere on the line, and not only at the data. A skeleton that reproduces them
// therefore serves any query as well.
#pragma once

#include <random>

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/solvers/hierarchical/interpolative.hpp"

namespace gramian::hierarchical {

struct Interval {
  double low, high;
};

// Points whose every coordinate is the given time. A kernel on a line reads only one of them.
inline Points on_line(const KernelPointer& kernel, const double* times, Index count) {
  return {kernel, ConstMatrix(times, count, kernel->dimension(), 1, 0)};
}

// What every skeleton has to reproduce.
struct Scope {
  // The factored kernel, whose derivatives by its parameters are covered too, and then any others.
  std::vector<KernelPointer> kernels;
  // Where the data and the queries lie.
  Interval domain;
  // How narrow the kernels' peaks away from zero are: about a period over 2 pi times the deviation
  // of a peak, or zero if there are none.
  double sharpness;
};

// What a scan over all distances finds of the kernels. Correlations are measured, not covariances.
struct Decay {
  double reach;     // beyond this distance they are far below rounding
  double rounding;  // the typical error of one value
};

// `shortest` is a distance below which the reach does not matter.
Decay measure_decay(const Scope& scope, double shortest);

// Rows k(y, x) for the cluster's points x, at pseudo-random times y outside its cell. Each is
// divided by the deviation at y, and each column is multiplied by its scale.
class OutsideRows {
 public:
  OutsideRows(const Scope& scope, Decay decay, Interval cell, const double* times,
              const double* scales, Index count);

  // New rows each time: about enough to reveal this rank, times `effort`.
  Packed draw(double rank, double effort);

 private:
  // One end of the cell. Covariances vary on the scale of the distance to the nearest point.
  struct Side {
    double edge, direction;
    double nearest;  // the least positive distance from the edge to a point of the cluster
    double extent;   // how far from the edge there is anything to sample
    double bulk;     // and how far most of the rank comes from
  };

  void add_times(const Side& side, double rank, double effort, std::vector<double>& times);
  void fill_values(const Points& outside, const Points& inside, Panels values, Panels derivatives);
  double uniform() { return static_cast<double>(random_()) / std::minstd_rand::modulus; }

  const Scope& scope_;
  std::vector<Side> sides_;
  std::vector<Points> inside_;  // for each kernel
  std::vector<double> scales_;  // padded with zeros
  std::minstd_rand random_;     // seeded by the size, since the same data must give the same bits
  bool fresh_ = true;
};

}  // namespace gramian::hierarchical
